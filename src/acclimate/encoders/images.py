"""Small images such as digits, through a built-in CNN or the user's own module, trained from the start."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, grid_sample

from acclimate.encoders.base import Encoder
from acclimate.readers.data import MediaFiles, spread
from acclimate.readers.pictures import Framing, Images, check_range, decode, describe
from acclimate.runtime.rows import Rows, Tensors

SMALL_UP_TO = 64
PIXELS_NOTE = (
    "uint8 (batch, size, size, channels), grey or RGB. Apply the EXIF rotation and put transparency on white. If crop "
    "is not null, keep the central square over that share of the shorter side, or with squash that share of both "
    "sides. Resize bicubically, unless bilinear. In deep images, white is the value that becomes 255."
)


def survey(sources: list[Images]) -> tuple[int, int]:
    """The source's typical longer side, and 1 or 3 channels."""
    found = [describe(source, row) for source in sources for row in spread(len(source), 50)]
    return int(np.median([side for side, _ in found])), 1 if all(grey for _, grey in found) else 3


def image_rows(images: Images, framing: Framing) -> Rows:
    size, channels, crop = framing[:3]
    check_range(images)
    shapes = {1: (size, size), 3: (size, size, 3)}
    if (
        not isinstance(images, MediaFiles)
        and images.dtype == np.uint8
        and images.shape[1:] == shapes[channels]
        and crop in (None, 1)
    ):
        return Rows(
            len(images),
            lambda rows: (torch.from_numpy(np.ascontiguousarray(images[rows])).view(-1, size, size, channels),),
        )

    def take(rows: np.ndarray) -> Tensors:
        # Pillow lets go of the interpreter while it works, which only large images make worthwhile.
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            each = pool.map if size > SMALL_UP_TO else map
            pixels = np.stack(list(each(lambda row: decode(images, row, framing), rows)))
        return (torch.from_numpy(pixels),)

    return Rows(len(images), take, slow=True)


def _block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, pool: bool = True) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    # Pooling first leaves the normalisation a quarter of the work.
    return [convolution, *([nn.MaxPool2d(2)] if pool else []), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def small_cnn(channels: int, size: int) -> nn.Module:
    layers = [*_block(channels, 32, 5, 2, pool=False), *_block(32, 64), *_block(64, 128)]
    if size > 40:
        layers += _block(128, 128)
    return nn.Sequential(*layers, nn.Flatten())


def lenet(channels: int, size: int) -> nn.Module:
    """The CDAN paper's digit network, up to its last hidden layer."""
    first = [nn.Conv2d(channels, 20, 5), nn.MaxPool2d(2), nn.ReLU()]
    return nn.Sequential(*first, nn.Conv2d(20, 50, 5), nn.Dropout2d(0.5), nn.MaxPool2d(2), nn.ReLU(), nn.Flatten())


def alda_cnn(channels: int, size: int) -> nn.Module:
    """The ALDA paper's digit network, up to its last hidden layer."""

    def block(inputs: int, outputs: int, kernel: int, pool: bool = True) -> list[nn.Module]:
        # Pooling and ReLU commute, and pooling first leaves ReLU a quarter of the work.
        return [nn.Conv2d(inputs, outputs, kernel), nn.BatchNorm2d(outputs), *[nn.MaxPool2d(2)] * pool, nn.ReLU()]

    layers = [*block(channels, 32, 5), *block(32, 64, 3, pool=False), *block(64, 64, 3)]
    return nn.Sequential(*layers, nn.Dropout2d(0.5), nn.Flatten())


NETWORKS = {"small-cnn": small_cnn, "lenet": lenet, "alda-cnn": alda_cnn}


@dataclass(frozen=True)
class SmallImages(Encoder):
    kind: ClassVar[str] = "small-images"
    reads: ClassVar[str] = "images"
    size: int
    channels: int
    network: str | None = "small-cnn"
    """A name in `NETWORKS`, or None for the user's module."""
    signed: bool = False
    """Whether pixels run from −1 to 1, as in the papers, and not from 0."""
    white: float | None = None

    @property
    def frozen(self) -> bool:
        return False

    def describe(self) -> str:
        colour = "grey" if self.channels == 1 else "colour"
        return f"{self.size}×{self.size} {colour} images, through {self.network or 'your module'}"

    def inputs(self, data: Images) -> Rows:
        return image_rows(data, Framing(self.size, self.channels, white=self.white))

    def extractor(self) -> nn.Module:
        return nn.Sequential(
            UnitPixels(self.signed), *([NETWORKS[self.network](self.channels, self.size)] if self.network else [])
        )

    def augment(self, inputs: Tensors) -> Tensors:
        """Small turns, shears, zooms, shifts and changes of tone. No mirroring, which changes what a symbol means."""
        pixels = inputs[0].permute(0, 3, 1, 2) / 255
        draws = torch.rand(9, len(pixels), device=pixels.device) * 2 - 1
        turn, shear, zoom, stretch, right, down = draws[:6]
        cos, sin = (turn * math.radians(12)).cos(), (turn * math.radians(12)).sin()
        wide, tall = torch.exp(0.3 * zoom + 0.12 * stretch), torch.exp(0.3 * zoom - 0.12 * stretch)
        matrix = [wide * cos, wide * (0.2 * shear - sin), 0.15 * right, tall * sin, tall * cos, 0.15 * down]
        grid = affine_grid(torch.stack(matrix, 1).view(-1, 2, 3), list(pixels.shape), align_corners=False)
        edge = "reflection" if pixels.device.type == "mps" else "border"  # MPS lacks the latter
        pixels = grid_sample(pixels, grid, padding_mode=edge, align_corners=False)

        gamma, contrast, light = draws[6:, :, None, None, None]
        # Besides changing tone, a gamma curve makes strokes thicker or thinner.
        pixels = ((pixels + 1e-6).log() * torch.exp(0.8 * gamma) + 0.3 * contrast).exp() + 0.1 * light
        return ((255 * pixels.clamp(0, 1)).permute(0, 2, 3, 1),)

    def example(self) -> dict[str, np.ndarray]:
        shape = (3, self.size, self.size, self.channels)
        return {"pixels": np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)}

    def outside_graph(self) -> dict[str, Any]:
        return {"pixels": PIXELS_NOTE, **Framing(self.size, self.channels, white=self.white)._asdict()}


class UnitPixels(nn.Module):
    """Pixels (n, h, w, channels) from 0 to 255 → float (n, channels, h, w) from 0 to 1, channels-last in memory."""

    def __init__(self, signed: bool = False) -> None:
        super().__init__()
        self.signed = signed

    def forward(self, pixels: Tensor) -> Tensor:
        unit = pixels.permute(0, 3, 1, 2) / 255
        return 2 * unit - 1 if self.signed else unit
