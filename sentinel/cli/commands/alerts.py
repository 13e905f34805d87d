from typing import Annotated

import typer

from sentinel.cli import options, remote


def command(
    closed_too: Annotated[bool, typer.Option("--all", help="The recently closed ones too.")] = False,
    as_json: remote.AsJson = False,
    daemon: remote.Address = None,
    config: options.Config = None,
) -> None:
    """List the running daemon's open alerts, with the ids that `feedback` takes."""
    from sentinel.engine.alerts.alert import moment, story_of

    alerts = remote.connect(config, daemon).get("alerts", active=None if closed_too else "true")
    if as_json:
        remote.print_json(alerts)
    elif not alerts:
        print("no alerts" if closed_too else "no open alerts")
    else:
        rows = (
            (
                a["id"],
                "closed" if not a["active"] else "history" if a["historical"] else a["severity"],
                a["kind"],
                moment(a["start"]),
                a["entity"],
                story_of(a),
            )
            for a in alerts
        )
        remote.print_table(("ID", "STATE", "KIND", "SINCE", "ENTITY", "SUMMARY"), rows)
