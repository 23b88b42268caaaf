"""The `acclimate` command. Heavy imports happen inside commands, so that `--help` is quick."""

import os
import sys
import warnings

import typer

from acclimate.cli.commands import app
from acclimate.cli.printing import printable
from acclimate.runtime.errors import InputError


def main() -> None:
    # Our own limit is below Pillow's, and gives an error that names the file.
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")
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
