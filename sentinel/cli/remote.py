"""What the commands that talk to a running daemon share."""

import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from sentinel.serve.client import Client

Address = Annotated[
    str | None,
    typer.Option("--daemon", metavar="HOST:PORT", help="The daemon's address.", show_default="the listen setting"),
]
Entity = Annotated[str, typer.Argument(metavar="ENTITY", help="The exact name, as `sentinel entities` lists it.")]
Site = Annotated[str, typer.Argument(metavar="SITE", help="The website, as in the topic visitors/SITE.")]
Visitor = Annotated[str, typer.Argument(metavar="VISITOR", help="The address, id or hash that the page shows.")]
Pattern = Annotated[str, typer.Argument(metavar="PATTERN", help="Entities, by a shell-style pattern such as 'web-*'.")]
Duration = Annotated[str, typer.Option("--for", metavar="DURATION", help="Such as 30m, 2h or 1d; 0s ends it.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, as the API returns it.")]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="The start, such as 2026-03-14T03:00 or 2h (ago).")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="The end, written like --since.", show_default="now")]
Labels = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Only entities with this label.")]


def span(config: Path | None, since: str | None, until: str | None) -> dict[str, object]:
    """As the API takes it. A time without a zone is in that of the settings."""
    if not (since or until):
        return {}
    from sentinel.config import load_settings
    from sentinel.replay.period import parse_moment

    now, zone, given = time.time(), load_settings(config).zone, {"since": since, "until": until}
    return {name: parse_moment(text, f"--{name}", now, zone) for name, text in given.items() if text}


def connect(config: Path | None, address: str | None) -> "Client":
    from sentinel.config import load_settings
    from sentinel.serve.client import Client

    return Client(load_settings(config, listen=address and address.removeprefix("http://").rstrip("/")).http)


def print_json(value: object) -> None:
    """In ASCII, so that no name can steer a terminal, and with numbers as Python spells them."""
    import msgspec

    def escape(found: re.Match[str]) -> str:
        return "\\u" + found[0].encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")

    respelt = msgspec.json.Decoder(float_hook=lambda text: msgspec.Raw(repr(float(text))))
    text = msgspec.json.format(msgspec.json.encode(respelt.decode(msgspec.json.encode(value))), indent=2).decode()
    print(re.sub(r"[^\x00-~]+", escape, text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A line for each row, however long, so that ids and names can be copied whole."""
    from sentinel.common.text import printable

    lines = [header, *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(cell.ljust(min(width, 40)) for cell, width in zip(line, widths, strict=True)).rstrip())
