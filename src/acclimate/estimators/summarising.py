"""Gathering a fit's summary from its parts."""

from typing import Any

import numpy as np

from acclimate import scores
from acclimate.assessment import summary as words
from acclimate.estimators.job import Job, Solution
from acclimate.estimators.plan import AUTO
from acclimate.learners.names import ByName
from acclimate.methods.registry import method_name
from acclimate.readers.data import Data
from acclimate.readers.domains import Domains, new_class_notes
from acclimate.training.trainer import Training


def summarise_fit(domains: Domains, job: Job[Any], solution: Solution, separability: float) -> dict[str, Any]:
    assert job.fit is not None
    plan, trainer, *_ = job.fit
    facts: dict[str, Any] = {
        "task": plan.task.kind,
        "method": method_name(plan.method),
        **_judgement(job, solution, domains.target, 0.5 if domains.target is None else separability),
        "data": plan.encoder.describe(),
        "source_rows": [len(labels) for labels in domains.labels],
        "steps": (plan.tuning or plan.recipe).steps,
        "batch_size": (plan.tuning or plan.recipe).batch_size,
        "seed": plan.seed,
        "notes": [*domains.notes, *_evidence_notes(job)],
    }
    facts["warnings"] = domains.warnings + _training_warnings(trainer.log, facts["chosen"]) + facts["warnings"]
    if domains.target is None:
        # Its rows stood in for the target, and models are surer of rows that they trained on.
        name = "rmse" if facts["metric"] == "rmse" else "accuracy"
        value = facts[f"held_out_source_{name}"]
        ends = np.array(facts[f"estimated_{name}_range"]) + value - facts[f"estimated_{name}"]
        facts |= {
            **dict.fromkeys([f"estimated_{name}", f"source_only_estimated_{name}"], value),
            f"estimated_{name}_range": ends.clip(0, np.inf if name == "rmse" else 1).tolist(),
            "warnings": domains.warnings + [words.NO_TARGET] * (plan.method == AUTO),
        }
    return facts


def summarise_adaptation(earlier: dict[str, Any], batch: Data, job: Job[Any], solution: Solution) -> dict[str, Any]:
    kept = {key: earlier[key] for key in ("task", "data", "source_rows", "steps", "batch_size", "seed")}
    notes = [*batch.notes, "Adapted from the saved source profile, without the source's rows."]
    if classes := earlier.get("classes"):
        n_known, now = len(job.source.model.profile.counts), job.task.classes
        notes += new_class_notes(now[n_known:])
        if dropped := [name for name in classes[n_known:] if name not in now.tolist()]:
            notes.append(f"Only earlier labels named {', '.join(map(str, dropped))}. Label some again to keep them.")
    # Without source rows to mix with the target's, the columns' own distances stand for how well the two can be told.
    separability = 0.5 + job.survey.distance / 2 * bool(job.survey.shift)
    return kept | {"method": AUTO, **_judgement(job, solution, batch, separability), "notes": notes}


def _judgement(job: Job[Any], solution: Solution, target: Data | None, separability: float) -> dict[str, Any]:
    facts: dict[str, Any] = {**solution.facts}
    shares = [np.array([*facts[key].values()]) for key in ("source_shares", "target_shares") if key in facts]
    warnings = words.lost_column_warnings(job.survey.columns)
    if facts.get("unknown_share") and target and solution.novelty:
        examples = clearest_unknown(solution.novelty.scores, job.sample.positions, target)
        warnings += words.unknown_warnings(facts["unknown_share"], examples)
    return facts | {
        "shift": words.describe_shift(separability, scores.share_distance(*shares) if shares else None),
        "columns": job.survey.columns,
        "target_rows": 0 if target is None else len(target.inputs),
        "warnings": warnings + facts["warnings"],
    }


def clearest_unknown(novelty: np.ndarray, positions: np.ndarray, batch: Data) -> list[str]:
    rows = positions[np.argsort(-novelty[: len(positions)], kind="stable")[:5]]
    return [f"row {row}" if batch.ids is None else batch.ids[row] for row in rows]


def _evidence_notes(job: Job[Any]) -> list[str]:
    notes = []
    if any(isinstance(part, ByName) for part in job.source.model.committee.modules()):
        notes.append("The classes' names agree with the source's labels, so they have a vote.")
    if rehearsal := job.source.rehearsal:
        notes.append(f"Left out {len(rehearsal.misses)} sources in turn, as evidence for the choice and the estimate.")
    return notes


def _training_warnings(trainings: dict[str, Training], chosen: list[str]) -> list[str]:
    histories = {name: training.history for name, training in trainings.items()}
    found = [
        f"Training {name} diverged: its {history.diverged} loss stopped being finite. "
        f"It was stopped, and put back to its last good state, at step {history.done}."
        for name, history in histories.items()
        if history.diverged
    ]
    # A discriminator that ends all but certain leaves the features no gradient.
    if all(name in histories and histories[name].losses.get("domain", [1])[-1] < 0.1 for name in chosen):
        found.append(
            "The discriminator saturated: it still tells the domains apart almost perfectly, so they were not aligned."
        )
    return found
