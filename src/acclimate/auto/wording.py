"""A run's result in plain words."""

import re
from typing import Any

import numpy as np

from acclimate.auto import trust
from acclimate.auto.choice import Choice, collapsed
from acclimate.auto.trained import Trained

NO_TARGET = "No target was given, so nothing was adapted and the estimate is for the source."


def reason_for(automatic: bool, trained: list[Trained], chosen: list[int], choice: Choice) -> str:
    candidates = [trained[index].candidate for index in chosen]
    if not automatic:
        return f"Trained {candidates[0].name}."
    if chosen == [0]:
        return f"Kept source-only, because {choice.reason}."
    methods = dict.fromkeys(re.sub(r":[^+]*", "", candidate.method_name) for candidate in candidates)
    return f"Averaged {len(chosen)} of {len(trained)} candidates ({', '.join(methods)}), because {choice.reason}."


def verdict_for(summary: dict[str, Any]) -> str:
    if summary["candidates"][0]["chosen"]:
        return "This model is not adapted."
    gain = summary["estimated_accuracy"] - summary["source_only_estimated_accuracy"]
    if abs(gain) < 0.015:
        return "Adapting probably made little difference."
    return f"Adapting probably {'helped' if gain > 0 else 'hurt'}, by about {100 * abs(gain):.0f} points."


def warnings_for(
    summary: dict[str, Any],
    trained: list[Trained],
    chosen: list[int],
    final: np.ndarray,
    sound: list[np.ndarray],
    unadapted: np.ndarray,
) -> list[str]:
    found = [
        f"Training {each.candidate.name} diverged: its {each.history.diverged} loss stopped being finite. "
        f"It was stopped, and put back to its last good state, at step {each.history.done}."
        for each in trained
        if each.history.diverged
    ]
    if collapsed(final):
        shares = summary["target_shares"]
        found.append(
            f"The predictions collapsed to one class: nearly every row is given {max(shares, key=shares.get)!r}. "
            "Unless the target really is like that, do not use them."
        )
    elif fallen := [row["name"] for row in summary["candidates"][1:] if row["fault"] == "collapsed"]:
        found.append(f"{len(fallen)} of the candidates collapsed to one class, and were left out.")
    if all(trust.saturated(trained[index].history.losses) for index in chosen):
        found.append(
            "The discriminator saturated: it still tells the domains apart almost perfectly, so they were not aligned."
        )
    if len(sound) > 1 and (share := trust.disagreement(sound)) > 0.1:
        found.append(
            f"The candidates disagree: each departs from their average on about {share:.0%} of the target's rows."
        )
    if trust.unfamiliar(unadapted, summary["held_out_source_accuracy"]):
        found.append(
            "Even when aligned, much of the target looks like no class of the source. The estimate may be far too high."
        )
    if summary["shift"]["class_share_distance"] > 0.25:
        found.append(
            "The target's class shares seem far from the source's. That may be real, "
            "or some classes may be mistaken for others."
        )
    if summary["estimated_accuracy"] < max(summary["source_shares"].values()) + 0.05 < 0.95:
        found.append("The estimated accuracy is little better than always guessing the source's commonest class.")
    if len(final) < 50:
        found.append(f"The target has only {len(final)} rows, so every estimate here is rough.")
    return found
