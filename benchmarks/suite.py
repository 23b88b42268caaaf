"""Run `auto` on the shift suite, and record each run's evidence for `constants.py` to replay.

    python benchmarks/suite.py DATA --jobs 2

Records are kept under --results, by a digest of the code that made them, and are not repeated.
Target labels are stored beside the evidence, to score rules by. No run sees them.
"""

import argparse
import hashlib
import json
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from lightgbm import LGBMClassifier
from shifts import all_pairs
from sklearn.metrics import roc_auc_score

import acclimate
from acclimate.estimators.fitting import fit
from acclimate.estimators.plan import make_plan
from acclimate.estimators.reading import read_domains
from acclimate.profiles.source import HeldOutScores
from acclimate.readers.data import TableOptions
from acclimate.readers.labels import match_labels
from acclimate.selection.evidence import Candidate, Evidence

_RECORDED_CODE = ("encoders", "learners", "methods", "profiles", "training", "estimators/pool.py")


def code_digest():
    root = Path(acclimate.__file__).parent
    paths = sorted(
        path for part in _RECORDED_CODE for path in [root / part, *(root / part).glob("*.py")] if path.is_file()
    )
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]


def for_lightgbm(X, X_new):
    """Words become categories, and nothing else is done for it."""
    both = pd.concat([X, X_new[X.columns]]).set_axis(range(X.shape[1]), axis=1)
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    return both[: len(X)], both[len(X) :]


def default_lightgbm(X, y, X_new, y_new):
    source, target = for_lightgbm(X, X_new)
    model = LGBMClassifier(verbose=-1, n_jobs=1).fit(source, y)
    is_binary = len(model.classes_) == 2 == len(set(y_new))
    auc = roc_auc_score(y_new, model.predict_proba(target)[:, 1]) if is_binary else None
    return {"lightgbm": model.score(target, y_new), "lightgbm_auc": auc}


def record(data, folder, pair):
    path = folder / hashlib.sha256(repr(pair).encode()).hexdigest()[:16]
    if path.with_suffix(".json").exists() or (loaded := pair.load(data)) is None:
        return
    X, y, X_new, y_new = loaded
    started = time.perf_counter()
    domains = read_domains(TableOptions(), [(X, y)], X_new)
    fitted = fit(domains, make_plan(acclimate.AdaptiveClassifier().get_params(), domains))
    seconds, evidence = time.perf_counter() - started, fitted.solution.evidence
    np.savez(
        path,
        outputs=[candidate.probabilities for candidate in evidence.candidates],
        truth=match_labels(y_new, domains.classes)[fitted.job.sample.positions],
        nearest=evidence.nearest,
        source_proportions=evidence.source_proportions,
    )
    facts = {
        **{name: getattr(pair, name) for name in ("kind", "dataset", "name", "group")},
        **(default_lightgbm(*loaded) if pair.kind == "tables" else {}),
        "seconds": seconds,
        "ceiling": fitted.job.survey.ceiling,
        "unknown": fitted.summary["unknown_share"],
        "candidates": [asdict(replace(candidate, probabilities=None)) for candidate in evidence.candidates],
        "evidence": {
            "held_out": asdict(evidence.held_out),
            "shift": evidence.shift,
            "label_shift_fit": evidence.label_shift_fit,
        },
    }
    path.with_suffix(".json").write_text(json.dumps(facts))


def recorded(path):
    """A record's facts, its evidence, and the target's classes."""
    facts, arrays = json.loads(path.read_text()), np.load(path.with_suffix(".npz"))
    outputs = zip(facts.pop("candidates"), arrays["outputs"], strict=True)
    candidates = [Candidate(**fields | {"probabilities": output}) for fields, output in outputs]
    known = facts.pop("evidence")
    known["held_out"] = HeldOutScores(**known["held_out"])
    return facts, Evidence(candidates, arrays["nearest"], arrays["source_proportions"], **known), arrays["truth"]


def in_processes(work, items, jobs):
    threads = max(1, torch.get_num_threads() // jobs)
    with ProcessPoolExecutor(jobs, get_context("spawn"), limit_threads, (threads,)) as pool:
        return list(pool.map(work, items))


def limit_threads(threads):
    from threadpoolctl import threadpool_limits

    torch.set_num_threads(threads)
    threadpool_limits(threads)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, which share the cores")
    parser.add_argument("--results", type=Path, default=Path("benchmark-results"))
    arguments = parser.parse_args()
    folder = arguments.results / code_digest()
    folder.mkdir(parents=True, exist_ok=True)
    in_processes(partial(record, arguments.data, folder), all_pairs(arguments.data), arguments.jobs)
    print(f"Recorded in {folder}")


if __name__ == "__main__":
    main()
