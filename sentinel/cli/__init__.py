"""The `sentinel` command.

Each module in `commands` is one subcommand: a function `command`, named after its module. They import the
heavy libraries inside that function, so that `--help` stays quick.
"""

import importlib
import logging
import pkgutil
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from sentinel.cli import commands
from sentinel.errors import UserError


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"sentinel {version('sentinel-anomaly')}")
        raise typer.Exit


def _root(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Learn metric streams and alert when something is off. Try `sentinel demo` first."""


def build_app() -> typer.Typer:
    app = typer.Typer(callback=_root, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    for module in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{module.name}").command
        app.command(module.name.replace("_", "-"))(command)
    return app


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    logging.getLogger("sentinel").setLevel(logging.INFO)
    try:
        build_app()(prog_name="sentinel")
    except UserError as error:
        sys.exit(f"sentinel: {error}")
    except OSError as error:
        sys.exit(f"sentinel: {error.filename}: {error.strerror}" if error.filename else f"sentinel: {error}")
