"""Boosted trees from LightGBM and extra trees from scikit-learn, both kept as plain arrays of nodes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from torch import Tensor

from acclimate.learners.base import Predictor


class Trees(Predictor):
    """All trees' nodes, end to end. A leaf is its own child, so every row takes `depth` steps down every tree.

    With `boosted`, each round's trees add to one logit each. Otherwise the leaves hold probabilities, to be averaged.
    With `amounts`, they hold a regression's outcome in place of either.
    """

    kind = "trees"
    arguments = ("roots", "column", "threshold", "child", "values", "depth", "boosted", "amounts")
    roots: Tensor
    """(rounds, trees in a round)."""
    column: Tensor
    threshold: Tensor
    child: Tensor
    """Each node's left child, and then its right."""
    values: Tensor

    def __init__(self, depth: int, boosted: bool, amounts: bool, **arrays: np.ndarray | Tensor) -> None:
        super().__init__()
        self.depth, self.boosted, self.amounts = depth, boosted, amounts
        self.keep(**arrays)

    def forward(self, vectors: Tensor) -> Tensor:
        n_rows, n_trees = vectors.shape[0], self.roots.numel()
        nodes = self.roots.reshape(1, -1).expand(n_rows, -1).flatten()
        for _ in range(self.depth):
            cells = vectors.gather(1, self.column.index_select(0, nodes).view(n_rows, n_trees)).flatten()
            nodes = self.child.index_select(0, nodes + nodes + (cells > self.threshold.index_select(0, nodes)))
        leaves = self.values.index_select(0, nodes).view(
            n_rows, len(self.roots), self.roots.shape[1] * self.values.shape[1]
        )
        if self.amounts:
            return leaves.sum(1) if self.boosted else leaves.mean(1)
        if not self.boosted:
            return (leaves.mean(1) + 1e-4).log()
        logits = leaves.sum(1)
        return logits if self.roots.shape[1] > 1 else torch.cat([-logits / 2, logits / 2], dim=1)

    @classmethod
    def averaged(cls, folds: Sequence["Trees"]) -> "Trees":
        starts = np.cumsum([0, *(len(fold.column) for fold in folds[:-1])]).tolist()
        return Trees(
            max(fold.depth for fold in folds),
            folds[0].boosted,
            folds[0].amounts,
            roots=torch.cat([fold.roots + start for fold, start in zip(folds, starts, strict=True)]),
            child=torch.cat([fold.child + start for fold, start in zip(folds, starts, strict=True)]),
            column=torch.cat([fold.column for fold in folds]),
            threshold=torch.cat([fold.threshold for fold in folds]),
            values=torch.cat([fold.values for fold in folds]) / (len(folds) if folds[0].boosted else 1),
        )


class _Nodes(NamedTuple):
    """One tree, whose root is node 0. A leaf's children are below 0."""

    column: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    values: np.ndarray


def fit_boosted(vectors: np.ndarray, labels: np.ndarray, seed: int) -> Trees:
    import lightgbm

    (n_rows, width), amounts = vectors.shape, labels.dtype.kind == "f"
    n_classes = 2 if amounts else int(labels.max()) + 1
    leaves = int(np.clip(n_rows // (100 if amounts else 200), 6, 31))  # an amount says more than a class does
    settings = {
        **(
            {"objective": "multiclass", "num_class": n_classes}
            if n_classes > 2
            else {"objective": "l2" if amounts else "binary"}
        ),
        "num_leaves": leaves,
        "max_depth": leaves.bit_length() + 2,
        "min_data_in_leaf": int(np.clip(n_rows // (8 * n_classes), 2, 20)),
        "feature_fraction": min(1, max(0.5 * min(1, 60 / width), 4 / width)),
        "lambda_l2": 1,
        "max_bin": 63 if n_rows < 10_000 else 255,
        **{"seed": seed % 2**31, "num_threads": 1, "force_col_wise": True, "verbosity": -1},
    }
    booster = lightgbm.train(settings, lightgbm.Dataset(vectors, labels), int(np.clip(n_rows // 80, 60, 150)))
    trees = [_flattened(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]]
    # LightGBM splits right beside 0, where the least drift would send every 0 the other way.
    gaps = np.abs(vectors[:2000]).min(0, where=vectors[:2000] != 0, initial=1) / 2
    for tree in trees:
        beside_zero = np.abs(tree.threshold) < 1e-30
        tree.threshold[beside_zero] = (np.sign(tree.threshold) * gaps[tree.column])[beside_zero]
    return _joined(trees, booster.num_model_per_iteration(), boosted=True, amounts=amounts)


def fit_forest(vectors: np.ndarray, labels: np.ndarray, seed: int) -> Trees:
    leaf = max(2, len(labels) // 1000)
    amounts, settings = (
        labels.dtype.kind == "f",
        {"min_samples_leaf": leaf, "max_depth": 16, "random_state": seed % 2**32},
    )
    if amounts:
        forest = ExtraTreesRegressor(30, max_features=min(0.7, 30 / vectors.shape[1]), **settings)
    else:
        forest = ExtraTreesClassifier(30, **settings)
    trees = [estimator.tree_ for estimator in forest.fit(vectors, labels).estimators_]
    nodes = [
        _Nodes(tree.feature, tree.threshold, tree.children_left, tree.children_right, tree.value[:, 0])
        for tree in trees
    ]
    return _joined(nodes, 1, boosted=False, amounts=amounts)


def _flattened(root: dict[str, Any]) -> _Nodes:
    waiting, rows = [root], []
    for node in waiting:
        if "leaf_value" in node:
            rows.append((0, 0.0, -1, -1, [node["leaf_value"]]))
        else:
            rows.append((node["split_feature"], node["threshold"], len(waiting), len(waiting) + 1, [0.0]))
            waiting += [node["left_child"], node["right_child"]]
    return _Nodes(*map(np.array, zip(*rows, strict=True)))


def _joined(trees: list[_Nodes], per_round: int, *, boosted: bool, amounts: bool) -> Trees:
    sizes = [len(tree.column) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    column, threshold, left, right, values = map(np.concatenate, zip(*trees, strict=True))
    is_leaf = left < 0
    child = np.where(is_leaf, np.arange(len(left)), np.stack([left, right]) + np.repeat(roots, sizes)).T
    depth, level = 0, roots
    while len(level := level[~is_leaf[level]]):
        depth, level = depth + 1, child[level].ravel()
    return Trees(
        depth,
        boosted,
        amounts,
        roots=roots.reshape(-1, per_round).astype(np.int32),
        child=child.ravel().astype(np.int32),
        column=column.clip(0).astype(np.int64),
        threshold=threshold.clip(-1e38, 1e38),
        values=values,
    )
