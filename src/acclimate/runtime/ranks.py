"""Running as several processes under `torchrun`. With one process, everything here does nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist
from torch import Tensor


def size() -> int:
    return dist.get_world_size() if _joined else 1


def rank() -> int:
    return dist.get_rank() if _joined else 0


# A caller's own process group is none of our business: its ranks may be fitting different models.
_joined = False


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Share the work inside the block with the other processes that `torchrun` started."""
    global _joined
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    _joined = True
    try:
        yield
    finally:
        _joined = False
        dist.destroy_process_group()


def share(n_items: int) -> slice:
    """This process's run of items. The runs are equally long, but for the last ones."""
    length = -(-n_items // size())
    return slice(min(rank() * length, n_items), min((rank() + 1) * length, n_items))


def gather(rows: Tensor) -> Tensor:
    """Every process's equally many rows, in order of rank. Gradients reach this process's own rows."""
    if size() == 1:
        return rows
    constant = rows.detach().contiguous()
    parts = [torch.empty_like(constant) for _ in range(size())]
    dist.all_gather(parts, constant)
    parts[rank()] = rows
    return torch.cat(parts)


def gather_shares(rows: Tensor, n_items: int) -> Tensor:
    """All items' rows, from each process's rows for its `share`."""
    if size() == 1:
        return rows
    # A process with an empty share does not know the width.
    width = int(gather(torch.tensor([rows.shape[1] if len(rows) else 0])).max())
    padded = rows.new_zeros(-(-n_items // size()), width)
    if len(rows):
        padded[: len(rows)] = rows
    return gather(padded)[:n_items]


def from_first(values: Tensor) -> Tensor:
    """The first process's values, for decisions that all must take alike."""
    if size() > 1:
        dist.broadcast(values, 0)
    return values
