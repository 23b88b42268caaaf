"""No run loses or gives away a user's data."""

import os
import re

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from samples import blobs, patients, refuse, save_blobs, spawn, succeed

from acclimate import AdaptiveClassifier, InputError, load
from acclimate.runtime.files import locked, write_files

X, y = blobs()


def test_a_folder_in_use_is_refused(tmp_path):
    with locked(tmp_path / "run"):
        assert "Another run is writing" in refuse(
            "fit", *save_blobs(tmp_path), "--out", tmp_path / "run", "--overwrite"
        )
        with pytest.raises(InputError, match="Another run"):
            AdaptiveClassifier().fit(X, y).save(tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_finished_files_are_not_replaced_unasked(tmp_path):
    run = tmp_path / "run"
    succeed(*(command := ["fit", *save_blobs(tmp_path), "--out", run, "--method", "source-only"]))
    (run / "predictions.csv").write_text("reviewed")
    assert "already finished" in succeed(*command, "--resume")
    (tmp_path / "m.onnx").write_text("in production")
    assert "--overwrite" in refuse("export", run, "--out", tmp_path / "m.onnx")
    load(run).save(run)
    assert (run / "report.html").exists()
    AdaptiveClassifier().fit(X, y > 0).save(run)
    assert not (run / "report.html").exists()
    assert [path.read_text() for path in run.glob("predictions*")] == ["reviewed"]
    assert not (run / "predictions.csv").exists()


def test_a_replaced_file_keeps_its_permissions_and_links(tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o600)
    (tmp_path / "soft").symlink_to(real)
    write_files(tmp_path, {"soft": [b"new"]})
    assert ((tmp_path / "soft").is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "new", 0o600)
    (tmp_path / "hard").hardlink_to(real)
    write_files(tmp_path, {"hard": [b"newer"]})
    assert real.read_text() == "newer"


def test_saved_files_name_no_people_and_still_tell_their_categories_apart(tmp_path):
    frame = patients()
    frame["town"] = np.where(frame.index < 3, "Littleplace", "Bigcity")
    frame = frame.assign(
        doctor=["Dr Quux", "Dr Quux", "Dr Xyzzy"] * 20, mail=[f"p{row // 6}@example.org" for row in frame.index]
    )
    frame = frame[["doctor", "mail", *frame.columns[:-2]]]
    model = AdaptiveClassifier(label="outcome", categorical=["mail"]).fit_to_folder(tmp_path, [frame], frame)
    model.export(tmp_path / "m.onnx")
    for path in set(tmp_path.iterdir()):
        assert not re.search(rb"quux|xyzzy|example\.org|littleplace", path.read_bytes().lower()), path
    assert len(np.unique(model.transform(frame.iloc[[0, 0]].assign(doctor=["dr quux", "Dr Xyzzy"])), axis=0)) == 2


def test_ids_survive_and_a_console_need_not_be_utf_8(tmp_path):
    patients().assign(patient_id=["a", *map(str, range(58)), "a"]).to_parquet(tmp_path / "s.parquet")
    ids = [f'ward\r{row}, "東"' for row in range(60)]
    patients(seed=1).assign(patient_id=ids, outcome=None).to_parquet(tmp_path / "東.parquet")
    data = ["--source", tmp_path / "s.parquet", "--target", tmp_path / "東.parquet", "--label", "outcome"]
    result = spawn("fit", *data, "--out", tmp_path / "run", env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert result.returncode == 0, result.stderr
    assert pd.read_csv(tmp_path / "run" / "predictions.csv").id.tolist() == ids


def test_weights_too_large_for_one_file_go_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr("acclimate.storage.onnx.MOST_BYTES_INSIDE", 0)
    model = AdaptiveClassifier("source-only").fit(X, y)
    model.export(tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx.data").stat().st_size
    np.testing.assert_allclose(
        onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"features": X})[0],
        model.predict_proba(X),
        atol=1e-4,
    )
