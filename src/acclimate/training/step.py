"""One optimiser step, by the fastest way that the device offers."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from acclimate.runtime import ranks
from acclimate.runtime.hardware import autocast
from acclimate.runtime.rows import Tensors, to_device
from acclimate.training.graphs import Replayed, may_replay
from acclimate.training.objective import Objective
from acclimate.training.recipes import Recipe


class Step:
    """Call it with the step's number and batches. It returns the losses, in the order of `names`."""

    def __init__(
        self, objective: Objective, optimizer: torch.optim.Optimizer, recipe: Recipe, augment: Callable[..., Tensors]
    ) -> None:
        device = objective.network.head.weight.device
        self._device, self._optimizer, self._recipe = device, optimizer, recipe
        self._rates = [group["lr"] for group in optimizer.param_groups]
        update = self._update = _Update(_wrapped(objective, recipe, device), optimizer, augment, device)
        self._run: Callable[..., Tensor] = update
        if device.type == "cuda":
            # Compiled and recorded steps would take a Python number for a constant.
            update.progress = torch.zeros((), device=device)
            for group in optimizer.param_groups:
                group["lr"] = torch.zeros((), device=device)
            if ranks.size() == 1 and may_replay(objective):
                self._run = Replayed(update, optimizer, device)

    @property
    def names(self) -> list[str]:
        return self._update.names

    def __call__(self, number: int, inputs: list[Tensors], labels: list[Tensor]) -> Tensor:
        factor = self._recipe.rate_factor(number)
        for group, rate in zip(self._optimizer.param_groups, self._rates, strict=True):
            group["lr"] = _assigned(group["lr"], rate * factor if group["decays"] else rate)
        self._update.progress = _assigned(self._update.progress, self._recipe.progress(number))
        return self._run(
            [tuple(to_device(tensor, self._device) for tensor in batch) for batch in inputs],
            [to_device(answers, self._device) for answers in labels],
        )


class _Update:
    """The part of a step that runs on the device alone."""

    def __init__(
        self,
        losses: Callable[..., dict[str, Tensor]],
        optimizer: torch.optim.Optimizer,
        augment: Callable[[Tensors], Tensors],
        device: torch.device,
    ) -> None:
        self._losses, self._optimizer, self._augment, self._device = losses, optimizer, augment, device
        self._parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        self.progress: float | Tensor = 0.0
        self.names: list[str] = []

    def __call__(self, inputs: list[Tensors], labels: list[Tensor]) -> Tensor:
        inputs = [self._augment(batch) for batch in inputs]
        with autocast(self._device):
            terms = self._losses(inputs, labels, self.progress)
        self.names, values = list(terms), torch.stack(list(terms.values()))
        for parameter in self._parameters:  # `zero_grad`, without its walk through the modules
            parameter.grad = None
        values.sum().backward()
        self._optimizer.step()
        return values.detach()


def _assigned(holder: float | Tensor, value: float) -> float | Tensor:
    return holder.fill_(value) if isinstance(holder, Tensor) else value


def _wrapped(objective: Objective, recipe: Recipe, device: torch.device) -> Callable[..., dict[str, Tensor]]:
    if ranks.size() > 1:
        # Pretrained models carry parts that our features do not use, such as a pooler.
        return nn.parallel.DistributedDataParallel(objective, find_unused_parameters=True)
    # On a CPU, compiling gains too little ever to repay its minute.
    if device.type == "cuda" and recipe.compile_from is not None and recipe.steps >= recipe.compile_from:
        return torch.compile(objective, dynamic=False)
    return objective
