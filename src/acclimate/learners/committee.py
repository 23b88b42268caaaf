"""Source-only on feature vectors: unlike models, each fitted on several folds, calibrated and averaged."""

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from acclimate import scores
from acclimate.learners.base import Blend, Calibrated, Predictor
from acclimate.learners.clustering import fit_mixture
from acclimate.learners.linear import fit_discriminant, fit_logistic
from acclimate.learners.trees import fit_boosted, fit_forest
from acclimate.profiles.source import HeldOutScores
from acclimate.readers.data import spread
from acclimate.training.folds import Split

Member = Callable[[np.ndarray, np.ndarray, int], Predictor]
"""Fits vectors and labels, with a seed."""

MOST_OUTPUTS = 4_000_000
"""How many rows × classes any evidence comes from."""
NEIGHBOURS = 10
_OUTSIDER_SKILL = 0.75


@dataclass(frozen=True)
class Committee:
    predictor: Calibrated
    held: np.ndarray
    """The rows that it was scored on."""
    on_held: np.ndarray
    """Its probabilities for them, each from models that had not seen the row."""
    disagreement: float


def members_for(n_rows: int, n_classes: int, *, tabular: bool) -> list[Member]:
    """Trees need columns that mean something alone. All but the discriminant cost in proportion to the classes."""
    members: list[Member] = [fit_discriminant]
    members += [fit_logistic] * (n_rows * n_classes <= 5 * MOST_OUTPUTS)
    return members + [fit_forest] * (tabular and n_classes <= 100) + [fit_boosted] * (tabular and n_classes <= 20)


def fit_folds(
    members: Sequence[Member], vectors: np.ndarray, labels: np.ndarray, splits: list[Split], seed: int, most_held: int
) -> tuple[np.ndarray, list[tuple[Predictor, np.ndarray]]]:
    """The held-out rows, and for each member the average of its folds, with the folds' outputs for those rows."""
    splits = [(kept, held[spread(len(held), most_held // len(splits))]) for kept, held in splits]

    def fit(job: tuple[Member, int]) -> tuple[Predictor, np.ndarray]:
        member, fold = job
        kept, held = splits[fold]
        predictor = member(vectors[kept], labels[kept], seed + fold)
        return predictor, predictor.logits(vectors[held])

    jobs = [(member, fold) for member in members for fold in range(len(splits))]
    # Whole models on separate cores beat cores that share each one. The slowest come last, so start with them.
    with (
        ThreadPoolExecutor(torch.get_num_threads()) as pool,
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        warnings.filterwarnings("ignore", "The number of unique classes|y residual is constant")
        fitted = list(pool.map(fit, jobs[::-1]))[::-1]
    by_member = (zip(*fitted[at : at + len(splits)], strict=True) for at in range(0, len(jobs), len(splits)))
    results = [(folds[0].averaged(folds), np.concatenate(outputs)) for folds, outputs in by_member]
    return np.concatenate([held for _, held in splits]), results


def fit_committee(
    members: Sequence[Member],
    vectors: np.ndarray,
    labels: np.ndarray,
    splits: list[Split],
    seed: int,
    outsider: Predictor | None = None,
) -> Committee:
    """An `outsider` has learnt nothing from the source.

    It gets half of the vote, if the source's labels bear it out.
    """
    n_classes, n_own = int(labels.max()) + 1, len(members)
    members = [*members, lambda *_: outsider] if outsider else members
    held, fitted = fit_folds(members, vectors, labels, splits, seed, min(20_000, MOST_OUTPUTS // n_classes))
    calibrated, outputs = [], []
    for predictor, on_held in fitted:
        temperature = scores.fitted_temperature(on_held, labels[held])
        calibrated.append(Calibrated(predictor, temperature))
        outputs.append(softmax(on_held / temperature, axis=1))
    # Unlike models fail unlike under shift, so all keep a vote unless they are clearly worse.
    skills = [skill_of(output, labels[held]) for output in outputs]
    weights = softmax(10 * np.array(skills[:n_own]))
    if outsider is not None and skills[-1] > max(0.2, _OUTSIDER_SKILL * max(skills)):
        weights = np.append(weights, 1) / 2
    calibrated, outputs = calibrated[: len(weights)], outputs[: len(weights)]
    logits = np.log(np.tensordot(weights, outputs, 1).clip(1e-30), dtype=np.float32)
    temperature = scores.fitted_temperature(logits, labels[held])
    disagreement = scores.disagreement(np.stack(outputs)) if len(held) else 0.0
    predictor = Calibrated(Blend(calibrated, weights), temperature)
    return Committee(predictor, held, softmax(logits / temperature, axis=1), disagreement)


def held_out_scores(committee: Committee, vectors: np.ndarray, labels: np.ndarray) -> HeldOutScores:
    on_held, truth = committee.on_held, labels[committee.held]
    if not len(truth):
        chance = 1 / on_held.shape[1]
        return HeldOutScores(0, chance, chance, chance, 0.0, 0.0, 0.0, False)
    proportions = np.bincount(labels) / len(labels)
    recalls = np.bincount(truth, (on_held / proportions).argmax(1) == truth) / np.bincount(truth).clip(1)
    correct, some = on_held.argmax(1) == truth, spread(len(truth), 3000)
    rows = vectors[committee.held[some]]
    alone, with_neighbours = (
        np.mean(fit_mixture(rows, on_held[some], nearest).logits(rows).argmax(1) == truth[some]) - correct[some].mean()
        for nearest in (None, scores.neighbours(rows, NEIGHBOURS))
    )
    return HeldOutScores(
        n_rows=len(truth),
        accuracy=float((correct.sum() + 0.5) / (len(truth) + 1)),  # so that a few rows cannot claim certainty
        balanced_accuracy=float(recalls[np.unique(truth)].mean()),
        confidence=float(on_held.max(1).mean()),
        skill=max(0.0, skill_of(on_held, truth)),
        disagreement=committee.disagreement,
        clustering_gain=float(max(alone, with_neighbours)),
        neighbours_help=bool(with_neighbours >= alone - 0.03),
    )


def skill_of(probabilities: np.ndarray, labels: np.ndarray) -> float:
    if not len(labels):
        return 0.0
    brier = np.square(probabilities).sum(1).mean() - 2 * probabilities[np.arange(len(labels)), labels].mean() + 1
    return float(1 - brier / max(1 - np.square(np.bincount(labels) / len(labels)).sum(), 1e-9))
