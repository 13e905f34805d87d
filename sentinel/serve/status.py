"""How a running daemon is doing, as `sentinel status` prints it."""

import time
from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING

import msgspec

from sentinel.common.units import HOUR

if TYPE_CHECKING:  # the command loads this module, and must not wait for the engine's libraries
    from sentinel.queries.metrics import Totals
    from sentinel.serve.source import Health


class Status(msgspec.Struct):
    troubles: list[str]
    series: int
    messages: int
    points: int
    rejected: dict[str, int]  # by reason, the most frequent first
    dropped: int = 0  # messages that may be Sentinel's, by the broker


def status_of(health: "Health", states: Collection["Totals"]) -> Status:
    dropped, drop_time = _drops(health)
    doubt = "" if health.cluster else " while Sentinel was away or behind, which may be Sentinel's"
    checks = {
        health.problem or "": health.problem is None,
        "what is learned cannot be written to disk": all(store.problem is None for store in health.stores.values()),
        f"the broker has dropped messages{doubt}": not dropped or time.time() - drop_time > HOUR,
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
        dropped=dropped,
    )


def _drops(health: "Health") -> tuple[int, float]:
    """How many, and when the latest were noticed."""
    if cluster := health.cluster:
        times = [cluster.loss_times[partition] for partition, count in cluster.lost.items() if count]
        return sum(cluster.lost.values()), max(times, default=0.0)
    if broker := health.broker:
        return broker.suspected, broker.drop_time
    return 0, 0.0
