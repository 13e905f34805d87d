from typing import Annotated, Any

import typer

from sentinel.cli import options, remote


def command(
    pattern: remote.Pattern = "*",
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=10_000, help="How many to list at most.")] = 50,
    as_json: remote.AsJson = False,
    daemon: remote.Address = None,
    config: options.Config = None,
) -> None:
    """List the running daemon's entities, worst first, with score and learning progress."""
    found = remote.connect(config, daemon).get("entities", match=pattern, limit=limit)
    if as_json:
        remote.print_json(found)
        return
    if found["entities"]:
        remote.print_table(("ENTITY", "SCORE", "LEARNED", "SERIES", "STATE"), map(_row, found["entities"]))
    print(f"{len(found['entities']):,} of {found['total']:,} entities")


def _row(entity: dict[str, Any]) -> tuple[str, ...]:
    states = {"alerts": "alerting", "muted_until": "muted", "maintenance_until": "in maintenance"}
    return (
        entity["entity"],
        "-" if entity["score"] is None else f"{entity['score']:.2f}",
        f"{entity['progress']:.0%}",
        str(entity["series_count"]),
        ", ".join(state for key, state in states.items() if entity[key]),
    )
