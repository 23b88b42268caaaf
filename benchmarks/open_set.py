"""Unknown classes on Office-31: the first 10 classes are known, and the target also has the last 11.

    python benchmarks/open_set.py DATA [--backbone google/siglip2-base-patch16-224]

The H-score is the harmonic mean of the known classes' mean recall and the unknown rows' recall.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from shifts import Pair
from tasks import OFFICE

from acclimate import AdaptiveClassifier


def run(data, backbone, source, target):
    X, y, X_new, y_new = map(np.array, Pair("images", "", f"office31/{source}", f"office31/{target}").load(data))
    known, others = np.unique(y)[:10], np.unique(y)[20:]
    learnt, closed, opened = np.isin(y, known), np.isin(y_new, known), np.isin(y_new, [*known, *others])
    model, calm = (
        AdaptiveClassifier(backbone=backbone).fit(X[learnt], y[learnt], X_new[rows]) for rows in (opened, closed)
    )
    predicted, truth = model.predict(X_new[opened], unknown="?"), np.where(closed, y_new, "?")[opened]
    recalls = [np.mean(predicted[truth == name] == name) for name in [*known, "?"]]
    named = calm.predict(X_new[closed], unknown="?")
    return {
        "H-score": 2 / (1 / np.mean(recalls[:-1]) + 1 / max(recalls[-1], 1e-9)),
        "estimate": model.summary_["estimated_accuracy"],
        "accuracy without --unknown": model.score(X_new[opened], y_new[opened]),
        "cost with none unknown": calm.score(X_new[closed], y_new[closed]) - np.mean(named == y_new[closed]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--backbone", default="auto")
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    table = 100 * pd.DataFrame({"→".join(pair): run(asked.data, asked.backbone, *pair) for pair in OFFICE})
    print(table.assign(mean=table.mean(axis=1)).round(1).to_string())


if __name__ == "__main__":
    main()
