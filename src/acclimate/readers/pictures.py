"""Decoding images as a person sees them: upright, eight bits deep, and on white where transparent."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from acclimate.readers.data import LazyArray, MediaFiles, digest, spread
from acclimate.runtime.errors import MAX_PIXELS, InputError, first_line

Images = MediaFiles | LazyArray | np.ndarray
_GREY_MODES = ("1", "L", "LA", "I", "F", "I;16", "I;16B", "I;16L")


@contextmanager
def _opened(images: Images, row: int, expected: bytes | None = None) -> Iterator[Image.Image]:
    if not isinstance(images, MediaFiles):
        yield Image.fromarray(_as_pixels(images[row]))
        return
    path, content = images.paths[row], images.read(row, expected)
    too_large = InputError(f"{path} has more than the limit of {MAX_PIXELS:,} pixels. Scale it down.")
    try:
        with Image.open(io.BytesIO(content)) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            yield image
    except Image.DecompressionBombError as error:
        raise too_large from error
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        cause = "it is not an image" if isinstance(error, Image.UnidentifiedImageError) else first_line(error)
        raise InputError(f"Cannot decode {path}: {cause}. Replace or remove it.") from error


def _as_pixels(image: np.ndarray) -> np.ndarray:
    if image.dtype != np.uint8:
        image = (255 * image.clip(0, 1)).round().astype(np.uint8)
    if image.ndim == 3 and image.shape[2] not in (1, 3, 4):
        image = image.transpose(1, 2, 0)
    return np.ascontiguousarray(image[..., 0] if image.shape[2:] == (1,) else image)


def check_range(images: Images) -> None:
    if not isinstance(images, MediaFiles) and images.dtype != np.uint8:
        some = images[spread(len(images), 20)]
        if not -0.01 <= some.min() <= some.max() <= 1.01:
            raise InputError("Images must be uint8, or floats from 0 to 1. Leave out any normalising.")


def describe(images: Images, row: int) -> tuple[int, bool]:
    """An image's longer side, and whether it is stored in grey."""
    with _opened(images, row) as image:
        return max(image.size), image.mode in _GREY_MODES


def white_level(domains: Sequence[Images]) -> float | None:
    """The value that is white in all deep images of a run: the full scale of the bits that they use."""
    tops = []
    for images in domains:
        for row in spread(len(images), 50) if isinstance(images, MediaFiles) else ():
            with _opened(images, row) as image:
                if image.mode.startswith(("I", "F")):
                    tops.append(np.quantile(np.nan_to_num(np.asarray(image)), 0.998))  # a hot pixel sets no scale
    return float(2 ** int(np.ceil(max(*tops, 1))).bit_length() - 1) if tops else None


class Framing(NamedTuple):
    """How an image becomes a square of pixels."""

    size: int
    channels: int = 3
    crop: float | None = None
    """The share of the shorter side that the central square covers. None takes the whole image."""
    white: float | None = None
    """The run's `white_level`. Without one, a deep image is scaled by its own."""
    squash: bool = False
    """Whether the crop takes its share of both sides, and so changes the proportions."""
    bilinear: bool = False
    library: str | None = None
    """"timm" or "transformers", whose crop is followed to the pixel, from a finer decoding of a JPEG."""


def decode(images: Images, row: int, framing: Framing, expected: bytes | None = None) -> np.ndarray:
    """(size, size, channels) uint8. `expected` is the digest that the file must have."""
    size, crop = framing.size, framing.crop
    with _opened(images, row, expected) as image:
        needed = round((2 if framing.library else 1) * size / (crop or 1))
        image.draft(None, (needed, needed))  # JPEGs decode several times faster at a fraction of their size
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            image = _eight_bit(image, framing.white)
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        box = _central_box(image.size, framing)
        resampling = Image.Resampling.BILINEAR if framing.bilinear else Image.Resampling.BICUBIC
        image = image.convert("L" if framing.channels == 1 else "RGB").resize((size, size), resampling, box)
        return np.asarray(image).reshape(size, size, framing.channels)


def _central_box(sides: tuple[int, int], framing: Framing) -> tuple[float, float, float, float] | None:
    if not framing.crop:
        return None
    starts, ends = [], []
    for side in sides:
        resized = framing.size / framing.crop * (1 if framing.squash else side / min(sides))
        margin = (resized - framing.size) / 2
        if framing.library:  # they resize to whole pixels first, and half a pixel shows in some networks' features
            resized = int(resized + 0.01)
            margin = (round if framing.library == "timm" else int)((resized - framing.size) / 2)
        starts.append(margin * side / resized)
        ends.append(min(side, (margin + framing.size) * side / resized))
    return starts[0], starts[1], ends[0], ends[1]


def _eight_bit(image: Image.Image, white: float | None) -> Image.Image:
    """Pillow would clip deep pixels at 255, which leaves most such images white."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    # Sensors often fill only 12 of the 16 bits, and float images run to 1 or 255.
    depths = (1, 255, 4095, 65535) if image.mode == "F" else (255, 4095, 65535)
    white = white or next((depth for depth in depths if values.max() <= depth), values.max())
    return Image.fromarray((values.clip(0, white) * (255 / white)).round().astype(np.uint8))


def content_digests(images: Images) -> list[bytes]:
    if isinstance(images, MediaFiles):
        return images.digests
    check_range(images)
    return [
        digest(repr(image.shape).encode() + image.tobytes()) for image in map(images.__getitem__, range(len(images)))
    ]
