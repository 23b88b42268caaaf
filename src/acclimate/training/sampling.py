"""Which rows each step trains on."""

from collections.abc import Iterator

import numpy as np


def batches(
    n_rows: int, size: int, rng: np.random.Generator, weights: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """Endless full batches, from one shuffled pass after another. With `weights`, rows recur in proportion."""
    pending = np.empty(0, np.int64)
    bounds = None if weights is None else np.cumsum(weights) * (n_rows / weights.sum())
    while True:
        while len(pending) < size:
            rows = rng.permutation(n_rows)
            if bounds is not None:
                rows = np.searchsorted(bounds, rows + rng.random()).clip(max=n_rows - 1)
            pending = np.concatenate([pending, rows])
        yield pending[:size]
        pending = pending[size:]


def held_out(labels: np.ndarray, rng: np.random.Generator, share: float = 0.2, most: int = 2000) -> np.ndarray:
    """A mask over about `share` of each class. A class with one row keeps it."""
    share = min(share, most / len(labels))
    order = rng.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    counts = np.bincount(labels)
    place_in_class = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    quota = np.minimum(np.ceil(share * counts), counts - 1)
    mask = np.zeros(len(labels), bool)
    mask[order] = place_in_class < np.repeat(quota, counts)
    return mask
