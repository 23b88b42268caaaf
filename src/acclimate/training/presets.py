"""The two papers' own recipes, by name."""

from dataclasses import dataclass, replace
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


def _method_settings(hidden: int, threshold: float) -> dict[str, dict[str, Any]]:
    discriminator = {"hidden": hidden, "dropout": 0.5}
    cdan = {**discriminator, "conditioning": "multilinear"}
    return {
        "alda": {**discriminator, "threshold": threshold},
        "cdan": cdan,
        "cdan-e": {**cdan, "entropy_gradient": True},
    }


_DIGITS = Recipe(
    steps=50 * _EPOCH,
    warm_up=0,
    weight_decay=5e-4,
    schedule="halving",
    halve_every=6 * _EPOCH,
    augment=False,
    per_domain=False,
    reweight=False,
    method_settings=_method_settings(hidden=500, threshold=0.6),
)
_OFFICE = Recipe(
    steps=10_000,
    batch_size=36,
    warm_up=0,
    optimizer="nesterov",
    rate=1e-2,
    backbone_rate=0.1,
    weight_decay=5e-4,
    schedule="inverse",
    ramp_steps=10_000,
    per_domain=False,
    reweight=False,
    ten_crop=True,
    evidence_rows=1000,
    compile_from=COMPILE_PHOTOS_FROM,
    method_settings=_method_settings(hidden=1024, threshold=0.9),
)
_ALDA_DIGITS = replace(
    _DIGITS,
    steps=48 * _EPOCH,
    warm_up=2 / 48,
    neck=Neck(256, batch_norm=True, dropout=0.5),
    optimizer="adam",
    rate=2e-4,
    per_domain=True,
)
_CDAN_DIGITS = replace(_DIGITS, neck=Neck(500, dropout=0.5), optimizer="sgd", rate=1e-2)

PRESETS = {
    "alda-digits": Preset("alda", "small-cnn", False, _ALDA_DIGITS),
    "cdan-digits": Preset("cdan-e", "lenet", False, _CDAN_DIGITS),
    "alda-office": Preset("alda", "resnet50.tv_in1k", True, replace(_OFFICE, neck=Neck(512, relu=False))),
    "cdan-office": Preset("cdan-e", "resnet50.tv_in1k", True, replace(_OFFICE, neck=Neck(256, relu=False))),
}


def find_preset(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"There is no recipe {name!r}. Choose from {', '.join(PRESETS)}.")
    return PRESETS[name]
