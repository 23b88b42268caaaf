"""Telling a change in class shares from a drift of the features, and undoing the drift."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from acclimate import scores
from acclimate.readers.data import spread

_MOST_STRETCH = 4.0
_CLEARLY_BETTER = 0.01


@dataclass(frozen=True)
class Reference:
    """A sample of labelled source vectors, to hold other vectors against."""

    vectors: Tensor
    labels: Tensor
    n_classes: int

    def row_weights(self, shares: Tensor) -> Tensor:
        """Weights, summing to 1, under which the classes have these shares."""
        weights = (shares / self.labels.bincount(minlength=self.n_classes).clamp(min=1))[self.labels] + 1e-12
        return weights / weights.sum()

    def alignment(self, vectors: Tensor, shares: Tensor) -> tuple[Tensor, Tensor]:
        """The scale and shift that give `vectors` the mean and deviation that the source has at these class shares.

        Using the source's own shares instead would take a change in shares for drift, and undo it.
        """
        weights = self.row_weights(shares)
        mean = weights @ self.vectors
        deviation = (weights @ (self.vectors - mean).square()).sqrt()
        scale = ((deviation + 0.01) / (vectors.std(0, correction=0) + 0.01)).clamp(1 / _MOST_STRETCH, _MOST_STRETCH)
        # A handful of rows says little about a domain's statistics.
        belief = len(vectors) ** 2 / (len(vectors) ** 2 + 400)
        return 1 + belief * (scale - 1), belief * (mean - vectors.mean(0) * scale)

    def aligned(self, vectors: Tensor, shares: Tensor) -> Tensor:
        scale, shift = self.alignment(vectors, shares)
        return vectors * scale + shift

    def mismatch(self, vectors: Tensor, shares: Tensor) -> float:
        """The unbiased energy distance between the source at these shares and the aligned `vectors`."""
        chosen = spread(len(self.vectors), 1500)
        source, weights = self.vectors[chosen], self.row_weights(shares)[chosen]
        target, weights = self.aligned(vectors, shares)[spread(len(vectors), 1500)], weights / weights.sum()
        between = (torch.cdist(target, source) @ weights).mean()
        within_source = weights @ torch.cdist(source, source) @ weights / (1 - weights @ weights).clamp(min=1e-6)
        within_target = torch.cdist(target, target).sum() / max(1, len(target) * (len(target) - 1))
        return float((2 * between - within_source - within_target) / between.clamp(min=1e-12))


def estimate_shares(
    reference: Reference, target: Tensor, classify: Callable[[Tensor], Tensor], nearest: np.ndarray
) -> Tensor:
    """The target's class shares: align it at the current guess, count the predictions, and repeat.

    Aligning can pass a change in shares off as drift, and then confirms its first guess. So there are rivals, which are
    taken where they fit better: the count without aligning, and for two classes an estimate from the features' means.
    """
    n_classes, on_source = reference.n_classes, classify(reference.vectors).argmax(1)
    usual = reference.labels.bincount(minlength=n_classes) / len(reference.labels)
    # With two classes that overlap, any estimate can run to an extreme.
    rarest = min(0.05, float(usual.min())) if n_classes == 2 else 0.0

    def counted(vectors: Tensor, guess: Tensor) -> Tensor:
        probabilities = classify(vectors).numpy()
        count = scores.predicted_shares(scores.smooth(probabilities, nearest) if n_classes > 2 else probabilities)
        # Take off what the classifier miscounts on the source itself, or a lean to one class would grow each round.
        miscounted = on_source.bincount(reference.row_weights(guess), n_classes) - guess
        shares = (torch.from_numpy(count).float() - miscounted).clamp(min=0)
        return shares / shares.sum()

    aligned = usual
    # With few classes, aligning hides much of a change in shares. With many, more rounds only compound mistakes.
    for _ in range({2: 16, 3: 4, 4: 2}.get(n_classes, 1)):
        aligned = counted(reference.aligned(target, aligned), aligned)
    rivals = [(aligned, 0.0), (counted(target, counted(target, usual)), _CLEARLY_BETTER)]
    if n_classes == 2 and (from_means := _shares_from_means(reference, target)) is not None:
        rivals.append((from_means, 0.0))
    rivals = [(shares.clamp(rarest, 1 - rarest), handicap) for shares, handicap in rivals]
    return min(rivals, key=lambda rival: reference.mismatch(target, rival[0]) + rival[1])[0]


def _shares_from_means(reference: Reference, target: Tensor) -> Tensor | None:
    """Each feature's target mean lies some way from one class's mean to the other's. Take the weighted median.

    A few features that are far off mislead a classifier, but not a median. If the features disagree, or the median is
    beyond either class, the means have drifted and say nothing of shares.
    """
    first, second = (reference.vectors[reference.labels == label].mean(0) for label in (0, 1))
    gap = second - first
    ways = ((target.mean(0) - first) / gap).nan_to_num()

    def median(values: Tensor) -> float:
        values, order = values.sort()
        weights = gap.square()[order].cumsum(0)
        return float(values[(weights < weights[-1] / 2).sum()])

    share = median(ways)
    if abs(share - 0.5) > 0.55 or median((ways - share).abs()) > 0.4:
        return None
    return torch.tensor([1 - share, share])
