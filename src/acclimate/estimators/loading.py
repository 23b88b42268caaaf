"""Getting the right estimator: for a saved model, or for data whose labels show the task."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from acclimate.estimators.base import PathLike
from acclimate.estimators.classifier import AdaptiveClassifier
from acclimate.estimators.regressor import AdaptiveRegressor
from acclimate.runtime.hardware import choose_device
from acclimate.storage import folder
from acclimate.storage.runs import RunFolder

Estimator = AdaptiveClassifier | AdaptiveRegressor


def estimator_for(amounts: bool, **parameters: Any) -> Estimator:
    return (AdaptiveRegressor if amounts else AdaptiveClassifier)(**parameters)


def load(path: PathLike, *, backbone: nn.Module | None = None, device: str = "auto") -> Any:
    """Open a saved classifier or regressor. One that holds a module of your own needs an instance of it as `backbone`.

    >>> load("run").predict("new.csv")
    """
    model, record = folder.load(Path(path), backbone)
    estimator = estimator_for(model.layout.numeric_outcome, device=device)
    known = estimator.get_params()
    estimator.set_params(**{name: value for name, value in record["settings"].items() if name in known})
    if backbone is not None:
        estimator.backbone = backbone
    return estimator._adopt((model.to(choose_device(device)), record["summary"]), record["run"])


def fit_any_task(
    parameters: dict[str, Any], run: RunFolder, sources: Sequence[Any], target: Any, task: str | None, **where: Any
) -> Estimator:
    """`fit_to_folder`, for a `task` that may be None. `where` has `labelled`, `domain` and `target_domain`."""
    with run:
        domains = AdaptiveClassifier(**parameters)._read_for_folder(sources, target, task=task, **where)
        return estimator_for(domains.layout.numeric_outcome, **parameters)._fit_in(run, domains, target)
