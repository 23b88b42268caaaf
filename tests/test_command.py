import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from samples import COMMAND, blobs, contents, domains_of, refuse, save_blobs, spawn, succeed

from acclimate import AdaptiveClassifier, InputError, load

QUICK = ["--steps", "30", "--method", "alda"]


@pytest.fixture
def fitted(tmp_path):
    """The arguments of a fit that has been run once."""
    arguments = ["fit", *save_blobs(tmp_path), "--out", tmp_path / "out", *QUICK]
    succeed(*arguments)
    return arguments


def test_help_imports_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "fit", "--help"], capture_output=True, text=True
    )
    assert "--source" in result.stdout
    assert not [name for name in ("torch", "numpy", "pandas") if name in result.stderr]


def test_the_demo_gains_ten_points_and_is_quiet_in_a_pipe(tmp_path):
    result = spawn("demo", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    summary = json.loads((tmp_path / "acclimate-demo" / "summary.json").read_text())
    assert summary["adapted_accuracy"] > summary["source_only_accuracy"] + 0.1
    assert {"method", "classes", "estimated_accuracy", "warnings"} <= set(summary)


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar_with_time_left(tmp_path):
    ours, theirs = os.openpty()
    arguments = ["fit", *save_blobs(tmp_path), "--out", tmp_path / "out", "--method", "source-only", "--steps", "30"]
    subprocess.run([*COMMAND, *arguments], stderr=theirs, env={**os.environ, "TERM": "xterm"}, check=True, timeout=120)
    assert b"left" in os.read(ours, 65536)


def test_a_new_process_predicts_what_fit_did(tmp_path, fitted):
    result = spawn("predict", tmp_path / "out", tmp_path / "target.npz", "--out", tmp_path / "p.csv")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "p.csv").read_bytes() == (tmp_path / "out" / "predictions.csv").read_bytes()
    assert {path.suffix for path in (tmp_path / "out").iterdir()} == {".json", ".safetensors", ".csv", ".html"}


def test_probabilities_and_scores(tmp_path, fitted):
    succeed("predict", tmp_path / "out", tmp_path / "target.npz", "--out", tmp_path / "p.csv", "--proba")
    table, truth = pd.read_csv(tmp_path / "p.csv"), np.load(tmp_path / "target.npz")["y"]
    assert list(table) == ["id", "prediction", "confidence", "proba_0", "proba_1", "proba_2"]
    assert table["id"].tolist() == list(range(120))
    assert table["confidence"].equals(table.iloc[:, 3:].max(axis=1))
    result = json.loads(succeed("evaluate", tmp_path / "out", tmp_path / "target.npz", "--json"))
    assert (result["accuracy"], result["n"]) == ((table["prediction"] == truth).mean(), 120)
    assert "balanced accuracy" in succeed("evaluate", tmp_path / "out", tmp_path / "target.npz")


def test_shuffling_or_removing_the_targets_labels_changes_nothing(tmp_path):
    arguments, (X, y) = ["fit", *save_blobs(tmp_path), "--steps", 20, "--out"], blobs(shift=1, seed=1)
    for name, labels in {"true": {"y": y}, "shuffled": {"y": y[::-1]}, "removed": {}}.items():
        np.savez(tmp_path / "target.npz", X=X, **labels)
        succeed(*arguments, tmp_path / name)
    assert contents(tmp_path / "true") == contents(tmp_path / "shuffled") == contents(tmp_path / "removed")


def test_overwrite_replaces_only_our_files_and_only_on_success(tmp_path, fitted):
    out = tmp_path / "out"
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    assert "--overwrite" in refuse(*fitted)
    assert "no method" in refuse(*fitted, "--overwrite", "--method", "nothing")
    assert contents(out) == before
    succeed(*fitted, "--overwrite", "--seed", 1)
    after = contents(out)
    assert (after["notes.txt"], len(after)) == (b"mine", len(before))
    assert after["model.json"] != before["model.json"]


