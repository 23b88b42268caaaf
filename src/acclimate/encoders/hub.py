"""Finding a pretrained model's files, on a model hub or in a local folder, and pinning their revision."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from acclimate.runtime.errors import InputError, first_line, listed, quiet_logs

# Pickled weights are never fetched.
_WANTED = ["*.json", "*.txt", "*.model", "model*.safetensors", "[0-9]_*/model.safetensors"]
_DIGESTED = ["*.json", "*.txt", "*.model", "*.safetensors", "*/config.json"]
_VOCABULARIES = ["tokenizer.json", "vocab.*", "*.model"]
_SECONDS_FOR_THE_HUB = 4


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

    def transformer(self, part: Callable[[Any], Any], *, whole: bool = True) -> Any:
        """The `part` of the model that is used. If it must be `whole`, none of its weights is drawn at random."""
        import transformers

        bars = transformers.utils.logging
        had_bars = bars.is_progress_bar_enabled()
        bars.disable_progress_bar()
        try:
            with self.loading() as folder:
                model, report = transformers.AutoModel.from_pretrained(
                    folder, use_safetensors=True, trust_remote_code=False, dtype="float32", output_loading_info=True
                )
        finally:
            if had_bars:
                bars.enable_progress_bar()
        used = part(model)
        if whole:
            absent = {name: value for name, value in model.named_parameters() if name in report["missing_keys"]}
            if any("pooler." in name for name in absent) and hasattr(used, "pooler"):  # classifiers come without one
                used.pooler = None
            needed = set(used.parameters())
            if missing := [name for name in absent if absent[name] in needed and "mask" not in name]:
                raise InputError(f"The backbone {self.name} lacks the weights {listed(missing, 3)}. Fetch it again.")
        return used

    def tokenizer(self) -> Any:
        import transformers

        if not _has_tokenizer(self.folder):  # transformers would make up one that knows no word
            raise InputError(f"The backbone {self.name} has no tokenizer. Save it into the same folder.")
        with self.loading() as folder:
            return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)

    def __getstate__(self) -> dict[str, str]:
        return {"name": self.name, "revision": self.revision}


def _is_complete(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))


def _has_tokenizer(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _VOCABULARIES)


def _folder_digest(folder: Path) -> str:
    total = hashlib.sha256()
    for path in sorted({path for pattern in _DIGESTED for path in folder.glob(pattern)}):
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

    def fetched(local: bool) -> Path:
        options = {"allow_patterns": _WANTED, "local_files_only": local, "tqdm_class": TerminalOnly}
        return Path(huggingface_hub.snapshot_download(repository, revision=revision, **options))  # type: ignore[call-overload]

    cached = None
    with suppress(OSError, ValueError):
        cached = folder if _is_complete(folder := fetched(local=True)) else None
    if cached and revision and (_has_tokenizer(cached) or b'"vocab_size"' not in (cached / "config.json").read_bytes()):
        return cached
    try:
        # The download itself would wait for ever on a hub that hangs.
        huggingface_hub.model_info(repository, revision=revision, timeout=_SECONDS_FOR_THE_HUB * (1 if cached else 8))
        if _is_complete(folder := fetched(local=False)):
            return folder
        failure = "it has no config.json with weights in safetensors"
    except Exception as error:  # the hub's client raises its own errors, its HTTP library's, and the disk's
        failure = first_line(error).rstrip(".")
        if isinstance(error, huggingface_hub.errors.GatedRepoError):
            failure = "it is gated. Accept its terms on its page, and log in with `hf auth login` or HF_TOKEN"
    if cached:
        return cached
    raise InputError(
        f"Cannot get the backbone {repository!r} from the model hub: {failure}. "
        "Check the name and the connection, or give a local folder with --backbone."
    )
