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
