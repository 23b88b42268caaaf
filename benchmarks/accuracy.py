"""Accuracy on public data, beside source-only. Target labels score finished models and do nothing else.

    python benchmarks/accuracy.py DATA --suites office,gas --methods alda,cdan-e,auto

Each run is stored in --results, and is not repeated.
"""

import argparse
import hashlib
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from suite import in_processes
from tasks import LABEL_COLUMNS, SUITES

from acclimate import AdaptiveClassifier
from acclimate.methods.registry import parse_setting


def run(job):
    data, results, suite, task, method, seed = job
    path = results / hashlib.sha256(repr((task, method, seed)).encode()).hexdigest()[:16]
    if path.with_suffix(".json").exists():
        return json.loads(path.with_suffix(".json").read_text())
    source, target, known, test = task.load(data)
    model = AdaptiveClassifier(method, random_state=seed, **task.settings)
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        model.fit(source, X_target=target, X_labelled=known)
    seconds = time.perf_counter() - started
    scored, summary = model.evaluate(test), model.summary_
    low, high = summary["estimated_accuracy_range"]
    record = {
        "suite": suite,
        "dataset": task.dataset,
        "task": task.name,
        "method": method,
        "seed": seed,
        "accuracy": 100 * scored["accuracy"],
        "estimate": 100 * summary["estimated_accuracy"],
        "in_range": low <= scored["accuracy"] <= high,
        "ece": scored["calibration_error"],
        "seconds": seconds,
    }
    path.with_suffix(".json").write_text(json.dumps(record))
    return record


def logistic_regression(data, task):
    """A standard baseline for tables, to show that source-only is not a weak one."""
    source, target = (pd.read_csv(data / task.dataset / name, na_values="?") for name in (task.source, task.target))
    label = LABEL_COLUMNS[task.dataset]
    model = make_pipeline(SimpleImputer(), StandardScaler(), LogisticRegression(max_iter=5000))
    return 100 * model.fit(source.drop(columns=label), source[label]).score(target.drop(columns=label), target[label])


def show(data, records):
    runs = pd.DataFrame(records)
    runs["estimate_error"] = (runs.estimate - runs.accuracy).abs()
    for suite, part in runs.groupby("suite", sort=False):
        table = part.pivot_table("accuracy", "method", "task", sort=False)
        per_seed = part.groupby(["method", "seed"], sort=False).accuracy.mean().groupby("method")
        table = table.assign(
            mean=per_seed.mean(), std=per_seed.std(), worst_gain=(table - table.loc["source-only"]).min(axis=1)
        )
        others = part.groupby("method")[["estimate_error", "in_range", "ece", "seconds"]].mean()
        print(f"\n{suite}\n{table.join(others).round(2).to_string()}")
        if suite in ("gas", "heart"):
            print(f"logistic regression: {np.mean([logistic_regression(data, task) for task in SUITES[suite]]):.2f}")
    auto = runs[runs.method == "auto"]
    if len(auto):
        tasks = auto.groupby(["suite", "task"]).mean(numeric_only=True)
        print(f"\nauto, over {len(tasks)} tasks")
        print(tasks[["estimate_error", "in_range", "ece"]].mean().round(3).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--suites", default="usps-mnist,mnist-usps,office,reviews,activity,gas,heart", help=", ".join(SUITES)
    )
    parser.add_argument("--methods", default="alda,cdan-e,auto")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--set", action="append", default=[], help="a training setting for every run, such as steps=3000"
    )
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, which share the cores")
    parser.add_argument("--results", type=Path, default=Path("benchmark-results"))
    arguments = parser.parse_args()
    arguments.results.mkdir(parents=True, exist_ok=True)
    settings = dict(map(parse_setting, arguments.set))
    runs = [
        (arguments.data, arguments.results, suite, task.trained_with(settings), method, seed)
        for seed in range(arguments.seeds)
        for suite in arguments.suites.split(",")
        for task in SUITES[suite]
        for method in dict.fromkeys(["source-only", *arguments.methods.split(",")])
    ]
    show(arguments.data, in_processes(run, runs, arguments.jobs))


if __name__ == "__main__":
    main()
