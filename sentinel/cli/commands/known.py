from typing import Annotated

import typer

from sentinel.cli import options, remote


def command(
    site: remote.Site,
    visitor: remote.Visitor,
    undo: Annotated[bool, typer.Option("--undo", help="Withdraw the mark.")] = False,
    daemon: remote.Address = None,
    config: options.Config = None,
) -> None:
    """Mark a website's visitor as known, such as your uptime monitor. It is then neither flagged nor blocked."""
    remote.connect(config, daemon).post("visitor/known", site=site, visitor=visitor, known=not undo)
    print(f"{visitor!r} is {'judged again' if undo else 'known'} on {site!r}")
