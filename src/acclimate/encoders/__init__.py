"""One encoder for each kind of data, and the rule that picks among them."""

from typing import Any

import numpy as np

from acclimate.encoders import images, photos, text
from acclimate.encoders.base import Encoder
from acclimate.encoders.features import Features
from acclimate.encoders.hub import Pretrained
from acclimate.encoders.images import SmallImages
from acclimate.encoders.photos import Photos
from acclimate.encoders.scaling import Scaling
from acclimate.encoders.signal_features import SignalFeatures
from acclimate.encoders.signals import Signals
from acclimate.encoders.table import Columns
from acclimate.encoders.text import Text
from acclimate.readers.columns import FEATURE_ROLES
from acclimate.readers.data import kind_of
from acclimate.runtime.errors import InputError

_ENCODERS = {encoder.kind: encoder for encoder in (Columns, Features, Photos, SignalFeatures, Signals, SmallImages)}


def choose_encoder(sources: list[Any], roles: dict[str, str], backbone: str | None, finetune: bool) -> Encoder:
    """The encoder for these sources. It never depends on the target. A `backbone` of None is the user's module."""
    kind = kind_of(sources[0])
    if kind == "images":
        return _image_encoder(sources, backbone, finetune)
    if kind == "signals":
        if backbone == SignalFeatures.kind or (backbone == "auto" and not finetune):
            return SignalFeatures.fit(sources, SignalFeatures.kind)
        if backbone not in (None, "auto", "signal-cnn"):
            raise InputError(f"Signals go through signal-features, signal-cnn or your own module, not {backbone!r}.")
        return Signals.fit(sources, backbone and "signal-cnn")
    roles = {name: role for name, role in roles.items() if role in FEATURE_ROLES}
    if "text" in roles.values():
        name = text.DEFAULT_BACKBONE if backbone in (None, "auto") else str(backbone)
        return Columns.fit(sources, roles, Text.of(name, finetune))
    if finetune or backbone not in (None, "auto"):
        raise InputError(
            "This data has no images or text for a pretrained backbone. Leave out --backbone and --finetune."
        )
    return Columns.fit(sources, roles, None) if kind == "table" else Features(sources[0].shape[1])


def _image_encoder(sources: list[Any], backbone: str | None, finetune: bool) -> Encoder:
    side, channels = images.survey(sources)
    if backbone is None:
        return SmallImages(side if isinstance(sources[0], np.ndarray) else min(side, 224), channels, None)
    if backbone == "auto":
        backbone = "small-cnn" if side <= images.SMALL_UP_TO and not finetune else photos.DEFAULT_BACKBONE
    if backbone in images.NETWORKS:
        return SmallImages(min(max(side, 28), images.SMALL_UP_TO), channels, backbone)
    return Photos.of(backbone, finetune)


def restore_encoder(kind: str, fields: dict[str, Any]) -> Encoder:
    """The inverse of `dataclasses.asdict`."""
    return _ENCODERS[kind](**_with_parts(fields))


def _with_parts(fields: dict[str, Any]) -> dict[str, Any]:
    parts: dict[str, Any] = {"pretrained": Pretrained, "text": Text, "beside_text": Scaling}
    return {
        name: parts[name](**_with_parts(value)) if name in parts and value else value for name, value in fields.items()
    }
