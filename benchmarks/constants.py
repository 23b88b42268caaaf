"""Fit the constants of the choice and the estimate on recorded runs, and judge them by leaving whole data sets out.

    python benchmarks/constants.py RECORDS [--write]

RECORDS is the folder that `suite.py` names. Every figure printed for a data set comes from constants that were
fitted without it. --write stores the constants fitted on all of them.
"""

import argparse
import json
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linprog, minimize
from scipy.special import expit, softmax
from shifts import SYNTHETIC
from sklearn.metrics import roc_auc_score
from suite import in_processes, recorded

from acclimate.assessment import estimate
from acclimate.selection import choice, constants
from acclimate.selection.evidence import Evidence

ROWS, MOST_CANDIDATES = 250, 9
SYNTHETIC_WEIGHT, PENALTY, SOFTNESS = 0.3, 0.015, 0.05
COVERAGE, PRECISION = 0.9, 0.9


@dataclass
class Run:
    facts: dict
    evidence: Evidence
    truth: np.ndarray
    merits: pd.DataFrame
    levelled: tuple
    margins: np.ndarray
    """(2, rows, candidates): the true class's lead over each of its two strongest rivals."""

    @staticmethod
    def of(path):
        facts, evidence, truth = recorded(path)
        levelled = choice.levelled(evidence)
        rows = np.resize(np.random.default_rng(0).permutation(len(truth)), ROWS)
        outputs = np.pad(levelled[2][:, rows], ((0, MOST_CANDIDATES - len(levelled[2])), (0, 0), (0, 0)))
        is_true = truth[rows, None] == np.arange(outputs.shape[2])
        own, others = (outputs * is_true).sum(2, keepdims=True), outputs * ~is_true
        rivals = np.take_along_axis(others, np.argsort(-others.max(0))[None, :, :2], 2)
        return Run(facts, evidence, truth, pd.DataFrame(choice.merits(evidence)), levelled, (own - rivals).T)

    def accuracy(self, probabilities):
        return float(np.mean(probabilities.argmax(1) == self.truth))

    def choose(self, fitted):
        return choice.weigh(self.evidence, self.merits.to_dict("records"), self.levelled, fitted)


def fit_choice(runs, weights):
    """The weights of the merits that give the blend the highest smoothed gain, with losses counted twice."""
    merits = np.stack([run.merits.reindex(range(MOST_CANDIDATES), fill_value=0) for run in runs])
    barred = np.stack([np.resize([*choice.eligible(run.evidence), *[False] * 9], MOST_CANDIDATES) for run in runs])
    barred, scale = np.where(barred, 0, -1e3), np.concatenate([run.merits - run.merits.mean() for run in runs]).std(0)
    first, second = np.stack([run.margins for run in runs], axis=1).astype(np.float32)

    def smoothed_accuracy(blend):
        leads = [(margins @ blend[:, :, None].astype(np.float32))[..., 0] for margins in (first, second)]
        right = expit(np.minimum(*leads) / SOFTNESS)
        slope, by_first = right * (1 - right) / SOFTNESS, leads[0] < leads[1]
        gradient = (slope * by_first)[:, None] @ first + (slope * ~by_first)[:, None] @ second
        return 100 * right.mean(1), 100 * gradient[:, 0] / ROWS

    baseline = smoothed_accuracy(np.eye(MOST_CANDIDATES)[[0] * len(runs)])[0]

    def loss(theta):
        blend = softmax(merits / scale @ theta + barred, axis=1)
        accuracy, slope = smoothed_accuracy(blend)
        gain, by_score = accuracy - baseline, blend * (slope - (blend * slope).sum(1, keepdims=True))
        gradient = np.einsum("n,nc,ncf->f", weights * (1 + expit(-gain)), by_score, merits / scale)
        return 10 * PENALTY * theta @ theta - weights @ (gain - np.logaddexp(0, -gain)), 20 * PENALTY * theta - gradient

    theta = minimize(loss, np.zeros(len(scale)), jac=True, method="L-BFGS-B", options={"maxiter": 40}).x
    return dict(zip(runs[0].merits, theta / scale, strict=True))


def quantile_fit(rows, wanted, weights, quantile=0.5, least=None):
    """Weighted quantile regression with no intercept, as a linear programme."""
    table, count = pd.DataFrame(rows), len(rows)
    cost = np.r_[np.zeros(table.shape[1]), quantile * weights, (1 - quantile) * weights]
    bounds = [(least, None)] * table.shape[1] + [(0, None)] * 2 * count
    found = linprog(cost, A_eq=np.hstack([table, np.eye(count), -np.eye(count)]), b_eq=wanted, bounds=bounds).x
    return dict(zip(table, found, strict=False))


