"""Unsupervised domain adaptation: a model for your unlabelled data, and how far to trust it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from acclimate.runtime.errors import AcclimateWarning, InputError

if TYPE_CHECKING:
    from acclimate.estimators import AdaptiveClassifier, AdaptiveRegressor, Target, load

__all__ = ["AcclimateWarning", "AdaptiveClassifier", "AdaptiveRegressor", "InputError", "Target", "load"]


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `acclimate --help` should not pay.
    if name in __all__:
        return getattr(import_module("acclimate.estimators"), name)
    raise AttributeError(f"module 'acclimate' has no attribute {name!r}")
