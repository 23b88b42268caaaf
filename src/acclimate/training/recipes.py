"""How to train each kind of network. No setting here depends on the target, or on which data set it is."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch

from acclimate.runtime.errors import InputError
from acclimate.training.network import Neck
from acclimate.training.objective import Objective

COMPILE_PHOTOS_FROM = 15_000  # ResNet-50 on an H100 takes that many steps to win back its minute of compiling

# Where our defaults leave the modules' own.
_METHOD_SETTINGS: dict[str, dict[str, Any]] = {
    "alda": {"reversal": 0.5},
    "cdan-e": {"entropy_gradient": True},
    "coral": {"strength": 30},
    "mcc": {"classes": "source"},
}

_COUNT = "a whole number above 0", lambda value: isinstance(value, Integral) and int(value) > 0
_AMOUNT = "a number of at least 0", lambda value: isinstance(value, Real) and 0 <= float(value) < math.inf
_SHARE = "at least 0 and below 1", lambda value: isinstance(value, Real) and 0 <= float(value) < 1
_SWITCH = "true or false", lambda value: isinstance(value, bool)
_SETTINGS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    **dict.fromkeys(["steps", "batch_size", "ramp_steps", "halve_every", "compile_from"], _COUNT),
    **dict.fromkeys(["rate", "backbone_rate", "method_rate", "weight_decay", "warm_up", "noise"], _AMOUNT),
    **dict.fromkeys(["momentum", "label_smoothing"], _SHARE),
    **dict.fromkeys(
        ["augment", "ten_crop", "whole_backbone", "per_domain", "separate_passes", "reweight", "method_decay"], _SWITCH
    ),
    "optimizer": ("adamw, adam, sgd or nesterov", lambda value: value in ("adamw", "adam", "sgd", "nesterov")),
    "schedule": ("cosine, halving or inverse", lambda value: value in ("cosine", "halving", "inverse")),
}


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch_size: int = 64
    warm_up: float = 0.3
    """Source-only steps before the others, as a share of `steps`. At 0, every network starts new."""
    neck: Neck = field(default_factory=Neck)
    optimizer: str = "adamw"
    rate: float = 1e-3
    backbone_rate: float | None = 1.0
    """The backbone's learning rate, as a multiple of `rate`. None lets the size of its pretrained weights choose."""
    method_rate: float = 1.0
    method_decay: bool = True
    """Whether the schedule applies to a method's discriminator too."""
    momentum: float = 0.9
    weight_decay: float = 0.01
    schedule: str = "cosine"
    ramp_steps: int | None = None
    """The step at which `progress` reaches 1, if not the last."""
    halve_every: int = 1000
    steps_before: int = 0
    """The source-only steps that the halving counts too."""
    label_smoothing: float = 0.0
    noise: float | None = 0.0
    """The deviation of noise added to scaled feature vectors. None lets the held-out source rows choose."""
    augment: bool = True
    ten_crop: bool = False
    whole_backbone: bool = False
    """Whether fine-tuning trains all of an image backbone, and not only its last blocks."""
    per_domain: bool = True
    """Whether a named method normalises each domain by its own statistics."""
    separate_passes: bool = False
    """Whether each domain has its own forward pass even so, which leaves running statistics that mix them."""
    reweight: bool = True
    """Whether a named method draws source classes at the target's estimated proportions."""
    method_settings: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    evidence_rows: int = 4000
    """How many rows of each domain the label-free evidence comes from."""
    stretch: int = 50
    """Steps between looks at the losses."""
    compile_from: int | None = None
    """From how many steps on `torch.compile` repays its time on a GPU, if ever."""

    def with_settings(self, settings: Mapping[str, Any]) -> "Recipe":
        """This recipe with the user's changes, once they are checked."""
        for name, value in settings.items():
            if name not in _SETTINGS:
                raise InputError(f"There is no training setting {name!r}. Choose from {', '.join(_SETTINGS)}.")
            expected, fits = _SETTINGS[name]
            if not fits(value):
                raise InputError(f"{name} must be {expected}, not {value!r}.")
        return replace(
            self, **{name: value.item() if isinstance(value, np.generic) else value for name, value in settings.items()}
        )

    def optimizer_for(self, objective: Objective) -> torch.optim.Optimizer:
        backbone = set(objective.network.backbone.parameters())
        groups: dict[tuple[float, bool], list[torch.nn.Parameter]] = {}
        for name, parameter in objective.named_parameters():
            group = (self.backbone_rate or 0) if parameter in backbone else 1, True
            if parameter.requires_grad:
                groups.setdefault(
                    (self.method_rate, self.method_decay) if name.startswith("methods.") else group, []
                ).append(parameter)
        parameters = [
            {"params": members, "lr": self.rate * multiple, "decays": decays}
            for (multiple, decays), members in groups.items()
        ]
        shared: dict[str, Any] = {"weight_decay": self.weight_decay, "fused": True}
        if self.optimizer in ("sgd", "nesterov"):
            return torch.optim.SGD(parameters, momentum=self.momentum, nesterov=self.optimizer == "nesterov", **shared)
        adam = torch.optim.AdamW if self.optimizer == "adamw" else torch.optim.Adam
        return adam(parameters, betas=(self.momentum, 0.999), **shared)

    def rate_factor(self, step: int) -> float:
        if self.schedule == "halving":
            return 0.5 ** ((self.steps_before + step) // self.halve_every)
        if self.schedule == "inverse":
            return (1 + 0.001 * step) ** -0.75
        rising = min(1, (step + 1) / (0.03 * self.steps))
        return rising * (1 + math.cos(math.pi * step / self.steps)) / 2

    def progress(self, step: int) -> float:
        return min(1.0, step / (self.ramp_steps or self.steps))


def default_recipe(kind: str, n_source: int, n_classes: int) -> Recipe:
    """`kind` is "vectors" (frozen features), "scratch" (a new network), "blocks", "finetune" or "trained"."""

    def steps_for(passes: float, batch_size: int, least: int, most: int) -> int:
        return min(max(math.ceil(passes * n_source / batch_size), least), most)

    recipe = Recipe(0, label_smoothing=0.1, method_settings=_METHOD_SETTINGS)
    if kind == "vectors":
        batch_size = 256 if n_source > 50_000 or n_classes > 200 else 128 if n_classes > 64 else 64
        steps = steps_for(4, batch_size, 600, 2000)
        return replace(
            recipe,
            steps=steps,
            batch_size=batch_size,
            rate=1.5e-3,
            warm_up=0.5,
            method_rate=2,
            momentum=0.5,
            noise=None,
        )
    if kind == "trained":
        steps, neck = steps_for(5, 32, 300, 2000), Neck(0, relu=False)
        return replace(
            recipe, steps=steps, batch_size=32, neck=neck, rate=2e-4, method_rate=5, warm_up=0, augment=False
        )
    if kind == "blocks":
        return replace(
            recipe,
            steps=steps_for(2, 32, 120, 2000),
            batch_size=32,
            neck=Neck(256, batch_norm=True),
            backbone_rate=None,
            warm_up=0.6,
            evidence_rows=512,
            stretch=10,
        )
    if kind == "finetune":
        return replace(
            recipe,
            steps=steps_for(10, 32, 300, 5000),
            batch_size=32,
            neck=Neck(256, batch_norm=True),
            backbone_rate=0.02,
            per_domain=False,
            evidence_rows=1000,
            stretch=10,
        )
    return replace(
        recipe,
        steps=steps_for(40, 64, 600, 3000),
        neck=Neck(128, batch_norm=True),
        rate=4e-3,
        weight_decay=0.3,
        warm_up=0.2,
        # A whole network can fool a discriminator by bending classes, so ALDA leans on its corrected labels.
        method_settings=_METHOD_SETTINGS | {"alda": {"strength": 3, "reversal": 0.03}},
    )
