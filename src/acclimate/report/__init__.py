"""`report.html`: one offline file that leads with the verdict."""

import re
from pathlib import Path
from typing import Any

import jinja2

from acclimate.assessment.advice import next_steps
from acclimate.readers.data import Data
from acclimate.report import charts
from acclimate.report.examples import examples
from acclimate.report.findings import Findings
from acclimate.runtime.errors import InputError
from acclimate.runtime.files import write_files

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
    return environment.get_template(template).render(**values).encode(errors="backslashreplace")


def render_report(summary: dict[str, Any], findings: Findings, target: Data, text_columns: list[str]) -> bytes:
    names = [str(name) for name in summary["classes"]]
    return _render(
        "report.html",
        summary=summary,
        maps=charts.feature_maps(findings, names),
        shares=charts.share_bars(summary["source_shares"], summary["target_shares"]),
        curves=charts.loss_curves(findings.histories),
        confusion=charts.learned_confusion(findings.trust, names),
        steps=next_steps(summary),
        examples=examples(findings, names, target, text_columns),
    )


def write_evaluation(result: dict[str, Any], data_name: str, report: Path, out: Path) -> None:
    """Write `report`, or a bare page if there is none, to `out` with a section of true scores in it."""
    if out.is_file() and _GENERATOR not in out.read_bytes():
        raise InputError(f"{out} is not a report of acclimate's, and will not be replaced. Choose another name.")
    section = _render("evaluation.html", result=result, data_name=data_name, matrix=charts.true_confusion(result))
    page = report.read_bytes() if report.is_file() else _render("page.html")
    write_files(out.parent, {out.name: [_EVALUATION.sub(lambda _: section, page)]})
