"""The application, and what its commands share."""

from pathlib import Path
from typing import Any

import typer

from acclimate.runtime.errors import InputError

app = typer.Typer(
    help="A model for your unlabelled data, learnt from labelled data from somewhere else.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def parameters(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's arguments that name an estimator's parameters."""
    from acclimate.estimators import AdaptiveClassifier
    from acclimate.methods.registry import parse_setting

    arguments = {**arguments, "settings": dict(map(parse_setting, arguments["settings"] or [])) or None}
    arguments["random_state"] = arguments.get("seed", 0)
    return {name: arguments[name] for name in AdaptiveClassifier().get_params() if arguments.get(name) is not None}


def loaded(arguments: dict[str, Any]) -> Any:
    """The model in a command's `folder`, under its options for reading."""
    require(*(arguments.get(name) for name in ("folder", "data", "target", "labels")))
    from acclimate.estimators import load

    reading = {
        name: arguments[name] for name in ("label", "encoding", "decimal", "date_order", "sheet") if arguments.get(name)
    }
    return load(arguments["folder"], device=arguments.get("device", "cpu")).set_params(**reading)


def require(*paths: Path | None) -> None:
    """Name a mistyped path before spending seconds on imports."""
    for path in paths:
        if path is not None and not path.expanduser().exists():
            raise InputError(f"{path} does not exist.")
