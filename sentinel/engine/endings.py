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


def end_entity(registry: Registry, alerts: AlertStore, row: int, time: float) -> None:
    """Its silence is no news, until it reports again."""
    entity = registry.entities[row]
    if time < entity["time"]:
        return
    end_series(registry, alerts, row, list(registry.members[row].values()))
    entity["ended_at"], entity["severity"], entity["score"] = time, episode.QUIET, 0
    for kind in ("peer", "anomaly"):
        alerts.close(registry.entity_table.name(row), kind, time)
