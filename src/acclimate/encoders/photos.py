"""Photographs, through a pretrained backbone from timm or Hugging Face."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.encoders.base import Encoder
from acclimate.encoders.frozen import Job, frozen_features
from acclimate.encoders.hub import Pretrained
from acclimate.encoders.images import PIXELS_NOTE, image_rows
from acclimate.encoders.preprocessing import preprocessing_of
from acclimate.readers.pictures import Framing, Images, content_digests, decode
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
    """Whether the whole backbone trains, as in the papers' recipes."""
    ten_crop: bool = False
    white: float | None = None
    squash: bool = False
    bilinear: bool = False
    bgr: bool = False
    whole: bool = False
    """Whether it runs as its makers run it. Format 1 made up missing weights, and decoded JPEGs more coarsely."""
    tuned: bool = False
    """Whether the frozen features come with the pixels, for a candidate that fine-tunes the backbone."""

    @staticmethod
    def of(name: str, finetune: bool, white: float | None = None) -> "Photos":
        pretrained = Pretrained.find(_repository(name))
        framing, mean, std, bgr = preprocessing_of(pretrained)
        size, _, crop, _, squash, bilinear, _ = framing
        return Photos(pretrained, size, crop, mean, std, finetune, False, white, squash, bilinear, bgr, whole=True)

    @property
    def frozen(self) -> bool:
        return not self.finetune

    @property
    def keeps_inputs(self) -> bool:
        return self.tuned

    def describe(self) -> str:
        state = "fine-tuned" if self.finetune else "frozen and fine-tuned" if self.tuned else "frozen"
        return f"images, through {self.pretrained.name} ({state})"

    @cached_property
    def framing(self) -> Framing:
        """Fine-tuning keeps a margin to take random crops from."""
        library = None
        if self.whole:
            library = "timm" if "pretrained_cfg" in self.pretrained.settings("config.json") else "transformers"
        framing = Framing(self.size, 3, self.crop, self.white, self.squash, self.bilinear, library)
        if not self.finetune:
            return framing
        return framing._replace(size=round(self.size / 0.875), crop=None if self.ten_crop or not self.crop else 1.0)

    def inputs(self, data: Images) -> Rows:
        return image_rows(data, self.framing)

    def extractor(self) -> nn.Module:
        return PhotoExtractor(self)

    def embed(self, data: Images, device: torch.device) -> np.ndarray:
        keys = content_digests(data)

        def pixels(rows: list[int]) -> Tensors:
            return (torch.from_numpy(np.stack([decode(data, row, self.framing, keys[row]) for row in rows])),)

        def jobs(rows: list[int]) -> list[Job]:
            step = 4 if device.type == "cpu" else 64  # small batches stay in a core's own cache
            return [(rows[at : at + step], partial(pixels, rows[at : at + step])) for at in range(0, len(rows), step)]

        return frozen_features(replace(self, tuned=False), self.pretrained, keys, jobs, device)

    def name_directions(self, names: list[str], device: torch.device) -> np.ndarray | None:
        if "text_config" not in self.pretrained.settings("config.json"):
            return None
        model = self.pretrained.transformer(lambda model: model)
        tokenizer, length = self.pretrained.tokenizer(), model.config.text_config.max_position_embeddings
        captions = [f"this is a photo of a {name}." for name in names]
        tokens = tokenizer(captions, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
        with torch.no_grad():
            texts = torch.cat([model.text_model(ids).pooler_output for ids in tokens["input_ids"].split(32)])
            texts = nn.functional.normalize(getattr(model, "text_projection", nn.Identity())(texts), dim=1)
            # CLIP's features are taken before its projection, which is linear, and so can go with the names.
            return (texts @ model.visual_projection.weight if hasattr(model, "visual_projection") else texts).numpy()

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
        side = self.framing.size
        return {"pixels": np.random.default_rng(0).integers(256, size=(2, side, side, 3), dtype=np.uint8)}

    def outside_graph(self) -> dict[str, Any]:
        return {"pixels": PIXELS_NOTE, **self.framing._asdict()}


class PhotoExtractor(nn.Module):
    """uint8 pixels (n, size, size, 3) → the backbone's pooled features."""

    mean: Tensor
    std: Tensor

    def __init__(self, photos: Photos) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(photos.mean), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(photos.std), persistent=False)
        pretrained, self.bgr = photos.pretrained, photos.bgr
        if "pretrained_cfg" in pretrained.settings("config.json"):
            import timm

            with pretrained.loading() as folder:
                # Left to find the file itself, timm may hand it to torch.load.
                weights = {"source": "", "file": str(min(Path(folder).glob("*.safetensors")))}
                # Only with its own head does timm insist on every weight.
                self.model = timm.create_model(
                    f"local-dir:{folder}",
                    pretrained=True,
                    pretrained_cfg_overlay=weights,
                    num_classes=None if photos.whole else 0,
                )
                if photos.whole:
                    self.model.reset_classifier(0)
        else:
            self.model = pretrained.transformer(lambda model: getattr(model, "vision_model", model), whole=photos.whole)

    def normalised(self, pixels: Tensor) -> Tensor:
        images = ((pixels.flip(3) if self.bgr else pixels).float() - self.mean) / self.std
        return images.to(self.mean.dtype).permute(0, 3, 1, 2)  # the permuted view is channels-last

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.model(self.normalised(pixels))
        if isinstance(output, Tensor):
            return output
        if getattr(output, "pooler_output", None) is not None:
            return output.pooler_output.flatten(1)
        hidden = output.last_hidden_state
        return hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))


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
