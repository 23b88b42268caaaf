"""The shift suite's pairs, and the further pairs that the constants are fitted on."""

import zlib
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
from tasks import ACTIVITY, HOSPITALS

from acclimate.readers.data import TableOptions
from acclimate.readers.folders import read_folder

SYNTHETIC = ("no shift", "label shift", "drift", "drift and label shift")


@dataclass(frozen=True)
class Pair:
    kind: str
    dataset: str
    source: str
    target: str
    group: str = "suite"
    """"suite", "classic", "further" (reversed pairs, and outcomes cut into classes) or one of `SYNTHETIC`."""
    label: str = "label"
    bins: int = 0

    @property
    def name(self):
        names = (Path(path).name.split(".")[0] for path in (self.source, self.target))
        return self.group if self.group in SYNTHETIC else "→".join(names)

    def load(self, data):
        """The source, its labels, the target and its labels. None where the target has a class or column of its own."""
        (X, y), (X_new, y_new) = (_read(data / path, self.label) for path in (self.source, self.target))
        if self.bins:
            edges = np.quantile(y, np.arange(1, self.bins) / self.bins)
            y, y_new = np.digitize(y, edges), np.digitize(y_new, edges)
        if self.group in SYNTHETIC:
            X, y, X_new, y_new = self._shifted(X, y)
        unusable = not set(y_new) <= set(y) or (self.kind == "tables" and set(X) != set(X_new))
        return None if unusable and self.group not in ("suite", "classic") else (X, y, X_new, y_new)

    def _shifted(self, X, y):
        """Half of the source against the other half, changed as `group` says."""
        rng = np.random.default_rng(zlib.crc32(self.dataset.encode()))
        rows = rng.permutation(len(y))[:3000]
        source, target = rows[::2], rows[1::2]
        if "label shift" in self.group:
            classes, indices = np.unique(y[target], return_inverse=True)
            kept = np.exp(1.2 * rng.normal(size=len(classes)))
            target = target[rng.random(len(target)) < (kept / kept.max()).clip(0.05)[indices]]
        X_new = X.iloc[target].copy()
        for name in X.select_dtypes("number") if "drift" in self.group else ():
            gain, offset = np.exp(0.3 * rng.normal()), 0.7 * rng.normal() * X[name].std()
            X_new[name] = (X_new[name] - X[name].mean()) * gain + X[name].mean() + offset
        return X.iloc[source], y[source], X_new, y[target]


def _read(path, label):
    if path.is_dir():
        images = read_folder(path, TableOptions(), labelled=True)
        return list(images.inputs.paths), images.labels
    if path.suffix == ".npz":
        return np.load(path)["X"], np.load(path)["y"]
    frame = pd.read_csv(path, na_values="?")
    return frame.drop(columns=label), frame[label].to_numpy()


def suite(data, task="classification", kinds=("tables", "images", "text", "signals", "audio")):
    rows = pd.read_csv(data / "suite" / "tasks.csv")
    for row in rows[(rows.task == task) & rows.kind.isin(kinds)].itertuples():
        suffix = {"tables": ".csv.gz", "text": ".csv.gz", "signals": ".npz"}.get(row.kind, "")
        paths = (f"suite/{row.kind}/{row.name}/{domain}{suffix}" for domain in (row.source, row.target))
        yield Pair(row.kind, f"{row.kind}/{row.name}", *paths)


def classic():
    def pairs(kind, dataset, pattern, names, label="label"):
        return [
            Pair(kind, dataset, *(f"{dataset}/{pattern.format(name)}" for name in pair), "classic", label)
            for pair in names
        ]

    products = ["books", "dvd", "electronics", "kitchen"]
    return [
        *pairs("images", "office31", "{}", permutations(["amazon", "webcam", "dslr"], 2)),
        *pairs("text", "reviews", "{}.csv", zip(products, products[1:] + products[:1], strict=True)),
        *pairs("signals", "activity", "subject{}.npz", ACTIVITY),
        *pairs("tables", "gas", "batch{}.csv", [(1, 2), (1, 3), (1, 6)], "gas"),
        *pairs("tables", "heart", "{}.csv", [("cleveland", place) for place in HOSPITALS], "disease"),
    ]


def all_pairs(data):
    real = [*suite(data), *classic()]
    regression = list(suite(data, "regression"))
    further = [replace(pair, group="further", bins=2 + number // 2 % 2) for number, pair in enumerate(regression)]
    tables = [pair for pair in real + further if pair.kind == "tables"]
    known = {(pair.source, pair.target) for pair in tables}
    further += [
        replace(pair, source=pair.target, target=pair.source, group="further")
        for pair in tables
        if (pair.target, pair.source) not in known
    ]
    first_of_each = {pair.dataset: pair for pair in tables[::-1] if not pair.bins}.values()
    return real + further + [replace(pair, group=group) for pair in first_of_each for group in SYNTHETIC]
