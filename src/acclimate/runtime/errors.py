"""The error that users can act on, and the limits that raise it."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

MAX_CLASSES = 10_000
MAX_COLUMNS = 20_000
MAX_PIXELS = 80_000_000


class InputError(ValueError):
    """Something the user can fix. The message names the cause and, where there is one, the remedy.

    >>> try: load("no such folder")
    ... except InputError as error: print(error)
    """


class AcclimateWarning(UserWarning):
    """A reason to doubt a result. The command prints these, and Python passes them to `warnings.warn`.

    >>> warnings.simplefilter("error", AcclimateWarning)
    """


class Quoting(str):
    """A note that quotes the user's data. It is printed whole, and saved without the quotation."""

    def unquoted(self) -> str:
        return self.partition(", where")[0] + "."


def listed(items: Iterable[object], most: int = 6) -> str:
    """Quote the first few items for a message."""
    first = [repr(str(item)) for item in islice(items, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "")


def first_line(error: BaseException) -> str:
    """The gist of another library's error."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


@contextmanager
def quiet_logs() -> Iterator[None]:
    """Hold back other libraries' log messages below errors, which users can do nothing about."""
    previous = logging.root.manager.disable
    logging.disable(max(logging.WARNING, previous))
    try:
        yield
    finally:
        logging.disable(previous)
