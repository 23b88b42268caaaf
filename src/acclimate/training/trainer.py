"""A run's rows, recipe and device, and the two things done with them: training a network and applying one."""

import copy
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.encoders.preparation import Preparation
from acclimate.encoders.tensors import AsGiven, last_layer
from acclimate.methods import Method
from acclimate.readers.data import spread
from acclimate.runtime.errors import InputError, first_line
from acclimate.runtime.hardware import seeded
from acclimate.runtime.rows import Rows, Tensors, to_device
from acclimate.tasks.base import Task
from acclimate.training.checkpoints import Checkpoints
from acclimate.training.folds import splits
from acclimate.training.loop import History, Stream, train
from acclimate.training.network import Network
from acclimate.training.objective import Objective
from acclimate.training.recipes import Recipe

SHOWN_ROWS = 350
_MOST_HELD_OUT = 500


@dataclass(frozen=True)
class Labelled:
    rows: Rows
    answers: np.ndarray
    """From `Task.answers`."""

    @cached_property
    def labels(self) -> np.ndarray:
        """Each row's class, or its nearest bin."""
        return self.answers.round().astype(np.int64)

    def subset(self, chosen: np.ndarray) -> "Labelled":
        return Labelled(self.rows.subset(chosen), self.answers[chosen])

    def sample(self, most: int) -> np.ndarray:
        """About `most` sorted row numbers, with up to three rows of even the rarest class."""
        by_class = np.argsort(self.labels, kind="stable")
        place = np.arange(len(by_class)) - np.searchsorted(self.labels[by_class], self.labels[by_class])
        return np.union1d(spread(len(self.labels), most), by_class[place < 3])


@dataclass(frozen=True)
class Training:
    """What a network's training showed. The report draws it, and it is not saved."""

    history: History
    source_features: np.ndarray
    """The neck's output for the shown source rows, before the network took on the target's statistics."""
    trust: np.ndarray | None = None
    """ALDA's mean ξ for each pseudo-label."""


