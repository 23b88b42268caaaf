"""All that is learnt from the source alone: its best model, and its profile."""

from dataclasses import dataclass

import numpy as np
import torch

from acclimate.learners.amounts import Expectation, Mean, fit_pls, fit_ridge
from acclimate.learners.base import Predictor
from acclimate.learners.committee import Member, fit_committee, fit_folds, held_out_scores, members_for
from acclimate.learners.linear import Linear, fit_discriminant
from acclimate.learners.names import by_name
from acclimate.learners.network import NetworkPredictor, OnFeatures, train_source_only
from acclimate.learners.trees import fit_boosted, fit_forest
from acclimate.profiles.source import HeldOutErrors, SourceProfile
from acclimate.tasks.regression import LEVELS, Regression
from acclimate.training.folds import Split, splits
from acclimate.training.trainer import Trainer

SOURCE_ONLY = "source-only"
_MOST_ROWS, _MOST_CELLS = 100_000, 16_000_000


@dataclass(frozen=True)
class SourceModel:
    committee: Predictor
    """A predictor of feature vectors."""
    profile: SourceProfile
    """In a regression, its classes are the outcome's bins."""
    network: Predictor | None
    """What makes those vectors, where no frozen encoder does."""
    errors: HeldOutErrors | None = None
    """A regression's."""

    def vectors(self, *inputs: torch.Tensor) -> torch.Tensor:
        return inputs[0] if self.network is None else self.network.features(*inputs)

    def on_inputs(self, head: Predictor) -> Predictor:
        """A predictor of feature vectors, as one of prepared inputs."""
        return head if self.network is None else OnFeatures(self.network, head)


@dataclass(frozen=True)
class SourceSample:
    """As many of the source's feature vectors as the models on them can afford."""

    vectors: np.ndarray
    answers: np.ndarray
    domains: np.ndarray
    folds: list[Split]
    network: Predictor | None = None
    head: Predictor | None = None
    """The network's own last layer."""

    @property
    def labels(self) -> np.ndarray:
        return self.answers.round().astype(np.int64)


def source_sample(trainer: Trainer) -> SourceSample:
    if not trainer.on_vectors:
        return _through_a_network(trainer)
    width = trainer.source.rows.take(np.arange(1))[0].shape[1]
    rows = trainer.source.sample(min(_MOST_ROWS, max(2000, _MOST_CELLS // width)))
    sample, ends = trainer.source.subset(rows), np.cumsum([len(source.labels) for source in trainer.sources])
    vectors = torch.cat([batch[0].cpu() for batch in sample.rows.batches()]).numpy()
    folds = splits(vectors, sample.labels, 3, trainer.seed, in_blocks=trainer.in_blocks)
    return SourceSample(vectors, sample.answers, np.searchsorted(ends, rows, "right"), folds)


def _through_a_network(trainer: Trainer) -> SourceSample:
    """Its features flatter the rows that it trained on, so there is one fold: the rows that it never saw."""
    kept, held = trainer.held_out
    network: NetworkPredictor = train_source_only(trainer, SOURCE_ONLY, kept)
    parts = [kept.subset(kept.sample(trainer.recipe.evidence_rows)), held]
    vectors = np.concatenate([trainer.outputs(network.features, part.rows) for part in parts if len(part.labels)])
    answers = np.concatenate([part.answers for part in parts])
    fold = np.arange(len(parts[0].labels)), np.arange(len(parts[0].labels), len(answers))
    head = Linear(*(parameter.detach().cpu().clone() for parameter in network.network.head.parameters()))
    return SourceSample(vectors, answers, np.zeros(len(answers), int), [fold], network, head)


def learn_classes(sample: SourceSample, *, tabular: bool, seed: int, outsider: Predictor | None = None) -> SourceModel:
    vectors, labels, head = sample.vectors, sample.labels, sample.head
    members: list[Member] = members_for(len(labels), int(labels.max()) + 1, tabular=tabular)
    if head is not None:
        members = [lambda *_: head, fit_discriminant]
    committee = fit_committee(members, vectors, labels, sample.folds, seed, outsider)
    profile = SourceProfile.of(vectors, labels, *sample.folds[0], held_out_scores(committee, vectors, labels))
    return SourceModel(committee.predictor, profile, sample.network)


def learn_amounts(sample: SourceSample, task: Regression, *, tabular: bool, seed: int) -> SourceModel:
    members: dict[str, Member] = {"ridge": fit_ridge, "PLS": fit_pls}
    members |= {"extra trees": fit_forest, "boosted trees": fit_boosted} if tabular and sample.head is None else {}
    if sample.head is not None:
        head = Expectation(sample.head, np.array(task.knots))
        members["network"] = lambda *_: head
    folds, amounts, domains = sample.folds, task.from_answers(sample.answers), sample.domains
    if len(set(domains)) >= 3:  # the error on a domain that was left out is real evidence of the error on the next
        folds = [(np.flatnonzero(domains % 5 != at), np.flatnonzero(domains % 5 == at)) for at in set(domains % 5)]
    held, fitted = fit_folds([*members.values()], sample.vectors, amounts, folds, seed, 20_000)
    outputs = (
        np.array([on_held[:, 0] for _, on_held in fitted]) if len(held) else np.zeros((len(members), len(amounts)))
    )
    truth = amounts[held] if len(held) else amounts
    errors = np.sqrt(np.square(outputs - truth).mean(1)) + 1e-6
    # The two linear models fail alike under a shift, so one keeps a vote: ridge, whose smaller weights drift less,
    # unless PLS is clearly better.
    voters = [int(errors[1] < 0.9 * errors[0]), *range(2, len(members))]
    outputs, errors = outputs[voters], errors[voters]
    weights = (errors.min() / errors) ** 6 / ((errors.min() / errors) ** 6).sum()
    blend = weights @ outputs
    held_out = HeldOutErrors(
        [[*members][at] for at in voters],
        errors,
        np.square(outputs - np.median(outputs, 0)).mean(1),
        float(np.sqrt(np.square(blend - truth).mean())) + 1e-6,
        np.quantile(np.abs(blend - truth), (LEVELS * (1 + 1 / len(truth))).clip(max=1)),
        len(truth),
        np.array([len(np.unique(column)) > min(20, len(amounts) / 2) for column in sample.vectors[:2000].T]),
    )
    profile = SourceProfile.of(sample.vectors, sample.labels, *sample.folds[0], None)
    return SourceModel(Mean([fitted[at][0] for at in voters], weights), profile, sample.network, held_out)


def learn_source(trainer: Trainer, sample: SourceSample, class_names: list[str]) -> SourceModel:
    """Nothing here sees the target."""
    tabular = trainer.preparation.encoder.tabular
    if isinstance(trainer.task, Regression):
        return learn_amounts(sample, trainer.task, tabular=tabular, seed=trainer.seed)
    outsider = by_name(class_names, trainer.preparation, trainer.device) if class_names and trainer.on_vectors else None
    return learn_classes(sample, tabular=tabular, seed=trainer.seed, outsider=outsider)
