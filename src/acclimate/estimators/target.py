"""What a batch of the target looks like beside the source, before anything is fitted to it."""

from dataclasses import dataclass

import numpy as np
import torch

from acclimate.assessment.drift import ColumnDrift, drifted_columns, is_lost, shift_size
from acclimate.encoders.preparation import Preparation, Prepared
from acclimate.estimators.encoding import Encoded
from acclimate.learners.committee import MOST_OUTPUTS
from acclimate.learners.source import SourceModel
from acclimate.profiles.marginals import ColumnShifts, Marginals
from acclimate.profiles.overlap import Overlap, checksums
from acclimate.readers.data import spread
from acclimate.runtime.rows import Rows
from acclimate.selection.evidence import Rehearsal
from acclimate.storage.model import SourceRecord

_MOST_CELLS = 16_000_000


@dataclass(frozen=True)
class Sample:
    """The rows of a batch that all evidence comes from, with any labelled rows after them."""

    positions: np.ndarray
    """Of the unlabelled ones, in the batch."""
    rows: Rows
    vectors: np.ndarray
    columns: np.ndarray
    """What drift is measured on: the user's columns or a frozen encoder's features, or else the vectors."""


@dataclass(frozen=True)
class Survey:
    shift: float
    columns: list[ColumnDrift]
    ceiling: float
    """The source's own accuracy without the columns that the target has lost."""
    distance: float
    """In the column that differs most."""


def take_sample(
    source: SourceModel,
    preparation: Preparation,
    batch: Prepared,
    order: np.ndarray,
    most: int,
    device: torch.device,
    labelled: Prepared | None = None,
) -> Sample:
    n_classes, width = source.profile.means.shape
    positions = order[spread(len(order), min(most, MOST_OUTPUTS // n_classes, _MOST_CELLS // width))]
    rows = Rows.joined([batch.rows.subset(positions), *([labelled.rows] if labelled else [])])
    vectors = preparation.all_outputs(source.vectors, rows, device).numpy()
    columns = (
        vectors[: len(positions)]
        if batch.embedded is None
        else preparation.encoder.comparable(batch.embedded[positions])
    )
    return Sample(positions, rows, vectors, columns)


def record_source(source: SourceModel, encoded: Encoded, rehearsal: Rehearsal | None) -> tuple[SourceRecord, Sample]:
    trainer = encoded.trainer
    # A network's features flatter the rows that it trained on, so drift in them is measured from the others.
    held = trainer.held_out[1].rows if encoded.source.embedded is None else None
    batch = Prepared(held, None) if held else encoded.source
    sample = take_sample(source, trainer.preparation, batch, np.arange(len(batch.rows)), 20_000, trainer.device)
    overlap = Overlap.of(row_checksums(encoded.source), len(trainer.source.labels))
    return SourceRecord(source, Marginals.of(sample.columns), overlap, rehearsal), sample


def survey(source: SourceRecord, preparation: Preparation, sample: Sample, balanced: bool) -> Survey:
    shifts = source.marginals.compare(sample.columns)
    columns = drifted_columns(shifts, preparation.column_names)
    lost = any(column["lost"] for column in columns)
    ceiling = _ceiling(source.model, preparation, sample, shifts, balanced) if lost else 1.0
    return Survey(shift_size(shifts), columns, ceiling, float(shifts.distance.max()))


def row_checksums(batch: Prepared) -> np.ndarray:
    rows = batch.rows if batch.embedded is None else Rows.of_array(batch.embedded)
    return checksums(tensors[0].cpu().numpy() for tensors in rows.batches())


def _ceiling(
    source: SourceModel, preparation: Preparation, sample: Sample, shifts: ColumnShifts, balanced: bool
) -> float:
    """The prototypes stand in for the source's rows, and are given the lost columns as the target has them."""
    assert preparation.scaling is not None
    if source.network is not None or source.errors is not None:
        return 1.0
    profile, rng = source.profile, np.random.default_rng(0)
    lost = {at: owner for at, owner in enumerate(preparation.scaling.owners()) if is_lost(shifts, owner)}
    weights = profile.prototype_counts / (profile.counts[profile.prototype_classes] if balanced else 1)
    drawn = rng.choice(len(weights), 1000, p=weights / weights.sum())
    whole, gaps = profile.prototypes[drawn], profile.prototypes[drawn]
    donors = rng.integers(len(sample.columns), size=len(drawn))
    for at, owner in lost.items():
        affected = np.isnan(sample.columns[donors, owner]) | (shifts.lost[owner] == 1)
        gaps[affected, at] = sample.vectors[donors[affected], at]
    before, after = (
        np.mean(source.committee.logits(each).argmax(1) == profile.prototype_classes[drawn]) for each in (whole, gaps)
    )
    held_out = profile.held_out.balanced_accuracy if balanced else profile.held_out.accuracy
    chance = 1 / len(profile.counts) if balanced else profile.proportions.max()
    return float(chance + (held_out - chance) * np.clip((after - chance) / max(before - chance, 1e-9), -1, 1))
