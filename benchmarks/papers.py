"""The two papers' recipes on their own tasks, scored at the last step, each beside source-only.

    python benchmarks/papers.py DATA --recipes alda-office,cdan-office --minutes 8

Each call works for about --minutes, saves its state and prints the table so far. Repeat it until its status is 0.
Target labels score the network as it stands after each piece, for the curve. They stop and choose nothing.
A point before the last step is scored on the central crop alone, since ten crops would outlast a piece on a CPU.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from tasks import OFFICE

from acclimate import AdaptiveClassifier
from acclimate.estimators.encoding import encode
from acclimate.estimators.plan import make_plan
from acclimate.estimators.reading import read_domains
from acclimate.learners.network import Adapting, NetworkPredictor, train_source_only
from acclimate.methods.registry import parse_setting
from acclimate.readers import read
from acclimate.readers.data import TableOptions
from acclimate.training.checkpoints import Checkpoints
from acclimate.training.presets import PRESETS

UNFINISHED = 75
# From the tables in github.com/ZJULearning/ALDA: source-only, CDAN+E and ALDA.
PUBLISHED = {
    "usps-mnist": (77.5, 98.0, 98.6),
    "mnist-usps": (82.0, 95.6, 95.6),
    "amazon-webcam": (68.4, 94.1, 95.6),
    "dslr-webcam": (96.7, 98.6, 97.7),
    "webcam-dslr": (99.3, 100, 100),
    "amazon-dslr": (68.9, 92.9, 94.0),
    "dslr-amazon": (62.5, 71.0, 72.2),
    "webcam-amazon": (60.7, 69.3, 72.5),
}


class PieceOver(Exception):
    """Holds the state that was saved last."""


class Pieces(Checkpoints):
    def __init__(self, folder, deadline):
        super().__init__(folder)
        self.deadline = deadline

    def save(self, name, tensors, notes):
        super().save(name, tensors, notes)
        if time.monotonic() > self.deadline:
            raise PieceOver(name, tensors, notes["steps"][-1])


def tasks_of(recipe):
    """Each task's name, its source, target and test data, and the settings that the authors change for it."""
    if recipe.endswith("office"):
        return [(f"{a}-{b}", *(f"office31/{name}" for name in (a, b, b)), {}) for a, b in OFFICE]
    to_usps = {"halve_every": 5 * 937} | ({"rate": 1e-3} if recipe == "alda-digits" else {})
    return [
        (f"{a}-{b}", *(f"digits/{name}.npz" for name in (f"{a}_train", f"{b}_train", f"{b}_test")), settings)
        for a, b, settings in (("usps", "mnist", {}), ("mnist", "usps", to_usps))
    ]


def work_on(data, path, task, deadline, **parameters):
    """Train until done or until the deadline, and add the accuracy at that step to the run's record."""
    _, source, target, test, _ = task
    domains = read_domains(TableOptions(), [(data / source, None)], data / target)
    plan = make_plan(AdaptiveClassifier(**parameters).get_params(), domains)
    checkpoints = Pieces(path.with_suffix(".checkpoints"), deadline)
    trainer, step = encode(domains, plan, checkpoints).trainer, plan.recipe.steps
    try:
        if plan.is_named:
            predictor = Adapting(trainer, plan.method).fit()
        else:
            predictor = train_source_only(trainer, plan.method, trainer.source)
        checkpoints.remove()
    except PieceOver as over:
        name, tensors, step = over.args
        if name != plan.method:
            return
        network = trainer.start()[0]
        network.load_state_dict({key: tensors[f"network.{key}"] for key in network.state_dict()})
        predictor = NetworkPredictor(network, lambda inputs: plan.encoder.views(inputs)[:1])
    scored = read(data / test, test, TableOptions(), labelled=True)
    predicted = trainer.outputs(predictor, trainer.preparation.prepare(scored.inputs, plan.device).rows).argmax(1)
    record = record_at(path)
    record["curve"][step] = accuracy = 100 * float(np.mean(domains.classes[predicted] == scored.labels))
    path.write_text(json.dumps(record | {"step": step, "accuracy": accuracy, "done": step == plan.recipe.steps}))


def record_at(path):
    return json.loads(path.read_text()) if path.exists() else {"curve": {}, "accuracy": np.nan, "done": False}


def published(recipe, task, method):
    figures = dict(zip(("source-only", "cdan-e", "alda"), PUBLISHED[task], strict=True))
    return figures.get(PRESETS[recipe].method if method == "auto" else method)


def show(rows):
    """The curves of the runs under way, and the mean of each task's finished seeds beside the papers' figure."""
    for row in rows:
        if row["curve"] and not row["done"]:
            points = ", ".join(f"{step}: {accuracy:.1f}" for step, accuracy in row["curve"].items())
            print(f"{row['recipe']} {row['task']} {row['method']}, seed {row['seed']}, by step: {points}")
    runs = pd.DataFrame(rows)
    table = runs.accuracy.where(runs.done).groupby([runs.recipe, runs.task, runs.method], sort=False)
    table = table.agg(seeds="count", mean="mean", least="min", most="max").reset_index()
    table["published"] = [*map(published, table.recipe, table.task, table.method)]
    print(table.round(2).to_string(index=False, na_rep="-"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--recipes", default=",".join(PRESETS))
    parser.add_argument("--tasks", default="", help="such as amazon-webcam,usps-mnist. By default, all")
    parser.add_argument("--methods", default="auto,source-only", help="auto is the recipe's own method")
    parser.add_argument("--seeds", default="0,1,2")
    parser.add_argument("--set", action="append", default=[], help="a training setting, for an ablation")
    parser.add_argument("--minutes", type=float, default=8)
    parser.add_argument("--results", type=Path, default=Path("benchmark-results/papers"))
    asked = parser.parse_args()
    asked.results.mkdir(parents=True, exist_ok=True)
    deadline, changes, rows = time.monotonic() + 60 * asked.minutes, dict(map(parse_setting, asked.set)), []
    runs = [
        (recipe, task, method, int(seed))
        for seed in asked.seeds.split(",")
        for recipe in asked.recipes.split(",")
        for task in tasks_of(recipe)
        for method in asked.methods.split(",")
        if not asked.tasks or task[0] in asked.tasks.split(",")
    ]
    for recipe, task, method, seed in runs:
        path = asked.results / ("_".join([recipe, task[0], method, str(seed), *asked.set]).replace("/", "-") + ".json")
        if time.monotonic() < deadline and not record_at(path)["done"]:
            settings = task[4] | changes
            work_on(
                asked.data, path, task, deadline, method=method, recipe=recipe, random_state=seed, settings=settings
            )
        rows.append({"recipe": recipe, "task": task[0], "method": method, "seed": seed} | record_at(path))
    show(rows)
    sys.exit(0 if all(row["done"] for row in rows) else UNFINISHED)


if __name__ == "__main__":
    main()
