"""The training loop that serves every network and every method."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from acclimate.runtime import ranks
from acclimate.runtime.errors import InputError
from acclimate.runtime.hardware import repeatable_convolutions, seeded
from acclimate.runtime.progress import progress_bar
from acclimate.runtime.rows import Rows, Tensors, ahead
from acclimate.training.checkpoints import Checkpoints
from acclimate.training.objective import Objective
from acclimate.training.recipes import Recipe
from acclimate.training.sampling import batches
from acclimate.training.step import Step


@dataclass(frozen=True)
class Stream:
    """Rows to draw a batch from at every step."""

    rows: Rows
    size: int
    labels: np.ndarray | None = None
    weights: np.ndarray | None = None
    """How often each row is drawn, if not equally."""


@dataclass
class History:
    steps: list[int] = field(default_factory=list)
    losses: dict[str, list[float]] = field(default_factory=dict)
    """Each term's mean over the steps leading up to each of `steps`."""
    diverged: str | None = None
    """The term that stopped being finite."""

    @property
    def done(self) -> int:
        return self.steps[-1] if self.steps else 0


def train(
    objective: Objective,
    streams: Sequence[Stream],
    recipe: Recipe,
    augment: Callable[[Tensors], Tensors],
    seed: int,
    checkpoints: Checkpoints,
    name: str,
) -> History:
    """Train `objective` in place, on the device where it is.

    Steps run in short stretches. After each, the host reads the losses once, and the state is kept as the last good
    one. Random numbers are seeded by stretch, so a resumed run repeats an unbroken one exactly.
    """
    device = objective.network.head.weight.device
    optimizer = recipe.optimizer_for(objective)
    history = _resume(objective, optimizer, checkpoints, name)
    step = Step(objective.train(), optimizer, recipe, augment)
    started = time.monotonic()
    draws = _draws(streams, seed, history.done, recipe.steps)
    good = _copied_state(objective)

    with progress_bar(f"Training {name}", recipe.steps, history.done) as advance:
        while history.done < recipe.steps and not history.diverged:
            stretch = range(history.done, min(history.done + recipe.stretch, recipe.steps))
            recorded = []
            with seeded(hash((seed, stretch.start, ranks.rank())) % 2**63, device), repeatable_convolutions(device):
                for number, (inputs, labels) in zip(stretch, draws, strict=False):
                    recorded.append(step(number, inputs, labels))
                    advance(1)

            losses = torch.stack(recorded).cpu()
            history.diverged = _diverged_term(step.names, losses, objective)
            if history.diverged:
                objective.load_state_dict(good)
                break
            good = _copied_state(objective)
            history.steps.append(stretch.stop)
            for term, mean in zip(step.names, losses.mean(0).tolist(), strict=True):
                history.losses.setdefault(term, []).append(mean)
            if checkpoints.due(time.monotonic() - started if stretch.stop == recipe.steps else None):
                checkpoints.save(name, good | _optimizer_state(optimizer), asdict(history))

    for buffer in objective.buffers():
        ranks.from_first(buffer)
    objective.eval().zero_grad()
    return history


def _draws(streams: Sequence[Stream], seed: int, start: int, stop: int) -> Iterator[tuple[list[Tensors], list[Tensor]]]:
    """Each step's inputs for this process, and the labels of all processes' rows."""

    def fetch(drawn: tuple[np.ndarray, ...]) -> tuple[list[Tensors], list[Tensor]]:
        pairs = list(zip(streams, drawn, strict=True))
        labels = [torch.from_numpy(stream.labels[rows]) for stream, rows in pairs if stream.labels is not None]
        return [stream.rows.take(rows[ranks.share(len(rows))]) for stream, rows in pairs], labels

    def rows_of(index: int, stream: Stream) -> Iterator[np.ndarray]:
        per_process = max(math.ceil(stream.size / ranks.size()), 2)  # batch normalisation needs two
        return batches(
            len(stream.rows), per_process * ranks.size(), np.random.default_rng([seed, index]), stream.weights
        )

    drawn = islice(zip(*(rows_of(index, stream) for index, stream in enumerate(streams)), strict=True), start, stop)
    return ahead(fetch, drawn) if any(stream.rows.slow for stream in streams) else map(fetch, drawn)


def _diverged_term(names: list[str], recorded: Tensor, objective: Objective) -> str | None:
    broken = (~recorded.isfinite()).nonzero()
    if len(broken):
        return names[int(broken[0, 1])]
    # The stretch's last step may have spoilt the weights without any loss having shown it yet.
    if torch.stack([parameter.detach().sum() for parameter in objective.parameters()]).isfinite().all():
        return None
    return names[int(recorded[-1].abs().argmax())]


def _copied_state(objective: Objective) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in objective.state_dict().items()}


def _optimizer_state(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    state = optimizer.state_dict()["state"]
    return {f"optimizer/{index}/{key}": value for index in state for key, value in state[index].items()}


def _resume(objective: Objective, optimizer: torch.optim.Optimizer, checkpoints: Checkpoints, name: str) -> History:
    tensors, notes = checkpoints.load(name) or ({}, {})
    history = History(**notes)
    if len(ranks.gather(torch.tensor([history.done])).unique()) > 1:
        raise InputError("Cannot resume: the processes see different checkpoints. Put --out on storage that all share.")
    if tensors:
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        state: dict[int, dict[str, Any]] = {}
        for key in [key for key in tensors if key.startswith("optimizer/")]:
            _, index, part = key.split("/")
            value, parameter = tensors.pop(key), parameters[int(index)]
            # Fused optimisers need their state laid out as the parameter is, which may be channels-last.
            state.setdefault(int(index), {})[part] = (
                value if part == "step" else torch.empty_like(parameter).copy_(value)
            )
        objective.load_state_dict(tensors)
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
    return history
