"""Photographs, through a pretrained backbone from timm or Hugging Face."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.encoders.base import Encoder
from acclimate.encoders.frozen import Job, frozen_features
from acclimate.encoders.hub import Pretrained
from acclimate.encoders.images import PIXELS_NOTE, image_rows
from acclimate.readers.pictures import Images, content_digests, decode
from acclimate.runtime.errors import InputError
from acclimate.runtime.rows import Rows, Tensors

DEFAULT_BACKBONE = "facebook/dinov2-small"


@dataclass(frozen=True)
class Photos(Encoder):
    kind: ClassVar[str] = "photos"
    reads: ClassVar[str] = "images"
    pretrained: Pretrained
    size: int
    crop: float | None
    """The share of the shorter side that the backbone's makers keep, or None where they squash the whole image."""
    mean: list[float]
    std: list[float]
    finetune: bool = False
    ten_crop: bool = False

    @staticmethod
    def of(name: str, finetune: bool) -> "Photos":
        pretrained = Pretrained.find(_repository(name))
        if timm := pretrained.settings("config.json").get("pretrained_cfg"):
            crop = None if timm.get("crop_mode") == "squash" else min(timm.get("crop_pct", 0.875), 1.0)
            return Photos(pretrained, timm["input_size"][-1], crop, timm["mean"], timm["std"], finetune)
        processor = pretrained.settings("preprocessor_config.json")
        if "size" not in processor:
            raise InputError(f"The backbone {name} is not an image model: it does not say how to prepare images.")
        size = _side(processor["size"])
        crop = processor.get("crop_pct")
        if processor.get("do_center_crop") and "crop_size" in processor:
            size, crop = _side(processor["crop_size"]), min(_side(processor["crop_size"]) / size, 1.0)
        mean, std = processor.get("image_mean", [0.5] * 3), processor.get("image_std", [0.5] * 3)
        return Photos(pretrained, size, crop, mean, std, finetune)

    @property
    def frozen(self) -> bool:
        return not self.finetune

    def describe(self) -> str:
        return f"images, through {self.pretrained.name} ({'fine-tuned' if self.finetune else 'frozen'})"

    @property
    def _prepared(self) -> tuple[int, int, float | None]:
        """Side, channels and crop of the decoded pixels. Fine-tuning keeps a margin to take random crops from."""
        if self.finetune:
            return round(self.size / 0.875), 3, None if self.ten_crop or self.crop is None else 1.0
        return self.size, 3, self.crop

    def inputs(self, data: Images) -> Rows:
        return image_rows(data, *self._prepared)

    def extractor(self) -> nn.Module:
        return PhotoExtractor(self)

    def embed(self, data: Images, device: torch.device) -> np.ndarray:
        keys = content_digests(data)

        def pixels(rows: list[int]) -> Tensors:
            return (torch.from_numpy(np.stack([decode(data, row, *self._prepared, keys[row]) for row in rows])),)

        def jobs(rows: list[int]) -> list[Job]:
            step = 4 if device.type == "cpu" else 64  # small batches stay in a core's own cache
            return [(rows[at : at + step], partial(pixels, rows[at : at + step])) for at in range(0, len(rows), step)]

        return frozen_features(self, self.pretrained, keys, jobs, device)

    def augment(self, inputs: Tensors) -> Tensors:
        """A random crop of each image, mirrored half of the time."""
        (pixels,) = inputs
        count, device = len(pixels), pixels.device
        top, left = torch.randint(pixels.shape[1] - self.size + 1, (2, count, 1), device=device)
        steps = torch.arange(self.size, device=device)
        across = torch.where(torch.rand(count, 1, device=device) < 0.5, steps, steps.flip(0))
        image = torch.arange(count, device=device)[:, None, None]
        return (pixels[image, (top + steps)[:, :, None], (left + across)[:, None, :]],)

    def views(self, inputs: Tensors) -> list[Tensors]:
        if not self.finetune:
            return [inputs]
        (pixels,) = inputs
        margin = pixels.shape[1] - self.size
        corners = [(0, 0), (0, margin), (margin, 0), (margin, margin)] if self.ten_crop else []
        crops = [
            pixels[:, top : top + self.size, left : left + self.size] for top, left in [(margin // 2,) * 2, *corners]
        ]
        return [(crop,) for crop in crops + [crop.flip(2) for crop in crops if self.ten_crop]]

    def example(self) -> dict[str, np.ndarray]:
        side = self._prepared[0]
        return {"pixels": np.random.default_rng(0).integers(256, size=(2, side, side, 3), dtype=np.uint8)}

    def outside_graph(self) -> dict[str, Any]:
        return {"pixels": PIXELS_NOTE, **dict(zip(("size", "channels", "crop"), self._prepared, strict=True))}


class PhotoExtractor(nn.Module):
    """uint8 pixels (n, size, size, 3) → the backbone's pooled features."""

    mean: Tensor
    std: Tensor

    def __init__(self, photos: Photos) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(photos.mean), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(photos.std), persistent=False)
        pretrained = photos.pretrained
        if "pretrained_cfg" in pretrained.settings("config.json"):
            import timm

            with pretrained.loading() as folder:
                self.model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
        else:
            model = pretrained.transformer()
            self.model = getattr(model, "vision_model", model)

    def forward(self, pixels: Tensor) -> Tensor:
        images = ((pixels.float() - self.mean) / self.std).to(self.mean.dtype)
        output = self.model(images.permute(0, 3, 1, 2))  # the permuted view is channels-last
        if isinstance(output, Tensor):
            return output
        if getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1)
        hidden = output.last_hidden_state
        return hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))


def _side(size: int | dict[str, int]) -> int:
    return size if isinstance(size, int) else size.get("shortest_edge") or size["height"]


def _repository(name: str) -> str:
    """A timm name as its repository on the hub."""
    name = name.removeprefix("hf-hub:").removeprefix("hf_hub:")
    if "/" in name or Path(name).is_dir():
        return name
    if "." not in name:
        import timm

        if not (timm.is_model(name) and (repository := timm.get_pretrained_cfg(name).hf_hub_id)):
            raise InputError(
                f"There is no backbone {name!r} for images. Give small-cnn, a timm name such as resnet50.tv_in1k, "
                f"a Hugging Face name such as {DEFAULT_BACKBONE}, or a folder."
            )
        return str(repository)
    return f"timm/{name}"
