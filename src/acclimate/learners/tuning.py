"""Fine-tuning the last blocks of an image backbone, from the frozen solution and on cached activations."""

import copy
import logging
import time
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from acclimate import scores
from acclimate.encoders.blocks import LastBlocks, cut, varied
from acclimate.encoders.inference import for_inference
from acclimate.encoders.photos import Photos
from acclimate.encoders.preparation import Preparation
from acclimate.learners.adjusted import Aligned
from acclimate.learners.base import Predictor
from acclimate.learners.clustering import fit_mixture
from acclimate.learners.committee import NEIGHBOURS
from acclimate.learners.problem import RAW, Problem
from acclimate.learners.source import SOURCE_ONLY
from acclimate.methods.registry import MethodFactory, build_method, method_name
from acclimate.readers.data import spread
from acclimate.runtime.hardware import autocast, fast_bf16, seeded
from acclimate.runtime.progress import progress_bar
from acclimate.runtime.rows import Rows, to_device
from acclimate.training.loop import Stream
from acclimate.training.network import Neck, Network, settle
from acclimate.training.trainer import Trainer, Training

_MOST_CACHED_BYTES = 2 * 2**30
_MOST_VIEWS, _VIEWS_FOR_A_DOMAIN = 8, 2400
_HEAD_STEPS = 400
_SKILL_FOR_A_MIXTURE = 0.7


class FirstInput(Predictor):
    """Picks the frozen features out of inputs that hold pixels too."""

    kind = "first-input"
    arguments = ()


