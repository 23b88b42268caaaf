"""Methods × seeds on a labelled target. The labels score finished models and do nothing else."""

import re
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from acclimate.auto.candidates import SOURCE_ONLY, check_method
from acclimate.estimator import AdaptiveClassifier


def compare_methods(
    template: AdaptiveClassifier, sources: Sequence[Any], target: Any, methods: str, seeds: int
) -> list[dict[str, Any]]:
    """One row for each method, source-only first. All share the template's backbone, augmentation and budget."""
    given = filter(str.strip, re.split(r",(?![^()\[\]]*[)\]])", methods))  # a setting may hold a list
    names = dict.fromkeys([SOURCE_ONLY, *(check_method(method) for method in given)])
    domains = template.read_domains(sources, target)
    # An untimed first step encodes the data, so that no method pays for that, and shows that the target has labels.
    model = clone(template).set_params(method=SOURCE_ONLY, steps=1)
    model.fit_domains(domains)
    model.evaluate(target)
    rows: list[dict[str, Any]] = []
    for name in names:
        results, seconds = [], []
        for seed in range(seeds):
            started = time.perf_counter()
            model = clone(template).set_params(method=name, random_state=seed)
            model.fit_domains(domains)
            seconds.append(time.perf_counter() - started)
            results.append(model.evaluate(target))
        accuracies = [result["accuracy"] for result in results]
        accuracy = float(np.mean(accuracies))
        rows.append(
            {
                "method": model.summary_["method"],  # under a recipe, `auto` means its method
                "accuracy": accuracy,
                "std": float(np.std(accuracies, ddof=min(1, seeds - 1))),
                "gain": accuracy - rows[0]["accuracy"] if rows else 0.0,
                "balanced_accuracy": float(np.mean([result["balanced_accuracy"] for result in results])),
                "seconds": float(np.mean(seconds)),
                "accuracies": accuracies,
            }
        )
    return rows
