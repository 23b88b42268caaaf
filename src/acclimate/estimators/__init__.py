"""The public estimators, which wire the other layers together."""

from acclimate.estimators.classifier import AdaptiveClassifier
from acclimate.estimators.loading import load

__all__ = ["AdaptiveClassifier", "load"]
