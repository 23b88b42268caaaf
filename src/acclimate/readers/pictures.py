"""Decoding images as a person sees them: upright, eight bits deep, and on white where transparent."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageOps

from acclimate.readers.data import ImageFiles, digest
from acclimate.runtime.errors import MAX_PIXELS, InputError, first_line

Images = ImageFiles | np.ndarray
_GREY_MODES = ("1", "L", "LA", "I", "F", "I;16", "I;16B", "I;16L")


@contextmanager
def _opened(images: Images, row: int, expected: bytes | None = None) -> Iterator[Image.Image]:
    if isinstance(images, np.ndarray):
        yield Image.fromarray(np.ascontiguousarray(images[row]))
        return
    path, content = images.paths[row], images.read(row)
    if expected is not None and digest(content) != expected:
        raise InputError(f"{path} changed while it was being read. Run again.")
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


def describe(images: Images, row: int) -> tuple[int, bool]:
    """An image's longer side, and whether it is stored in grey."""
    with _opened(images, row) as image:
        return max(image.size), image.mode in _GREY_MODES


def decode(
    images: Images, row: int, size: int, channels: int, crop: float | None, expected: bytes | None = None
) -> np.ndarray:
    """(size, size, channels) uint8: the central square over `crop` of the shorter side, or else the whole image.

    `expected` is the digest that the file must have.
    """
    with _opened(images, row, expected) as image:
        needed = round(size / (crop or 1))
        image.draft(None, (needed, needed))  # JPEGs decode several times faster at a fraction of their size
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            image = _eight_bit(image)
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        (width, height), box = image.size, None
        if crop:
            side = crop * min(width, height)
            box = ((width - side) / 2, (height - side) / 2, (width + side) / 2, (height + side) / 2)
        image = image.convert("L" if channels == 1 else "RGB").resize((size, size), Image.Resampling.BICUBIC, box)
        return np.asarray(image).reshape(size, size, channels)


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow would clip deep pixels at 255, which leaves most such images white."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32))
    # Sensors often fill only 12 of the 16 bits, and float images run to 1 or 255.
    depths = (1, 255, 4095, 65535) if image.mode == "F" else (255, 4095, 65535)
    white = next((depth for depth in depths if values.max() <= depth), values.max())
    return Image.fromarray((values.clip(0) * (255 / white)).round().astype(np.uint8))


def content_digests(images: Images) -> list[bytes]:
    if isinstance(images, ImageFiles):
        return images.digests
    return [digest(repr(image.shape).encode() + image.tobytes()) for image in images]
