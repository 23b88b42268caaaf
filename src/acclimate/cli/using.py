"""The commands that use a saved model as it is."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from acclimate.cli import options, printing
from acclimate.cli.app import app, loaded


@app.command()
def predict(
    folder: options.ModelFolder,
    data: options.Input,
    out: Annotated[Path, Option(metavar="FILE.csv", help="Where to write the predictions.")],
    proba: Annotated[bool, Option("--proba", help="Add a column of probabilities for each class.")] = False,
    unknown: Annotated[str | None, Option(metavar="NAME", help="The name for rows that fit no class.")] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace FILE even if it does not hold predictions.")
    ] = False,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    sheet: options.Sheet = None,
) -> None:
    """Predict new data with a saved model, and warn if it has drifted far.

    \b
    Examples:
      acclimate predict run march.csv --out predictions.csv
      acclimate predict run photos/ --unknown other --out predictions.csv
    """
    count = loaded(locals()).predict_to_file(data, out, proba=proba, unknown=unknown, overwrite=overwrite)
    printing.show(f"Wrote {count:,} predictions to {out}.")


@app.command()
def evaluate(
    folder: options.ModelFolder,
    data: Annotated[Path, Argument(metavar="LABELLED_INPUT", help="Data with labels to score against.")],
    as_json: options.AsJson = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write the model's report with these scores added.")
    ] = None,
    label: options.Label = None,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
    sheet: options.Sheet = None,
) -> None:
    """Score a saved model against labels.

    \b
    Example:
      acclimate evaluate run labelled.csv --report scored.html
    """
    model = loaded(locals())
    from acclimate.report import check_replaceable, write_evaluation

    if report:
        check_replaceable(report)
    result = model.evaluate(data)
    if report:
        write_evaluation(result, data.name, folder / "report.html", report)
    if as_json:
        typer.echo(json.dumps(result))
    else:
        printing.show_evaluation(result)


@app.command()
def export(
    folder: options.ModelFolder,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="Where to write it.")],
    overwrite: options.OverwriteFile = False,
) -> None:
    """Write a saved model as ONNX, checked against our own outputs.

    \b
    Example:
      acclimate export run --out model.onnx
    """
    difference = loaded(locals()).export(out, overwrite=overwrite)
    printing.show(f"Wrote {out}. In onnxruntime its outputs are within {difference:.1g} of ours.")


@app.command()
def cache(clear: Annotated[bool, Option("--clear", help="Delete the cached features.")] = False) -> None:
    """Show or clear the cache of encoded features. ACCLIMATE_CACHE moves it.

    \b
    Example:
      acclimate cache --clear
    """
    from acclimate.runtime.cache import FeatureCache, cache_folder

    caches = FeatureCache.all()
    printing.show(f"{cache_folder()} holds features from {len(caches)} encoders.")
    for each in caches:
        size = each.path.stat().st_size
        printing.show(f"  {each.path.name}: {len(each):,} inputs, {size / 1e6:.1f} MB")
        if clear:
            each.clear()
    if clear:
        typer.echo("Cleared.")
