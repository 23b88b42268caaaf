"""The output folder of a run: what may be replaced there, and what may be resumed."""

import hashlib
import json
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from acclimate.readers.data import fingerprint
from acclimate.readers.domains import Domains
from acclimate.runtime.errors import InputError
from acclimate.runtime.files import locked
from acclimate.storage import folder as store
from acclimate.training.checkpoints import Checkpoints

CHECKPOINTS = "acclimate-checkpoints"


class RunFolder:
    """Refuses, before any work is done, a run that would lose something. Inside `with`, no other run may use it."""

    def __init__(self, path: Path, *, resume: bool = False, overwrite: bool = False) -> None:
        self.path, self._resume, self._overwrite = path, resume, overwrite
        self.checkpoints = Checkpoints(path / CHECKPOINTS)
        self.finished = False
        """Whether the run to resume is already complete."""
        self._earlier: dict[str, Any] | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if os.environ.get("RANK", "0") == "0":
                stack.enter_context(locked(self.path))
            self._check()
            self._unlock = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        with self._unlock:
            if isinstance(error[1], InputError) and not self.checkpoints.hold_work:
                self.checkpoints.remove()

    def _check(self) -> None:
        path = self.path
        finished = store.holds_model(path, (store.MODEL, store.SUMMARY, store.PREDICTIONS, store.REPORT))
        if self._resume:
            self._earlier = self.checkpoints.earlier_run()
            if self._earlier is None and finished and not self._overwrite:
                self._earlier, self.finished = store.read_description(path)["record"]["run"], True
        elif not self._overwrite and self.checkpoints.hold_work:
            raise InputError(
                f"{path} holds an interrupted run. Finish it with --resume, or start again with --overwrite."
            )
        elif not self._overwrite and finished:
            raise InputError(f"{path} already holds a model. Replace it with --overwrite, or choose another folder.")

    def begin(self, domains: Domains, settings: list[Any]) -> dict[str, str]:
        """Digests of this run's data and settings, which must be those of any run that it resumes."""
        anchors = domains.anchors or ()
        parts = [
            *domains.sources,
            *domains.labels,
            *[domains.classes] * bool(len(domains.classes)),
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
        if not self.finished:
            self.checkpoints.begin(run)
        return run


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
