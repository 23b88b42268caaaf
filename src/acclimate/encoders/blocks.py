"""An image backbone cut in two: a stem that stays frozen, and a part that trains on its cached output."""

import copy
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from acclimate.encoders.base import Encoder
from acclimate.encoders.photos import PhotoExtractor, Photos
from acclimate.encoders.varying import varied
from acclimate.runtime.rows import Tensors

_TRANSFORMER_BLOCKS = 2
_HALVED_FROM = 128  # on maps of one pixel, training in bf16 on a CPU is neither repeatable nor reliable
LAST_BLOCKS, HALF_SIZE, FULL_SIZE = "the last blocks", "every layer, at half size", "every layer"


class Halves(NamedTuple):
    depth: str
    """What trains, in the words that the user sees and a saved model keeps."""
    stem: nn.Module
    trained: nn.Module


class Stem(nn.Module):
    """Pixels → what the last blocks take."""

    def __init__(self, extractor: PhotoExtractor) -> None:
        super().__init__()
        self.extractor = extractor

    def forward(self, pixels: Tensor) -> Tensor:
        model, images = self.extractor.model, self.extractor.normalised(pixels)
        return model.forward_features(images) if hasattr(model, "forward_features") else model(images).last_hidden_state


class _Halved(nn.Module):
    def forward(self, pixels: Tensor) -> Tensor:
        return avg_pool2d(pixels.permute(0, 3, 1, 2).float(), 2).round().byte().permute(0, 2, 3, 1)


class _FirstToken(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        return tokens[:, 0]


def cut(photos: Photos, depth: str = LAST_BLOCKS) -> Halves:
    """A backbone whose last blocks would not give its own features trains at `FULL_SIZE` instead."""
    from timm.layers import freeze_batch_norm_2d

    with torch.random.fork_rng([]):
        whole = PhotoExtractor(photos).eval()
    if depth == HALF_SIZE:
        return Halves(depth, _Halved() if photos.size >= _HALVED_FROM else nn.Identity(), whole)
    # Where the pretrained features are worth keeping, so are their statistics: a domain's own cost up to 12 points.
    if depth == LAST_BLOCKS and (halves := _before_last_blocks(copy.deepcopy(whole))):
        pixels = torch.from_numpy(photos.example()["pixels"])
        with torch.no_grad(), suppress(TypeError, RuntimeError, AttributeError):
            if torch.allclose(halves.trained(halves.stem(pixels)), whole(pixels), atol=1e-3):
                return halves._replace(trained=freeze_batch_norm_2d(halves.trained))
    return Halves(FULL_SIZE, nn.Identity(), freeze_batch_norm_2d(whole))


def _before_last_blocks(extractor: PhotoExtractor) -> Halves | None:
    model = extractor.model
    blocks = next((each for each in model.modules() if isinstance(each, nn.ModuleList)), getattr(model, "blocks", []))
    if hasattr(model, "layer4"):
        last, model.layer4 = [model.layer4, model.global_pool], nn.Identity()
    elif len(blocks) and (name := next((name for name in ("layernorm", "norm") if hasattr(model, name)), None)):
        last = [*blocks[-_TRANSFORMER_BLOCKS:], getattr(model, name), _FirstToken()]
        del blocks[-_TRANSFORMER_BLOCKS:]
        setattr(model, name, nn.Identity())
    else:
        return None
    return Halves(LAST_BLOCKS, Stem(extractor), nn.Sequential(*last))


@dataclass(frozen=True)
class Cached(Encoder):
    """Stands for the part that trains, while it does. Its inputs are the stem's outputs, and it is never saved."""

    kind: ClassVar[str] = "cached"
    trained: nn.Module

    @property
    def frozen(self) -> bool:
        return False

    def extractor(self) -> nn.Module:
        return copy.deepcopy(self.trained)

    def views(self, inputs: Tensors) -> list[Tensors]:
        """Activations are cached in half precision."""
        return [(inputs[0].float(),) if inputs[0].is_floating_point() else inputs]

    def augment(self, inputs: Tensors) -> Tensors:
        """Activations were varied before they were cached."""
        return self.views(inputs)[0] if inputs[0].is_floating_point() else (varied(inputs[0]),)
