"""Writing files so that a crash or a full disk leaves the earlier ones whole."""

import os
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path

from acclimate.runtime.errors import InputError

_STAGED = ".acclimate-staged-"


def write_files(folder: Path, contents: Mapping[str, Iterable[bytes]]) -> None:
    """Write each file's chunks beside it, and only once all are on disk give them their names, in order."""
    if odd := [name for name in contents if (folder / name).exists() and not (folder / name).is_file()]:
        raise InputError(f"Cannot write {folder / odd[0]}: it is not an ordinary file.")
    staged = {name: folder / f"{_STAGED}{secrets.token_hex(8)}" for name in contents}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, chunks in contents.items():
            with staged[name].open("xb") as file:
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
        for name, path in staged.items():
            path.replace(folder / name)
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror or error}. What was there is unchanged."
        ) from error
    finally:
        for path in filter(os.path.exists, staged.values()):
            path.unlink()


def remove_leftovers(folder: Path) -> None:
    """Remove what a killed `write_files` left behind."""
    for path in folder.glob(f"{_STAGED}*"):
        path.unlink(missing_ok=True)


def check_writable(folder: Path) -> None:
    """Fail now, not after the work is done."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"Cannot write to {folder}: {existing} is a file, not a folder.")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to {folder}: permission denied.")
