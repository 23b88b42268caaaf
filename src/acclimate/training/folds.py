"""Splitting the source for validation, so that repeated or serially correlated rows cannot pass for skill."""

import zlib
from collections.abc import Sequence

import numpy as np

Split = tuple[np.ndarray, np.ndarray]
"""Rows to train on, and rows held out."""

_LEAST_ROWS_IN_A_SERIES = 60


def splits(vectors: np.ndarray, labels: np.ndarray, n_folds: int, seed: int, *, in_blocks: bool = False) -> list[Split]:
    """Folds that keep each class's proportion, and every class in every training set.

    Copies of a row stay together, and so do runs of a recording. Otherwise the rows' order changes nothing.
    `in_blocks` says that neighbouring rows overlap, whether or not that shows.
    """
    salt = zlib.crc32(str(seed).encode())
    keys = np.array([zlib.crc32(row.tobytes()) for row in np.ascontiguousarray(vectors)], np.uint64)
    keys = (keys ^ np.uint64(salt)) * np.uint64(0x9E3779B97F4A7C15)  # CRC is linear, so mix it
    original = _originals(vectors, keys)
    is_original = original == np.arange(len(labels))
    by_class = np.argsort(labels, kind="stable")
    classes = [rows[is_original[rows]] for rows in np.split(by_class, np.cumsum(np.bincount(labels))[:-1])]
    fold, dealt = np.full(len(labels), -1), 0
    all_runs = (
        [np.cumsum(np.diff(rows, prepend=rows[:1]) > 1) for rows in classes] if in_blocks else _runs(vectors, classes)
    )
    for rows, runs in zip(classes, all_runs, strict=True):
        if len(rows) <= 1:
            continue
        if runs is None:
            fold[rows[np.argsort(keys[rows], kind="stable")]] = (dealt + np.arange(len(rows))) % n_folds
            dealt += len(rows)
        else:
            fold[rows] = _blocks(runs, n_folds) % n_folds
    fold = fold[original]
    for index in range(n_folds):  # copies under another label may have taken a whole class with them
        lacking = np.bincount(labels[fold != index], minlength=len(classes)) == 0
        fold[lacking[labels]] = -1
    order = np.lexsort((labels, keys))
    return [(order[fold[order] != index], order[fold[order] == index]) for index in range(n_folds)]


def _originals(vectors: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The first copy of each row. Rows of a few common values meet by chance, and are no copies."""
    _, first, group, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    repeated = np.flatnonzero(counts[group] > 1)
    expected = np.full(len(repeated), float(len(keys)))
    for column in vectors.T if len(repeated) else ():
        _, value, often = np.unique(column, return_inverse=True, return_counts=True)
        expected *= often[value[repeated]] / often.max() * min(1, 2 * often.max() / len(keys))
        if expected.max() < 0.1:
            break
    original, copies = np.arange(len(keys)), repeated[expected < 0.1]
    original[copies] = first[group[copies]]
    return original


def _runs(vectors: np.ndarray, classes: list[np.ndarray]) -> Sequence[np.ndarray | None]:
    """The run that each row of each class is in, if rows are clearly more like the next one than like others."""
    rng = np.random.default_rng(0)

    def jumps(rows: np.ndarray) -> np.ndarray:
        return np.square(np.diff(vectors[rows], axis=0)).sum(1)

    in_order = [jumps(rows) for rows in classes]
    at_random = [jumps(rng.permutation(rows)) for rows in classes]
    steps, usual = np.concatenate(in_order), np.concatenate(at_random)
    if len(steps) < _LEAST_ROWS_IN_A_SERIES or (steps < usual).mean() < 2 / 3:
        return [None] * len(classes)
    return [
        np.r_[0, np.cumsum(step > np.median(chance))] if len(step) else step
        for step, chance in zip(in_order, at_random, strict=True)
    ]


def _blocks(runs: np.ndarray, n_folds: int) -> np.ndarray:
    """Consecutive blocks, two for each fold, cut between runs unless a run is longer than a fold."""
    position, lengths = np.arange(len(runs)), np.bincount(runs)
    middle = (np.cumsum(lengths) - (lengths + 1) // 2)[runs]
    return np.where(lengths[runs] > len(runs) / n_folds, position, middle) * 2 * n_folds // len(runs)
