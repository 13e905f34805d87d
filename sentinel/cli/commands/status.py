import time
from collections import Counter
from typing import Annotated, Any

import typer

from sentinel.cli import options, remote

_MOST_ALERTS = 20


def command(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every open alert.")] = False,
    daemon: remote.Address = None,
    config: options.Config = None,
) -> None:
    """Print the running daemon's health and open alerts. The exit status is 1 unless it is healthy."""
    import msgspec

    from sentinel.common.text import printable
    from sentinel.serve.status import Status

    client = remote.connect(config, daemon)
    alerts, fleet = client.get("alerts", active="true"), client.get("entities", limit=1)
    status = msgspec.convert(client.get("status"), Status)
    if as_json:
        counts = {"entities": fleet["total"], "learning": fleet.get("learning"), "alerts": alerts}
        remote.print_json({"healthy": not status.troubles} | msgspec.structs.asdict(status) | counts)
    else:
        verdict = f"is not healthy: {'; '.join(status.troubles)}" if status.troubles else "is healthy"
        learning = f" ({fleet['learning']:,} still learning)" if fleet.get("learning") else ""
        rejected = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in status.rejected.items())
        print(printable(f"Sentinel at {client.address} {verdict}"))
        print(f"  Entities  {fleet['total']:,}{learning}, with {status.series:,} series")
        print(f"  Messages  {status.messages:,}")
        print(f"  Values    {status.points:,}")
        print(f"  Rejected  {printable(rejected) or 'nothing'}")
        if status.dropped:
            print(f"  Dropped   {status.dropped:,} by the broker")
        _print_alerts(alerts)
    raise typer.Exit(1 if status.troubles else 0)


def _print_alerts(alerts: list[dict[str, Any]]) -> None:
    """Those that page first. An incident stands for its alerts."""
    from sentinel.common.quantities import duration
    from sentinel.engine.alerts.alert import story_of

    members = Counter(alert["incident"] for alert in alerts)
    own = sorted((a for a in alerts if not a["incident"]), key=lambda a: (a["severity"] != "critical", -a["start"]))
    paging = sum(alert["severity"] == "critical" and not alert["historical"] for alert in own)
    print(f"  Alerts    {len(own):,} open, {paging:,} paging\n" if own else "  Alerts    none open")
    rows = [
        (
            alert["id"],
            "history" if alert["historical"] else alert["severity"],
            duration(max(time.time() - alert["start"], 0)),
            f"{members[alert['id']]:,} entities" if alert["kind"] == "fleet" else alert["entity"],
            story_of(alert),
        )
        for alert in own[:_MOST_ALERTS]
    ]
    if rows:
        remote.print_table(("ID", "SEVERITY", "FOR", "ENTITY", "SUMMARY"), rows)
    if len(own) > _MOST_ALERTS:
        print(f"and {len(own) - _MOST_ALERTS:,} more; see `sentinel alerts`")
