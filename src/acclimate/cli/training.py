"""The commands that learn from a source."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from acclimate.assessment import advice
from acclimate.cli import options, printing
from acclimate.cli.app import app, parameters, require


@app.command()
def demo(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write the results. By default, acclimate-demo.")
    ] = None,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Adapt a digit classifier to a poor camera, offline.

    \b
    Example:
      acclimate demo --out my-demo
    """
    from acclimate.estimators.demo import STORY, run_demo

    typer.echo(STORY + "\n")
    out = out or Path("acclimate-demo")
    summary = run_demo(out, overwrite=overwrite, seed=seed)
    printing.show_fit(summary, out, [])
    typer.echo(
        f"\nTrue accuracy on the target: source-only {summary['source_only_accuracy']:.1%}, "
        f"adapted {summary['adapted_accuracy']:.1%}."
    )


@app.command()
def fit(
    sources: options.Sources,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write the model, predictions and report.")],
    target: Annotated[
        Path | None,
        Option(help="Unlabelled data, whose labels are not read. By default, the source's unlabelled rows."),
    ] = None,
    label: options.Label = None,
    method: Annotated[
        str, Option(metavar="NAME", help="auto, source-only, alda, cdan-e, cdan-e+mcc, alda:threshold=0.9, ...")
    ] = "auto",
    metric: options.Metric = "accuracy",
    task: options.Task = None,
    domain: options.Domain = None,
    target_domain: options.TargetDomain = None,
    window: options.Window = None,
    stride: options.Stride = None,
    class_names: options.ClassNames = None,
    backbone: options.Backbone = "auto",
    finetune: options.Finetune = None,
    labelled_target: Annotated[
        Path | None, Option(help="A few labelled rows of the target, or a filled-in file from suggest.")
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
    sheet: options.Sheet = None,
) -> None:
    """Learn from a labelled source, and predict an unlabelled target.

    Both may be folders or lists of images or sounds, tables (CSV, Excel, Parquet, JSON Lines) or .npz arrays.

    \b
    Examples:
      acclimate fit --source labelled/ --target new/ --out run
      acclimate fit --source a.csv --target b.csv --label outcome --out run
      acclimate fit --source all.csv --label outcome --domain site --target-domain north --out run
    """
    require(*sources, target, labelled_target)
    asked = parameters(locals())
    from acclimate.estimators.loading import fit_any_task
    from acclimate.storage.runs import RunFolder

    run = RunFolder(out, resume=resume, overwrite=overwrite)
    try:
        model = fit_any_task(
            asked, run, sources, target, task, labelled=labelled_target, domain=domain, target_domain=target_domain
        )
    except KeyboardInterrupt:
        typer.echo("Interrupted. Add --resume to the same command to carry on.", err=True)
        raise typer.Exit(130) from None
    if os.environ.get("RANK", "0") == "0" and not run.finished:
        printing.show_fit(model.summary_, out, advice.next_steps(model.summary_, out, target or "TARGET"))


@app.command()
def compare(
    sources: options.Sources,
    target: Annotated[Path | None, Option(help="Labelled data. The labels only score the finished models.")] = None,
    methods: Annotated[str, Option(metavar="A,B", help="The methods to run beside source-only.")] = "alda,cdan-e,auto",
    seeds: Annotated[int, Option(min=1, metavar="N", help="Runs of each method.")] = 3,
    label: options.Label = None,
    as_json: options.AsJson = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    metric: options.Metric = "accuracy",
    task: options.Task = None,
    domain: options.Domain = None,
    target_domain: options.TargetDomain = None,
    window: options.Window = None,
    stride: options.Stride = None,
    class_names: options.ClassNames = None,
    backbone: options.Backbone = "auto",
    finetune: options.Finetune = None,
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
    sheet: options.Sheet = None,
) -> None:
    """Run methods × seeds on a labelled target, and print each one's score, gain over source-only and time.

    With --domain and no target, each domain is left out in turn.

    \b
    Examples:
      acclimate compare --source amazon --target webcam --methods alda,cdan-e --seeds 3
      acclimate compare --source all.csv --label outcome --domain site --methods auto
    """
    require(*sources, target)
    asked = parameters(locals())
    from acclimate.estimators.compare import compare_methods

    rows = compare_methods(
        asked, sources, target, methods, seeds, task=task, domain=domain, target_domain=target_domain
    )
    if as_json:
        typer.echo(json.dumps(rows))
    else:
        printing.show_comparison(rows, as_csv)
