"""Each core method must beat source-only under a real shift, and must fail to once its gradient's sign is flipped."""

import numpy as np
import pytest
from PIL import Image
from samples import save_pictures
from sklearn.datasets import load_digits

from acclimate import AdaptiveClassifier, load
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


@pytest.mark.parametrize(("recipe", "rate"), [("alda-digits", 1e-3), ("cdan-digits", 0.02)])
def test_a_digit_recipe_beats_source_only_on_smeared_digits(recipe, rate):
    images = (DIGITS.images * 15).astype(np.uint8)
    source, smeared = images[::2], (15 * TARGET.reshape(-1, 8, 8)).astype(np.uint8)
    options = {
        "recipe": recipe,
        "steps": 250,
        "batch_size": 32,
        "settings": {"ramp_steps": 250, "warm_up": 0.4, "rate": rate},
    }
    model = AdaptiveClassifier(**options).fit(source, LABELS, smeared)
    assert (
        model.score(smeared, TRUTH)
        > AdaptiveClassifier("source-only", **options).fit(source, LABELS).score(smeared, TRUTH) + 0.03
    )


@pytest.mark.parametrize("backbone", ["tiny_resnet", "tiny_vit"])
def test_fine_tuning_joins_the_frozen_candidates_and_is_saved(backbone, request, tmp_path):
    source, target = save_pictures(tmp_path / "a", n=40), save_pictures(tmp_path / "b", n=40, size=40, seed=1)
    for path in target:
        Image.fromarray(np.asarray(Image.open(path)) + np.uint8([0, 90, 0])).save(path)
    model = AdaptiveClassifier(backbone=request.getfixturevalue(backbone), finetune=True, steps=10)
    model.fit(source, [path.parent.name for path in source], target)
    names = [candidate["name"] for candidate in model.summary_["candidates"]]
    assert (names[0], names[-1]) == ("source-only", "cdan-e+mcc (fine-tuned)")
    assert model.score(target, [path.parent.name for path in target]) > 0.9
    model.save(tmp_path / "run")
    np.testing.assert_allclose(load(tmp_path / "run").predict_proba(target), model.predict_proba(target), atol=1e-5)
    assert model.adapt(source).check(source)["drifted"] is False
