"""What to do next, with the command to paste."""

import shlex
from collections.abc import Mapping
from typing import Any

from acclimate.runtime.errors import listed

Step = tuple[str, str]
"""In words, and as a command where there is one."""


def command(*words: object) -> str:
    return shlex.join(["acclimate", *map(str, words)])


def as_argument(path: object) -> str:
    """A path that starts with a hyphen would be taken for an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def next_steps(summary: Mapping[str, Any], folder: object, target: object) -> list[Step]:
    """`target` is the path of the target's rows."""
    folder, target = as_argument(folder), as_argument(target)
    steps = []
    if lost := [column["name"] for column in summary["columns"] if column["lost"]]:
        steps.append((f"Restore {listed(lost)} in the target, spelt as in the source, and fit again.", ""))
    if summary.get("unknown_share"):
        naming = command("predict", folder, target, "--unknown", "unknown", "--out", "with-unknown.csv")
        steps.append(("Set apart the rows that fit no class.", naming))
    amounts = summary["metric"] == "rmse"
    count = 10 if amounts else 50
    improve = (
        f"Improve it: label {count} rows, and then adapt.",
        command("suggest", folder, target, "--n", count, "--out", "to-label.csv"),
    )
    measure = (
        "Measure it: label 100 rows, and then audit.",
        command("suggest", folder, target, "--n", 100, "--purpose", "audit", "--out", "to-audit.csv"),
    )
    steps += [improve, measure] if amounts or summary["estimated_accuracy"] < 0.9 else [measure, improve]
    return [*steps, ("Watch each new batch for drift.", command("check", folder, "NEW_DATA"))]


def steps_after_drift(folder: object, batch: object) -> list[Step]:
    folder, batch = as_argument(folder), as_argument(batch)
    adapting = command("adapt", folder, "--target", batch, "--out", "adapted")
    return [("Unless the drift is a mistake in the data, adapt to it.", adapting)]


def step_after_labelling(folder: object, batch: object, sheet: object, purpose: str) -> Step:
    folder, batch, sheet = map(as_argument, (folder, batch, sheet))
    if purpose == "audit":
        return "Measure the model.", command("audit", folder, batch, "--labels", sheet)
    return "Let the model learn from them.", command(
        "adapt", folder, "--target", batch, "--labels", sheet, "--out", "taught"
    )
