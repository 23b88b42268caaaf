"""From read data to a trainer: encoding each domain once, and keeping it on the device where it fits."""

from typing import NamedTuple

import numpy as np

from acclimate.encoders.preparation import Preparation, Prepared
from acclimate.estimators.plan import Plan
from acclimate.readers.data import Inputs, MediaFiles, spread
from acclimate.readers.domains import Domains
from acclimate.runtime.rows import Rows
from acclimate.training.checkpoints import Checkpoints
from acclimate.training.trainer import Labelled, Trainer

_SCALING_CELLS = 4_000_000


class Encoded(NamedTuple):
    trainer: Trainer
    source: Prepared
    """A sample of all sources."""
    target: Prepared
    """In input order. Without a target, the source's sample stands in."""
    order: np.ndarray
    """The order in which the trainer has the target's rows."""
    labelled: Prepared | None
    """Rows of the target that the user labelled."""
    labels: np.ndarray
    pixels: Rows | None = None
    """The source's, where the backbone is to be fine-tuned."""


def encode(domains: Domains, plan: Plan, checkpoints: Checkpoints) -> Encoded:
    encoder, device = plan.encoder, plan.device
    if encoder.frozen:
        embedded = [encoder.embed(source, device) for source in domains.sources]
        most = max(1000, _SCALING_CELLS // embedded[0].shape[1]) / sum(map(len, embedded))
        pooled = np.concatenate([part[spread(len(part), max(1, int(most * len(part))))] for part in embedded])
        preparation = Preparation(encoder, encoder.fit_scaling(pooled, linear=domains.layout.numeric_outcome))
        prepared, sample = [preparation.scaled(part) for part in embedded], preparation.scaled(pooled)
    else:
        preparation = Preparation(encoder, None)
        prepared = [preparation.prepare(source, device) for source in domains.sources]
    sources = [
        Labelled(part.rows.resident(device), plan.task.answers(labels))
        for part, labels in zip(prepared, domains.labels, strict=True)
    ]
    if not encoder.frozen:
        joined = Rows.joined([source.rows for source in sources])
        sample = Prepared(joined.subset(spread(len(joined), plan.recipe.evidence_rows)), None)

    target, order = sample, np.arange(len(sample.rows))
    pixels = Rows.joined([encoder.inputs(source) for source in domains.sources]) if encoder.keeps_inputs else None
    if domains.target is None and pixels:
        target = preparation.prepare(domains.sources[0], device)
        order = np.arange(len(target.rows))
    if domains.target is not None:
        target = preparation.prepare(domains.target.inputs, device)
        target, order = target._replace(rows=target.rows.resident(device)), blind_order(domains.target.inputs)
    trainer = Trainer(
        plan.task,
        preparation,
        plan.own_backbone,
        sources,
        (
            preparation.scaled(target.embedded).rows.resident(device)
            if pixels and target.embedded is not None
            else target.rows
        ).subset(order),
        plan.recipe,
        device,
        plan.seed,
        checkpoints,
        in_blocks=domains.layout.windows is not None,
        tuning=plan.tuning,
    )
    labelled, labels = None, np.empty(0, int)
    if domains.anchors is not None:
        labelled, labels = preparation.prepare(domains.anchors[0], device), domains.anchors[1]
    return Encoded(trainer, sample, target, order, labelled, labels, pixels)


def blind_order(inputs: Inputs) -> np.ndarray:
    """Paths may spell out the target's labels, and so may their order. The order of contents cannot."""
    return (
        np.argsort(np.array(inputs.digests), kind="stable")
        if isinstance(inputs, MediaFiles)
        else np.arange(len(inputs))
    )
