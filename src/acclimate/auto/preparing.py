"""From read data to a trainer: encoding each domain once, and keeping it on the device where it fits."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from acclimate.auto.trainer import Labelled, Trainer
from acclimate.encoders import Encoder, Photos, Signals, SmallImages
from acclimate.model import Preparation
from acclimate.readers.data import ImageFiles, spread
from acclimate.readers.domains import Domains
from acclimate.rows import Rows
from acclimate.training.checkpoints import Checkpoints
from acclimate.training.recipes import COMPILE_PHOTOS_FROM, Recipe, default_recipe

_SCALING_CELLS = 4_000_000


def recipe_for(encoder: Encoder, domains: Domains) -> Recipe:
    kind = "vectors" if encoder.frozen else "scratch" if isinstance(encoder, SmallImages | Signals) else "finetune"
    recipe = default_recipe(kind, sum(map(len, domains.labels)), len(domains.classes))
    is_heavy = isinstance(encoder, Photos) and encoder.finetune
    return replace(recipe, compile_from=COMPILE_PHOTOS_FROM) if is_heavy else recipe


def make_trainer(
    domains: Domains,
    encoder: Encoder,
    own_backbone: nn.Module | None,
    recipe: Recipe,
    device: torch.device,
    seed: int,
    checkpoints: Checkpoints,
) -> tuple[Trainer, Rows | None, np.ndarray]:
    """The trainer, the target's rows in input order, and the order in which the trainer has them."""
    if encoder.frozen:
        embedded = [encoder.embed(source, device) for source in domains.sources]
        most = max(1000, _SCALING_CELLS // embedded[0].shape[1])
        preparation = Preparation(
            encoder, encoder.fit_scaling(np.concatenate([part[spread(len(part), most)] for part in embedded]))
        )
        source_rows = [preparation.scaled(part) for part in embedded]
    else:
        preparation = Preparation(encoder, None)
        source_rows = [encoder.inputs(source) for source in domains.sources]
    sources = [
        Labelled(rows.resident(device), labels) for rows, labels in zip(source_rows, domains.labels, strict=True)
    ]
    anchors = domains.anchors and Labelled(
        preparation.rows(domains.anchors[0], device).resident(device), domains.anchors[1]
    )

    # Without a target, the evidence is gathered on the source itself.
    rows, target, order = None, sources[0].rows, np.arange(len(sources[0].rows))
    if domains.target is not None:
        inputs = domains.target.inputs
        rows = preparation.rows(inputs, device).resident(device)
        # Paths may spell out the target's labels, and so may their order. The order of contents cannot.
        order = (
            np.argsort(np.array(inputs.digests), kind="stable")
            if isinstance(inputs, ImageFiles)
            else np.arange(len(rows))
        )
        target = rows.subset(order)
    trainer = Trainer(
        preparation, own_backbone, sources, target, anchors, len(domains.classes), recipe, device, seed, checkpoints
    )
    return trainer, rows, order
