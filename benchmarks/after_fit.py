"""What follows a fit, on the shift suite: `check`, labels, `audit`, `adapt` and unknown classes.

    python benchmarks/after_fit.py DATA --jobs 2 [--parts check,labels,audit,adapt,unknown]

Target labels are given only for the rows that `suggest` asks for, and otherwise score finished models. Fitted models
are kept under --results, by a digest of the code that made them.
"""

import argparse
import hashlib
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from shifts import suite
from sklearn.linear_model import LogisticRegression
from suite import code_digest, in_processes

from acclimate import AdaptiveClassifier, load

COUNTS = (10, 25, 50, 100, 200)


def rows_of(X, rows):
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else [X[row] for row in rows] if isinstance(X, list) else X[rows]


def timed(work):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def kept(folder, X, y, X_target, backbone="auto"):
    """A fitted model, and the seconds that its fit took."""
    if not (folder / "seconds").exists():
        model, seconds = timed(lambda: AdaptiveClassifier(backbone=backbone).fit(X, y, X_target=X_target))
        model.save(folder)
        (folder / "seconds").write_text(str(seconds))
    return load(folder), float((folder / "seconds").read_text())


def check(model, plain, X, y, X_new, y_new, **_):
    """Alarms of a model that was fitted for its source, on the target; and false ones within a shuffled target."""
    result, accuracy = plain.check(X_new), plain.score(X_new, y_new)
    order = np.random.default_rng(0).permutation(len(y_new))
    for_half, others = model.adapt(rows_of(X_new, order[::2])), order[1::2]
    batches = [others[start : start + size] for size in (5, 20, 100) for start in (0, size) if start < len(others)]
    return {
        "alarm where 10 are lost": result["drifted"]
        if plain.summary_["estimated_accuracy"] - accuracy >= 0.1
        else None,
        "false alarms": np.mean([for_half.check(rows_of(X_new, rows))["drifted"] for rows in [*batches, others]]),
        "estimate's error": abs(result["estimated_accuracy"] - accuracy),
        "in range": result["estimated_accuracy_range"][0] <= accuracy <= result["estimated_accuracy_range"][1],
    }


def labels(model, plain, X, y, X_new, y_new, counts, **_):
    """Gains on the rows that were not labelled."""
    before, found = model.predict(X_new) == y_new, {}
    source, target = plain.transform(X), plain.transform(X_new)
    for count in [count for count in counts if 2 * count <= len(y_new)]:
        drawn = np.random.default_rng(0).permutation(len(y_new))[:count]
        for name, rows in (("suggested", model.suggest(X_new, count)), ("random", drawn)):
            rest, taught = np.setdiff1d(np.arange(len(y_new)), rows), model.adapt(X_new, rows, y_new[rows])
            after = (taught.predict(X_new) == y_new)[rest].mean()
            found[f"{count} {name}"] = after - before[rest].mean()
            if count == 50 and name == "suggested":
                low, high = taught.summary_["estimated_accuracy_range"]
                found |= {
                    "50 error": abs(taught.summary_["estimated_accuracy"] - after),
                    "50 in range": low <= after <= high,
                }
        weights = np.r_[np.ones(len(y)), np.full(count, max(1, len(y) / count / 4))]
        peer = LogisticRegression(C=min(1, 10 / source.shape[1]), max_iter=100)
        both = peer.fit(np.vstack([source, target[drawn]]), np.r_[y, y_new[drawn]], weights).predict(target)
        alone = (
            peer.set_params(C=1).fit(target[drawn], y_new[drawn]).predict(target)
            if len(set(y_new[drawn])) > 1
            else y_new[drawn[0]]
        )
        for name, predicted in (("alone", alone), ("with source", both)):
            found[f"{count} {name}"] = (predicted == y_new)[rest].mean() - before[rest].mean()
    return found


def audit(model, X_new, y_new, draws, **_):
    correct, held, widths, wilson = model.predict(X_new) == y_new, [], [], []
    for seed in range(draws if len(y_new) >= 200 else 0):
        rows = model.suggest(X_new, 100, "audit", seed)
        low, high = model.audit(X_new, rows, y_new[rows])["interval"]
        plain = binomtest(int(np.random.default_rng(seed).permutation(correct)[:100].sum()), 100).proportion_ci(
            method="wilson"
        )
        held.append(low <= correct.mean() <= high)
        widths.append(high - low)
        wilson.append(plain.high - plain.low)
    return {"held": np.mean(held), "width over Wilson's": np.mean(widths) / np.mean(wilson)} if held else {}


def adapt(model, plain, seconds, X_new, y_new, **_):
    adapted, quickly = timed(lambda: plain.adapt(X_new))
    again = model
    for _ in range(10):
        again = again.adapt(X_new)
    full = model.score(X_new, y_new)
    gaps = {"less fit": adapted.score(X_new, y_new) - full, "tenth less fit": again.score(X_new, y_new) - full}
    return gaps | {"time over fit's": quickly / seconds}


def unknown(model, X, y, X_new, y_new, **_):
    """What --unknown costs as it is, and what happens where the source lacks one of at least four classes."""
    named = model.predict(X_new, unknown="?").astype(str)
    found = {
        "cost": model.score(X_new, y_new) - np.mean(named == y_new.astype(str)),
        "false warning": model.summary_["unknown_share"] > 0,
    }
    if len(classes := np.intersect1d(y, y_new)) >= 4:
        rows = np.flatnonzero(y != classes[1])
        lacking = AdaptiveClassifier().fit(rows_of(X, rows), y[rows], X_target=X_new)
        found["found"] = np.mean(lacking.predict(X_new, unknown="?")[y_new == classes[1]] == "?")
        found["warned"] = lacking.summary_["unknown_share"] > 0
    return found


def run(asked, pair):
    warnings.simplefilter("ignore")
    X, y, X_new, y_new = pair.load(asked.data)
    folder = asked.results / f"models-{code_digest()}" / hashlib.sha256(repr(pair).encode()).hexdigest()[:16]
    model, seconds = kept(folder / "auto", X, y, X_new)
    text = getattr(model.model_.preparation.encoder, "text", None)  # its language is the one choice that needs a target
    plain = kept(folder / "plain", X, y, None, text.pretrained.name if text else "auto")[0]
    given = {"model": model, "plain": plain, "seconds": seconds, "X": X, "y": y, "X_new": X_new, "y_new": y_new}
    given |= {"counts": [*map(int, asked.counts.split(","))], "draws": asked.draws}
    parts = {part: globals()[part](**given) for part in asked.parts.split(",")}
    return {(part, name): value for part in parts for name, value in parts[part].items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", default="check,labels,audit,adapt,unknown")
    parser.add_argument("--kinds", default="tables,images,text,signals,audio")
    parser.add_argument("--counts", default=",".join(map(str, COUNTS)))
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--results", type=Path, default=Path("benchmark-results"))
    asked = parser.parse_args()
    pairs = list(suite(asked.data, kinds=asked.kinds.split(",")))
    index = pd.MultiIndex.from_tuples(
        [(pair.kind, pair.dataset, pair.name) for pair in pairs], names=["kind", "set", "pair"]
    )
    table = 100 * pd.DataFrame(in_processes(partial(run, asked), pairs, asked.jobs), index).astype(float)
    table.to_csv(asked.results / "after_fit.csv")
    by_set = table.groupby(["kind", "set"]).mean()
    figures = by_set.groupby("kind").mean().T.assign(all=by_set.mean(), least=table.min(), most=table.max())
    print(figures.round(1).to_string())


if __name__ == "__main__":
    main()
