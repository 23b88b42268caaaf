"""Telling whether a batch holds rows that a model was trained on, from the checksums of a few."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

_KEPT = 256


def checksums(batches: Iterable[np.ndarray]) -> np.ndarray:
    return np.array([zlib.crc32(row.tobytes()) for batch in batches for row in batch], np.int64)


@dataclass(frozen=True)
class Overlap:
    known: np.ndarray
    coverage: float
    """The chance that a training row is among the `known`."""

    @staticmethod
    def of(sample: np.ndarray, n_rows: int) -> "Overlap":
        """From the checksums of a sample of `n_rows`. A row that recurs may well recur in new data too."""
        values, counts = np.unique(sample, return_counts=True)
        known = values[counts == 1][:_KEPT]
        return Overlap(known, max(len(known), 1) / n_rows)

    def proportion(self, batch: np.ndarray) -> float:
        """About how much of a batch, given as checksums, was trained on."""
        found = np.isin(self.known, batch).sum()
        return min(1.0, found / self.coverage / len(batch)) if found > 2 else 0.0
