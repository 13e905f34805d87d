"""What follows when a sender says that series have ended. They keep what they have learned, and may come back."""

import numpy as np

from sentinel.engine.alerts import episode, explain
from sentinel.engine.alerts.store import AlertStore
from sentinel.engine.registry.registry import Registry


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


def end_entity(registry: Registry, alerts: AlertStore, row: int) -> None:
    """It has gone on purpose, and its trouble with it."""
    entity = registry.entities[row]
    end_series(registry, alerts, row, list(registry.members[row].values()))
    entity["failed_until"], entity["severity"], entity["score"] = 0, episode.QUIET, 0
    for kind in ("peer", "anomaly"):
        alerts.close(registry.entity_table.name(row), kind, float(max(entity["ended_at"], entity["time"])))
