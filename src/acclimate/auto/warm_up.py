"""The source-only network that candidates start from, and what it shows of the two domains."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from acclimate import scores
from acclimate.auto.shift import Reference, estimate_shares
from acclimate.auto.trainer import Labelled, Trainer
from acclimate.network import Network
from acclimate.readers.data import spread
from acclimate.rows import Rows
from acclimate.training.loop import Stream
from acclimate.training.sampling import held_out

_TOLERATED_LOSS, _CLEAR_LOSS = 0.02, 0.05


@dataclass
class WarmUp:
    trainer: Trainer
    network: Network
    noise: float
    held: Labelled
    """Source rows that this network has not seen. The candidates train on them too."""
    on_held: np.ndarray
    """Its probabilities for them."""

    @property
    def correct(self) -> np.ndarray:
        return self.on_held.argmax(1) == self.held.labels

    @cached_property
    def accuracy(self) -> float:
        """On the held-out rows, at the source's own class shares."""
        calibrated = self._calibrated(self.on_held, self.trainer.source_shares.numpy())
        return _cautious_mean(calibrated.argmax(1) == self.held.labels)

    def vectors(self, rows: Rows) -> Tensor:
        """Rows as the backbone sees them: a space that no adaptation has touched."""
        return self.trainer.features(self.network.backbone, rows)

    @torch.no_grad()
    def classify(self, vectors: Tensor) -> Tensor:
        return self.network.from_vectors(vectors.to(self.trainer.device))[1].softmax(1).cpu()

    @cached_property
    def reference(self) -> Reference:
        source = self.trainer.source
        one_of_each = np.unique(source.labels, return_index=True)[1]
        sample = source.subset(np.union1d(spread(len(source.labels), self.trainer.recipe.evidence_rows), one_of_each))
        return Reference(self.vectors(sample.rows), torch.from_numpy(sample.labels), self.trainer.n_classes)

    @cached_property
    def target_vectors(self) -> Tensor:
        return self.vectors(self.trainer.target.subset(self.trainer.sample))

    @cached_property
    def nearest(self) -> np.ndarray:
        return scores.neighbours(self.target_vectors.numpy())

    @cached_property
    def target_shares(self) -> Tensor:
        return estimate_shares(self.reference, self.target_vectors, self.classify, self.nearest)

    def calibrated_on_target(self) -> np.ndarray:
        """Probabilities for the aligned target, as sure as the held-out rows say they should be."""
        aligned = self.classify(self.reference.aligned(self.target_vectors, self.target_shares)).numpy()
        return self._calibrated(aligned, 0.9 * self.target_shares.numpy() + 0.1 / self.trainer.n_classes)

    def _calibrated(self, probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """A network that saw all classes equally often is also told their `shares`, by Bayes' rule."""
        temperature = scores.temperature_for(self.on_held, _cautious_mean(self.correct))
        weighted = scores.with_temperature(probabilities, temperature) * (shares if self.trainer.on_vectors else 1)
        return weighted / weighted.sum(1, keepdims=True)


def _cautious_mean(correct: np.ndarray) -> float:
    """With half a hit and half a miss added, so that a few rows cannot claim certainty."""
    return float((correct.sum() + 0.5) / (len(correct) + 1))


def _noises(trainer: Trainer) -> list[float]:
    if trainer.recipe.noise is not None:
        return [trainer.recipe.noise]
    # Many features average their noise away, and a few cannot.
    most = min(1.0, trainer.source.rows.take(np.arange(1))[0].shape[1] / 16) ** 0.5
    return [round(most * share, 3) for share in (1, 0.5, 0.1)]


def warm_up(trainer: Trainer) -> WarmUp:
    """Train on most of the source, and test on the rest.

    Noise on feature vectors makes a classifier hold up under shift, but blurs fine boundaries. Unless the recipe fixes
    it, take the most that costs no clear accuracy on the held-out rows.
    """
    source, recipe = trainer.source, trainer.recipe
    is_held = held_out(source.labels, np.random.default_rng(trainer.seed))
    kept = source.subset(np.flatnonzero(~is_held))
    held = source.subset(np.flatnonzero(is_held)) if is_held.any() else kept
    # A class that is rare here may be common in the target, and must be recognised there to be counted. A whole
    # network's warm-up may have to stand in for source-only, so it keeps the source's shares.
    weights = 1 / np.bincount(kept.labels)[kept.labels] if trainer.on_vectors else None
    tried: list[WarmUp] = []
    for noise in _noises(trainer):
        network, shortened = trainer.new_network(), replace(recipe, steps=recipe.warm_up_steps, noise=noise)
        name = f"the warm-up, with noise {noise}" if noise else "the warm-up"
        trainer.train(name, network, [Stream(kept.rows, recipe.batch_size, kept.labels, weights)], shortened, [])
        tried.append(WarmUp(trainer, network, noise, held, trainer.probabilities(network, held.rows)))
        if tried[-1].correct.mean() >= 1 - _TOLERATED_LOSS:
            break
    best = max(tried, key=lambda each: each.correct.mean())

    def as_good(each: WarmUp) -> bool:
        losses = best.correct.astype(float) - each.correct
        return bool(losses.mean() <= np.clip(1.5 * losses.std() / len(losses) ** 0.5, _TOLERATED_LOSS, _CLEAR_LOSS))

    return next(filter(as_good, tried))
