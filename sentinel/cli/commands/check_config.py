from pathlib import Path
from typing import Annotated

import typer


def command(file: Annotated[Path, typer.Argument(metavar="FILE", help="A TOML file of settings.")]) -> None:
    """Check a settings file, and the SENTINEL_* variables, without starting anything."""
    from sentinel.config import load_settings

    if blocks := load_settings(file).model:
        from sentinel.supervised.spec import declare

        declare(blocks)
    print(f"{file} is valid")
