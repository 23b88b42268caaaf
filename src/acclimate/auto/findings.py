"""What the report draws, gathered from a finished run. All of it comes from samples, whatever the data's size."""

from dataclasses import dataclass

import numpy as np
import torch

from acclimate.auto.trained import Trained
from acclimate.auto.trainer import SHOWN_ROWS, Trainer
from acclimate.auto.warm_up import WarmUp
from acclimate.encoders import Columns
from acclimate.methods import ALDA
from acclimate.readers.data import spread
from acclimate.training.loop import History


@dataclass(frozen=True)
class FeatureSample:
    """Source rows with their true classes, above target rows with their predicted ones."""

    features: np.ndarray
    classes: np.ndarray
    n_source: int


@dataclass(frozen=True)
class Findings:
    rows: np.ndarray
    """The target's sample, as row numbers of its input."""
    probabilities: np.ndarray
    unadapted: np.ndarray
    """The classes that source-only gives those rows."""
    before: FeatureSample
    after: FeatureSample | None
    histories: dict[str, History]
    trust: np.ndarray | None
    """ALDA's mean ξ for each pseudo-label."""
    column_shifts: list[tuple[str, float]]


def gather_findings(
    start: WarmUp, pool: list[Trained], best: Trained, probabilities: np.ndarray, rows: np.ndarray
) -> Findings:
    trainer = start.trainer
    shown = spread(len(trainer.sample), SHOWN_ROWS)

    def sample(trained: Trained) -> FeatureSample:
        target = trainer.neck_features(trained.network, trainer.target.subset(trainer.sample[shown]))
        classes = np.concatenate([trainer.shown.labels, trained.probabilities[shown].argmax(1)])
        return FeatureSample(np.concatenate([trained.source_features, target]), classes, len(trainer.shown.labels))

    return Findings(
        rows=rows,
        probabilities=probabilities,
        unadapted=pool[0].probabilities.argmax(1),
        before=sample(pool[0]),
        after=None if best is pool[0] else sample(best),
        histories={trained.candidate.name: trained.history for trained in pool},
        trust=_alda_trust(trainer, [best, *pool]),
        column_shifts=_column_shifts(start),
    )


def _alda_trust(trainer: Trainer, pool: list[Trained]) -> np.ndarray | None:
    found = (
        (trained, part)
        for trained in pool
        for method in trained.methods
        for part in method.modules()
        if isinstance(part, ALDA)
    )
    if (first := next(found, None)) is None:
        return None
    trained, alda = first
    features = trainer.neck_features(trained.network, trainer.target.subset(trainer.sample))
    predicted = trained.probabilities.argmax(1)
    trust = (
        alda.trust(torch.from_numpy(features).to(trainer.device)).cpu().numpy()[np.arange(len(predicted)), predicted]
    )
    counts = np.bincount(predicted, minlength=trainer.n_classes)
    return np.bincount(predicted, trust, trainer.n_classes) / np.where(counts, counts, np.nan)


def _column_shifts(start: WarmUp) -> list[tuple[str, float]]:
    """Each table column's Kolmogorov–Smirnov distance between the domains, largest first."""
    trainer = start.trainer
    encoder, scaling = trainer.preparation.encoder, trainer.preparation.scaling
    if not (isinstance(encoder, Columns) and scaling and trainer.on_vectors and encoder.column_names()):
        return []
    names = encoder.column_names()
    n_text = len(scaling.unit) + len(scaling.levels) - len(names)
    most = max(100, 1_000_000 // start.target_vectors.shape[1])
    source, target = (part.numpy()[spread(len(part), most)] for part in (start.reference.vectors, start.target_vectors))
    gaps: dict[str, float] = {}
    for column, owner in enumerate(scaling.owners()):
        if owner >= n_text:
            gaps[names[owner - n_text]] = max(
                gaps.get(names[owner - n_text], 0), _largest_gap(source[:, column], target[:, column])
            )
    return sorted(gaps.items(), key=lambda item: -item[1])


def _largest_gap(first: np.ndarray, second: np.ndarray) -> float:
    both = np.concatenate([first, second])
    below = [np.searchsorted(np.sort(part), both, "right") / len(part) for part in (first, second)]
    return float(np.abs(below[0] - below[1]).max())
