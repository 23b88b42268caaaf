"""Folders of images, sounds or Parquet parts, and `path label` lists."""

import re
from itertools import chain
from pathlib import Path

import numpy as np

from acclimate.readers.cells import as_text
from acclimate.readers.data import Data, Table, TableOptions, name_key
from acclimate.readers.delimited import text_lines
from acclimate.readers.labels import labels_from_text
from acclimate.readers.media import SUFFIXES, from_column, locate, media_kind, of_one_kind, walk
from acclimate.readers.tables import read_table
from acclimate.runtime.errors import InputError, listed

_UNREADABLE_SUFFIXES = (".heic", ".heif", ".cr2", ".nef", ".arw", ".dng", ".dcm", ".m4a", ".aac", ".wma")
_SPLIT = re.compile(
    r"(.*[-_ ])?(train|training|test|testing|val|valid|validation|dev|eval)([-_ ]?(set|data|images|\d+))?"
)
_ENDINGS = "|".join(map(re.escape, chain(*SUFFIXES.values())))
_LIST_LINE = re.compile(rf"(.+?(?:{_ENDINGS}))(?:\s+(.+))?", re.IGNORECASE)


def read_folder(root: Path, options: TableOptions, *, labelled: bool) -> Data:
    """Every image or sound below `root`, by path. Labels come from a metadata file, or else from the first folder."""
    names = sorted(walk(root))
    if unreadable := [name for name in names if name.lower().endswith(_UNREADABLE_SUFFIXES)]:
        raise InputError(f"{root} holds files that cannot be read: {listed(unreadable)}. Convert them to PNG or WAV.")
    media = [name for name in names if media_kind(name)]
    others = [name for name in names if not media_kind(name) and not Path(name).name.startswith(("_", "metadata."))]
    if not media and others and all(name.lower().endswith((".parquet", ".pq")) for name in others):
        _refuse_splits(root, [re.split(r"[/.]|-\d", name)[0] for name in others])
        return read_table(root, ".parquet", options)
    if not media:
        remedy = f" To use {listed(others, 3)}, name the file." if others else ""
        raise InputError(f"{root} holds no images, sounds or Parquet parts.{remedy}")
    notes = [f"Passed over {len(others)} other files in {root}: {listed(others, 3)}."] if others else []
    if labelled and (described := _read_metadata(root, names, options, media)):
        return described
    files = of_one_kind([str(root / name) for name in media], str(root))
    return Data(files, _folder_labels(root, media) if labelled else None, media, notes)


def _read_metadata(root: Path, names: list[str], options: TableOptions, media: list[str]) -> Data | None:
    """Hugging Face's layout: a table with `file_name` and a label."""
    name = next((name for name in names if name.lower() in ("metadata.csv", "metadata.jsonl")), None)
    if name is None:
        return None
    data = read_table(root / name, Path(name).suffix.lower(), options)
    table = data.inputs
    assert isinstance(table, Table)
    paths = next((column for column, cells in table.columns.items() if media_kind(as_text(cells[:1])[0].as_py())), None)
    rest = [column for column in table.columns if column != paths]
    usual = [column for column in rest if name_key(column) in ("label", "labels", "class", "category", "target")]
    if not (options.label or usual) and all("/" in each for each in media):  # captions, say, beside class folders
        return None
    label = table.require([options.label]) if options.label else usual or rest
    if paths is None or len(label) != 1:
        raise InputError(f"Which column of {table.origin} is the label? Name it with --label, beside a file_name.")
    files, ids = from_column(table, paths)
    notes = [f"Took the labels from the column {label[0]!r} of {table.origin}."]
    notes += [f"Left out {len(media) - len(files)} files that it does not list."] * (len(media) > len(files))
    return Data(files, labels_from_text(as_text(table.columns[label[0]]).to_numpy()), ids, data.notes + notes)


def _folder_labels(root: Path, media: list[str]) -> np.ndarray:
    parts = [name.split("/") for name in media]
    if all(len(part) > 2 and part[0].lower() == "images" for part in parts):  # Office-31's <domain>/images/<class>
        root, parts = root / parts[0][0], [part[1:] for part in parts]
    if loose := [part[0] for part in parts if len(part) == 1]:
        raise InputError(f"Labelled files go in one folder per class, but {root} itself holds {listed(loose, 3)}.")
    tops = sorted({part[0] for part in parts})
    _refuse_splits(root, tops)
    if len(tops) == 1 and all(len(part) > 2 for part in parts):
        raise InputError(f"{root} holds {listed(tops)}, not one folder per class. Did you mean {root / tops[0]}?")
    return labels_from_text([part[0] for part in parts])


def _refuse_splits(root: Path, tops: list[str]) -> None:
    """A train among buses is a class. Beside a test, it is not."""
    splits = sorted({top for top in tops if _SPLIT.fullmatch(top.lower())}, key=lambda top: "train" not in top.lower())
    if len(splits) > 1:
        raise InputError(
            f"{root} holds the splits {listed(splits)}. Give one of them. Did you mean {root / splits[0]}?"
        )


def read_list(path: Path, options: TableOptions, *, labelled: bool) -> Data | None:
    """Lines of `path label`, or of paths alone. None if the file does not start as such a list."""
    (lines, notes), names, labels = text_lines(path, options.encoding), list[str](), []
    for number, line in enumerate(lines, 1):
        if not line.strip() or line[0] == "#":
            continue
        match = _LIST_LINE.fullmatch(line.strip())
        if match is None and not names:
            return None
        if match is None or (labelled and match[2] is None):
            raise InputError(f"{path}, line {number}: expected a file's path and its label, not {line.strip()!r}.")
        names.append(match[1])
        labels.append(match[2])
    if not names:
        return None
    return Data(locate(names, path, str(path)), labels_from_text(labels) if labelled else None, names, notes)