def fit_constants(runs):
    facts = pd.DataFrame([run.facts for run in runs]).assign(synthetic=lambda table: table.group.isin(SYNTHETIC))
    real = ~facts.synthetic.to_numpy()
    weights = (
        np.where(real, 1, SYNTHETIC_WEIGHT) / facts.groupby(["dataset", "synthetic"]).name.transform("size").to_numpy()
    )
    weights /= weights.sum()
    fitted = replace(constants.FITTED, choice=fit_choice(runs, weights))
    made = [(run.evidence, run.choose(fitted)) for run in runs]
    accuracy = np.array([run.accuracy(each.consensus) for run, (_, each) in zip(runs, made, strict=True)])

    gains = accuracy - [run.accuracy(run.levelled[2][0]) for run in runs]
    expected = np.array(
        [each.expected_gain(each.consensus, seen.candidates[0].probabilities, False) for seen, each in made]
    )
    scale = quantile_fit([{"gain": gain} for gain in expected], gains, weights)["gain"]
    order = np.argsort(-expected[real])
    precise = np.cumsum(gains[real][order] >= 0.02) >= PRECISION * np.arange(1, real.sum() + 1)
    helped_from = max(0.02, scale * expected[real][order][precise].min())

    confidences = [estimate.confidence(*each) for each in made]
    corrections = [estimate.corrections(*each, sure) for each, sure in zip(made, confidences, strict=True)]
    missed = accuracy - confidences
    by_correction = quantile_fit(corrections, missed, weights)
    errors = missed - [constants.weighed(row, by_correction) for row in corrections]
    by_chance = [
        estimate.sampling_error(seen, np.clip(value, 0, 1))
        for (seen, _), value in zip(made, accuracy - errors, strict=True)
    ]
    risks = [estimate.risks(seen) for seen, _ in made]
    reach = quantile_fit(risks, np.abs(errors) - by_chance, weights * real, COVERAGE, least=0)
    return replace(fitted, gain=scale, helped_from=helped_from, accuracy=by_correction, reach=reach)


def replay(run, fitted):
    made, plain = run.choose(fitted), run.evidence.candidates[0].probabilities
    assessor = estimate.Assessor.of(run.evidence, made, run.facts["ceiling"], fitted, run.facts["unknown"])
    model = plain if made.chosen == [0] else made.consensus
    guess, unadapted = assessor.estimate(model), assessor.estimate(plain)
    is_binary = run.facts.get("lightgbm_auc") is not None
    return run.facts | {
        "source-only": run.accuracy(plain),
        "auto": run.accuracy(model),
        "hindsight": max(run.accuracy(each.probabilities) for each in run.evidence.candidates),
        "auc": roc_auc_score(run.truth, model[:, 1]) if is_binary else None,
        "estimate": guess.accuracy,
        **dict(zip(("low", "high"), guess.range, strict=True)),
        "claimed": assessor.effect(guess, unadapted, adapted=made.chosen != [0]) == "helped",
    }


def left_out(folder, datasets):
    runs, rows = [Run.of(path) for path in sorted(folder.glob("*.json"))], []
    for dataset in datasets:
        fitted = fit_constants([run for run in runs if run.facts["dataset"] != dataset])
        rows += [replay(run, fitted) for run in runs if run.facts["dataset"] == dataset]
    return rows


def trust(table):
    gain, error = table.auto - table["source-only"], table.estimate - table.auto
    return pd.Series(
        {
            "pairs": len(table),
            "gain": 100 * gain.mean(),
            "lose over 2": (gain < -0.02).sum(),
            "worst": 100 * gain.min(),
            "error": 100 * error.abs().mean(),
            "most too high": 100 * error.max(),
            "in range": 100 * table.auto.between(table.low, table.high).mean(),
            "width": 100 * (table.high - table.low).mean(),
            "claims": table.claimed.sum(),
            "true claims": 100 * (gain[table.claimed] >= 0.02).mean(),
            "gains of 5 claimed": 100 * table.claimed[gain >= 0.05].mean(),
        }
    )


def show(table):
    table = table.astype({"auc": float, "lightgbm_auc": float})
    columns = ["lightgbm", "source-only", "auto", "hindsight", "estimate", "lightgbm_auc", "auc"]
    by_set = 100 * table[table.group.isin(["suite", "classic"])].groupby(["group", "kind", "dataset"])[columns].mean()
    is_table = by_set.loc["suite"].index.get_level_values("kind") == "tables"
    losses = table[(table.auto < table["source-only"] - 0.02) & ~table.group.isin(SYNTHETIC)]
    calm = table[table.group == "no shift"].set_index("dataset")
    parts = {
        "By data set": by_set,
        "The suite, mean by set": by_set.loc["suite"].groupby(np.where(is_table, "tables", "others")).mean(),
        "Trust": table.groupby("group").apply(trust),
        "Losses": 100
        * losses.set_index(["group", "dataset", "name"])[["source-only", "auto", "estimate"]].sort_index(),
        "AUC over LightGBM with no shift": 100 * (calm.auc - calm.lightgbm_auc).dropna().sort_values().to_frame().T,
    }
    for title, part in parts.items():
        print(f"\n{title}\n{part.round(1).to_string()}")


def write_constants(fitted):
    rounded = json.loads(json.dumps(asdict(fitted)), parse_float=lambda text: round(float(text), 3))
    Path(constants.__file__).with_suffix(".json").write_text(json.dumps(rounded, indent=2) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("records", type=Path)
    parser.add_argument("--write", action="store_true")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    paths = sorted(arguments.records.glob("*.json"))
    datasets = sorted({json.loads(path.read_text())["dataset"] for path in paths})
    shares = [datasets[start :: arguments.jobs] for start in range(arguments.jobs)]
    show(
        pd.DataFrame(
            [row for rows in in_processes(partial(left_out, arguments.records), shares, arguments.jobs) for row in rows]
        )
    )
    if arguments.write:
        write_constants(fit_constants([Run.of(path) for path in paths]))


if __name__ == "__main__":
    main()
