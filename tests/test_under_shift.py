"""Each core method must beat source-only under a real shift, and must fail to once its gradient's sign is flipped."""

import numpy as np
import pytest
import torch
from samples import stripes
from sklearn.datasets import load_digits

from acclimate import AdaptiveClassifier
from acclimate.methods import adversarial

DIGITS = load_digits()
SOURCE, LABELS, TRUTH = DIGITS.data[::2], DIGITS.target[::2], DIGITS.target[1::2]
TARGET = (0.35 * DIGITS.images + 0.65 * np.roll(DIGITS.images, 1, axis=2))[1::2].reshape(-1, 64)
ALONE = {"per_domain": False, "reweight": False, "noise": 0.3}


def accuracy(method, **settings):
    return (
        AdaptiveClassifier(method, steps=400, settings=ALONE | settings)
        .fit(SOURCE, LABELS, TARGET)
        .score(TARGET, TRUTH)
    )


# Without L_T, all that ALDA gains comes through the reversed gradient.
@pytest.mark.parametrize("method", ["alda:correct=false:reversal=1", "cdan", "cdan-e"])
def test_the_reversed_gradient_is_what_helps(method, monkeypatch):
    source_only, adapted, scale = accuracy("dann:strength=0"), accuracy(method), adversarial.scale_gradient
    for module in ("adversarial", "cdan"):
        monkeypatch.setattr(f"acclimate.methods.{module}.scale_gradient", lambda values, factor: scale(values, -factor))
    assert accuracy(method) < source_only + 0.02 < source_only + 0.05 < adapted


@pytest.mark.parametrize(
    ("recipe", "backbone", "rate"),
    [
        ("alda-digits", "auto", 1e-3),
        ("cdan-digits", "auto", 0.02),
        ("cdan-office", "lenet", 0.02),
    ],
)
def test_a_recipe_beats_source_only_on_smeared_digits(recipe, backbone, rate):
    images = (DIGITS.images * 15).astype(np.uint8)
    source, smeared = images[::2], (15 * TARGET.reshape(-1, 8, 8)).astype(np.uint8)
    options = {
        "recipe": recipe,
        "backbone": backbone,
        "steps": 250,
        "batch_size": 32,
        "settings": {"ramp_steps": 250, "warm_up": 0.4, "rate": rate, "backbone_rate": 1, "augment": False},
    }
    model = AdaptiveClassifier(**options).fit(source, LABELS, smeared)
    assert (
        model.score(smeared, TRUTH)
        > AdaptiveClassifier("source-only", **options).fit(source, LABELS).score(smeared, TRUTH) + 0.03
    )


def test_a_whole_resnet_beats_source_only_on_faded_stripes(tiny_resnet):
    source, (target, truth) = stripes(120), stripes(120, faded=True, seed=1)
    settings = {"ramp_steps": 80, "backbone_rate": 1}  # this backbone was never pretrained
    options = {"recipe": "alda-office", "backbone": tiny_resnet, "steps": 80, "batch_size": 12, "settings": settings}
    model = AdaptiveClassifier(**options).fit(*source, target)
    assert AdaptiveClassifier("source-only", **options).fit(*source).score(target, truth) < 0.8
    assert model.score(target, truth) > 0.9
    assert len(model.model_.preparation.encoder.views((torch.zeros(1, 37, 37, 3),))) == 10
