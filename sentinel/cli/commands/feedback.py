from enum import StrEnum
from typing import Annotated

import typer

from sentinel.cli import options, remote
from sentinel.errors import UserError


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
    if not (alert.isascii() and alert.isalnum()):
        raise UserError(f"{alert!r} is not an alert's id; `sentinel alerts` lists them")
    judged = remote.connect(config, daemon).post(f"alerts/{alert}/feedback", feedback=verdict)
    print(f"marked the {judged['kind']} alert on {judged['entity']!r} as {verdict}")
