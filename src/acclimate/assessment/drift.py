"""Which columns of a batch differ from a reference, and which are lost."""

from collections.abc import Sequence
from typing import TypedDict

from acclimate.profiles.marginals import ColumnShifts

_LOST_FROM = 0.25


class ColumnDrift(TypedDict):
    name: str
    distance: float
    lost: float


def drifted_columns(shifts: ColumnShifts, names: Sequence[str]) -> list[ColumnDrift]:
    """Those that drifted beyond chance, largest first. `names` are the last columns', and a date's are several."""
    found: dict[str, ColumnDrift] = {}
    for column, name in enumerate(names, len(shifts.distance) - len(names)):
        lost = float(shifts.lost[column]) if is_lost(shifts, column) else 0.0
        if (shifts.drifted[column] or lost) and shifts.distance[column] > (
            found[name]["distance"] if name in found else 0
        ):
            found[name] = ColumnDrift(name=name, distance=float(shifts.distance[column]), lost=lost)
    return sorted(found.values(), key=lambda column: -column["distance"])


def is_lost(shifts: ColumnShifts, column: int) -> bool:
    return bool(shifts.lost[column] >= _LOST_FROM and (shifts.drifted[column] or shifts.lost[column] > 0.9))


def shift_size(shifts: ColumnShifts) -> float:
    return float(shifts.distance[shifts.drifted].mean()) if shifts.drifted.any() else 0.0
