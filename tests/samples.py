"""Small made-up data sets, and ways to drive the real command."""

import contextlib
import io
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import torch
from PIL import Image

from acclimate.cli import main
from acclimate.encoders import choose_encoder
from acclimate.estimators.reading import read_domains
from acclimate.readers.data import TableOptions

COMMAND = [sys.executable, "-m", "acclimate"]
WORDS = ["good", "great", "bad", "awful", "the", "a", "book", "film", "was", "very", "it", "so"]


def run(*arguments):
    """The command in this process, which spares each test the imports."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch("sys.argv", ["acclimate", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as end:
            return SimpleNamespace(returncode=end.code, stdout=out.getvalue(), stderr=err.getvalue())
    raise AssertionError("the command did not exit")


def succeed(*arguments):
    result = run(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refuse(*arguments):
    """The one line of a user's mistake."""
    result = run(*arguments)
    assert result.returncode == 2, result.stdout
    assert result.stderr.count("\n") == 1
    return result.stderr


def spawn(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options)


def blobs(n=120, classes=3, width=8, shift=0.0, shares=None, seed=0):
    rng, fixed = np.random.default_rng(seed), np.random.default_rng(99)
    centres, drift = fixed.normal(size=(classes, width)) * 1.6, fixed.normal(size=width)
    y = np.arange(n) % classes if shares is None else rng.choice(classes, n, p=shares)
    return (centres[y] + rng.normal(size=(n, width)) + shift * drift).astype(np.float32), y


def save_blobs(folder, **target):
    for name, (X, y) in {"source": blobs(), "target": blobs(**{"shift": 1, "seed": 1, **target})}.items():
        np.savez(folder / f"{name}.npz", X=X, y=y)
    return ["--source", folder / "source.npz", "--target", folder / "target.npz"]


def pictures(n=24, size=20, seed=0):
    """Noisy colour images, red or blue."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    X = rng.integers(90, size=(n, size, size, 3)) + np.array([[150, 0, 0], [0, 0, 150]])[y, None, None]
    return X.astype(np.uint8), np.array(["red", "blue"])[y]


def stripes(n, faded=False, seed=0):
    """Noisy grey images with stripes that lie or stand. Faded ones are pale and tinted."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    wave = np.sin(np.arange(32) * rng.uniform(0.5, 0.9, (n, 1)) + rng.uniform(0, 6, (n, 1)))
    X = np.where(y[:, None, None], wave[:, :, None], wave[:, None, :])[..., None] + rng.normal(0, 0.3, (n, 32, 32, 3))
    X = [160, 140, 90] + 35 * X if faded else 128 + 70 * X
    return X.clip(0, 255).astype(np.uint8), np.array(["standing", "lying"])[y]


def save_pictures(root, labelled=True, **options):
    paths = []
    for index, (pixels, label) in enumerate(zip(*pictures(**options), strict=True)):
        paths.append(root / (label if labelled else "") / f"{index:02}.png")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(paths[-1])
    return paths


def waves(n=40, gain=1.0, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    phase = np.arange(48) * np.array([0.2, 1.1])[y, None, None] + rng.uniform(0, 6, (n, 2, 1))
    return (gain * np.sin(phase) + rng.normal(0, 0.1, phase.shape)).astype(np.float32), np.array(["slow", "fast"])[y]


def reviews(n=60, noun="book", seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    texts = [
        " ".join([noun, *rng.choice(WORDS[8:], rng.integers(1, 6)), *rng.choice(WORDS[2 * k : 2 * k + 2], 4)])
        for k in y
    ]
    return texts, np.array(["liked", "disliked"])[y]


def patients(n=60, seed=0):
    rng, ill = np.random.default_rng(seed), np.arange(n) % 2
    frame = pd.DataFrame(
        {
            "blood pressure": (110 + 40 * ill + rng.normal(0, 8, n)).round(2),
            "visits": rng.integers(9, size=n),
            "cost": rng.lognormal(7, 1, n).round(2),
            "ward": rng.choice(["north", "süd", "東"], n),
            "smoker": rng.random(n) < 0.3 + 0.4 * ill,
            "seen": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=n), "D"),
            "outcome": np.array(["well", "ill"])[ill],
        }
    )
    frame.loc[::7, "cost"] = np.nan
    return frame


def domains_of(source, target=None, **options):
    """What a fit reads from a source that carries its labels."""
    return read_domains(TableOptions(**options), [(source, None)], target)


def matrix_of(given, **options):
    """All that training sees of a table."""
    domains = domains_of(given, given, label="outcome", **options)
    encoder = choose_encoder(domains.sources, domains.layout.roles, "auto", False)
    return encoder.embed(domains.sources[0], torch.device("cpu")), domains.classes[domains.labels[0]]


def contents(folder):
    """Each file's bytes, less the folder's own name, which the report's commands hold."""
    return {path.name: path.read_bytes().replace(str(folder).encode(), b"") for path in folder.iterdir()}
