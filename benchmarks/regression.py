"""Regression on the shift suite, with its constants judged by leaving whole data sets out.

    python benchmarks/regression.py DATA --jobs 2 [--methods alda,cdan-e,dann] [--write]

Errors are RMSE over default LightGBM's. The suite's pairs are reported, and their reversals also serve to fit the
constants. --write stores the constants fitted on all of them.
"""

import argparse
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from constants import write_constants
from lightgbm import LGBMRegressor
from shifts import suite
from suite import for_lightgbm, in_processes

from acclimate import AdaptiveRegressor
from acclimate.assessment.errors import estimate_error, unexplained_error
from acclimate.estimators.fitting import fit
from acclimate.estimators.plan import make_plan
from acclimate.estimators.reading import read_domains
from acclimate.readers.data import TableOptions
from acclimate.selection.amounts import weigh
from acclimate.selection.constants import FITTED
from acclimate.tasks.regression import LEVELS

OFFSETS = (3, 5, 10, 20, 40)


def rmse(predicted, truth):
    return float(np.sqrt(np.mean(np.square(predicted - truth))))


def run(data, methods, pair):
    X, y, X_new, y_new = replace(pair, group="suite").load(data)
    warnings.simplefilter("ignore")
    source, target = for_lightgbm(X, X_new)
    peer = rmse(LGBMRegressor(verbose=-1, n_jobs=1).fit(source, y).predict(target), y_new)
    domains = read_domains(TableOptions(), [(X, y)], X_new, task="regression")

    def fitted(method):
        return fit(domains, make_plan(AdaptiveRegressor(method).get_params(), domains))

    auto = fitted("auto")
    task, model = auto.model.task, AdaptiveRegressor()._adopt(auto)
    truth, peer_scaled = task.standardised(y_new[auto.job.sample.positions]), peer / task.scale
    rows = model.suggest(X_new, 10)
    rest, taught = np.setdiff1d(np.arange(len(y_new)), rows), model.adapt(X_new, rows, y_new[rows])
    others = {"10 labels": rmse(taught.predict(X_new)[rest], y_new[rest]) / peer}
    for method in methods:
        solution = fitted(method).solution
        others["network alone"] = rmse(solution.baseline.outputs[:, 0], truth) / peer_scaled
        others[method] = rmse(solution.model.outputs[:, 0], truth) / peer_scaled
    return {"pair": pair, "evidence": auto.solution.evidence, "truth": truth, "peer": peer_scaled, "others": others}


def blend(each, constants):
    weights, why_not = weigh(each["evidence"], constants)
    return weights, each["evidence"].source_only if why_not else each["evidence"].blend(weights)


def coverage(each, predicted, size):
    held_out = each["evidence"].held_out
    return np.mean(
        np.abs(predicted - each["truth"]) <= np.interp(0.9, LEVELS, held_out.quantiles) * size / held_out.error
    )


def fit_constants(runs):
    def loss(constants):
        return np.mean([np.log(rmse(blend(each, constants)[1], each["truth"])) for each in runs])

    fitted = min((replace(FITTED, offset_from=offset) for offset in OFFSETS), key=loss)
    made = [(each, *blend(each, fitted)) for each in runs if each["evidence"].shift]
    sizes = [unexplained_error(each["evidence"], weights, predicted) for each, weights, predicted in made]
    ratios = [rmse(predicted, each["truth"]) / size for (each, _, predicted), size in zip(made, sizes, strict=True)]
    for ratio in np.arange(1, 5, 0.05):
        held = [coverage(each, predicted, ratio * size) for (each, _, predicted), size in zip(made, sizes, strict=True)]
        if np.mean(held) >= 0.9:
            break
    return replace(fitted, error_ratios=np.quantile(ratios, [0.05, 0.5, 0.95]).tolist(), interval_ratio=float(ratio))


def replay(each, constants):
    (weights, predicted), pair = blend(each, constants), each["pair"]
    error, found = rmse(predicted, each["truth"]), estimate_error(each["evidence"], weights, predicted, constants)
    return {
        **{"group": pair.group, "dataset": pair.dataset, "pair": pair.name},
        "source-only": rmse(each["evidence"].source_only, each["truth"]) / each["peer"],
        "auto": error / each["peer"],
        **each["others"],
        "estimate off by": max(found.error / error, error / found.error),
        "in range": found.low <= error <= found.high,
        "intervals held": coverage(each, predicted, found.for_intervals),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--methods", default="")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--write", action="store_true")
    asked = parser.parse_args()
    pairs = list(suite(asked.data, "regression"))
    turned = (replace(pair, source=pair.target, target=pair.source) for pair in pairs)
    pairs += [replace(pair, group="reversed") for pair in turned if pair not in pairs]
    runs = in_processes(partial(run, asked.data, [*filter(None, asked.methods.split(","))]), pairs, asked.jobs)
    rows = []
    for dataset in dict.fromkeys(pair.dataset for pair in pairs):
        constants = fit_constants([each for each in runs if each["pair"].dataset != dataset])
        rows += [replay(each, constants) for each in runs if each["pair"].dataset == dataset]
    table = pd.DataFrame(rows).set_index(["group", "dataset", "pair"]).sort_index().astype(float)
    shares = ["in range", "intervals held"]
    means = np.exp(np.log(table.drop(columns=shares)).groupby("group").mean()).join(
        table[shares].groupby("group").mean()
    )
    means["worst over source-only"] = (table.auto / table["source-only"]).groupby("group").max()
    print(table.round(2).to_string(), means.round(3).to_string(), sep="\n\n")
    if asked.write:
        write_constants(fit_constants(runs))


if __name__ == "__main__":
    main()
