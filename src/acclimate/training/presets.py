"""The two papers' own recipes, by name."""

from dataclasses import dataclass
from typing import Any

from acclimate.runtime.errors import InputError
from acclimate.training.network import Neck
from acclimate.training.recipes import COMPILE_PHOTOS_FROM, Recipe

_EPOCH = 937  # batches of 64 in MNIST


@dataclass(frozen=True)
class Preset:
    method: str
    backbone: str
    finetune: bool
    recipe: Recipe


def _method_settings(hidden: int, **alda: Any) -> dict[str, dict[str, Any]]:
    """Where the authors' code departs from their equations."""
    discriminator = {"hidden": hidden, "dropout": 0.5}
    cdan = {**discriminator, "conditioning": "multilinear", "scale": 0.5}
    return {
        "alda": {**discriminator, "correction": "1/K", "pooled": True, **alda},
        "cdan": cdan,
        "cdan-e": {**cdan, "entropy_gradient": True},
    }


def _digits(source_only_epochs: int, **settings: Any) -> Recipe:
    epochs = 50 - source_only_epochs
    return Recipe(
        steps=epochs * _EPOCH,
        warm_up=source_only_epochs / epochs,
        weight_decay=5e-4,
        schedule="halving",
        halve_every=6 * _EPOCH,
        method_decay=False,
        ramp_steps=10_000,
        augment=False,
        per_domain=False,
        reweight=False,
        method_settings=_method_settings(500, threshold=0.6, ramp_correction=False),
        **settings,
    )


def _office(neck: int, **settings: Any) -> Recipe:
    return Recipe(
        steps=10_000,
        batch_size=36,
        warm_up=0,
        neck=Neck(neck, relu=False),
        optimizer="nesterov",
        rate=1e-2,
        backbone_rate=0.1,
        weight_decay=1e-3,
        schedule="inverse",
        ramp_steps=10_000,
        per_domain=False,
        reweight=False,
        ten_crop=True,
        evidence_rows=1000,
        stretch=10,
        compile_from=COMPILE_PHOTOS_FROM,
        method_settings=_method_settings(1024, threshold=0.9),
        **settings,
    )


PRESETS = {
    "alda-digits": Preset("alda", "alda-cnn", False, _digits(2, optimizer="adam", rate=2e-4, separate_passes=True)),
    "cdan-digits": Preset(
        "cdan-e", "lenet", False, _digits(1, neck=Neck(500, dropout=0.5), optimizer="sgd", rate=1e-2)
    ),
    "alda-office": Preset("alda", "resnet50.tv_in1k", True, _office(512, separate_passes=True)),
    "cdan-office": Preset("cdan-e", "resnet50.tv_in1k", True, _office(256)),
}


def find_preset(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"There is no recipe {name!r}. Choose from {', '.join(PRESETS)}.")
    return PRESETS[name]
