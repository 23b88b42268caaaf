"""Fine-tuning an image backbone on cached activations, as one more candidate beside those on its frozen features."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from acclimate import scores
from acclimate.encoders.blocks import HALF_SIZE, Cached, Halves
from acclimate.encoders.preparation import Preparation
from acclimate.learners.adjusted import Aligned
from acclimate.learners.base import Predictor
from acclimate.learners.clustering import fit_mixture
from acclimate.learners.committee import NEIGHBOURS
from acclimate.learners.depth import backbone_step, choose_depth, even_scale
from acclimate.learners.network import Adapting, train_source_only
from acclimate.learners.problem import RAW, Problem
from acclimate.learners.source import SOURCE_ONLY
from acclimate.learners.tuned import Tuned
from acclimate.methods.registry import MethodFactory, method_name
from acclimate.readers.data import spread
from acclimate.runtime.hardware import autocast, seeded
from acclimate.runtime.rows import Rows
from acclimate.training.activations import Cache, cache_views, quickened, view_count
from acclimate.training.loop import Stream
from acclimate.training.network import Network
from acclimate.training.recipes import Recipe
from acclimate.training.trainer import SHOWN_ROWS, Labelled, Trainer

_HEAD_STEPS = 400
_SKILL_FOR_A_MIXTURE = 0.7
_SUFFIX = " (fine-tuned)"


@dataclass(frozen=True)
class Tuning:
    frozen: Trainer
    """The run's trainer, whose rows are frozen features."""
    source: Rows
    """Pixels, in the order of its source."""
    target: Rows
    """Pixels of the target's sample."""
    method: str | MethodFactory
    teacher: np.ndarray | None = None
    """The frozen solution's probabilities for that sample. Source-only takes nothing but its depth from them."""
    proportions: np.ndarray | None = None
    """Its estimate of the target's class proportions, at which the source's classes are drawn."""
    view, self_trained, assumes = RAW, True, None

    @property
    def name(self) -> str:
        return method_name(self.method) + _SUFFIX

    def fit(self, problem: Problem | None = None) -> Predictor:
        frozen, adapts = self.frozen, self.method != SOURCE_ONLY
        assert frozen.tuning is not None
        halves, recipe = choose_depth(frozen, self.source, self.teacher), frozen.tuning
        if recipe.backbone_rate is None:
            recipe = replace(recipe, backbone_rate=backbone_step(halves) / (recipe.rate or 1))
        for half in (halves.stem, halves.trained):
            half.to(frozen.device).to(memory_format=torch.channels_last)
        stem, domains = quickened(halves.stem, frozen.device), [self.source, *[self.target] * adapts]
        with seeded(frozen.seed, frozen.device):
            self._announce(halves, stem, recipe, domains)
            caches = [cache_views(stem, pixels, varies=recipe.augment) for pixels in domains]
        trainer = self._trainer(halves, stem, recipe, caches)

        if adapts:
            proportions = self.proportions if recipe.reweight and trainer.prepared else None
            learner = Adapting(trainer, self.method, recipe.per_domain, proportions)
            name, network = learner.name, learner.fit().network
        else:
            name, network = SOURCE_ONLY, train_source_only(trainer, SOURCE_ONLY, trainer.source).network
        frozen.log[self.name] = trainer.log[name]
        has_clusters = problem and problem.profile.held_out.skill >= _SKILL_FOR_A_MIXTURE
        mixture = _mixture(trainer, network, caches[-1].unvaried) if has_clusters else None
        return Tuned(halves.depth, halves.stem, network, mixture)

    def _trainer(
        self, halves: Halves, stem: Callable[[Tensor], Tensor], recipe: Recipe, caches: list[Cache]
    ) -> Trainer:
        frozen = self.frozen
        trainer = replace(
            frozen,
            preparation=Preparation(Cached(halves.trained), None),
            sources=[Labelled(caches[0].rows, frozen.source.answers[caches[0].origins])],
            target=caches[-1].rows,
            recipe=recipe,
            suffix=_SUFFIX if len(caches) > 1 else " (fine-tuned on the source)",
            log={},
        )
        shown = self.source.subset(spread(len(self.source), SHOWN_ROWS)).map(stem)
        trainer.shown = Labelled(shown, frozen.shown.answers)
        # Features that are learnt anew take nothing from the frozen solution, so that their mistakes differ.
        if halves.depth != HALF_SIZE:
            trainer.prepared = self._with_head(trainer, halves.trained, caches)
        return trainer

    def _with_head(self, trainer: Trainer, backbone: nn.Module, caches: list[Cache]) -> Network:
        """A neck and head that are trained first on the backbone's fixed features, so that they tear nothing up."""
        pooled = [_pooled(trainer, backbone, cache.rows) for cache in caches]
        streams = [
            Stream(Rows.of(features), 64, known[cache.origins])
            for features, cache, known in zip(pooled, caches, [self.frozen.source.answers, self.teacher], strict=False)
            if known is not None
        ]
        with seeded(trainer.seed, trainer.device):
            network = Network(nn.Identity(), pooled[0].shape[1], trainer.recipe.neck, trainer.task.n_outputs)
        recipe = replace(trainer.recipe, steps=_HEAD_STEPS, rate=2e-3, stretch=100)
        trainer.train("the head", network, streams, recipe, [], separate_domains=True)
        network.backbone = backbone
        return network

    def _announce(self, halves: Halves, stem: Callable[[Tensor], Tensor], recipe: Recipe, domains: list[Rows]) -> None:
        """From one small batch. A training step costs about three forward passes, and one in float32 two."""
        (pixels,) = self.source.take(np.arange(16) % len(self.source))
        for _ in range(2):  # the first pass sets up kernels
            with torch.no_grad(), autocast(self.frozen.device):
                started, hidden = time.perf_counter(), stem(pixels)
                hidden.cpu()
                halfway = time.perf_counter()
                halves.trained.eval()(*Cached(halves.trained).views((hidden,))[0]).cpu()
        in_stem, in_trained = np.diff([started, halfway, time.perf_counter()]) / len(pixels)
        forwards = sum(view_count(len(rows), hidden[0]) for rows in domains) + 2 * len(self.target)
        steps = recipe.steps * (len(domains) + 2 * recipe.warm_up * (halves.depth == HALF_SIZE))
        seconds = forwards * (in_stem + in_trained) + 3 * steps * recipe.batch_size * in_trained
        logging.getLogger("acclimate").info(
            f"Fine-tuning with {method_name(self.method)} trains {halves.depth}, "
            f"and will take about {max(1, round(seconds / 60))} min."
        )


@torch.no_grad()
def _pooled(trainer: Trainer, backbone: nn.Module, rows: Rows) -> Tensor:
    with autocast(trainer.device):
        return torch.cat([backbone.eval()(*trainer.view(batch)).float() for batch in rows.batches(most_rows=64)])


@torch.no_grad()
def _mixture(trainer: Trainer, network: Network, target: Rows) -> Predictor:
    """The classes refitted on the target, in the features that fine-tuning has drawn them apart in."""
    pooled = _pooled(trainer, network.backbone, target)
    anchor, vectors = network.classify(pooled)[1].softmax(1).cpu().numpy(), pooled.cpu().numpy()
    scale = even_scale(vectors)
    scaled = vectors * scale
    return Aligned(fit_mixture(scaled, anchor, scores.neighbours(scaled, NEIGHBOURS)), scale, np.zeros(1))
