from typing import Annotated

import typer

from sentinel.cli import options, remote


def command(
    closed_too: Annotated[bool, typer.Option("--all", help="Include recently closed alerts.")] = False,
    since: remote.Since = None,
    until: remote.Until = None,
    severity: Annotated[str | None, typer.Option(metavar="LEVEL", help="Only warning, or only critical.")] = None,
    paged: Annotated[bool, typer.Option("--paged", help="Only alerts that have paged.")] = False,
    entity: Annotated[str | None, typer.Option(metavar="NAME", help="Only this entity's alerts.")] = None,
    incident: Annotated[str | None, typer.Option(metavar="ID", help="The members of this incident.")] = None,
    label: remote.Labels = None,
    as_json: remote.AsJson = False,
    daemon: remote.Address = None,
    config: options.Config = None,
) -> None:
    """List the running daemon's open alerts, or all alerts of a period, with their ids."""
    from sentinel.engine.alerts.alert import moment, story_of

    is_past = closed_too or since or until or incident
    query = remote.span(config, since, until) | {"active": None if is_past else "true", "paged": paged or None}
    query |= {"severity": severity, "entity": entity, "incident": incident, "label": label and ",".join(label)}
    client = remote.connect(config, daemon)
    found = client.get_all("alerts", **query) if since else client.get("alerts", **query)
    if as_json:
        remote.print_json(found)
    elif not found:
        print("no alerts" if is_past else "no open alerts")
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
            for a in found
        )
        remote.print_table(("ID", "STATE", "KIND", "SINCE", "ENTITY", "SUMMARY"), rows)
