"""Recognising images and sounds, and finding the files that a list or a table names."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from acclimate.readers.cells import as_text, is_opaque
from acclimate.readers.data import MediaFiles, Table
from acclimate.runtime.errors import InputError, listed

SUFFIXES = {
    "images": (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".ppm", ".pgm"),
    "audio": (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff"),
}
_LITTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")
_PATH = re.compile(r"(?!.*://)(.*[/\\].*|[^\s@]+)\.[a-z][a-z0-9]{1,4}", re.IGNORECASE)
_SOUND = re.compile(rb"RIFF....WAVE|fLaC|OggS|ID3|FORM|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]", re.DOTALL)
_MEDIA_FOLDER = re.compile(r"image|img|photo|picture|audio|clip|sound|wav|recording", re.IGNORECASE)


def media_kind(name: str) -> str | None:
    return next((kind for kind, suffixes in SUFFIXES.items() if name.lower().endswith(suffixes)), None)


def are_paths(cells: Sequence[str]) -> bool:
    """Paths must never be read as text, since their folders spell the label."""
    return sum(_PATH.fullmatch(cell) is not None for cell in cells[:200] if len(cell) < 300) > 0.9 * len(cells[:200])


def walk(folder: Path, prefix: str = "", ancestors: frozenset[Path] = frozenset()) -> Iterator[str]:
    """The relative path of every visible file."""
    if (real := folder.resolve()) in ancestors:  # a link back up the tree
        return
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not entry.name.startswith(".") and entry.name.lower() not in _LITTER]
    for entry in visible:
        if entry.is_dir():
            yield from walk(Path(entry.path), f"{prefix}{entry.name}/", ancestors | {real})
        else:
            yield prefix + entry.name


def of_one_kind(paths: list[str], origin: str) -> MediaFiles:
    kinds = {media_kind(path) for path in paths}
    if len(kinds) > 1 or None in kinds:
        raise InputError(f"{origin} must name only images, or only sounds.")
    return MediaFiles(paths, str(kinds.pop()))


def from_column(table: Table, name: str) -> tuple[MediaFiles, list[str] | None]:
    """What a column holds or names, and those names."""
    cells = table.columns[name]
    if not is_opaque(cells):
        names = as_text(cells).to_pylist()
        return locate(names, table.path, table.origin), names
    if cells.null_count or pa.types.is_struct(cells.type):
        raise InputError(f"{table.origin}, column {name!r}: some rows hold no image or sound. Remove them.")
    places = [table.where(name, row) for row in range(len(table))]
    kind = "audio" if _SOUND.match(cells[0].as_py()) else "images"
    return MediaFiles(places, kind, lambda row: cells[row].as_py()), None


def locate(names: list[str], naming_file: Path | None, origin: str) -> MediaFiles:
    paths = find_files([name.replace("\\", "/") for name in names], naming_file)
    if missing := [name for name, path in zip(names, paths, strict=True) if path is None]:
        raise InputError(f"{origin} names {len(missing)} files that do not exist: {listed(missing, 3)}.")
    return of_one_kind([*map(str, paths)], origin)


def find_files(names: list[str], naming_file: Path | None) -> list[Path | None]:
    """Paths start at the naming file's folder, its parent (as TLlib's lists do) or the working folder.

    Otherwise the names, with or without their endings, are looked up in a folder beside that file: one called as the
    file is, or else one called images or the like.
    """
    folder = naming_file.parent if naming_file else Path()
    for base in (folder, folder.absolute().parent, Path()):
        if any(os.path.isfile(base / name) for name in names[:20] if media_kind(name)):  # noqa: PTH113 (never raises)
            return [base / name if (base / name).is_file() else None for name in names]
    if naming_file is None:
        return [None] * len(names)
    words = set(re.findall(r"[a-z]+", naming_file.name.lower().partition(".")[0]))
    beside = [path for path in [*folder.glob("*/"), *folder.glob("*/*/")][:500] if path.is_dir()]
    for likely in (
        [path for path in beside if words & set(re.findall(r"[a-z]+", path.name.lower()))],
        [path for path in beside if _MEDIA_FOLDER.search(path.name)],
        [path for path in beside if media_kind(names[0]) and os.path.isfile(path / names[0])],  # noqa: PTH113
    ):
        index: dict[str, set[Path]] = {}
        for base in likely:
            for found in filter(media_kind, walk(base)):
                for key in (found, found.rpartition(".")[0], Path(found).name, Path(found).stem):
                    index.setdefault(key, set()).add(base / found)
        if twice := next((name for name in names if len(index.get(name, ())) > 1), None):
            raise InputError(
                f"{naming_file} names {twice!r}, which could be {listed(sorted(index[twice]))}. Give paths."
            )
        if any(name in index for name in names):
            return [min(index[name]) if name in index else None for name in names]
    return [None] * len(names)
