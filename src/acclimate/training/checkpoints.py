"""Saving training's state as it goes, so that a killed run can be resumed."""

import hashlib
import json
import os
import time
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from acclimate.runtime import ranks
from acclimate.runtime.errors import InputError
from acclimate.runtime.files import remove_leftovers, write_files

_RUN = "run.json"


class Checkpoints:
    """One file for each network that a run trains. Without a folder, nothing is kept."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.interval = float(os.environ.get("ACCLIMATE_CHECKPOINT_SECONDS", 20))
        self._saved_at = time.monotonic()

    @property
    def begun(self) -> bool:
        return self.folder is not None and (self.folder / _RUN).is_file()

    @property
    def hold_work(self) -> bool:
        return self.folder is not None and any(self.folder.glob("*.ckpt"))

    def earlier_run(self) -> dict[str, Any] | None:
        """What `begin` was told."""
        if self.folder is None or not self.begun:
            return None
        try:
            return dict(json.loads((self.folder / _RUN).read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(f"The checkpoint in {self.folder} is damaged. Start again with --overwrite.") from error

    def begin(self, run: dict[str, Any]) -> None:
        if self.folder is not None and not ranks.rank():
            write_files(self.folder, {_RUN: [json.dumps(run).encode()]})

    def due(self, finished_after: float | None = None) -> bool:
        """Whether to save now. A finished network is worth keeping once it took a tenth of the interval."""
        if self.folder is None or ranks.rank():
            return False
        return time.monotonic() - self._saved_at >= self.interval or 10 * (finished_after or 0) > self.interval

    def save(self, name: str, tensors: dict[str, Tensor], notes: dict[str, Any]) -> None:
        assert self.folder is not None
        tensors = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
        state = safetensors.torch.save(tensors, {"notes": json.dumps(notes)})
        write_files(self.folder, {_filename(name): [state]})
        self._saved_at = time.monotonic()

    def load(self, name: str) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        if self.folder is None:
            return None
        try:
            with safetensors.safe_open(self.folder / _filename(name), "pt") as file:
                keys = file.keys()
                return {key: file.get_tensor(key).clone() for key in keys}, json.loads(file.metadata()["notes"])
        except (OSError, ValueError, safetensors.SafetensorError):
            return None  # training is repeatable, so a missing or damaged file only costs time

    def remove(self) -> None:
        if self.folder is not None and self.folder.is_dir() and not ranks.rank():
            remove_leftovers(self.folder)
            for path in [*self.folder.glob("*.ckpt"), self.folder / _RUN]:
                path.unlink(missing_ok=True)
            if not any(self.folder.iterdir()):
                self.folder.rmdir()


def _filename(name: str) -> str:
    return f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.ckpt"
