"""One encoder for each kind of data, and the rule that picks among them."""

from typing import Any

from acclimate.encoders import audio, images, photos, text
from acclimate.encoders.audio import Audio
from acclimate.encoders.base import Encoder
from acclimate.encoders.features import Features
from acclimate.encoders.hub import Pretrained
from acclimate.encoders.images import SmallImages
from acclimate.encoders.photos import Photos
from acclimate.encoders.scaling import Scaling
from acclimate.encoders.signal_features import SignalFeatures
from acclimate.encoders.signals import Signals
from acclimate.encoders.table import Columns, texts_of
from acclimate.encoders.tensors import AsGiven
from acclimate.encoders.text import Text
from acclimate.readers.columns import FEATURE_ROLES
from acclimate.readers.data import MediaFiles, kind_of, spread
from acclimate.readers.pictures import white_level
from acclimate.runtime.errors import InputError

_ENCODERS = {
    encoder.kind: encoder
    for encoder in (AsGiven, Audio, Columns, Features, Photos, SignalFeatures, Signals, SmallImages)
}


def choose_encoder(
    sources: list[Any], roles: dict[str, str], backbone: str | None, finetune: bool, target: Any = None
) -> Encoder:
    """The encoder for these sources. A `backbone` of None is the user's module.

    Of the target, it looks only at the language of its text and the bit depth of its images.
    """
    kind, domains = kind_of(sources[0]), sources if target is None else [*sources, target]
    if kind == "images":
        return _image_encoder(sources, backbone, finetune, white_level(domains))
    if kind == "audio":
        if finetune:
            raise InputError("Sounds go through a frozen backbone. Leave out --finetune.")
        return Audio.of(audio.DEFAULT_BACKBONE if backbone in (None, "auto") else str(backbone))
    if kind == "signals":
        if backbone == SignalFeatures.kind or (backbone == "auto" and not finetune):
            return SignalFeatures.fit(sources, SignalFeatures.kind)
        if backbone not in (None, "auto", "signal-cnn"):
            raise InputError(f"Signals go through signal-features, signal-cnn or your own module, not {backbone!r}.")
        return Signals.fit(sources, backbone and "signal-cnn")
    roles = {name: role for name, role in roles.items() if role in FEATURE_ROLES}
    if "text" in roles.values():
        if backbone in (None, "auto"):
            backbone = text.default_backbone([texts_of(table[spread(len(table), 100)], roles) for table in domains])
        return Columns.fit(sources, roles, Text.of(str(backbone), finetune))
    if finetune or backbone not in (None, "auto"):
        raise InputError(
            "This data has no images or text for a pretrained backbone. Leave out --backbone and --finetune."
        )
    return Columns.fit(sources, roles, None) if kind == "table" else Features(sources[0].shape[1])


def _image_encoder(sources: list[Any], backbone: str | None, finetune: bool, white: float | None) -> Encoder:
    side, channels = images.survey(sources)
    if backbone is None:
        return SmallImages(min(side, 224) if isinstance(sources[0], MediaFiles) else side, channels, None, white=white)
    if backbone == "auto":
        backbone = "small-cnn" if side <= images.SMALL_UP_TO and not finetune else photos.DEFAULT_BACKBONE
    if backbone in images.NETWORKS:
        return SmallImages(min(max(side, 28), images.SMALL_UP_TO), channels, backbone, white=white)
    return Photos.of(backbone, finetune, white)


def restore_encoder(kind: str, fields: dict[str, Any]) -> Encoder:
    """The inverse of `dataclasses.asdict`."""
    return _ENCODERS[kind](**_with_parts(fields))


def _with_parts(fields: dict[str, Any]) -> dict[str, Any]:
    parts: dict[str, Any] = {"pretrained": Pretrained, "text": Text, "beside_text": Scaling}
    return {
        name: parts[name](**_with_parts(value)) if name in parts and value else value for name, value in fields.items()
    }
