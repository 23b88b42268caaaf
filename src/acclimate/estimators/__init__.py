"""The public estimators, which wire the other layers together."""

from acclimate.estimators.classifier import AdaptiveClassifier
from acclimate.estimators.loading import load
from acclimate.estimators.reading import Target
from acclimate.estimators.regressor import AdaptiveRegressor

__all__ = ["AdaptiveClassifier", "AdaptiveRegressor", "Target", "load"]
