"""Progress bars with time left. They draw on a terminal and stay quiet in a pipe."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(description: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar."""
    if not (sys.stderr and sys.stderr.isatty()) or os.environ.get("RANK", "0") != "0" or total - done <= 1:
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, "left", console=Console(stderr=True), transient=True, refresh_per_second=4) as bars:
        task = bars.add_task(description, total=total, completed=done)
        yield lambda amount: bars.advance(task, amount)
