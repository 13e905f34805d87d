import time
from typing import Annotated

import typer

from sentinel.cli import options, remote


def command(
    pattern: remote.Pattern,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What changed, such as a version.")] = "",
    kind: Annotated[str, typer.Option(metavar="WORD", help="Such as deploy, reboot or config.")] = "deploy",
    labels: Annotated[
        list[str] | None,
        typer.Option("--label", metavar="KEY=VALUE", help="Only entities with this label; repeatable."),
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="A date and time, or how long ago.", show_default="now")
    ] = None,
    duration: Annotated[str, typer.Option("--for", metavar="DURATION", help="How long the rollout takes.")] = "0s",
    daemon: remote.Address = None,
    config: options.Config = None,
) -> None:
    """Record a deploy or another event. Alerts soon after it mention it, and wait up to 15 minutes to page."""
    from sentinel.common.annotations import parse_selector
    from sentinel.config import load_settings
    from sentinel.engine.alerts.alert import moment
    from sentinel.replay.period import parse_duration, parse_moment

    recorded = remote.connect(config, daemon).post(
        "events",
        match=pattern,
        labels=parse_selector(labels or []),
        kind=kind,
        text=text,
        time=at and parse_moment(at, "--at", time.time(), load_settings(config).zone),
        seconds=parse_duration(duration, "--for"),
    )
    event, matched = recorded["event"], recorded["matched"]
    whom = {0: "no entity that is known yet", 1: "1 entity"}.get(matched, f"{matched:,} entities")
    print(f"recorded {kind} {event['id']} at {moment(event['time'])}, for {whom}")
