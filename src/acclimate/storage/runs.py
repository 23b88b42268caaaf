"""The output folder of a run: what may be replaced there, and what may be resumed."""

import hashlib
import json
from pathlib import Path
from typing import Any

from acclimate.readers.data import fingerprint
from acclimate.readers.domains import Domains
from acclimate.runtime.errors import InputError
from acclimate.runtime.files import check_writable
from acclimate.storage import folder as store
from acclimate.training.checkpoints import Checkpoints

CHECKPOINTS = "acclimate-checkpoints"


class RunFolder:
    """Refuses, before any work is done, a run that would lose something. Without a path, it allows any run."""

    def __init__(self, path: Path | None, *, resume: bool = False, overwrite: bool = False) -> None:
        self.checkpoints = Checkpoints(path and path / CHECKPOINTS)
        self._earlier: dict[str, Any] | None = None
        if path is None:
            return
        check_writable(path)
        finished = store.holds_model(path, (store.MODEL, store.SUMMARY, store.PREDICTIONS, store.REPORT))
        if resume:
            self._earlier = self.checkpoints.earlier_run()
            if self._earlier is None and finished and not overwrite:
                self._earlier = store.read_description(path)["record"]["run"]
        elif not overwrite and self.checkpoints.hold_work:
            raise InputError(
                f"{path} holds an interrupted run. Finish it with --resume, or start again with --overwrite."
            )
        elif not overwrite and finished:
            raise InputError(f"{path} already holds a model. Replace it with --overwrite, or choose another folder.")

    def begin(self, domains: Domains, settings: list[Any]) -> dict[str, str]:
        """Digests of this run's data and settings, which must be those of any run that it resumes."""
        if self.checkpoints.folder is None:
            return {}
        anchors = domains.anchors or ()
        parts = [
            *domains.sources,
            *domains.labels,
            domains.classes,
            *anchors,
            *([domains.target.inputs] if domains.target else []),
        ]
        run = {"data": _digest([fingerprint(part) for part in parts]), "settings": _digest(settings)}
        if self._earlier is not None and (changed := [name for name in run if self._earlier.get(name) != run[name]]):
            raise InputError(
                f"Cannot resume: the earlier run had other {' and '.join(changed)}. "
                "Repeat its command exactly, or start again with --overwrite in place of --resume."
            )
        if self._earlier is None:
            self.checkpoints.remove()
        self.checkpoints.begin(run)
        return run


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
