"""The benchmark's tasks, built from a folder of public data. docs/benchmarks.md gives its layout."""

import zlib
from dataclasses import dataclass, field, replace
from itertools import permutations
from pathlib import Path

import numpy as np

from acclimate.readers import read
from acclimate.readers.data import Data, TableOptions
from acclimate.readers.layout import Layout

LABEL_COLUMNS = {"gas": "gas", "heart": "disease", "reviews": "label"}
OFFICE = list(permutations(["amazon", "webcam", "dslr"], 2))
HOSPITALS = ["hungarian", "switzerland", "va"]
ACTIVITY = [("02", "11"), ("06", "23"), ("07", "13"), ("09", "18"), ("12", "16")]


@dataclass(frozen=True)
class Task:
    dataset: str
    source: str
    target: str
    change: str = ""
    """How the target is cut down: "long-tailed", "10-class", "half" (of the source itself) or "3-shot"."""
    test: str = ""
    """Where to score, if not on the target itself."""
    settings: dict = field(default_factory=dict)

    @property
    def name(self):
        return f"{Path(self.source).stem}→{Path(self.target).stem} {self.change}".strip()

    def trained_with(self, changes):
        training = self.settings.get("settings", {}) | changes
        return replace(self, settings=self.settings | {"settings": training}) if changes else self

    def load(self, folder):
        """The source, the target without its labels, any labelled target rows, and the rows to score."""
        source, target = (self._read(folder, name) for name in (self.source, self.target))
        rng = np.random.default_rng(zlib.crc32(self.name.split(",")[0].encode()))
        classes = rng.permutation(np.unique(target.labels))
        members = [rng.permutation(np.flatnonzero(target.labels == name)) for name in classes]
        known = None
        if self.change == "long-tailed":
            kept = 20.0 ** -np.linspace(0, 1, len(classes))
            target = _rows(
                target, [rows[: max(1, round(share * len(rows)))] for rows, share in zip(members, kept, strict=True)]
            )
        elif self.change == "10-class":
            target = _rows(target, members[:10])
        elif self.change == "half":
            source, target = (_rows(target, [rows[start::2] for rows in members]) for start in (0, 1))
        elif self.change.startswith("3-shot"):
            known, target = _rows(target, [rows[:3] for rows in members]), _rows(target, [rows[3:] for rows in members])
            source = known if self.change == "3-shot, alone" else source
            known = known if self.change == "3-shot" else None
        return source, Data(target.inputs), known, self._read(folder, self.test) if self.test else target

    def _read(self, folder, name):
        data = read(folder / self.dataset / name, name, TableOptions(), labelled=True)
        if label := LABEL_COLUMNS.get(self.dataset):
            return Data(data.inputs.without([label]), Layout(label).labelled(data, name).labels)
        return data


def _rows(data, groups):
    rows = np.sort(np.concatenate(groups))
    return Data(data.inputs[rows], data.labels[rows])


def _office(change="", **settings):
    return [Task("office31", source, target, change, settings=settings) for source, target in OFFICE]


def _digits(source, target, **settings):
    return Task("digits", f"{source}_train.npz", f"{target}_train.npz", test=f"{target}_test.npz", settings=settings)


SUITES = {
    "usps-mnist": [_digits("usps", "mnist")],
    "mnist-usps": [_digits("mnist", "usps")],
    "office": _office(),
    "office-two": [Task("office31", *pair) for pair in permutations(["amazon", "webcam"])],
    "office-resnet50": _office(backbone="resnet50.tv_in1k"),
    "office-siglip2": _office(backbone="google/siglip2-base-patch16-224"),
    "office-siglip2-unnamed": _office(backbone="google/siglip2-base-patch16-224", class_names="off"),
    "office-finetuned": _office(finetune=True),
    "office-resnet50-finetuned": _office(backbone="resnet50.tv_in1k", finetune=True),
    "office-long-tailed": _office("long-tailed"),
    "office-10-class": _office("10-class"),
    "reviews": [
        Task("reviews", f"{a}.csv", f"{b}.csv") for a, b in permutations(["books", "dvd", "electronics", "kitchen"], 2)
    ],
    "activity": [Task("activity", f"subject{a}.npz", f"subject{b}.npz") for a, b in ACTIVITY],
    "gas": [Task("gas", "batch1.csv", f"batch{batch}.csv") for batch in (2, 3, 6)],
    "heart": [Task("heart", "cleveland.csv", f"{place}.csv") for place in HOSPITALS],
    # Batch 3 lacks a gas, so it cannot be a source.
    "gas-others": [
        Task("gas", f"batch{a}.csv", f"batch{b}.csv") for a, b in permutations([1, 2, 3, 6], 2) if a in (2, 6)
    ],
    "heart-others": [
        Task("heart", f"{a}.csv", f"{b}.csv") for a, b in permutations(["cleveland", *HOSPITALS], 2) if a != "cleveland"
    ],
    "no-shift": [
        Task(dataset, name, name, "half")
        for dataset, name in [
            ("office31", "amazon"),
            ("reviews", "dvd.csv"),
            ("gas", "batch2.csv"),
            ("heart", "cleveland.csv"),
        ]
    ],
    "3-shot": [Task("office31", "webcam", "amazon", f"3-shot{variant}") for variant in ("", ", unused", ", alone")],
}
