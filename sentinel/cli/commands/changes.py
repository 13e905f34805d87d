from typing import Annotated

import typer

from sentinel.cli import options, remote


def command(
    match: remote.Pattern = "*",
    since: remote.Since = None,
    until: remote.Until = None,
    label: remote.Labels = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, metavar="N", help="How many series to list.")] = 20,
    as_json: remote.AsJson = False,
    daemon: remote.Address = None,
    config: options.Config = None,
) -> None:
    """Rank the series that changed in a period, by default the last hour, even if they raised no alert."""
    from sentinel.engine.alerts.alert import moment

    query = remote.span(config, since, until) | {"match": match, "label": label and ",".join(label), "limit": limit}
    found = remote.connect(config, daemon).get("changes", **query)
    if as_json:
        remote.print_json(found)
    elif not found["changes"]:
        span = f"from {moment(found['since'])} to {moment(found['until'])}"
        print(f"nothing stands out among {found['searched']:,} series {span}")
    else:
        rows = (
            (f"{one['score']:.1f}", moment(one["onset"]), one["entity"], one["series"], one["summary"])
            for one in found["changes"]
        )
        remote.print_table(("SCORE", "FROM", "ENTITY", "SERIES", "CHANGE"), rows)
