"""The commands that follow a fit: watching new data, labelling some of it, and measuring or improving the model."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from acclimate.assessment import advice
from acclimate.cli import options, printing
from acclimate.cli.app import app, loaded
from acclimate.runtime.errors import InputError

BELOW_THE_LIMIT = 3


@app.command()
def check(
    folder: options.ModelFolder,
    data: options.Input,
    by: Annotated[str | None, Option(metavar="COLUMN", help="A date or group column to split the rows by.")] = None,
    min_accuracy: Annotated[
        float | None,
        Option(min=0, max=1, metavar="X", help="Exit with status 3 if an estimate is below this fraction."),
    ] = None,
    max_rmse: Annotated[
        float | None, Option(min=0, metavar="X", help="The same for a regression, if above it.")
    ] = None,
    as_json: options.AsJson = False,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Draw the estimates, part by part.")] = None,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    sheet: options.Sheet = None,
) -> None:
    """Say whether new data has drifted, in which columns, and how accurate the model is likely to be on it.

    \b
    Examples:
      acclimate check run march.csv --min-accuracy 0.85
      acclimate check run this-year.csv --by date --report drift.html
    """
    model = loaded(locals())
    from acclimate.report import check_replaceable, write_check

    amounts = model.summary_["metric"] == "rmse"
    limit, misplaced = (max_rmse, min_accuracy) if amounts else (min_accuracy, max_rmse)
    if misplaced is not None:
        raise InputError(f"This model's limit is {'--max-rmse' if amounts else '--min-accuracy'}.")
    if report:
        check_replaceable(report)
    result = model.check(data, by=by)
    steps = advice.steps_after_drift(folder, data) if result["drifted"] else []
    if report:
        write_check(result, data.name, limit, steps, report)
    if as_json:
        typer.echo(json.dumps(result))
    else:
        printing.show_check(result, steps)
    for part in [result, *result.get("groups", [])] if limit is not None else []:
        if part["estimated_rmse"] > limit if amounts else part["estimated_accuracy"] < limit:
            raise typer.Exit(BELOW_THE_LIMIT)


@app.command()
def suggest(
    folder: options.ModelFolder,
    data: options.Input,
    out: Annotated[Path, Option(metavar="FILE.csv", help="Where to write the rows, with an empty label column.")],
    n: Annotated[int, Option("--n", "-n", min=1, metavar="N", help="How many rows.")] = 50,
    purpose: Annotated[
        str, Option(metavar="training|audit", help="To improve the model, or to measure it.")
    ] = "training",
    seed: options.Seed = 0,
    overwrite: options.OverwriteFile = False,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    sheet: options.Sheet = None,
) -> None:
    """Write the rows most worth labelling, to fill in with a spreadsheet, or on a page for images and sounds.

    \b
    Examples:
      acclimate suggest run new.csv --n 50 --out to-label.csv
      acclimate suggest run new.csv --n 100 --purpose audit --out to-audit.csv
    """
    sheet_file, *page = loaded(locals()).suggest_to_file(data, out, n, purpose, seed, overwrite=overwrite)
    printing.show(f"Wrote {sheet_file}. Fill in its label column, from the top down.")
    if page:
        printing.show(f"Or open {page[0]} in a browser, label by key press, and save the CSV over that file.")
    printing.show_steps([advice.step_after_labelling(folder, data, out, purpose)])


@app.command()
def audit(
    folder: options.ModelFolder,
    data: options.Input,
    labels: Annotated[Path, Option(metavar="FILE.csv", help="The filled-in file of suggest --purpose audit.")],
    as_json: options.AsJson = False,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    sheet: options.Sheet = None,
) -> None:
    """Measure the model on all of INPUT from a few labels, and say whether adapting beat source-only.

    \b
    Example:
      acclimate audit run new.csv --labels to-audit.csv
    """
    result = loaded(locals()).audit(data, labels=labels)
    if as_json:
        typer.echo(json.dumps(result))
    else:
        printing.show_audit(result)


@app.command()
def adapt(
    folder: options.ModelFolder,
    target: Annotated[Path, Option(help="The new unlabelled data.")],
    out: Annotated[Path, Option(metavar="DIR2", help="Where to write the new model, predictions and report.")],
    labels: Annotated[Path | None, Option(metavar="FILE.csv", help="The filled-in file of suggest.")] = None,
    overwrite: options.Overwrite = False,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    sheet: options.Sheet = None,
) -> None:
    """Make a model for a new target, or learn from a few labels, without the source data.

    \b
    Examples:
      acclimate adapt run --target march.csv --out march
      acclimate adapt run --target new.csv --labels to-label.csv --out taught
    """
    summary = loaded(locals()).adapt_to_folder(out, target, labels, overwrite=overwrite).summary_
    printing.show_fit(summary, out, advice.next_steps(summary, out, target))
