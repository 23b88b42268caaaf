"""A file that says in words what each class is."""

import json
import re
from pathlib import Path

import numpy as np

from acclimate.readers.delimited import text_lines
from acclimate.runtime.errors import InputError


def read_class_names(path: Path, classes: np.ndarray) -> dict[str, str] | list[str]:
    """JSON, lines of a label and its name, or a name a line in the sorted order of the classes."""
    if not path.is_file():
        raise InputError(f"{path} does not exist. Give a file of class names, or off.")
    lines = [line.strip() for line in text_lines(path, None)[0] if line.strip()]
    if path.suffix.lower() == ".json":
        try:
            return json.loads("\n".join(lines))
        except ValueError as error:
            raise InputError(f"{path} is not JSON: {error}.") from error
    labels = set(map(str, classes))
    for mark in (r"\s*[,;:=\t]\s*", r"\s+"):
        pairs = [[part.strip('"') for part in re.split(mark, line, maxsplit=1)] for line in lines]
        named = {pair[0]: pair[1] for pair in pairs if len(pair) == 2 and pair[0] in labels}
        if named and len(named) >= len(lines) - 1:  # one line may be a header
            return named
    return lines
