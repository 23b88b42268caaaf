"""Methods × seeds on a labelled target. The labels score finished models and do nothing else."""

import re
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from acclimate.estimators.fitting import fit
from acclimate.estimators.loading import Estimator, estimator_for
from acclimate.estimators.plan import check_method, make_plan
from acclimate.estimators.reading import read_domains, read_labelled, table_options
from acclimate.learners.source import SOURCE_ONLY
from acclimate.readers.data import name_key
from acclimate.readers.domains import Domains
from acclimate.readers.one_file import domains_by_column
from acclimate.runtime.errors import InputError


def compare_methods(
    parameters: dict[str, Any],
    sources: Sequence[Any],
    target: Any,
    methods: str,
    seeds: int,
    *,
    task: str | None = None,
    domain: str | None = None,
    target_domain: str | None = None,
) -> list[dict[str, Any]]:
    """One row for each method, source-only first, at one backbone, augmentation and budget.

    With a `domain` column and no target, each of its values is the target in turn.
    """
    given = filter(str.strip, re.split(r",(?![^()\[\]]*[)\]])", methods))  # a setting may hold a list
    names = list(dict.fromkeys([SOURCE_ONLY, *(check_method(method) for method in given)]))
    options, labelled = (
        table_options(estimator_for(False, **parameters).get_params()),
        [(source, None) for source in sources],
    )
    if target is not None:
        return _rows(parameters, read_domains(options, labelled, target, None, domain, task=task), target, names, seeds)
    if domain is None or len(sources) > 1:
        raise InputError("Give a --target, or one --source with --domain to leave out each domain in turn.")
    origin, whole = read_labelled(sources[0], None, "X", options)
    rows, parts = [], domains_by_column(origin, whole, domain)
    for value in parts if target_domain is None else [target_domain]:
        domains = read_domains(options, [(whole, None)], None, None, domain, target_domain=value, task=task)
        held = next(part for name, part in parts.items() if name_key(name) == name_key(value))
        rows += [{"target": value} | row for row in _rows(parameters, domains, held, names, seeds)]
    return rows


def _rows(
    parameters: dict[str, Any], domains: Domains, target: Any, names: list[Any], seeds: int
) -> list[dict[str, Any]]:
    amounts = domains.layout.numeric_outcome
    score, second = ("rmse", "mae") if amounts else ("accuracy", "balanced_accuracy")

    def fitted(**changes: Any) -> Estimator:
        model = estimator_for(amounts, **parameters | changes)
        return model._adopt(fit(domains, make_plan(model.get_params(deep=False), domains)))

    # An untimed first step encodes the data, so that no method pays for that, and shows that the target has labels.
    fitted(method=SOURCE_ONLY, steps=1).evaluate(target)
    rows: list[dict[str, Any]] = []
    for name in names:
        results, seconds = [], []
        for seed in range(seeds):
            started = time.perf_counter()
            model = fitted(method=name, random_state=seed)
            seconds.append(time.perf_counter() - started)
            results.append(model.evaluate(target))
        values = [result[score] for result in results]
        mean = float(np.mean(values))
        rows.append(
            {
                "method": model.summary_["method"],  # under a recipe, `auto` means its method
                score: mean,
                "std": float(np.std(values, ddof=min(1, seeds - 1))),
                "gain": (rows[0][score] - mean if amounts else mean - rows[0][score]) if rows else 0.0,
                second: float(np.mean([result[second] for result in results])),
                "seconds": float(np.mean(seconds)),
                "rmses" if amounts else "accuracies": values,
            }
        )
    return rows
