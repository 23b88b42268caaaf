"""A backbone's own preprocessing, measured by passing test images through its makers' code.

Running that code on every image would cost more than a small backbone does, and could not be exported.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from acclimate.encoders.hub import Pretrained
from acclimate.readers.pictures import Framing, decode
from acclimate.runtime.cache import FeatureCache
from acclimate.runtime.errors import InputError


class Preprocessing(NamedTuple):
    framing: Framing
    mean: list[float]
    std: list[float]
    bgr: bool


def preprocessing_of(pretrained: Pretrained) -> Preprocessing:
    """Cached, since importing the library takes seconds."""
    cache = FeatureCache.of("preprocessing", "1")
    key = pretrained.revision.encode()
    if (found := cache.get([key]).get(key)) is None:
        found = np.array(_measured(_transform(pretrained)), np.float32)
        cache.put({key: found})
    size, crop, squash, bilinear, bgr, *moments = (round(float(value), 5) for value in found)
    framing = Framing(int(size), 3, None if squash and crop == 1 else crop, None, bool(squash), bool(bilinear))
    return Preprocessing(framing, moments[:3], moments[3:], bool(bgr))


def _transform(pretrained: Pretrained) -> Callable[[Image.Image], np.ndarray]:
    if settings := pretrained.settings("config.json").get("pretrained_cfg"):
        import timm.data

        return timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=settings))
    if not {"size", "image_processor_type"} & set(pretrained.settings("preprocessor_config.json")):
        raise InputError(
            f"The backbone {pretrained.name} is not an image model: it does not say how to prepare images."
        )
    import transformers

    with pretrained.loading() as folder:
        processor = transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    return lambda image: processor(image, return_tensors="pt")["pixel_values"][0]


def _measured(transform: Callable[[Image.Image], np.ndarray]) -> list[float]:
    def through(pixels: np.ndarray) -> np.ndarray:
        result = np.asarray(transform(Image.fromarray(pixels.astype(np.uint8))), np.float64)
        if result.ndim != 3 or len(result) != 3:
            raise InputError("This backbone does not take plain colour images of one size. Choose another.")
        return result.transpose(1, 2, 0)

    down, across = ((np.indices((512, 1024)) + 0.5) * 255 / np.reshape([512, 1024], (2, 1, 1))).round()
    black, white = (through(np.full((*down.shape, 3), value)).mean((0, 1)) for value in (0, 255))
    ramps = (through(np.stack([across, down, 0 * down], axis=2)) - black) / (white - black)
    bgr, size = ramps[..., 0].mean() < 0.1, min(ramps.shape[:2])
    # Each ramp's slope is the share of that side that was kept.
    wide, tall = (
        np.polyfit(np.arange(len(line)) / len(line), line, 1)[0]
        for line in (ramps[..., 2 * bgr].mean(0), ramps[..., 1].mean(1))
    )
    squash = wide > 0.75 * tall and ramps.shape[0] == ramps.shape[1]
    crop = 1.0 if tall > 0.99 else size / round(size / tall)

    noise = np.random.default_rng(0).integers(256, size=(size * 3 // 4,) * 2 + (3,), dtype=np.uint8)
    theirs = ((through(noise) - black) / (white - black) * 255).std()
    ours = [decode(noise[None], 0, Framing(size, 3, crop, bilinear=each)).std() for each in (False, True)]
    bilinear = abs(ours[1] - theirs) < abs(ours[0] - theirs)  # it blurs noise more
    return [size, crop, squash, bilinear, bgr, *(-black / (white - black)), *(1 / (white - black))]
