import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from sentinel.cli import file_options, options, remote
from sentinel.common.errors import UserError

if TYPE_CHECKING:
    from sentinel.engine.outlooks import Forecast
    from sentinel.serve.client import Client


@file_options.reads_history
def command(
    reading: file_options.Reading,
    files: file_options.FilesOrDaemon = None,
    horizon: Annotated[str, typer.Option(metavar="DURATION", help="How far ahead, such as 12h, 7d or 4w.")] = "7d",
    step: Annotated[
        str | None, typer.Option(metavar="DURATION", help="The time between rows.", show_default="the series' interval")
    ] = None,
    entity: Annotated[str, typer.Option(metavar="PATTERN", help="Only these entities, such as 'web-*'.")] = "*",
    series: Annotated[str, typer.Option(metavar="PATTERN", help="Only these series.")] = "*",
    daemon: remote.Address = None,
    config: options.Config = None,
) -> None:
    """Print a forecast of each series as CSV, with a 90% prediction band."""
    from sentinel.cli.progress import note
    from sentinel.common.text import listed
    from sentinel.config import load_settings
    from sentinel.replay import forecasts

    ahead, every = _span(horizon, "--horizon"), None if step is None else _span(step, "--step")
    if files and daemon:
        raise UserError("forecast takes either files or --daemon")
    learning, is_whole = list[str](), True
    if files:
        settings = load_settings(config)
        engine, is_whole = forecasts.learn(files, reading(settings), settings, note)
        found = forecasts.forecasts_of(engine, entity, series, ahead, every, learning)
    else:
        found = _ask(remote.connect(config, daemon), entity, series, ahead, every, learning)
    count = forecasts.write_table(found, sys.stdout.buffer)
    if learning:
        note(f"a forecast takes 48 samples and an hour, so these have none: {listed(list(dict.fromkeys(learning)))}")
    elif is_whole and not count:
        raise UserError(f"no series fits --entity {entity!r} and --series {series!r}")
    raise typer.Exit(0 if is_whole and count else 1)


def _span(text: str, flag: str) -> float:
    from sentinel.engine.outlooks import LONGEST_HORIZON, SHORTEST_STEP
    from sentinel.replay.period import parse_duration

    if not SHORTEST_STEP <= (seconds := parse_duration(text, flag)) <= LONGEST_HORIZON:
        raise UserError(f"{flag} must be from 1m to 90d, not {text!r}")
    return seconds


def _ask(
    client: "Client", entities: str, series: str, horizon: float, step: float | None, learning: list[str]
) -> Iterator[tuple[str, "Forecast"]]:
    """An answer holds only so many points, so each entity may take several."""
    import msgspec

    from sentinel.queries.forecasts import Forecasts

    fleet = client.get("entities", match=entities, limit=10_000)
    if fleet["total"] > len(fleet["entities"]):
        raise UserError(f"{fleet['total']:,} entities fit {entities!r}; choose at most 10,000 with --entity")
    for name in sorted(each["entity"] for each in fleet["entities"]):
        query, done = {"entity": name, "match": series, "horizon_seconds": horizon, "step_seconds": step}, 0
        while True:
            answer = msgspec.convert(client.get("forecast", **query, offset=done), Forecasts)
            yield from ((name, forecast) for forecast in answer.forecasts)
            if (done := done + len(answer.forecasts)) >= answer.total:
                learning += answer.learning
                break
