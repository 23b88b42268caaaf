import json
import re

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from samples import blobs, patients, pictures, reviews, save_blobs, succeed, waves

from acclimate import AdaptiveClassifier

HOSTILE = '<script>alert("x")</script>'


def test_the_report_is_offline_escaped_and_takes_an_evaluation(tmp_path):
    source = patients().replace({"ill": HOSTILE, "north": HOSTILE}).rename(columns={"visits": f"v{HOSTILE}"})
    source.to_csv(tmp_path / "s.csv", index=False)
    source.assign(cost=source.cost * 100).to_csv(tmp_path / "t.csv", index=False)
    succeed(
        "fit",
        "--source",
        tmp_path / "s.csv",
        "--target",
        tmp_path / "t.csv",
        "--label",
        "outcome",
        "--out",
        tmp_path / "out",
        "--steps",
        60,
        "--method",
        "alda",
    )
    report = tmp_path / "out" / "report.html"
    for _ in range(2):
        succeed("evaluate", tmp_path / "out", tmp_path / "t.csv", "--report", report)
    page = report.read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert not re.search(r"https?:|href=", page)
    assert page.count("<h3>Confusion matrix") == 1
    assert re.search(r"Columns that shifted most.*?<span>(.*?)<", page, re.DOTALL)[1] == "cost"
    for heading in (
        "Features",
        "What shifted",
        "What to do next",
        "Candidates",
        "Training",
        "ALDA's learned confusion matrix",
        "Least sure",
    ):
        assert f"<h2>{heading}" in page


def test_the_report_stays_small_with_345_classes(tmp_path):
    for name, (X, y) in {"s": blobs(1035, 345), "t": blobs(700, 345, seed=1)}.items():
        np.savez(tmp_path / name, X=X, y=y)
    succeed(
        "fit",
        "--source",
        tmp_path / "s.npz",
        "--target",
        tmp_path / "t.npz",
        "--out",
        tmp_path / "out",
        "--steps",
        20,
        "--method",
        "alda",
    )
    page = (tmp_path / "out" / "report.html").read_text()
    assert "32 of 345 classes" in page
    assert len(page) < 500_000


def with_price(texts, labels):
    return pd.DataFrame({"review": texts, "price": np.arange(len(texts)) % 7.5}), labels


@pytest.mark.parametrize(
    ("data", "backbone", "finetune"),
    [
        (blobs(shift=-12), None, False),
        ((patients().drop(columns="outcome"), patients().outcome), None, False),
        (waves(), None, False),
        (waves(), "signal-cnn", False),
        (pictures(), None, False),
        (pictures(), "tiny_vit", False),
        (pictures(), "tiny_resnet", True),
        (reviews(), "tiny_bert", True),
        (with_price(*reviews()), "tiny_bert", False),
    ],
    ids=[
        "features",
        "table",
        "signals",
        "signal-cnn",
        "small images",
        "photos",
        "fine-tuned photos",
        "fine-tuned text",
        "text and table",
    ],
)
def test_onnx_gives_our_probabilities(tmp_path, request, monkeypatch, data, backbone, finetune):
    monkeypatch.setenv("ACCLIMATE_BF16", "0")
    X, y = data
    is_features = isinstance(X, np.ndarray) and X.ndim == 2
    model = AdaptiveClassifier(
        "alda" if backbone else "auto",
        request.getfixturevalue(backbone) if str(backbone).startswith("tiny") else backbone or "auto",
        60 if is_features else 10,
        8,
        finetune=finetune,
    )
    model.fit(*(blobs() if is_features else data), X_target=X).save(tmp_path)
    assert len(model.summary_["chosen"]) > 1 or not is_features
    succeed("export", tmp_path, "--out", tmp_path / "model.onnx")

    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    inputs = (
        (torch.from_numpy(X),)
        if is_features
        else model.model_.preparation.encoder.inputs(model._read(X).inputs).take(np.arange(len(y)))
    )
    feed = {spec.name: tensor.numpy() for spec, tensor in zip(session.get_inputs(), inputs, strict=True)}
    np.testing.assert_allclose(session.run(None, feed)[0], model.predict_proba(X), atol=1e-3)
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == model.classes_.tolist()
    assert set(feed) <= set(json.loads(metadata["preprocessing"]))
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()


def test_aldas_matrix_is_shown_only_when_alda_is_in_the_model(tmp_path):
    succeed("fit", *save_blobs(tmp_path, shift=0), "--out", tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text()
    assert "ALDA" not in page
    assert (
        page.index("no effect") < page.index("What shifted") < page.index("What to do next") < page.index("Candidates")
    )
