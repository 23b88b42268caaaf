"""What the commands print."""

import re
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


def _shifted_columns(columns: list[dict[str, Any]]) -> list[str]:
    return (
        [f"Columns that shifted most: {listed((column['name'] for column in columns), 5).removesuffix(', ...')}."]
        if columns
        else []
    )


def show_fit(summary: dict[str, Any], out: Path) -> None:
    low, high = summary["estimated_accuracy_range"]
    shares = sorted(summary["target_shares"].items(), key=lambda item: -item[1])
    show(
        f"Read {sum(summary['source_rows']):,} source rows in {len(summary['classes'])} classes and "
        f"{summary['target_rows']:,} target rows: {summary['data']}.",
        *summary["notes"],
        "",
        summary["verdict"],
        summary["reason"],
        f"Estimated {'balanced ' * (summary['metric'] == 'balanced')}accuracy on the target: "
        f"{summary['estimated_accuracy']:.0%} (likely {low:.0%} to {high:.0%}). "
        f"Source-only: {summary['source_only_estimated_accuracy']:.0%}.",
        summary["shift"]["description"],
        *_shifted_columns(summary["columns"]),
        "Estimated class proportions: "
        + ", ".join(f"{name} {share:.0%}" for name, share in shares[:6])
        + (", ..." if len(shares) > 6 else "."),
        *(f"Warning: {sentence}" for sentence in summary["warnings"]),
        "",
        f"Wrote the model, predictions.csv, summary.json and report.html to {out}.",
    )


def show_evaluation(result: dict[str, Any]) -> None:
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

        columns = ["method", "accuracy", "std", "gain", "balanced_accuracy", "seconds"]
        typer.echo(csv_bytes([columns, *([as_cell(row[name]) for name in columns] for row in rows)]).decode(), nl=False)
        return
    cells = [
        [
            row["method"],
            f"{100 * row['accuracy']:.1f} ± {100 * row['std']:.1f}",
            f"{100 * row['gain']:+.1f}",
            f"{row['seconds']:.1f}",
        ]
        for row in rows
    ]
    show(*_table([["method", "accuracy %", "gain", "seconds"], *cells]))
