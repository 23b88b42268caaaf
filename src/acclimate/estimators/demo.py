"""The demo: scikit-learn's handwritten digits, half of them under a plainly stated shift."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from sklearn.datasets import load_digits

from acclimate.estimators.classifier import AdaptiveClassifier
from acclimate.readers.data import Data
from acclimate.storage.folder import SUMMARY

STORY = (
    "Source: 899 of scikit-learn's handwritten digits, with labels.\n"
    "Target: the other 898, as a poor camera might see them: slanted, faded, unevenly lit and grainy.\n"
    "The target's labels are used only at the end, to score the finished models."
)
_STEPS = 300


def demo_data() -> tuple[Data, Data, np.ndarray]:
    """The labelled source, the unlabelled target, and the target's labels."""
    digits = load_digits()
    images = ndimage.zoom(digits.images / 16, (1, 3.5, 3.5), order=1)
    slanted = ndimage.affine_transform(images[1::2], [[1, 0, 0], [0, 1, 0], [0, 0.35, 1]], (0, 0, -4.7), order=1)
    light = np.linspace(0.15, 0.55, images.shape[2])
    photographed = light + 0.4 * slanted + np.random.default_rng(0).normal(0, 0.06, slanted.shape)
    source, target = ((255 * part.clip(0, 1)).astype(np.uint8) for part in (images[::2], photographed))
    return Data(source, digits.target[::2]), Data(target), digits.target[1::2]


def run_demo(out: Path, *, overwrite: bool, seed: int = 0) -> dict[str, Any]:
    source, target, answers = demo_data()

    def scores(adapted: AdaptiveClassifier) -> dict[str, Any]:
        plain = AdaptiveClassifier("source-only", steps=_STEPS, random_state=seed).fit(source, X_target=None)
        return {
            "demo": STORY,
            "source_only_accuracy": plain.evaluate(target, answers)["accuracy"],
            "adapted_accuracy": adapted.evaluate(target, answers)["accuracy"],
        }

    earlier = out / SUMMARY
    overwrite |= earlier.is_file() and b'"demo": ' in earlier.read_bytes()  # an earlier demo is no loss
    model = AdaptiveClassifier(steps=_STEPS, random_state=seed)
    return model.fit_to_folder(out, [source], target, overwrite=overwrite, extra_summary=scores).summary_
