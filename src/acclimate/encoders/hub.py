"""Finding a pretrained model's files, on a model hub or in a local folder, and pinning their revision."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from acclimate.runtime.errors import InputError, first_line, quiet_logs

# Pickled weights are never fetched.
_WANTED = ["*.json", "*.txt", "*.model", "model*.safetensors"]


@dataclass(frozen=True)
class Pretrained:
    name: str
    """A hub repository, or a folder's absolute path."""
    revision: str
    """The repository's commit, or a digest of the folder's files."""

    @staticmethod
    def find(name: str) -> "Pretrained":
        if Path(name).expanduser().is_dir():
            folder = Path(name).expanduser().resolve()
            if not _is_complete(folder):
                raise InputError(f"The backbone folder {name} needs a config.json and weights in safetensors.")
            return Pretrained(str(folder), _folder_digest(folder))
        return Pretrained(name, _snapshot(name, None).name)

    @cached_property
    def folder(self) -> Path:
        folder = Path(self.name)
        if not folder.is_absolute():
            return _snapshot(self.name, self.revision)
        if not folder.is_dir() or _folder_digest(folder) != self.revision:
            raise InputError(f"The backbone in {folder} has gone or changed since this model was fitted. Restore it.")
        return folder

    def settings(self, filename: str) -> Any:
        """One of the model's JSON files, or {} if it has none of that name."""
        path = self.folder / filename
        try:
            return json.loads(path.read_bytes()) if path.is_file() else {}
        except ValueError as error:
            raise InputError(f"{path} is damaged: {first_line(error)}") from error

    @contextmanager
    def loading(self) -> Iterator[str]:
        """Yields the folder to load from, with the libraries' chatter off and their errors made ours."""
        from safetensors import SafetensorError

        folder = str(self.folder)
        try:
            with quiet_logs():
                yield folder
        except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
            raise InputError(f"Cannot load the backbone {self.name}: {first_line(error)}") from error

    def transformer(self) -> Any:
        import transformers

        bars = transformers.utils.logging
        had_bars = bars.is_progress_bar_enabled()
        bars.disable_progress_bar()
        try:
            with self.loading() as folder:
                return transformers.AutoModel.from_pretrained(
                    folder, use_safetensors=True, trust_remote_code=False, dtype="float32"
                )
        finally:
            if had_bars:
                bars.enable_progress_bar()

    def __getstate__(self) -> dict[str, str]:
        return {"name": self.name, "revision": self.revision}


def _is_complete(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))


def _lacks_tokenizer(folder: Path) -> bool:
    config = json.loads((folder / "config.json").read_bytes())
    return "vocab_size" in config and not any(folder.glob("tokenizer*"))


def _folder_digest(folder: Path) -> str:
    total = hashlib.sha256()
    for path in sorted(
        {path for pattern in (*_WANTED, "*.safetensors", "*/config.json") for path in folder.glob(pattern)}
    ):
        with path.open("rb") as file:
            total.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def _snapshot(repository: str, revision: str | None) -> Path:
    """A pinned revision's local copy needs no network.

    An unpinned one asks the hub first, since another library's copy may lack the files that describe preprocessing.
    """
    import huggingface_hub
    from huggingface_hub.utils import tqdm

    class TerminalOnly(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **{**kwargs, "disable": None})

    failure = "it has no config.json with weights in safetensors"
    for local in (True, False) if revision else (False, True):
        try:
            folder = Path(
                huggingface_hub.snapshot_download(
                    repository,
                    revision=revision,
                    allow_patterns=_WANTED,
                    local_files_only=local,
                    tqdm_class=TerminalOnly,
                )
            )
        except Exception as error:  # the hub's client raises its own errors, its HTTP library's, and the disk's
            if not local:
                failure = first_line(error)
        else:
            if _is_complete(folder) and not (local and revision and _lacks_tokenizer(folder)):
                return folder
    raise InputError(
        f"Cannot get the backbone {repository!r} from the model hub: {failure.rstrip('.')}. "
        "Check the name and the connection, or give a local folder with --backbone."
    )
