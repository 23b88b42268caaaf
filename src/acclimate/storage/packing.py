"""Predictors and statistics as JSON beside named tensors, with no pickle."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from acclimate.learners import adjusted, cautious, own, taught, tuned  # noqa: F401 (importing names their predictors)
from acclimate.learners.base import Predictor
from acclimate.learners.network import Backbones
from acclimate.learners.source import SourceModel
from acclimate.profiles.marginals import Marginals
from acclimate.profiles.overlap import Overlap
from acclimate.profiles.source import HeldOutErrors, HeldOutScores, SourceProfile
from acclimate.selection.evidence import Rehearsal
from acclimate.storage.model import SourceRecord, TargetRecord

_RECORDS: dict[str, type] = {
    "source": SourceRecord,
    "source model": SourceModel,
    "source profile": SourceProfile,
    "held-out scores": HeldOutScores,
    "held-out errors": HeldOutErrors,
    "rehearsal": Rehearsal,
    "target": TargetRecord,
    "marginals": Marginals,
    "overlap": Overlap,
}


class Packer:
    """A predictor that several others share is packed once, into `predictors`, after all that it needs."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.predictors: list[dict[str, Any]] = []
        self._positions: dict[Predictor, int] = {}

    def pack(self, value: Any) -> Any:
        if isinstance(value, Predictor):
            if value not in self._positions:
                self.predictors.append({"kind": value.kind, "saved": self.pack(value.saved())})
                self._positions[value] = len(self.predictors) - 1
            return {"$predictor": self._positions[value]}
        if isinstance(value, Tensor | np.ndarray):
            key = str(len(self.tensors))
            self.tensors[key] = torch.as_tensor(value).detach().cpu().clone(memory_format=torch.contiguous_format)
            return {"$tensor" if isinstance(value, Tensor) else "$array": key}
        if is_dataclass(value):
            name = next(name for name, record in _RECORDS.items() if record is type(value))
            return {"$record": name, **{field.name: self.pack(getattr(value, field.name)) for field in fields(value)}}
        if isinstance(value, dict):
            return {key: self.pack(part) for key, part in value.items()}
        return [self.pack(part) for part in value] if isinstance(value, list | nn.ModuleList) else value


class Unpacker:
    def __init__(self, predictors: list[dict[str, Any]], tensors: dict[str, Tensor], backbones: Backbones) -> None:
        self._tensors, self._predictors = tensors, list[Predictor]()
        for each in predictors:
            self._predictors.append(Predictor.kinds[each["kind"]].restored(self.unpack(each["saved"]), backbones))

    def unpack(self, value: Any) -> Any:
        match value:
            case {"$predictor": position}:
                return self._predictors[position]
            case {"$tensor": key}:
                return self._tensors[key]
            case {"$array": key}:
                return self._tensors[key].numpy()
            case {"$record": name, **parts}:
                return _RECORDS[name](**self.unpack(parts))
            case dict():
                return {key: self.unpack(part) for key, part in value.items()}
            case list():
                return [self.unpack(part) for part in value]
        return value
