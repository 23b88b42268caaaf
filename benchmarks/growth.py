"""Each command on a small input and on one ten times as large, to show what grows faster than its job.

    python benchmarks/growth.py [--kinds table,amounts,log,images]

The data is made up. Commands run in this process, so their times leave out about two seconds of imports.
"""

import argparse
import contextlib
import io
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from PIL import Image

from acclimate.cli import app

SMALL = {"table": 5000, "amounts": 5000, "log": 20_000, "images": 300, "text": 300, "audio": 120}


def write(kind, path, count, shift):
    """The input's path, and each of its rows' label."""
    rng = np.random.default_rng(shift)
    y = np.sort(rng.integers(3, size=count)) if kind != "log" else np.arange(count) // 500 % 3
    if kind in ("images", "audio"):
        for row, label in enumerate(y):
            (path / str(label)).mkdir(parents=True, exist_ok=True)
            if kind == "audio":
                soundfile.write(
                    path / f"{label}/{row:06}.wav",
                    np.sin(np.arange(4000) * (1 + label + rng.random() + shift) / 9),
                    16_000,
                )
            else:
                pixels = rng.integers(120, size=(28, 28, 3)) + 60 * np.eye(3)[label] + 40 * shift
                Image.fromarray(pixels.astype(np.uint8)).save(path / f"{label}/{row:06}.png")
        return path, y
    frame = (
        pd.DataFrame(rng.normal(size=(count, 6 if kind == "log" else 20)) + y[:, None] / 2 + shift)
        .round(3)
        .add_prefix("x")
    )
    if kind == "text":
        frame = pd.DataFrame(
            {"text": [f"order {rng.integers(1e6)} was {['good', 'fine', 'bad'][label]}{' sir' * shift}" for label in y]}
        )
    y = y + rng.normal(size=count) if kind == "amounts" else y
    frame.assign(label=y).to_csv(path.with_suffix(".csv"), index=False)
    return path.with_suffix(".csv"), y[::50] if kind == "log" else y


def seconds_for(*words):
    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        app([*map(str, words)], standalone_mode=False)
    return time.perf_counter() - started


def measure(kind, count, folder):
    (source, _), (target, truth) = (write(kind, folder / name, count, shift) for shift, name in enumerate("ab"))
    run, sheet = folder / "run", folder / "rows.csv"
    options = ["--label", "label"] * source.is_file() + ["--window", 50] * (kind == "log")
    times = {
        "fit": seconds_for("fit", "--source", source, "--target", target, "--out", run, *options),
        "predict": seconds_for("predict", run, target, "--out", folder / "p.csv"),
        "evaluate": seconds_for("evaluate", run, target),
        "check": seconds_for("check", run, source),
        "suggest": seconds_for("suggest", run, target, "--n", 100, "--purpose", "audit", "--out", sheet),
    }
    pd.read_csv(sheet).assign(label=lambda rows: truth[rows.row]).to_csv(sheet, index=False)
    times["audit"] = seconds_for("audit", run, target, "--labels", sheet)
    return times | {"adapt": seconds_for("adapt", run, "--target", target, "--labels", sheet, "--out", folder / "new")}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kinds", default=",".join(SMALL))
    warnings.simplefilter("ignore")
    rows = {}
    for kind in parser.parse_args().kinds.split(","):
        for count in (SMALL[kind], 10 * SMALL[kind]):
            with tempfile.TemporaryDirectory() as folder:
                rows[kind, count] = measure(kind, count, Path(folder))
    print(pd.DataFrame(rows).T.round(1).to_string())


if __name__ == "__main__":
    main()
