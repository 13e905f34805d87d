from enum import StrEnum
from typing import Annotated

import typer

from sentinel.cli import options, remote
from sentinel.common.errors import UserError


class Verdict(StrEnum):
    NORMAL = "normal"
    REAL = "real"
    UNDO = "undo"


def command(
    alert: Annotated[str, typer.Argument(metavar="ALERT", help="Its id, as `sentinel alerts` lists it.")],
    verdict: Annotated[
        Verdict | None, typer.Argument(metavar="normal|real|undo", help="What it turned out to be.")
    ] = None,
    cause: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Its cause, which alerts like it will carry; '' withdraws it.")
    ] = None,
    daemon: remote.Address = None,
    config: options.Config = None,
) -> None:
    """Say that an alert was normal (its pattern pages no more) or real (it stays out of the baseline), or why."""
    if not (alert.isascii() and alert.isalnum()):
        raise UserError(f"{alert!r} is not an alert's id; `sentinel alerts` lists them")
    if verdict is None and cause is None:
        raise UserError("say `normal` or `real`, or give a --cause")
    said = "" if verdict == Verdict.UNDO else verdict
    judged = remote.connect(config, daemon).post(f"alerts/{alert}/feedback", feedback=said, cause=cause)
    which = f"the {judged['kind']} alert on {judged['entity']!r}"
    if verdict:
        print(f"marked {which} as {said}" if said else f"{which} is no longer marked")
    if cause is not None:
        print(f"the cause of {which} is {judged['cause']!r}" if judged["cause"] else f"{which} has no cause now")
