"""Training one candidate on from the warm-up, and recording what it makes of the target's sample."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from acclimate import scores
from acclimate.auto.candidates import BASELINE, Candidate
from acclimate.auto.warm_up import WarmUp
from acclimate.hardware import seeded
from acclimate.methods import Method
from acclimate.methods.registry import build_method
from acclimate.network import Network
from acclimate.readers.data import spread
from acclimate.rows import Rows
from acclimate.training.loop import History, Stream

Alignment = tuple[Tensor, Tensor]
_LEAST_ROWS_TO_SETTLE = 32


@dataclass(frozen=True)
class Trained:
    candidate: Candidate
    network: Network
    methods: list[Method]
    history: History
    probabilities: np.ndarray
    """On the target's sample."""
    source_features: np.ndarray
    """The neck's output for the shown source rows, before the network took on the target's statistics."""


def train_candidate(start: WarmUp, candidate: Candidate) -> Trained:
    trainer = start.trainer
    network = copy.deepcopy(start.network) if trainer.recipe.warm_up else trainer.new_network()
    recipe, seed = replace(trainer.recipe, noise=start.noise), trainer.seed_for(candidate.name)
    with seeded(seed, trainer.device):
        methods = [
            build_method(candidate.method, recipe.neck.width, trainer.n_classes, recipe.method_settings)
            for _ in trainer.sources
            if candidate.method is not None
        ]
    shares = _drawn_shares(start) if candidate.reweight else trainer.source_shares
    # Fixed vectors are normalised once, in front of the network. A backbone has batch normalisation for it.
    align = candidate.per_domain and trainer.on_vectors
    alignment = start.reference.alignment(start.target_vectors, shares) if align else None
    separate = candidate.per_domain and bool(network.batch_norms)

    streams = _streams(start, candidate, shares, alignment)
    history = trainer.train(candidate.name, network, streams, recipe, methods, separate_domains=separate)
    source_features = trainer.neck_features(network, trainer.shown.rows)
    if alignment:
        network.absorb(*(part.to(trainer.device) for part in alignment))
    if separate and len(trainer.target) >= _LEAST_ROWS_TO_SETTLE:
        order = np.random.default_rng(seed).permutation(trainer.sample)
        batches = np.array_split(order, max(1, len(order) // max(2 * recipe.batch_size, _LEAST_ROWS_TO_SETTLE)))
        with seeded(seed, trainer.device):  # augmented, as the batches were whose statistics the network learnt with
            network.settle(trainer.augment(trainer.target.take(rows), start.noise) for rows in batches)
    probabilities = trainer.probabilities(network, trainer.target.subset(trainer.sample))
    return Trained(candidate, network, methods, history, probabilities, source_features)


def untrained_baseline(start: WarmUp) -> Trained:
    """The warm-up itself, standing in for source-only."""
    source_features = start.trainer.neck_features(start.network, start.trainer.shown.rows)
    return Trained(
        BASELINE, start.network, [], History(), start.classify(start.target_vectors).numpy(), source_features
    )


def _drawn_shares(start: WarmUp) -> Tensor:
    """From the source's shares towards the target's, as far as the difference is believable.

    Small differences are mostly the estimate's own errors, which reweighting would entrench. A briefly trained backbone
    makes more of them than fixed features do. And the estimate is only as good as the classifier behind it.
    """
    source, target = start.trainer.source_shares, start.target_shares
    excess = scores.share_distance(source.numpy(), target.numpy()) - (0.05 if start.trainer.on_vectors else 0.2)
    skill = scores.skill(start.accuracy, len(source))
    return source.lerp(target, max(0, min(excess / 0.3, skill, 0.95)))


def _streams(start: WarmUp, candidate: Candidate, shares: Tensor, alignment: Alignment | None) -> list[Stream]:
    trainer, size, streams = start.trainer, start.trainer.recipe.batch_size, []
    for source in trainer.sources:
        own_shares, rows = source.shares(trainer.n_classes), source.rows
        if alignment and len(trainer.sources) > 1:
            vectors = start.vectors(rows.subset(spread(len(rows), trainer.recipe.evidence_rows)))
            rows = _moved(rows, start.reference.alignment(vectors, own_shares))
        weights = (shares / own_shares).numpy()[source.labels] if candidate.reweight else None
        streams.append(Stream(rows, size, source.labels, weights))
    if candidate.method is None:
        return streams
    if trainer.anchors:
        streams.append(Stream(_moved(trainer.anchors.rows, alignment), size // 2, trainer.anchors.labels))
    return [*streams, Stream(_moved(trainer.target, alignment), size)]


def _moved(rows: Rows, alignment: Alignment | None) -> Rows:
    if alignment is None:
        return rows
    scale, shift = (part.to(rows.take(np.arange(1))[0].device) for part in alignment)
    return rows.map(lambda vectors: torch.addcmul(shift, vectors, scale))
