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
    alert: Annotated[str, typer.Argument(metavar="ALERT", help="The id that `sentinel alerts` lists.")],
    verdict: Annotated[
        Verdict | None, typer.Argument(metavar="normal|real|undo", help="Your verdict; undo withdraws it.")
    ] = None,
    cause: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The cause, to suggest for similar alerts; '' withdraws it.")
    ] = None,
    daemon: remote.Address = None,
    config: options.Config = None,
) -> None:
    """Mark an alert as normal (similar ones stop paging) or real (it is not learned), or name its cause."""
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
