"""The `sentinel` command.

Each module in `commands` is one subcommand: a function `command`, named after its module and listed in `_PANELS`.
They import the heavy libraries inside that function, so that `--help` stays quick.
"""

import atexit
import gc
import importlib
import io
import logging
import os
import sys
from typing import Annotated

import typer

from sentinel.cli import commands
from sentinel.cli.help import Command, Group
from sentinel.common.errors import UserError

_PANELS = {
    "Watch": ("demo", "run", "inspect", "publish", "check-config"),
    "Learn from files": ("replay", "forecast", "capacity", "visitors", "fit", "predict"),
    "Talk to a running daemon": (
        "status",
        "alerts",
        "changes",
        "entities",
        "feedback",
        "mute",
        "maintenance",
        "event",
        "events",
        "forget",
        "backup",
    ),
    "Act on a website's visitor": ("known", "forget-visitor"),
}


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"sentinel {version('sentinel-anomaly')}")
        raise typer.Exit


def _root(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Learn metric streams and alert when something is off. Try `sentinel demo` first."""


def build_app(wanted: str = "") -> typer.Typer:
    """If `wanted` names a command, the others are not even imported."""
    is_known = any(wanted in names for names in _PANELS.values())
    app = typer.Typer(
        cls=Group, callback=_root, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
    )
    for panel, names in _PANELS.items():
        for name in (name for name in names if name == wanted or not is_known):
            command = importlib.import_module(f"{commands.__name__}.{name.replace('-', '_')}").command
            app.command(name, cls=Command, rich_help_panel=panel)(command)
    return app


def _flush_output() -> None:
    """Left to Python's exit, a closed pipe or a full disk would be told as an ignored exception."""
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise


def main() -> None:
    atexit.register(gc.freeze)  # or the exit would look for garbage, for a tenth of a short command's time
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    logging.getLogger("sentinel").setLevel(logging.INFO)
    # Before numpy is imported. On small matrices and a busy machine, threads mostly wait for each other.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may hold what the locale cannot show
    try:
        try:
            build_app(*sys.argv[1:2])(prog_name="sentinel")
        finally:
            _flush_output()
    except BrokenPipeError:
        sys.exit(1)  # the reader has had enough, as `head` does
    except UserError as error:
        sys.exit(f"sentinel: {error}")
    except OSError as error:
        sys.exit(f"sentinel: {error.filename}: {error.strerror}" if error.filename else f"sentinel: {error}")
