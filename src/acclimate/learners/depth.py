"""How much of an image backbone to fine-tune, and how fast."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.encoders.blocks import HALF_SIZE, Halves, cut
from acclimate.encoders.photos import Photos
from acclimate.learners.committee import fit_committee, skill_of
from acclimate.learners.linear import fit_discriminant
from acclimate.runtime import ranks
from acclimate.runtime.rows import Rows
from acclimate.training.activations import quickened
from acclimate.training.folds import splits
from acclimate.training.trainer import Trainer

_PROBED_ROWS = 600
_SURE_ENOUGH, _ADDS_LITTLE = 0.7, 0.96
_STEP_TO_ADJUST, _STEP_TO_RETRAIN = 0.0025, 0.01


def choose_depth(frozen: Trainer, pixels: Rows, solution: np.ndarray | None = None) -> Halves:
    """The last blocks, unless the pretrained features fail. Then every layer, at half size to cost about the same.

    They fail where their `solution` for any target is unsure, and a ResNet's last stage adds little on the source.
    The source alone cannot tell unfamiliar images from classes so easy that any layer would do.
    """
    photos = frozen.preparation.encoder
    assert isinstance(photos, Photos)
    halves = cut(photos)
    is_unsure = solution is None or solution.max(1).mean() < _SURE_ENOUGH
    fails = is_unsure and _last_stage_adds_little(frozen, pixels, quickened(halves.stem, frozen.device))
    return cut(photos, HALF_SIZE) if ranks.from_first(torch.tensor(int(fails))) else halves


def _last_stage_adds_little(frozen: Trainer, pixels: Rows, stem: Callable[[Tensor], Tensor]) -> bool:
    rows = frozen.source.sample(_PROBED_ROWS)
    example = stem(pixels.take(rows[:1])[0])
    if example.ndim != 4 or not example.is_floating_point():  # not a ResNet's map of activations
        return False
    source = frozen.source.subset(rows)
    final = torch.cat([batch[0].cpu() for batch in source.rows.batches()]).numpy()
    earlier = torch.cat([stem(*batch).float().mean((2, 3)).cpu() for batch in pixels.subset(rows).batches(2**20)])
    folds = splits(final, source.labels, 3, frozen.seed)

    def skill(vectors: np.ndarray) -> float:
        probe = fit_committee([fit_discriminant], vectors * even_scale(vectors), source.labels, folds, frozen.seed)
        return skill_of(probe.on_held, source.labels[probe.held])

    return skill(earlier.numpy()) > _ADDS_LITTLE * skill(final)


def even_scale(vectors: np.ndarray) -> np.ndarray:
    """Gives all features about the same spread, without blowing up the nearly dead ones."""
    return np.asarray(1 / (vectors.std(0) + 0.05 * vectors.std() + 1e-12))


def backbone_step(halves: Halves) -> float:
    """Adam moves a weight by about its rate, and pretrained weights differ tenfold in size between backbones."""
    return (_STEP_TO_RETRAIN if halves.depth == HALF_SIZE else _STEP_TO_ADJUST) * _weight_size(halves.trained)


def _weight_size(module: nn.Module) -> float:
    return float(np.median([weight.detach().std().item() for weight in module.parameters() if weight.ndim > 1]))
