"""Finding image files: in folders, and in `path label` lists."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from acclimate.readers.data import Data, ImageFiles
from acclimate.readers.delimited import text_lines
from acclimate.readers.labels import labels_from_text
from acclimate.runtime.errors import InputError, listed

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".ppm", ".pgm")
_UNREADABLE_SUFFIXES = (".heic", ".heif", ".cr2", ".nef", ".arw", ".dng", ".dcm")
_LITTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir")
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}
_LIST_LINE = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))(?:\s+(.+))?", re.IGNORECASE)


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def read_folder(root: Path, *, labelled: bool) -> Data:
    """Every image below `root`, sorted by path. With labels, the first folder below it names the class."""
    names = sorted(_walk(root, "", frozenset()))
    if unreadable := [name for name in names if name.lower().endswith(_UNREADABLE_SUFFIXES)]:
        raise InputError(f"{root} holds images that cannot be read: {listed(unreadable)}. Convert them to JPEG or PNG.")
    images = [name for name in names if is_image_name(name)]
    others = [name for name in names if not is_image_name(name)]
    if not images:
        raise InputError(
            f"{root} holds no images." + (f" To use {listed(others, 3)}, name the file." if others else "")
        )
    notes = [f"Passed over {len(others)} files in {root} that are not images: {listed(others, 3)}."] if others else []
    labels = _folder_labels(root, images) if labelled else None
    return Data(ImageFiles([str(root / name) for name in images]), labels, images, notes)


def _walk(folder: Path, prefix: str, ancestors: frozenset[Path]) -> Iterator[str]:
    if (real := folder.resolve()) in ancestors:  # a link back up the tree
        return
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not entry.name.startswith(".") and entry.name.lower() not in _LITTER]
    for entry in visible:
        if entry.is_dir():
            yield from _walk(Path(entry.path), f"{prefix}{entry.name}/", ancestors | {real})
        else:
            yield prefix + entry.name


def _folder_labels(root: Path, images: list[str]) -> np.ndarray:
    parts = [name.split("/") for name in images]
    if all(len(part) > 2 and part[0].lower() == "images" for part in parts):  # Office-31's <domain>/images/<class>
        root, parts = root / parts[0][0], [part[1:] for part in parts]
    if loose := [part[0] for part in parts if len(part) == 1]:
        raise InputError(f"Labelled images go in one folder per class, but {root} itself holds {listed(loose, 3)}.")
    tops = sorted({part[0] for part in parts})
    if all(len(part) > 2 for part in parts) and (len(tops) == 1 or _SPLITS.issuperset(map(str.lower, tops))):
        likely = next((top for top in tops if top.lower().startswith("train")), tops[0])
        raise InputError(f"{root} holds {listed(tops)}, not one folder per class. Did you mean {root / likely}?")
    return labels_from_text([part[0] for part in parts])


def is_image_list(path: Path, encoding: str | None) -> bool:
    first = next((line.strip() for line in text_lines(path, encoding) if line.strip() and line[0] != "#"), "")
    return _LIST_LINE.fullmatch(first) is not None


def read_image_list(path: Path, encoding: str | None, *, labelled: bool) -> Data:
    """Lines of `path label`, or of paths alone."""
    names, labels = [], []
    for number, line in enumerate(text_lines(path, encoding), 1):
        if not line.strip() or line[0] == "#":
            continue
        match = _LIST_LINE.fullmatch(line.strip())
        if match is None or (labelled and match[2] is None):
            raise InputError(f"{path}, line {number}: expected an image's path and its label, not {line.strip()!r}.")
        names.append(match[1])
        labels.append(match[2])
    return Data(locate_images(names, path.parent, str(path)), labels_from_text(labels) if labelled else None, names)


def base_of(name: str, folder: Path) -> Path | None:
    """Paths start at the naming file's folder, its parent (as TLlib's lists do) or the working folder."""
    return next((base for base in (folder, folder.absolute().parent, Path()) if (base / name).is_file()), None)


def locate_images(names: list[str], folder: Path, origin: str) -> ImageFiles:
    names = [name.replace("\\", "/") for name in names]
    base = base_of(names[0], folder) or folder
    paths = [base / name for name in names]
    if missing := [path for path in paths if not path.is_file()]:
        raise InputError(f"{origin} names {len(missing)} images that do not exist: {listed(missing, 3)}.")
    return ImageFiles([str(path) for path in paths])