class Tuned(Predictor):
    """A fine-tuned network, averaged with any `mixture` on its backbone's features."""

    kind = "tuned"

    def __init__(self, stem: nn.Module, network: Network, mixture: Predictor | None) -> None:
        super().__init__()
        self.stem, self.network, self.mixture = stem.eval(), network.eval(), mixture

    def forward(self, vectors: Tensor, pixels: Tensor) -> Tensor:
        network = self.network
        pooled = network.backbone(self.stem(pixels)).flatten(1)
        logs = network.head(network.neck(network.linear(pooled))).log_softmax(1)
        return logs if self.mixture is None else torch.stack([logs, self.mixture(pooled).log_softmax(1)]).logsumexp(0)

    def features(self, *inputs: Tensor) -> Tensor:
        return self.network(self.stem(inputs[1]))[0]

    def saved(self) -> dict[str, Any]:
        """The stem's weights are the pretrained ones, so only its statistics are kept."""
        statistics = {name: value for name, value in self.stem.state_dict().items() if ".running_" in name}
        return {
            "neck": asdict(self.network.neck_settings),
            "state": dict(self.network.state_dict()),
            "stem": statistics,
            "mixture": self.mixture,
        }

    @classmethod
    def restored(cls, saved: dict[str, Any], context: Any) -> Self:
        (stem, blocks), state = cut(context.preparation.encoder), saved["state"]
        stem.load_state_dict(saved["stem"], strict=False)
        network = Network(blocks, state["linear.weight"].shape[1], Neck(**saved["neck"]), len(state["head.bias"]))
        network.load_state_dict(state)
        return cls(stem, network.to(memory_format=torch.channels_last), saved["mixture"])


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
    """The frozen solution's probabilities for that sample, which the head starts by agreeing with."""
    view, self_trained, assumes = RAW, True, None

    @property
    def name(self) -> str:
        return f"{method_name(self.method)} (fine-tuned)"

    def fit(self, problem: Problem | None = None) -> Predictor:
        frozen, recipe, adapts = self.frozen, self.frozen.tuning, self.method != SOURCE_ONLY
        assert recipe is not None
        stem, blocks = (half.to(frozen.device).to(memory_format=torch.channels_last) for half in self._halves)
        domains = [self.source, *[self.target] * adapts]
        trainer = replace(frozen, preparation=Preparation(LastBlocks(blocks), None), recipe=recipe, own_backbone=None)
        with seeded(frozen.seed, frozen.device):
            self._announce(stem, blocks, domains)
            # Each domain goes through the stem under its own batch statistics, and the target's come last and stay.
            cached = [self._cached(stem, rows, settles=adapts) for rows in domains]
            answers = [frozen.source.answers, *[self.teacher] * adapts]
            streams = [
                Stream(rows, recipe.batch_size, None if known is None else known[order])
                for (rows, order), known in zip(cached, answers, strict=True)
            ]
            network = self._with_head(trainer, blocks, streams)
            count = frozen.task.n_outputs
            methods = [build_method(self.method, recipe.neck.width, count, recipe.method_settings)] if adapts else []
        streams[1:] = [replace(stream, labels=None) for stream in streams[1:]]  # the blocks may outgrow their teacher
        history = trainer.train(self.name, network, streams, recipe, methods, separate_domains=adapts)
        shown = np.searchsorted(
            cached[0][1][: len(np.unique(cached[0][1]))], spread(len(self.source), len(frozen.shown.labels))
        )
        features = trainer.apply(network, streams[0].rows.subset(shown.clip(max=len(streams[0].rows) - 1)))
        frozen.log[self.name] = Training(history, features)
        if adapts:
            settle(network, self._batches(streams[-1].rows, trainer))
        has_clusters = problem and problem.profile.held_out.skill >= _SKILL_FOR_A_MIXTURE
        return Tuned(stem, network, self._mixture(stem, network) if has_clusters else None)

    @torch.no_grad()
    def _mixture(self, stem: nn.Module, network: Network) -> Predictor:
        """The classes refitted on the target, in the features that fine-tuning has drawn them apart in."""
        device = self.frozen.device
        with autocast(device):
            pooled = torch.cat(
                [network.backbone(stem(to_device(batch[0], device))).float() for batch in self.target.batches()]
            )
        anchor = network.head(network.neck(network.linear(pooled))).softmax(1).cpu().numpy()
        vectors = pooled.cpu().numpy()
        scale = 1 / (vectors.std(0) + 0.05 * vectors.std())
        scaled = vectors * scale
        return Aligned(fit_mixture(scaled, anchor, scores.neighbours(scaled, NEIGHBOURS)), scale, np.zeros(1))

    @cached_property
    def _halves(self) -> tuple[nn.Module, nn.Module]:
        encoder = self.frozen.preparation.encoder
        assert isinstance(encoder, Photos)
        with torch.random.fork_rng([]):
            return cut(encoder)

    def _batches(self, rows: Rows, trainer: Trainer | None = None) -> Any:
        order = np.random.default_rng(0).permutation(len(rows))[:256]
        for some in np.array_split(order, max(1, len(order) // 32)) if len(order) >= 16 else ():
            batch = tuple(to_device(tensor, self.frozen.device) for tensor in rows.take(some))
            yield trainer.view(batch) if trainer else batch

    def _count(self, n_rows: int, row_bytes: int) -> int:
        """How many views of a domain to cache: several of each row where rows are few, and only some where many."""
        views = int(np.clip(round(_VIEWS_FOR_A_DOMAIN / n_rows), 1, _MOST_VIEWS))
        return min(views * n_rows, _MOST_CACHED_BYTES // row_bytes)

    @torch.no_grad()
    def _cached(self, stem: nn.Module, rows: Rows, *, settles: bool) -> tuple[Rows, np.ndarray]:
        """The stem's outputs for varied views, and which row each is of."""
        device = self.frozen.device
        if settles:
            with autocast(device):
                settle(stem, ((varied(*batch),) for batch in self._batches(rows)))
        quick = for_inference(copy.deepcopy(stem), device, torch.bfloat16 if fast_bf16(device) else torch.float32)
        first = quick(to_device(rows.take(np.arange(1))[0], device))
        first = first.half() if first.is_floating_point() else first
        count = self._count(len(rows), first.nbytes)
        order = np.resize(spread(len(rows), count), count)
        whole = first.new_empty(count, *first.shape[1:]).contiguous(
            memory_format=torch.channels_last
            if first.ndim == 4 and first.is_floating_point()
            else torch.contiguous_format
        )
        done = 0
        with progress_bar("Caching activations", count) as advance:
            for (pixels,) in rows.subset(order).batches(2**21):
                whole[done : done + len(pixels)] = quick(varied(to_device(pixels, device)))
                done += len(pixels)
                advance(len(pixels))
        return Rows.of(whole), order

    def _with_head(self, trainer: Trainer, blocks: nn.Module, streams: list[Stream]) -> Network:
        """A neck and head that are trained first on the blocks' fixed features, so that they tear nothing up later."""
        pooled = []
        for stream in streams:
            with torch.no_grad(), autocast(trainer.device):
                if len(streams) > 1:
                    settle(blocks, self._batches(stream.rows, trainer))
                features = torch.cat([blocks.eval()(*trainer.view(batch)).float() for batch in stream.rows.batches()])
            pooled += [replace(stream, rows=Rows.of(features), size=64)] if stream.labels is not None else []
        network = Network(nn.Identity(), features.shape[1], trainer.recipe.neck, trainer.task.n_outputs).to(
            trainer.device
        )
        recipe = replace(trainer.recipe, steps=_HEAD_STEPS, rate=2e-3, stretch=100)
        trainer.train(f"the head of {self.name}", network, pooled, recipe, [], separate_domains=True)
        network.backbone = blocks
        return network

    def _announce(self, stem: nn.Module, blocks: nn.Module, domains: list[Rows]) -> None:
        """From one small batch. A training step costs about three forward passes."""
        assert self.frozen.tuning is not None
        pixels = to_device(self.source.take(np.arange(8) % len(self.source))[0], self.frozen.device)
        for _ in range(2):  # the first pass sets up kernels
            with torch.no_grad(), autocast(self.frozen.device):
                times = [time.perf_counter()]
                hidden = stem(pixels)
                float(hidden.float().sum())
                times.append(time.perf_counter())
                float(blocks.eval()(hidden).sum())
                times.append(time.perf_counter())
        in_stem, in_blocks = np.diff(times) / len(pixels)
        cached = sum(self._count(len(rows), hidden[0].numel() * 2) for rows in domains)
        trained = self.frozen.tuning.steps * self.frozen.tuning.batch_size * len(domains)
        seconds = (cached + 3 * len(self.target)) * (in_stem + in_blocks) + 3 * trained * in_blocks
        logging.getLogger("acclimate").info(
            f"Fine-tuning with {method_name(self.method)} will take about {max(1, round(seconds / 60))} min."
        )
