from enum import StrEnum
from typing import Annotated
from urllib.parse import quote

import typer

from sentinel.cli import options, remote


class Verdict(StrEnum):
    NORMAL = "normal"
    REAL = "real"


def command(
    alert: Annotated[str, typer.Argument(metavar="ALERT", help="Its id, as `sentinel alerts` lists it.")],
    verdict: Annotated[Verdict, typer.Argument(metavar="normal|real", help="What it turned out to be.")],
    daemon: remote.Address = None,
    config: options.Config = None,
) -> None:
    """Say that an alert was normal (its pattern pages no more) or real (it stays out of the baseline)."""
    path = f"alerts/{quote(alert, safe='', errors='replace')}/feedback"
    judged = remote.connect(config, daemon).post(path, feedback=verdict)
    print(f"marked the {judged['kind']} alert on {judged['entity']!r} as {verdict}")
