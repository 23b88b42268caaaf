"""Opening a saved model as an estimator."""

from pathlib import Path

from torch import nn

from acclimate.estimators.classifier import AdaptiveClassifier, PathLike
from acclimate.runtime.hardware import choose_device
from acclimate.storage import folder


def load(path: PathLike, *, backbone: nn.Module | None = None, device: str = "auto") -> AdaptiveClassifier:
    """Open a saved model. One that was fitted with your own module needs an instance of it as `backbone`.

    >>> load("run").predict("new.csv")
    """
    model, record = folder.load(Path(path), backbone)
    estimator = AdaptiveClassifier(device=device)
    known = estimator.get_params()
    estimator.set_params(**{name: value for name, value in record["settings"].items() if name in known})
    if backbone is not None:
        estimator.backbone = backbone
    return estimator._adopt((model.to(choose_device(device)), record["summary"]), record["run"])
