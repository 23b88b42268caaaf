"""What only a CUDA card can show. With one present, most other tests run on it too."""

import numpy as np
import pytest
import torch
from samples import blobs, pictures, reviews, waves

from acclimate import AdaptiveClassifier, load
from acclimate.methods import Method
from acclimate.methods.registry import METHODS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
SAMPLES = {"features": blobs, "images": pictures, "signals": waves}


@pytest.fixture
def replays(monkeypatch):
    graphs, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: graphs.append(id(graph)) or replay(graph))
    return graphs


def fit(method, sample, **options):
    model = AdaptiveClassifier(method, **{"steps": 70, "device": "cuda", **options})
    return model.fit(*sample(), X_target=sample(seed=1)[0])


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_model_fitted_on_cuda_agrees_with_itself_on_the_cpu(kind, tmp_path):
    model, (X, y) = fit("auto", SAMPLES[kind], steps=120), SAMPLES[kind](seed=1)
    model.save(tmp_path)
    assert model.score(X, y) > 0.9
    np.testing.assert_allclose(load(tmp_path, device="cpu").predict_proba(X), model.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    ("method", "kind", "options"),
    [
        *[(method, "features", {}) for method in METHODS],
        ("alda:dropout=0.5", "images", {}),
        ("cdan-e+mcc", "signals", {"backbone": "signal-cnn"}),
        ("cdan-e", "images", {"recipe": "cdan-digits"}),
        ("alda", "images", {"backbone": "tiny_resnet", "recipe": "alda-office"}),
        ("alda", "images", {"backbone": "tiny_vit", "finetune": True}),
    ],
)
def test_replayed_steps_train_the_same_model_as_ordinary_ones(method, kind, options, replays, monkeypatch, request):
    if options.get("backbone", "").startswith("tiny"):
        options = options | {"backbone": request.getfixturevalue(options["backbone"])}
    X = SAMPLES[kind](seed=2)[0]
    replayed = fit(method, SAMPLES[kind], **options).transform(X)
    assert len(replays) >= 2 * 67  # source-only is trained too
    replays.clear()
    monkeypatch.setattr("acclimate.training.step.may_replay", lambda _: False)
    np.testing.assert_allclose(fit(method, SAMPLES[kind], **options).transform(X), replayed, atol=1e-5)
    assert not replays


def test_a_step_that_waits_for_the_card_still_trains(tiny_bert, replays):
    assert fit("cdan-e", reviews, backbone=tiny_bert, finetune=True).score(*reviews(seed=1)) > 0.9
    assert not replays


def test_a_users_own_method_runs_its_python_at_every_step():
    calls = []

    class Counting(Method):
        def terms(self, batch):
            calls.append(1)
            return {"size": 0.01 * batch.target.features.square().mean()}

    fit(Counting, blobs)
    assert len(calls) == 70


def test_rows_that_do_not_fit_on_the_card_train_the_same_model(monkeypatch):
    X = pictures(seed=2)[0]
    resident = fit("alda", pictures).transform(X)
    monkeypatch.setattr("acclimate.runtime.rows.resident_bytes", lambda _: 0)
    np.testing.assert_allclose(fit("alda", pictures).transform(X), resident, atol=1e-5)
