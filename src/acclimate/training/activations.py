"""Caching what a frozen stem makes of images, so that training runs only the layers after it."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.encoders.inference import for_inference
from acclimate.encoders.varying import varied
from acclimate.readers.data import spread
from acclimate.runtime.hardware import fast_bf16
from acclimate.runtime.progress import progress_bar
from acclimate.runtime.rows import Rows, to_device

_MOST_BYTES = 2 * 2**30
_MOST_VIEWS, _VIEWS_FOR_A_DOMAIN = 8, 2400
_STRENGTH = 0.5  # a few fixed views must each be a fair picture of their image


class Cache(NamedTuple):
    rows: Rows
    origins: np.ndarray
    """The image that each row is a view of."""
    unvaried: Rows
    """The first view of each, which is the image as it is."""


def quickened(stem: nn.Module, device: torch.device) -> Callable[[Tensor], Tensor]:
    """The stem on pixels from anywhere. Activations come in half precision, and pixels stay bytes."""
    run = for_inference(copy.deepcopy(stem), device, torch.bfloat16 if fast_bf16(device) else torch.float32)

    def outputs(pixels: Tensor) -> Tensor:
        found = run(to_device(pixels, device))
        return found.half() if found.is_floating_point() else found

    return outputs


def view_count(n_images: int, example: Tensor) -> int:
    """Several views of each image where images are few, and of only some where they are many.

    `example` is the stem's output for one. Pixels need one view, since they can still be varied at every step.
    """
    views = np.clip(round(_VIEWS_FOR_A_DOMAIN / n_images), 1, _MOST_VIEWS) if example.is_floating_point() else 1
    most = _MOST_BYTES // example.nbytes
    return min(int(views), most // n_images) * n_images or most


def cache_views(stem: Callable[[Tensor], Tensor], pixels: Rows, *, varies: bool) -> Cache:
    example = stem(pixels.take(np.arange(1))[0])
    count = view_count(len(pixels), example)
    origins = spread(len(pixels), count)
    whole, done = example.new_empty(count if varies else len(origins), *example.shape[1:]), 0
    with progress_bar("Caching activations", len(whole)) as advance:
        for view in range(len(whole) // len(origins)):
            for (batch,) in pixels.subset(origins).batches(2**20 if example.is_cpu else 2**24):
                batch = to_device(batch, example.device)
                whole[done : done + len(batch)] = stem(varied(batch, _STRENGTH) if view else batch)
                done += len(batch)
                advance(len(batch))
    rows = Rows.of(whole)
    return Cache(rows, np.resize(origins, len(rows)), rows.subset(np.arange(len(origins))))
