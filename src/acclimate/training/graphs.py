"""Replaying a step as one CUDA graph. Launched one by one, its small kernels leave the card mostly idle."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor, nn

from acclimate.runtime.rows import Tensors

Update = Callable[[list[Tensors], list[Tensor]], Tensor]

_STEPS_BEFORE_RECORDING = 3
_KNOWN_PACKAGES = ("acclimate.", "torch.", "timm.", "transformers.")


def may_replay(module: nn.Module) -> bool:
    """A replay runs no Python, so it would silently freeze a counter or a coin toss in a user's own module."""
    return all(type(part).__module__.startswith(_KNOWN_PACKAGES) for part in module.modules())


class Replayed:
    """Calls `update` a few times, then records it and replays the record. Its inputs must keep their shapes.

    An update that waits for the card, as one that trims its text to the longest row does, is never recorded.
    """

    def __init__(self, update: Update, optimizer: torch.optim.Optimizer, device: torch.device) -> None:
        self._update, self._optimizer = update, optimizer
        self._stream = torch.cuda.Stream(device)
        self._graph: torch.cuda.CUDAGraph | None = None
        self._calls = 0
        self._waits = False

    def __call__(self, inputs: list[Tensors], labels: list[Tensor]) -> Tensor:
        self._calls += 1
        with torch.cuda.device(self._stream.device):
            if self._calls <= _STEPS_BEFORE_RECORDING:
                return self._rehearse(inputs, labels)
            if self._waits:
                return self._update(inputs, labels)
            self._graph = self._graph or self._record(inputs, labels)
            for slot, tensor in zip(self._slots, _flat(inputs, labels), strict=True):
                slot.copy_(tensor)
            self._graph.replay()
            return self._result.clone()

    def _rehearse(self, inputs: list[Tensors], labels: list[Tensor]) -> Tensor:
        """A real step on the recording stream, in which libraries and the optimiser set themselves up."""
        torch.cuda.synchronize()
        mode = torch.cuda.get_sync_debug_mode()
        with torch.cuda.stream(self._stream), warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                result = self._update(inputs, labels)
            finally:
                torch.cuda.set_sync_debug_mode(mode)
        self._waits = any("called a synchronizing" in str(warning.message) for warning in caught)
        torch.cuda.synchronize()
        return result

    def _record(self, inputs: list[Tensors], labels: list[Tensor]) -> torch.cuda.CUDAGraph:
        inputs = [tuple(tensor.clone() for tensor in batch) for batch in inputs]
        labels = [answers.clone() for answers in labels]
        self._slots = _flat(inputs, labels)
        for group in self._optimizer.param_groups:
            group["capturable"] = True
        graph = torch.cuda.CUDAGraph()
        # Threads that fetch batches go on using the card meanwhile.
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            self._result = self._update(inputs, labels)
        return graph


def _flat(inputs: list[Tensors], labels: list[Tensor]) -> list[Tensor]:
    return [tensor for batch in inputs for tensor in batch] + labels
