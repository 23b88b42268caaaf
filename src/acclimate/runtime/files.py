"""Writing files so that a crash or a full disk leaves the earlier ones whole."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from acclimate.runtime.errors import InputError

_STAGED = ".acclimate-staged-"
_LOCK = ".acclimate-lock"


def write_files(folder: Path, contents: Mapping[str, Iterable[bytes]], like: Path | None = None) -> None:
    """Write each file's chunks beside it, and only once all are on disk give them their names, in order.

    A file that is replaced keeps its permissions and its links. A new one takes the permissions of `like`.
    """
    paths = {name: Path(os.path.realpath(folder / name)) for name in contents}
    if odd := [name for name, path in paths.items() if path.exists() and not path.is_file()]:
        raise InputError(f"Cannot write {folder / odd[0]}: it is not an ordinary file.")
    staged = {name: path.with_name(f"{_STAGED}{secrets.token_hex(8)}") for name, path in paths.items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, chunks in contents.items():
            with staged[name].open("xb") as file:
                if model := next((path for path in (paths[name], like) if path and path.exists()), None):
                    _copy_permissions(model, staged[name])
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
        for name, path in paths.items():
            if path.exists() and path.stat().st_nlink > 1:  # renaming would part it from its other names
                shutil.copyfile(staged[name], path)
            else:
                staged[name].replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror or error}. What was there is unchanged."
        ) from error
    finally:
        for path in filter(os.path.exists, staged.values()):
            path.unlink()


def _copy_permissions(model: Path, path: Path) -> None:
    with suppress(OSError, AttributeError):  # only some users, and some systems, can give a file away
        os.chown(path, model.stat().st_uid, model.stat().st_gid)
    shutil.copymode(model, path)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder. If it was made for this and is left empty, it is removed."""
    check_writable(folder)
    made = [path for path in (folder, *folder.absolute().parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another run is writing to {folder}. Wait for it, or choose another folder.") from None
    try:
        yield
    finally:
        with suppress(OSError):
            (folder / _LOCK).unlink()
        lock.release()
        with suppress(OSError):
            for path in made:
                path.rmdir()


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
