"""The `acclimate` command. Heavy imports happen inside commands, so that `--help` is quick."""

import io
import logging
import os
import sys
import warnings

import typer

from acclimate.cli import after_fit, training, using  # noqa: F401 (each adds its commands, in this order)
from acclimate.cli.app import app
from acclimate.cli.printing import Notes, printable, show_warning
from acclimate.runtime.errors import AcclimateWarning, InputError


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a console may lack some letters
    log = logging.getLogger("acclimate")
    log.handlers, log.propagate = [Notes()], False
    log.setLevel(logging.INFO)
    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        warnings.simplefilter("always", AcclimateWarning)
        # Our own limit is below Pillow's, and gives an error that names the file.
        warnings.filterwarnings("ignore", "Image size .* exceeds limit")
        _run()


def _run() -> None:
    try:
        app(prog_name="acclimate")
    except (InputError, OSError) as error:
        cause = f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and error.filename else str(error)
        typer.echo(f"Error: {printable(cause)}", err=True)
        sys.exit(2)
    except RuntimeError as error:
        if "WORLD_SIZE" not in os.environ or "gloo" not in str(error).lower():
            raise
        typer.echo("Error: another process of this job has stopped. Run it again with --resume.", err=True)
        sys.exit(1)
