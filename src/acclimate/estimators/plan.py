"""What the user asked for, checked and completed with the defaults for this data."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from acclimate.encoders import Encoder, Photos, Signals, SmallImages, choose_encoder
from acclimate.encoders.tensors import AsGiven, shape_of
from acclimate.learners.own import check_estimator
from acclimate.learners.source import SOURCE_ONLY
from acclimate.methods.registry import MethodFactory, build_method, method_name
from acclimate.readers.class_names import read_class_names
from acclimate.readers.domains import Domains
from acclimate.runtime import ranks
from acclimate.runtime.errors import InputError, listed
from acclimate.runtime.hardware import choose_device
from acclimate.tasks.classification import Classification
from acclimate.tasks.regression import Regression
from acclimate.training.presets import find_preset
from acclimate.training.recipes import COMPILE_PHOTOS_FROM, Recipe, default_recipe

AUTO = "auto"


@dataclass(frozen=True)
class Plan:
    task: Classification | Regression
    method: str | MethodFactory
    encoder: Encoder
    own_backbone: nn.Module | None
    own_estimator: Any
    recipe: Recipe
    device: torch.device
    seed: int
    class_names: list[str]
    """What each class is called in words, unless that evidence is off."""
    tuning: Recipe | None = None
    """For fine-tuning an image backbone, beside what `recipe` makes of its frozen features."""

    @property
    def is_named(self) -> bool:
        """Whether the user named one way to adapt."""
        return self.method not in (AUTO, SOURCE_ONLY)

    def identity(self) -> list[Any]:
        """What a resumed run must share with the one before."""
        parts = (
            method_name(self.method),
            self.task.saved(),
            repr(self.own_estimator),
            self.class_names,
            self.tuning and asdict(self.tuning),
        )
        return [*parts, asdict(self.encoder), asdict(self.recipe), self.seed, ranks.size()]


def make_plan(asked: Mapping[str, Any], domains: Domains) -> Plan:
    """`asked` holds an estimator's parameters."""
    preset = find_preset(asked["recipe"]) if asked["recipe"] else None
    method = check_method(preset.method if preset and asked["method"] == AUTO else asked["method"])
    if domains.target is None and method not in (AUTO, SOURCE_ONLY):
        raise InputError("Adapting needs unlabelled data: call fit(X, y, X_target=...).")
    backbone = preset.backbone if preset and asked["backbone"] == AUTO else asked["backbone"]
    own, estimator = backbone if isinstance(backbone, nn.Module) else None, asked["estimator"]
    finetune = bool(asked["finetune"]) or (preset is not None and preset.finetune)
    amounts, target = domains.layout.numeric_outcome, domains.target and domains.target.inputs
    if isinstance(estimator, nn.Module) and not amounts:
        encoder: Encoder = AsGiven(shape_of(domains.sources[0]))
        own, estimator = estimator, None
    else:
        name = str(backbone) if own is None else None
        encoder = choose_encoder(domains.sources, domains.layout.roles, name, finetune and own is None, target)

    budget = {name: asked[name] for name in ("steps", "batch_size") if asked[name] is not None}
    changes = {**(asked["settings"] or {}), **budget}
    recipe = (preset.recipe if preset else _recipe_for(encoder, domains, method)).with_settings(changes)
    tuning = None
    if isinstance(encoder, Photos) and encoder.finetune:
        encoder = replace(encoder, ten_crop=recipe.ten_crop)
        if not (preset or amounts or estimator is not None or recipe.whole_backbone):
            encoder, sizes = (
                replace(encoder, finetune=False, ten_crop=False, tuned=True),
                (sum(map(len, domains.labels)), len(domains.classes)),
            )
            recipe, tuning = (
                _recipe_for(encoder, domains, AUTO),
                default_recipe("blocks", *sizes).with_settings(changes),
            )
    if preset and isinstance(encoder, SmallImages) and own is None:
        encoder = replace(encoder, signed=True)
    if own is not None and asked["finetune"] is not None and not asked["finetune"]:
        recipe = replace(recipe, backbone_rate=0)
    if estimator is not None:
        check_estimator(estimator, amounts=amounts, on_vectors=encoder.frozen and own is None)
    if amounts:
        task: Classification | Regression = Regression.of(np.concatenate(domains.labels))
    else:
        task = Classification(domains.classes, asked.get("metric", "accuracy"))
    names = _class_names(asked.get("class_names"), domains.classes)
    return Plan(
        task,
        method,
        encoder,
        own,
        estimator,
        recipe,
        choose_device(asked["device"]),
        whole_seed(asked["random_state"]),
        names,
        tuning,
    )


def _class_names(given: Any, classes: np.ndarray) -> list[str]:
    """`given` is None for the labels themselves, "off", a mapping, a list, or a file of either."""
    if given is False or (isinstance(given, str) and given.lower() == "off"):
        return []
    if isinstance(given, str | os.PathLike):
        given = read_class_names(Path(given), classes)
    if given is None or isinstance(given, Mapping):
        written = {str(label): str(name) for label, name in (given or {}).items()}
        if strays := set(written) - set(map(str, classes)):
            raise InputError(
                f"The class names are for {listed(sorted(strays))}, but the classes are {listed(classes)}."
            )
        return [written.get(str(label), str(label)) for label in classes]
    if len(given) != len(classes):
        raise InputError(f"There are {len(given)} class names for the {len(classes)} classes {listed(classes)}.")
    return [*map(str, given)]


def check_method(method: str | MethodFactory) -> str | MethodFactory:
    """The method under its usual name, once a small instance has shown that it can be built."""
    if isinstance(method, str):
        method = method.strip()
        if (name := method.lower().replace("_", "-")) in (AUTO, SOURCE_ONLY):
            return name
        with torch.random.fork_rng([]):
            build_method(method, 8, 2, {})
    elif isinstance(method, nn.Module) or not callable(method):
        raise InputError("method must be a name, or a class that builds a Method from (n_features, n_classes).")
    return method


def whole_seed(state: Any) -> int:
    if state is None or isinstance(state, np.random.RandomState):
        return int(ranks.from_first(torch.tensor((state or np.random.RandomState()).randint(2**31))))
    if not isinstance(state, Integral) or not 0 <= int(state) < 2**63:
        raise InputError(f"The seed must be a whole number of at least 0, not {state!r}.")
    return int(state)


def _recipe_for(encoder: Encoder, domains: Domains, method: object) -> Recipe:
    kind = "vectors" if encoder.frozen else "scratch" if isinstance(encoder, SmallImages | Signals) else "finetune"
    recipe = default_recipe(
        "trained" if isinstance(encoder, AsGiven) else kind, sum(map(len, domains.labels)), len(domains.classes)
    )
    if kind == "vectors" and method == AUTO:  # in a blend, longer training buys nothing
        return replace(recipe, steps=recipe.steps // 2)
    is_heavy = isinstance(encoder, Photos) and encoder.finetune
    return replace(recipe, compile_from=COMPILE_PHOTOS_FROM) if is_heavy else recipe
