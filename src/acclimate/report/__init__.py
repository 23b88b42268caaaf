"""Offline pages, each one file: a run's report, a check over time, and a page to label on."""

import re
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from acclimate.assessment.advice import Step
from acclimate.readers.data import Data
from acclimate.report import charts
from acclimate.report.examples import examples, preview
from acclimate.report.findings import Findings
from acclimate.runtime.errors import InputError
from acclimate.runtime.files import check_writable, write_files

_GENERATOR = b'<meta name="generator" content="acclimate">'
_EVALUATION = re.compile(rb"<!-- evaluation -->.*<!-- /evaluation -->", re.DOTALL)


def _render(template: str, **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("acclimate.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = lambda share, digits=0: f"{share:.{digits}%}"
    environment.filters["amount"] = lambda value: f"{float(f'{value:.3g}'):,.10g}"
    return environment.get_template(template).render(**values).encode(errors="backslashreplace")


def render_report(
    summary: dict[str, Any], findings: Findings, target: Data, text_columns: list[str], steps: list[Step]
) -> bytes:
    amounts = summary["metric"] == "rmse"
    return _render(
        "regression.html" if amounts else "classification.html",
        summary=summary,
        maps=charts.feature_maps(findings, findings.names),
        shares=None if amounts else charts.share_bars(summary["source_shares"], summary["target_shares"]),
        curves=charts.loss_curves(findings.histories),
        confusion=charts.learned_confusion(findings.trust, findings.names),
        steps=steps,
        examples=examples(findings, target, text_columns),
    )


def render_labelling_page(
    batch: Data, rows: np.ndarray, cells: list[list[str]], classes: list[str], name: str
) -> bytes:
    """`cells` are those of the CSV called `name`, which the page saves again with its labels."""
    items = [preview(batch.inputs, int(row), in_full=True) for row in rows]
    return _render("labelling.html", work={"items": items, "cells": cells, "classes": classes, "name": name})


def check_replaceable(out: Path) -> None:
    check_writable(out.parent)
    if out.is_file() and _GENERATOR not in out.read_bytes():
        raise InputError(f"{out} is not a report of acclimate's, and will not be replaced. Choose another name.")


def write_evaluation(result: dict[str, Any], data_name: str, report: Path, out: Path) -> None:
    """Write `report`, or a bare page if there is none, to `out` with a section of true scores in it."""
    matrix = charts.true_confusion(result) if "confusion" in result else None
    section = _render("evaluation.html", result=result, data_name=data_name, matrix=matrix)
    page = report.read_bytes() if report.is_file() else _render("page.html")
    write_files(out.parent, {out.name: [_EVALUATION.sub(lambda _: section, page)]})


def write_check(result: dict[str, Any], data_name: str, floor: float | None, steps: list[Step], out: Path) -> None:
    name = "rmse" if "estimated_rmse" in result else "accuracy"
    parts = result.get("groups") or [result | {"group": data_name}]
    chart = charts.estimates_over_time(parts, name, floor)
    page = _render("check.html", result=result, parts=parts, name=name, chart=chart, data_name=data_name, steps=steps)
    write_files(out.parent, {out.name: [page]})
