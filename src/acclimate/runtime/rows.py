"""Rows of a data set as tensors, whether they lie on the device or must be fetched batch by batch."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from acclimate.runtime.hardware import resident_bytes

Tensors = tuple[Tensor, ...]
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Rows:
    """A network's inputs for any choice of row numbers."""

    count: int
    take: Callable[[np.ndarray], Tensors]
    slow: bool = False
    """Fetching reads or decodes files, so it is worth doing ahead in a thread."""

    def __len__(self) -> int:
        return self.count

    @staticmethod
    def of(*tensors: Tensor) -> "Rows":
        def take(rows: np.ndarray) -> Tensors:
            index = to_device(torch.from_numpy(rows), tensors[0].device)
            return tuple(tensor.index_select(0, index) for tensor in tensors)

        return Rows(len(tensors[0]), take)

    @staticmethod
    def of_array(array: np.ndarray) -> "Rows":
        """float32 rows of an array, which is never copied whole and so may be memory-mapped."""
        return Rows(len(array), lambda rows: (torch.from_numpy(np.ascontiguousarray(array[rows], np.float32)),))

    @staticmethod
    def joined(parts: list["Rows"]) -> "Rows":
        starts = np.cumsum([0, *map(len, parts)])

        def take(rows: np.ndarray) -> Tensors:
            owners = np.searchsorted(starts, rows, "right") - 1
            pieces = [parts[owner].take(rows[owners == owner] - starts[owner]) for owner in np.unique(owners)]
            back = np.argsort(np.argsort(owners, kind="stable"))
            return tuple(tensor[back] for tensor in stacked([tuple(t.cpu() for t in piece) for piece in pieces]))

        return parts[0] if len(parts) == 1 else Rows(int(starts[-1]), take, any(part.slow for part in parts))

    def subset(self, chosen: np.ndarray) -> "Rows":
        return Rows(len(chosen), lambda rows: self.take(chosen[rows]), self.slow)

    def beside(self, other: "Rows") -> "Rows":
        """Each row's tensors from both."""
        return Rows(self.count, lambda rows: (*self.take(rows), *other.take(rows)), self.slow or other.slow)

    def last(self) -> "Rows":
        return self.map(lambda *tensors: tensors[-1])

    def map(self, change: Callable[..., Tensor]) -> "Rows":
        return Rows(self.count, lambda rows: (change(*self.take(rows)),), self.slow)

    def batches(self, most_bytes: int = 4 * 2**20, most_rows: int = 4096) -> Iterator[Tensors]:
        """All rows in order, in batches of about `most_bytes`."""
        if self.count <= 1:
            return map(self.take, [np.arange(1)] * self.count)
        size = int(np.clip(most_bytes // self._row_bytes(), 1, most_rows))
        chunks = (np.arange(start, min(start + size, self.count)) for start in range(0, self.count, size))
        return ahead(self.take, chunks) if self.slow else map(self.take, chunks)

    def resident(self, device: torch.device) -> "Rows":
        """These rows kept on the device, if they fit. Either way each is fetched now, so a bad one shows early."""
        if self.count * self._row_bytes() > resident_bytes(device):
            deque(self.batches(), maxlen=0)
            return self
        whole = [tensor.new_empty(self.count, *tensor.shape[1:], device=device) for tensor in self.take(np.arange(1))]
        start = 0
        for batch in self.batches():
            for tensor, part in zip(whole, batch, strict=True):
                tensor[start : start + len(part)] = part
            start += len(batch[0])
        return Rows.of(*whole)

    def _row_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.take(np.arange(1)))


def stacked(batches: list[Tensors]) -> Tensors:
    return batches[0] if len(batches) == 1 else tuple(torch.cat(parts) for parts in zip(*batches, strict=True))


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    if device.type == "cuda" and not tensor.is_cuda:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def ahead(work: Callable[[Item], Result], items: Iterable[Item], workers: int = 1) -> Generator[Result, None, None]:
    """`map`, with the next few results being made in threads."""
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