@dataclass
class Trainer:
    task: Task
    preparation: Preparation
    own_backbone: nn.Module | None
    sources: list[Labelled]
    target: Rows
    recipe: Recipe
    device: torch.device
    seed: int
    checkpoints: Checkpoints
    in_blocks: bool = False
    """Whether the rows are windows, whose neighbours overlap them."""
    tuning: Recipe | None = None
    """For fine-tuning the backbone too, beside what `recipe` makes of its frozen features."""
    suffix: str = ""
    """Tells this trainer's checkpoints from those of another in the same run."""
    prepared: Network | None = None
    """A network to start from, in place of pretraining."""
    log: dict[str, Training] = field(default_factory=dict)

    @property
    def on_vectors(self) -> bool:
        """Whether a network starts at its neck."""
        return self.preparation.encoder.frozen and self.own_backbone is None

    @property
    def has_trained_start(self) -> bool:
        """Whether networks start as a trained classifier of the user's."""
        return isinstance(self.preparation.encoder, AsGiven)

    @cached_property
    def source(self) -> Labelled:
        answers = np.concatenate([source.answers for source in self.sources])
        return Labelled(Rows.joined([source.rows for source in self.sources]), answers)

    @cached_property
    def shown(self) -> Labelled:
        """The source rows that the report draws."""
        return self.source.subset(spread(len(self.source.labels), SHOWN_ROWS))

    @cached_property
    def held_out(self) -> tuple[Labelled, Labelled]:
        """The source rows that pretraining uses, and the rest: a sixth of them, up to 500."""
        rows = self.source.sample(20_000)
        # A few hundred of a row's values are enough to tell its copies and its neighbours in time.
        flat = (batch[0].flatten(1) for batch in self.source.rows.subset(rows).batches())
        sketch = torch.cat([values[:, :: values.shape[1] // 256 | 1].float().cpu() for values in flat]).nan_to_num()
        held = rows[
            splits(sketch.numpy(), self.source.labels[rows], 6, self.seed, in_blocks=self.in_blocks)[0][1][
                :_MOST_HELD_OUT
            ]
        ]
        return self.source.subset(np.setdiff1d(np.arange(len(self.source.labels)), held)), self.source.subset(held)

    def start(self) -> tuple[Network, Recipe]:
        """A copy of the network that all others train on from, and the recipe to go on with."""
        network, recipe = self._pretrained
        return copy.deepcopy(network), recipe

    @cached_property
    def _pretrained(self) -> tuple[Network, Recipe]:
        """Source-only training, under the strongest variation of the inputs that costs no clear held-out accuracy.

        Variation makes a classifier hold up under shift, but may blur or destroy the classes.
        """
        if self.prepared is not None:
            return self.prepared, self.recipe
        (kept, held), recipes = self.held_out, self._variations()
        if not self.recipe.warm_up:
            return self._new_network(), recipes[0]
        # A class that is rare here may be common in the target, where it must be recognised to be adapted.
        weights = 1 / np.bincount(kept.labels)[kept.labels] if self.on_vectors else None
        # Brief pretraining flatters training without augmentation, which must therefore win by more.
        tried, least = [], 0.02 if self.on_vectors else 0.1
        for number, recipe in enumerate(recipes):
            network, shortened = self._new_network(), replace(recipe, steps=round(recipe.steps * recipe.warm_up))
            recipe = replace(recipe, steps_before=shortened.steps)
            stream = Stream(kept.rows, recipe.batch_size, kept.answers, weights)
            self.train("on the source" + " again" * number, network, [stream], shortened, [])
            if len(recipes) == 1 or not len(held.labels):
                return network, recipe
            tried.append((network, recipe, self.apply(network, held.rows, 1).argmax(1) == held.labels))
            if tried[-1][2].mean() >= 1 - least:
                break
        best = max((correct for *_, correct in tried), key=np.mean)
        return next((network, recipe) for network, recipe, correct in tried if _as_good(correct, best, least))

    def _variations(self) -> list[Recipe]:
        """The recipes that source validation chooses among, strongest first."""
        recipe = self.recipe
        if recipe.noise is None:
            # Many features average their noise away, and a few cannot.
            most = min(1.0, self.source.rows.take(np.arange(1))[0].shape[1] / 16) ** 0.5
            return [replace(recipe, noise=most * part) for part in (1, 0.5, 0.1)]
        varies = recipe.augment and not self.preparation.encoder.frozen
        return [recipe, *[replace(recipe, augment=False)] * varies]

    def _new_network(self) -> Network:
        with seeded(self.seed, self.device):
            backbone = self.preparation.backbone(self.own_backbone).to(self.device)
            network = Network(backbone, self._width(backbone), self.recipe.neck, self.task.n_outputs)
        if self.has_trained_start:
            self._take_head(network)
        if self.recipe.backbone_rate == 0:
            network.freeze_backbone()
        return network.to(self.device).to(memory_format=torch.channels_last).eval()

    @torch.no_grad()
    def _take_head(self, network: Network) -> None:
        assert self.own_backbone is not None
        head, batch = last_layer(self.own_backbone)[1], self.view(self.source.rows.take(np.arange(2)))
        whole = copy.deepcopy(self.own_backbone).to(self.device).eval()
        if head.weight.shape == network.head.weight.shape:
            network.head.weight.copy_(head.weight)
            network.head.bias.copy_(torch.zeros(()) if head.bias is None else head.bias)
            if torch.allclose(network.to(self.device).eval()(*batch)[1], whole(*batch), atol=1e-3):
                return
        raise InputError(
            f"Your classifier must end in an nn.Linear that gives {self.task.n_outputs} logits, one a class."
        )

    def train(
        self,
        name: str,
        network: Network,
        streams: list[Stream],
        recipe: Recipe,
        methods: list[Method],
        *,
        separate_domains: bool = False,
    ) -> History:
        """Train `network` in place. `streams` are in the order that `Objective` takes."""
        loss = partial(self.task.loss, label_smoothing=recipe.label_smoothing)
        objective = Objective(network, methods, loss, separate_domains=separate_domains).to(self.device)
        augment = partial(self.augment, recipe=recipe)
        return train(objective, streams, recipe, augment, self.seed_for(name), self.checkpoints, name + self.suffix)

    def seed_for(self, name: str) -> int:
        """By name, so that a candidate is the same network whichever others are trained."""
        return zlib.crc32(f"{self.seed} {name}".encode())

    def outputs(self, compute: Callable[..., Tensor], rows: Rows) -> np.ndarray:
        return self.preparation.all_outputs(compute, rows, self.device).numpy()

    def apply(self, network: Network, rows: Rows, part: int = 0) -> np.ndarray:
        """A network's features for these rows, or with `part=1` its logits."""
        return self.outputs(lambda *inputs: network(*self.view(inputs))[part], rows)

    def view(self, inputs: Tensors) -> Tensors:
        """A batch as a network sees it when not training."""
        return self.preparation.encoder.views(tuple(to_device(tensor, self.device) for tensor in inputs))[0]

    def augment(self, inputs: Tensors, recipe: Recipe) -> Tensors:
        """A batch as a network sees it in training."""
        encoder, inputs = self.preparation.encoder, tuple(to_device(tensor, self.device) for tensor in inputs)
        if not recipe.augment:
            return encoder.views(inputs)[0]
        if encoder.frozen and recipe.noise:
            bound = recipe.noise * 3**0.5  # uniform noise is several times cheaper to draw than Gaussian
            return (torch.empty_like(inputs[0]).uniform_(-bound, bound).add_(inputs[0]),)
        return inputs if encoder.frozen else encoder.augment(inputs)

    @torch.no_grad()
    def _width(self, backbone: nn.Module) -> int:
        inputs = self.view(self.source.rows.take(np.arange(2)))
        try:
            return int(backbone.eval()(*inputs).flatten(1).shape[1])
        except (RuntimeError, ValueError, TypeError, AttributeError, IndexError) as error:
            raise InputError(f"The backbone cannot turn these inputs into features: {first_line(error)}") from error


def _as_good(correct: np.ndarray, best: np.ndarray, least: float) -> bool:
    """Within 1.5 standard errors of the best, but always within `least`, and never past 2.5 times that."""
    losses = best.astype(float) - correct
    return bool(losses.mean() <= np.clip(1.5 * losses.std() / len(losses) ** 0.5, least, 2.5 * least))