def test_other_peoples_files_are_never_replaced(tmp_path, fitted):
    (tmp_path / "predictions.csv").write_text("mine")
    assert "did not write" in refuse(*fitted, "--out", tmp_path, "--overwrite")
    assert "does not hold predictions" in refuse(
        "predict", tmp_path / "out", tmp_path / "target.npz", "--out", tmp_path / "predictions.csv"
    )
    assert "not a report" in refuse(
        "evaluate", tmp_path / "out", tmp_path / "target.npz", "--report", tmp_path / "predictions.csv"
    )
    assert "not an ordinary file" in refuse(
        "predict", tmp_path / "out", tmp_path / "target.npz", "--out", tmp_path / "out"
    )
    assert "onnx" in refuse("export", tmp_path / "out", "--out", tmp_path / "predictions.csv")
    assert (tmp_path / "predictions.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("pattern", "change", "message"),
    [
        ("model.json", lambda content: content[:50], "damaged"),
        ("model.json", lambda content: content.replace(b'"bias"', b'"boas"'), "damaged"),
        ("model.json", lambda content: content.replace(b'"format_version": 2', b'"format_version": 99'), "newer"),
        ("*.safetensors", lambda content: content[:-1] + bytes([content[-1] ^ 1]), "damaged"),
        ("*.safetensors", None, "missing"),
        ("model.json", None, "not a model folder"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(tmp_path, pattern, change, message):
    AdaptiveClassifier("source-only", steps=1).fit(*blobs()).save(tmp_path)
    (path,) = tmp_path.glob(pattern)
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(InputError, match=message):
        load(tmp_path)


def test_unreadable_inputs(tmp_path):
    arguments = ["fit", *save_blobs(tmp_path), "--out", tmp_path / "out"]
    assert "does not exist" in refuse(*arguments, "--target", tmp_path / "nowhere")
    assert "is a file" in refuse(*arguments, "--out", tmp_path / "source.npz")
    for arrays, message in [
        ({"X": blobs()[0]}, "no labels"),
        ({"data": [1]}, "no array named X"),
        ({"X": np.array([[None]])}, "Python objects"),
    ]:
        np.savez(tmp_path / "source.npz", **arrays)
        assert message in refuse(*arguments)
    (tmp_path / "source.npz").write_text("not a zip")
    assert "not a readable NumPy file" in refuse(*arguments)


def test_large_arrays_are_mapped_and_never_held_whole(tmp_path, fitted, monkeypatch):
    monkeypatch.setattr("acclimate.readers.arrays.MAP_ABOVE_BYTES", 0)
    monkeypatch.setattr("acclimate.runtime.rows.resident_bytes", lambda device: 0)
    monkeypatch.setattr("acclimate.encoders.preparation._CHUNK_ROWS", 50)
    assert isinstance(domains_of(tmp_path / "source.npz").sources[0], np.memmap)
    succeed(*fitted, "--out", tmp_path / "streamed")
    pd.testing.assert_frame_equal(
        *(pd.read_csv(tmp_path / name / "predictions.csv") for name in ("out", "streamed")), atol=1e-4
    )


def test_several_sources_and_labelled_target_rows(tmp_path):
    for name, (X, y) in {"other": blobs(60, shift=-2, seed=2), "few": blobs(9, shift=1, seed=3)}.items():
        np.savez(tmp_path / name, X=X, y=y)
    more = ["--source", tmp_path / "other.npz", "--labelled-target", tmp_path / "few.npz"]
    succeed("fit", *save_blobs(tmp_path), *more, "--out", tmp_path / "out", "--steps", 30)
    model = load(tmp_path / "out")
    assert model.summary_["source_rows"] == [120, 60]
    assert model.evaluate(tmp_path / "target.npz")["accuracy"] > 0.9


def test_compare_scores_what_fit_would_train(tmp_path):
    arguments = [
        "compare",
        *save_blobs(tmp_path, shift=4),
        "--methods",
        "alda,dan:bandwidths=[1,2]",
        "--seeds",
        2,
        "--steps",
        30,
    ]
    plain, alda, dan = json.loads(succeed(*arguments, "--json"))
    X, y = blobs(shift=4, seed=1)
    expected = [
        AdaptiveClassifier("alda", steps=30, random_state=seed).fit(*blobs(), X_target=X).score(X, y) for seed in (0, 1)
    ]
    assert (plain["method"], alda["accuracies"], dan["method"]) == ("source-only", expected, "dan:bandwidths=[1,2]")
    assert alda["gain"] == pytest.approx(np.mean(expected) - plain["accuracy"])
    assert succeed(*arguments, "--csv").startswith("method,accuracy,std,gain")
    assert "±" in succeed(*arguments)
