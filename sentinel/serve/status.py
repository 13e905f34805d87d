"""How a running daemon is doing, as `sentinel status` prints it."""

from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:  # the command loads this module, and must not wait for the engine's libraries
    from sentinel.queries.metrics import Totals
    from sentinel.serve.source import Health


class Status(msgspec.Struct):
    troubles: list[str]
    series: int
    messages: int
    points: int
    rejected: dict[str, int]  # by reason, the most frequent first


def status_of(health: "Health", states: Collection["Totals"]) -> Status:
    checks = {
        health.problem or "": health.problem is None,
        "what is learned cannot be written to disk": all(store.problem is None for store in health.stores.values()),
        "notifications cannot be delivered": health.delivering,
        "the latest reload failed, so the old settings are in force": health.reloaded,
    }
    rejected = Counter(health.rejected_by_ingest)
    for state in states:
        rejected.update(state.rejected)
    return Status(
        troubles=[trouble for trouble, is_well in checks.items() if not is_well],
        series=sum(state.series for state in states),
        messages=health.messages,
        points=sum(state.points for state in states),
        rejected=dict((+rejected).most_common()),
    )
