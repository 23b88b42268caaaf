"""Try rules of choice on the outputs that `accuracy.py` stored for `auto`, in seconds.

    python benchmarks/selection.py [RESULTS]

The last row judges the choosing of a rule itself: each data set gets the rule that did best on all the others.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from acclimate import scores
from acclimate.auto.adapt import Evidence
from acclimate.auto.choice import choose


def best_by(score):
    return lambda pool, evidence: [max(range(len(pool)), key=lambda index: score(pool[index], pool, evidence.nearest))]


# A rule sees outputs, neighbours and class shares, never labels, and names the candidates to average.
RULES = {
    "shipped": lambda pool, evidence: choose(pool, *evidence).chosen,
    "source-only": lambda pool, evidence: [0],
    "all adapted": lambda pool, evidence: list(range(1, len(pool))),
    "most confident": best_by(lambda own, pool, nearest: own.max(1).mean()),
    "neighbours alone": best_by(lambda own, pool, nearest: scores.neighbour_agreement(own, nearest)),
    "pool alone": best_by(lambda own, pool, nearest: scores.pool_agreement(own, pool)),
}


def main():
    rows = []
    for path in Path(sys.argv[1] if len(sys.argv) > 1 else "benchmark-results").glob("*.npz"):
        run, stored = json.loads(path.with_suffix(".json").read_text()), dict(np.load(path))
        if "3-shot" not in run["task"]:
            pool = stored["outputs"].astype(np.float32)
            evidence = Evidence(*(stored[name] for name in Evidence._fields))
            picks = {name: pool[rule(list(pool), evidence)].mean(0).argmax(1) for name, rule in RULES.items()}
            rows.append(
                {key: run[key] for key in ("dataset", "suite", "task")}
                | {name: 100 * (pick == stored["truth"]).mean() for name, pick in picks.items()}
            )
    tasks = pd.DataFrame(rows).groupby(["dataset", "suite", "task"]).mean()
    gains = tasks.sub(tasks["source-only"], axis=0)
    table = gains.groupby("dataset").mean().T
    left_out = {dataset: table.loc[table.drop(columns=dataset).mean(axis=1).idxmax(), dataset] for dataset in table}
    table.loc["chosen on the other data sets"] = left_out
    print("Points gained over source-only")
    print(table.assign(mean=table.mean(axis=1), worst_task=gains.min()).round(1).to_string())


if __name__ == "__main__":
    main()
