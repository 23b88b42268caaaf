"""Methods × seeds on a labelled target. The labels score finished models and do nothing else."""

import re
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from acclimate.estimators.classifier import AdaptiveClassifier
from acclimate.estimators.fitting import fit
from acclimate.estimators.plan import check_method, make_plan
from acclimate.estimators.reading import read_domains, table_options
from acclimate.learners.source import SOURCE_ONLY


def compare_methods(
    template: AdaptiveClassifier, sources: Sequence[Any], target: Any, methods: str, seeds: int
) -> list[dict[str, Any]]:
    """One row for each method, source-only first. All share the template's backbone, augmentation and budget."""
    given = filter(str.strip, re.split(r",(?![^()\[\]]*[)\]])", methods))  # a setting may hold a list
    names = dict.fromkeys([SOURCE_ONLY, *(check_method(method) for method in given)])
    # An untimed first step encodes the data, so that no method pays for that, and shows that the target has labels.
    domains = read_domains(table_options(template.get_params()), [(source, None) for source in sources], target)

    def fitted(**changes: Any) -> AdaptiveClassifier:
        model = clone(template).set_params(**changes)
        return model._adopt(fit(domains, make_plan(model.get_params(deep=False), domains)))

    fitted(method=SOURCE_ONLY, steps=1).evaluate(target)
    rows: list[dict[str, Any]] = []
    for name in names:
        results, seconds = [], []
        for seed in range(seeds):
            started = time.perf_counter()
            model = fitted(method=name, random_state=seed)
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
