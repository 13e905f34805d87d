"""What follows when a sender says that series have ended. They keep what they have learned, and may come back."""

import numpy as np

from sentinel.common.units import MINUTE
from sentinel.engine import liveness
from sentinel.engine.alerts import episode, explain
from sentinel.engine.alerts.store import AlertStore
from sentinel.engine.groups import NO_KIN
from sentinel.engine.registry.registry import Registry

_ROLLOUT = 10 * MINUTE  # within which, before or after, a newcomer takes another's place


def end_series(registry: Registry, alerts: AlertStore, row: int, slots: list[int]) -> None:
    """They are not judged until their next sample, so they are neither missed nor hold an alert open."""
    series, entity = registry.series, registry.entities[row]
    entity["judged_series"] -= np.count_nonzero(series["judged"][slots])
    entity["urgent_series"] -= np.count_nonzero(series["urgent"][slots])
    for field in ("judged", "urgent", "standing", "score", "blame", "held"):
        series[field][slots] = 0
    if entity["exhausting"]:
        registry.forecast_table.clear(series["forecast"][slots].tolist(), ["forecasts"])
        explain.report_forecasts(registry, alerts, row)


def leave(registry: Registry, alerts: AlertStore, row: int, time: float, was_down: bool) -> None:
    """Service discovery also drops a target because it has died. So one that was down is missed, until it has paged."""
    entity = registry.entities[row]
    if time < entity["time"]:
        return
    entity["ended_at"] = time
    if was_down and entity["silent"] < episode.CRITICAL:
        entity["failed_until"] = max(entity["failed_until"], entity["heard"])
    else:
        end_entity(registry, alerts, row)


def end_the_replaced(registry: Registry, alerts: AlertStore, listened: float) -> None:
    """A rollout may stop a target just before it drops it. Its group then has a newcomer for each that has gone."""
    entities = registry.entities
    has_vanished = liveness.has_vanished(entities)
    rows = np.flatnonzero(has_vanished & (listened - entities["failed_until"] < _ROLLOUT)).tolist()
    if not rows:
        return
    kins, has_gone = registry.kins(), has_vanished | liveness.has_ended(entities)
    is_well = (entities["in_use"] > 0) & ~has_gone & (entities["silent"] == episode.QUIET)
    for row in rows:
        since = max(entities["time"][row] - _ROLLOUT, entities["born"][row] + MINUTE)
        came, went = is_well & (entities["born"] > since), has_gone & (entities["ended_at"] > since)
        newcomers, leavers = (sum(kins[each] == kins[row] for each in np.flatnonzero(of)) for of in (came, went))
        if kins[row] != NO_KIN and newcomers >= max(leavers, 1):
            end_entity(registry, alerts, row)


def end_entity(registry: Registry, alerts: AlertStore, row: int) -> None:
    """It has gone on purpose, and its trouble with it."""
    entity = registry.entities[row]
    end_series(registry, alerts, row, list(registry.members[row].values()))
    entity["failed_until"], entity["severity"], entity["score"] = 0, episode.QUIET, 0
    for kind in ("peer", "anomaly"):
        alerts.close(registry.entity_table.name(row), kind, float(max(entity["ended_at"], entity["time"])))
