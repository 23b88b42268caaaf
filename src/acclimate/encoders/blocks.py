"""An image backbone cut in two: a stem that stays frozen, and last blocks that train on its cached output."""

import copy
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import affine_grid, grid_sample

from acclimate.encoders.base import Encoder
from acclimate.encoders.photos import PhotoExtractor, Photos
from acclimate.runtime.rows import Tensors

_TRANSFORMER_BLOCKS = 2


class Stem(nn.Module):
    """Pixels → what the last blocks take."""

    def __init__(self, extractor: PhotoExtractor) -> None:
        super().__init__()
        self.extractor = extractor

    def forward(self, pixels: Tensor) -> Tensor:
        model, images = self.extractor.model, self.extractor.normalised(pixels)
        return model.forward_features(images) if hasattr(model, "forward_features") else model(images).last_hidden_state


class _FirstToken(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        return tokens[:, 0]


def cut(photos: Photos) -> tuple[nn.Module, nn.Module]:
    """The stem and the last blocks. A backbone whose halves would not give its own features trains whole."""
    whole = PhotoExtractor(photos).eval()
    stem = copy.deepcopy(whole)
    model, last = stem.model, None
    blocks = next((each for each in model.modules() if isinstance(each, nn.ModuleList)), getattr(model, "blocks", []))
    if hasattr(model, "layer4"):
        last, model.layer4 = nn.Sequential(model.layer4, model.global_pool), nn.Identity()
    elif len(blocks) and (name := next((name for name in ("layernorm", "norm") if hasattr(model, name)), None)):
        last = nn.Sequential(*blocks[-_TRANSFORMER_BLOCKS:], getattr(model, name), _FirstToken())
        del blocks[-_TRANSFORMER_BLOCKS:]
        setattr(model, name, nn.Identity())
    if last is not None:
        first, pixels = Stem(stem), torch.from_numpy(photos.example()["pixels"])
        with torch.no_grad(), suppress(TypeError, RuntimeError, AttributeError):
            if torch.allclose(last(first(pixels)), whole(pixels), atol=1e-3):
                return first, last
    return nn.Identity(), whole


@dataclass(frozen=True)
class LastBlocks(Encoder):
    """Stands for the last blocks while they train. It is never saved."""

    kind: ClassVar[str] = "last-blocks"
    blocks: nn.Module

    @property
    def frozen(self) -> bool:
        return False

    def extractor(self) -> nn.Module:
        return copy.deepcopy(self.blocks)

    def views(self, inputs: Tensors) -> list[Tensors]:
        return [self.augment(inputs)]

    def augment(self, inputs: Tensors) -> Tensors:
        """The cache holds half precision, and views that are already varied."""
        return (inputs[0].float() if inputs[0].is_floating_point() else inputs[0],)


def varied(pixels: Tensor) -> Tensor:
    """A random crop, mirroring, and change of colour, contrast and light of each image (n, size, size, 3)."""
    images = pixels.permute(0, 3, 1, 2) / 255
    draws = torch.rand(10, len(images), device=images.device) * 2 - 1
    zoom, flip, none = 0.85 + 0.15 * draws[0], draws[1].sign(), 0 * draws[0]
    matrix = torch.stack([zoom * flip, none, (1 - zoom) * draws[2], none, zoom, (1 - zoom) * draws[3]], 1).view(
        -1, 2, 3
    )
    images = grid_sample(
        images,
        affine_grid(matrix, list(images.shape), align_corners=False),
        padding_mode="reflection",
        align_corners=False,
    )
    colour, contrast, light, *cast = draws[4:, :, None, None, None]
    grey, level = images.mean(1, keepdim=True), images.mean((1, 2, 3), keepdim=True)
    images = grey + (images - grey) * (0.8 + 0.6 * colour)
    images = (level + (images - level) * torch.exp(0.5 * contrast)) * torch.exp(0.3 * light + 0.08 * torch.cat(cast, 1))
    return (255 * images.clamp(0, 1)).round().byte().permute(0, 2, 3, 1)
