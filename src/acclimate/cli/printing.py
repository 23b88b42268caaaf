"""What the commands print."""

import logging
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import typer

from acclimate.runtime.errors import listed

_MOST_CLASSES_IN_MATRIX = 12


def printable(text: str) -> str:
    """Names from users' files may hold control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: ascii(match[0])[1:-1], text)


def show(*lines: str) -> None:
    typer.echo(printable("\n".join(lines)))


def _table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells]


class Notes(logging.Handler):
    """Prints the library's notes, apart from any JSON."""

    def emit(self, record: logging.LogRecord) -> None:
        typer.echo(printable(record.getMessage()), err="--json" in sys.argv or "--csv" in sys.argv)


def show_warning(message: Warning | str, *where: Any, **more: Any) -> None:
    typer.echo(printable(f"Warning: {message}"), err=True)


def _amount(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def _estimate(facts: dict[str, Any]) -> str:
    name, written = ("rmse", _amount) if "estimated_rmse" in facts else ("accuracy", "{:.0%}".format)
    low, high = map(written, facts[f"estimated_{name}_range"])
    return f"{written(facts[f'estimated_{name}'])} (likely {low} to {high})"


def _names(columns: list[dict[str, Any]], most: int) -> str:
    return listed((column["name"] for column in columns), most).removesuffix(", ...")


def show_steps(steps: Sequence[tuple[str, str]]) -> None:
    if steps:
        show("", "Next:", *(f"  {words}" + f"\n    {command}" * bool(command) for words, command in steps))


def show_fit(summary: dict[str, Any], out: Path, steps: Sequence[tuple[str, str]]) -> None:
    if summary["metric"] == "rmse":
        classes, outcome = "", summary["outcome"]
        estimate = f"Estimated RMSE on the target: {_estimate(summary)}. "
        estimate += f"On the source: {_amount(summary['held_out_source_rmse'])}."
        expected = f"Mean prediction: {_amount(outcome['predicted_mean'])}. "
        expected += f"The source's mean: {_amount(outcome['source_mean'])}."
    else:
        classes, shares = (
            f" in {len(summary['classes'])} classes",
            sorted(summary["target_shares"].items(), key=lambda item: -item[1]),
        )
        estimate = (
            f"Estimated {'balanced ' * (summary['metric'] == 'balanced')}accuracy on the target: {_estimate(summary)}. "
            f"Source-only: {summary['source_only_estimated_accuracy']:.0%}."
        )
        expected = "Estimated class proportions: " + ", ".join(f"{name} {share:.0%}" for name, share in shares[:6])
        expected += ", ..." if len(shares) > 6 else "."
    show(
        f"{sum(summary['source_rows']):,} source rows{classes} and {summary['target_rows']:,} target rows: "
        f"{summary['data']}.",
        *summary["notes"],
        "",
        summary["verdict"],
        summary["reason"],
        estimate,
        summary["shift"]["description"],
        *[f"Columns that shifted most: {_names(summary['columns'], 5)}."] * bool(summary["columns"]),
        expected,
        *(f"Warning: {sentence}" for sentence in summary["warnings"]),
        "",
        f"Wrote the model, predictions.csv, summary.json and report.html to {out}.",
    )
    show_steps(steps)


def show_check(result: dict[str, Any], steps: Sequence[tuple[str, str]]) -> None:
    show(
        *result["notes"],
        f"{'Drift' if result['drifted'] else 'No drift'} in {result['n']:,} rows.",
        f"Estimated {'RMSE' if 'estimated_rmse' in result else 'accuracy'}: {_estimate(result)}.",
        *(f"Warning: {sentence}" for sentence in result["warnings"]),
    )
    if result["columns"]:
        show(
            "",
            *_table(
                [
                    ["column", "distance"],
                    *([each["name"], f"{each['distance']:.2f}"] for each in result["columns"][:10]),
                ]
            ),
        )
    if groups := result.get("groups"):
        drift = [_names(part["columns"], 3) or "yes" if part["drifted"] else "no" for part in groups]
        cells = [[part["group"], part["n"], _estimate(part), words] for part, words in zip(groups, drift, strict=True)]
        show("", *_table([["part", "rows", "estimate", "drift"], *cells]))
    show_steps(steps)


def show_audit(result: dict[str, Any]) -> None:
    name, title, written = ("rmse", "RMSE", _amount) if "rmse" in result else ("accuracy", "Accuracy", "{:.1%}".format)
    low, high = map(written, result["interval"])
    show(
        f"{title} {written(result[name])} (95% interval {low} to {high}), from {result['n']:,} labels.",
        f"{result['verdict']} Source-only: {written(result[f'source_only_{name}'])}.",
        *result["notes"],
    )


def show_evaluation(result: dict[str, Any]) -> None:
    if "rmse" in result:
        show(
            *result["notes"],
            f"RMSE {_amount(result['rmse'])}, on {result['n']:,} rows. Always guessing their mean gives "
            f"{_amount(result['deviation'])}.",
            f"Mean absolute error {_amount(result['mae'])}, bias {_amount(result['bias'])}. The 90% intervals held "
            f"{result['interval_coverage']:.0%}.",
        )
        return
    low, high = result["accuracy_interval"]
    show(
        *result["notes"],
        f"Accuracy {result['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%}), on {result['n']:,} rows. "
        f"Always guessing the commonest class gives {result['majority_class_accuracy']:.1%}.",
        f"Macro F1 {result['macro_f1']:.1%}, balanced accuracy {result['balanced_accuracy']:.1%}, Brier score "
        f"{result['brier']:.3f}.",
    )
    if result["roc_auc"] is not None:
        show(f"ROC AUC {result['roc_auc']:.3f}, average precision {result['average_precision']:.3f}.")
    if result["unknown_labels"]:
        show(
            f"The model lacks these classes, so their rows count as errors: {', '.join(result['unknown_labels'][:20])}."
        )
    classes, confusion = result["per_class"], result["confusion"]
    figures = [
        [name, row["n"], *(f"{row[key]:.1%}" for key in ("precision", "recall", "f1"))] for name, row in classes.items()
    ]
    show("", *_table([["class", "rows", "precision", "recall", "F1"], *figures]), "")
    if len(classes) <= _MOST_CLASSES_IN_MATRIX:
        counts = [[truth, *(row.get(name, 0) for name in classes)] for truth, row in confusion.items()]
        show(*_table([["true \\ predicted", *classes], *counts]))
    else:
        from acclimate.assessment.metrics import mistakes

        show(
            "The commonest confusions:",
            *_table([["true", "predicted", "rows"], *sorted(mistakes(confusion), key=lambda error: -error[2])[:10]]),
        )


def show_comparison(rows: list[dict[str, Any]], as_csv: bool) -> None:
    if as_csv:
        from acclimate.storage.predictions import as_cell, csv_bytes

        columns = [name for name, value in rows[0].items() if not isinstance(value, list)]
        typer.echo(csv_bytes([columns, *([as_cell(row[name]) for name in columns] for row in rows)]).decode(), nl=False)
        return
    name, scale, form = ("rmse", 1, ".4g") if "rmse" in rows[0] else ("accuracy", 100, ".1f")
    first = [key for key in ("target", "method") if key in rows[0]]
    cells = [
        [
            *(row[key] for key in first),
            f"{scale * row[name]:{form}} ± {scale * row['std']:{form}}",
            f"{scale * row['gain']:+{form}}",
            f"{row['seconds']:.1f}",
        ]
        for row in rows
    ]
    show(*_table([[*first, "RMSE" if name == "rmse" else "accuracy %", "gain", "seconds"], *cells]))
