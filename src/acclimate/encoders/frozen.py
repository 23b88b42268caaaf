"""Running a frozen pretrained network over many inputs, fast and at most once for each."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, fields

import numpy as np
import torch
from torch import Tensor

from acclimate.encoders.base import Encoder
from acclimate.encoders.hub import Pretrained
from acclimate.encoders.inference import for_inference
from acclimate.runtime import ranks
from acclimate.runtime.cache import FeatureCache
from acclimate.runtime.errors import InputError
from acclimate.runtime.hardware import fast_bf16
from acclimate.runtime.progress import progress_bar
from acclimate.runtime.rows import Tensors, ahead, to_device

Job = tuple[Sequence[int], Callable[[], Tensors]]
"""Row numbers, and how to prepare them as one batch."""

_FEATURES_VERSION = 1  # raise it when the same settings would give other features
_SAVE_EVERY_SECONDS = 1.0
_last_loaded: dict[str, Callable[..., Tensor]] = {}


def frozen_features(
    encoder: Encoder,
    pretrained: Pretrained,
    keys: list[bytes],
    jobs: Callable[[list[int]], Iterable[Job]],
    device: torch.device,
) -> np.ndarray:
    """A float32 vector for each content digest in `keys`. `jobs` batches the rows that the cache lacks."""
    dtype = torch.bfloat16 if fast_bf16(device) else torch.float32
    # Settings at their defaults are left out, so that a new one does not empty the cache.
    defaults = {field.name: field.default for field in fields(encoder)}
    settings = {name: value for name, value in asdict(encoder).items() if value != defaults[name]}
    identity = json.dumps([settings, str(dtype), _FEATURES_VERSION])
    cache = FeatureCache.of(pretrained.name, identity)
    # Taken in order of content, the batches do not depend on how the inputs were named or listed.
    row_of = dict(sorted({key: row for row, key in enumerate(keys)}.items()))
    mine = list(row_of)[ranks.share(len(row_of))]
    vectors = cache.get(mine)
    if missing := [row_of[key] for key in mine if key not in vectors]:
        module = _loaded(encoder, f"{identity}{device}", device, dtype)
        unsaved: dict[bytes, np.ndarray] = {}
        saved_at = time.monotonic()
        with (
            progress_bar("Encoding", len(missing)) as advance,
            _workers(device) as workers,
            closing(ahead(lambda job: _encode(module, job, device), jobs(missing), workers)) as batches,
        ):
            for rows, features in batches:
                fresh = dict(zip((keys[row] for row in rows), features, strict=True))
                vectors |= fresh
                unsaved |= fresh
                advance(len(rows))
                if time.monotonic() - saved_at > _SAVE_EVERY_SECONDS:
                    cache.put(unsaved)
                    unsaved, saved_at = {}, time.monotonic()
        cache.put(unsaved)
    own = torch.from_numpy(np.stack([vectors[key] for key in mine])) if mine else torch.empty(0, 0)
    position = {key: index for index, key in enumerate(row_of)}
    return ranks.gather_shares(own, len(row_of)).numpy()[[position[key] for key in keys]]


def _loaded(encoder: Encoder, identity: str, device: torch.device, dtype: torch.dtype) -> Callable[..., Tensor]:
    """Loading takes seconds, so the latest backbone stays in memory for the next call."""
    if identity not in _last_loaded:
        _last_loaded.clear()
        with torch.random.fork_rng([]):  # building a network draws random numbers
            _last_loaded[identity] = for_inference(encoder.extractor(), device, dtype)
    return _last_loaded[identity]


@torch.inference_mode()
def _encode(module: Callable[..., Tensor], job: Job, device: torch.device) -> tuple[Sequence[int], np.ndarray]:
    rows, prepare = job
    features = module(*(to_device(tensor, device) for tensor in prepare())).float().cpu()
    if not features.isfinite().all():
        raise InputError("The backbone gave features that are not finite. Try ACCLIMATE_BF16=0, or another backbone.")
    return rows, features.numpy()


@contextmanager
def _workers(device: torch.device) -> Iterator[int]:
    """Whole batches on separate cores beat cores that share each operation: nothing waits, and decoding overlaps."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        # Each worker holds a batch in the card's memory, and MPS cannot take calls from several threads.
        yield {"cpu": threads, "cuda": min(threads, 8)}.get(device.type, 1)
    finally:
        torch.set_num_threads(threads)
