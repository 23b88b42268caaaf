"""What to do next, given a summary."""

from collections.abc import Mapping
from typing import Any

from acclimate.runtime.errors import listed


def next_steps(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Each step in words, and its command if it has one."""
    steps = []
    if lost := [column["name"] for column in summary["columns"] if column["lost"]]:
        steps.append((f"Restore {listed(lost)} in the target, spelt as in the source, and fit again.", ""))
    steps.append(("Label a hundred random target rows, to measure the accuracy.", "acclimate evaluate DIR LABELLED"))
    return steps
