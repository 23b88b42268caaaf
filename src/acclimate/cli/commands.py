"""Each command: its arguments, one call into the library, and what it prints."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from acclimate.cli import options, printing
from acclimate.runtime.errors import InputError

if TYPE_CHECKING:
    from acclimate.estimators import AdaptiveClassifier

app = typer.Typer(
    help="A classifier for your unlabelled data, learnt from labelled data from somewhere else.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _estimator(arguments: dict[str, Any]) -> "AdaptiveClassifier":
    """An estimator with each of a command's arguments that names one of its parameters."""
    from acclimate.estimators import AdaptiveClassifier
    from acclimate.methods.registry import parse_setting

    model = AdaptiveClassifier(random_state=arguments.get("seed", 0))
    arguments = {**arguments, "settings": dict(map(parse_setting, arguments["settings"] or [])) or None}
    return model.set_params(**{name: arguments[name] for name in model.get_params() if arguments.get(name) is not None})


def _loaded(folder: Path, device: str, **reading: str | None) -> "AdaptiveClassifier":
    from acclimate.estimators import load

    return load(folder, device=device).set_params(**{name: value for name, value in reading.items() if value})


def _require(*paths: Path | None) -> None:
    """Name a mistyped path before spending seconds on imports."""
    for path in paths:
        if path is not None and not path.expanduser().exists():
            raise InputError(f"{path} does not exist.")


@app.command()
def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write the results. By default, acclimate-demo.")
    ] = None,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Adapt a digit classifier to a poor camera, offline."""
    from acclimate.estimators.demo import STORY, run_demo

    typer.echo(STORY + "\n")
    out = out or Path("acclimate-demo")
    summary = run_demo(out, overwrite=overwrite, seed=seed)
    printing.show_fit(summary, out)
    typer.echo(
        f"\nTrue accuracy on the target: source-only {summary['source_only_accuracy']:.1%}, "
        f"adapted {summary['adapted_accuracy']:.1%}."
    )


@app.command()
def fit(
    sources: options.Sources,
    target: Annotated[Path, Option(help="Unlabelled data. Any labels in it are not read.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the model, predictions and report.")],
    label: options.Label = None,
    method: Annotated[
        str, Option(metavar="NAME", help="auto, source-only, alda, cdan-e, cdan-e+mcc, alda:threshold=0.9, ...")
    ] = "auto",
    metric: options.Metric = "accuracy",
    backbone: options.Backbone = "auto",
    finetune: options.Finetune = False,
    labelled_target: Annotated[
        Path | None, Option(help="A few labelled rows of the target, to learn from too.")
    ] = None,
    steps: options.Steps = None,
    batch_size: options.BatchSize = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    resume: Annotated[bool, Option("--resume", help="Finish an interrupted run in DIR.")] = False,
    overwrite: options.Overwrite = False,
    recipe: options.RecipeName = None,
    settings: options.Settings = None,
    id_column: options.IdColumn = None,
    ignore: options.Ignore = None,
    text: options.TextColumns = None,
    categorical: options.Categorical = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
) -> None:
    """Learn from a labelled source, and predict an unlabelled target.

    Both may be folders of images, lists of images, tables (CSV, Excel, Parquet, JSON Lines) or .npz arrays.
    """
    _require(*sources, target, labelled_target)
    model = _estimator(locals())
    try:
        model.fit_to_folder(out, sources, target, labelled_target=labelled_target, resume=resume, overwrite=overwrite)
    except KeyboardInterrupt:
        typer.echo("Interrupted. Add --resume to the same command to carry on.", err=True)
        raise typer.Exit(130) from None
    if os.environ.get("RANK", "0") == "0":
        printing.show_fit(model.summary_, out)


@app.command()
def predict(
    folder: options.ModelFolder,
    data: Annotated[Path, Argument(metavar="INPUT", help="Data of the kind that the model was fitted on.")],
    out: Annotated[Path, Option(metavar="FILE.csv", help="Where to write id,prediction,confidence.")],
    proba: Annotated[bool, Option("--proba", help="Add a column of probabilities for each class.")] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace FILE even if it does not hold predictions.")
    ] = False,
    device: options.Device = "auto",
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
) -> None:
    """Predict new data with a saved model."""
    _require(folder, data)
    model = _loaded(folder, device, encoding=encoding, decimal=decimal, date_order=date_order)
    printing.show(f"Wrote {model.predict_to_file(data, out, proba=proba, overwrite=overwrite):,} predictions to {out}.")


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
) -> None:
    """Score a saved model against labels."""
    _require(folder, data)
    result = _loaded(folder, device, label=label, encoding=encoding, decimal=decimal, date_order=date_order).evaluate(
        data
    )
    if report:
        from acclimate.report import write_evaluation

        write_evaluation(result, data.name, folder / "report.html", report)
    if as_json:
        typer.echo(json.dumps(result))
    else:
        printing.show_evaluation(result)


@app.command()
def compare(
    sources: options.Sources,
    target: Annotated[Path, Option(help="Labelled data. The labels only score the finished models.")],
    methods: Annotated[str, Option(metavar="A,B", help="The methods to run beside source-only.")] = "alda,cdan-e,auto",
    seeds: Annotated[int, Option(min=1, metavar="N", help="Runs of each method.")] = 3,
    label: options.Label = None,
    as_json: options.AsJson = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    metric: options.Metric = "accuracy",
    backbone: options.Backbone = "auto",
    finetune: options.Finetune = False,
    steps: options.Steps = None,
    batch_size: options.BatchSize = None,
    device: options.Device = "auto",
    recipe: options.RecipeName = None,
    settings: options.Settings = None,
    id_column: options.IdColumn = None,
    ignore: options.Ignore = None,
    text: options.TextColumns = None,
    categorical: options.Categorical = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    date_order: options.DateOrder = None,
) -> None:
    """Run methods × seeds on a labelled target, and print accuracy, gain over source-only and time."""
    _require(*sources, target)
    template = _estimator(locals())
    from acclimate.estimators.compare import compare_methods

    rows = compare_methods(template, sources, target, methods, seeds)
    if as_json:
        typer.echo(json.dumps(rows))
    else:
        printing.show_comparison(rows, as_csv)


@app.command()
def export(
    folder: options.ModelFolder, out: Annotated[Path, Option(metavar="FILE.onnx", help="Where to write it.")]
) -> None:
    """Write a saved model as ONNX, checked against our own probabilities."""
    _require(folder)
    difference = _loaded(folder, "cpu").export(out)
    printing.show(f"Wrote {out}. In onnxruntime its probabilities are within {difference:.1g} of ours.")


@app.command()
def cache(clear: Annotated[bool, Option("--clear", help="Delete the cached features.")] = False) -> None:
    """Show or clear the cache of encoded features. ACCLIMATE_CACHE moves it."""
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
