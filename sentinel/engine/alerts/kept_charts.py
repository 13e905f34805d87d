"""The charts that are kept with an alert: the history is short, and the alert may be read the next morning.

A series that is found to be a counter, or not to be one, goes on in another unit. A chart holds only one of the two.
"""

import heapq

from sentinel.common.records import NOBODY
from sentinel.engine import chart_history
from sentinel.engine.alerts.alert import Alert
from sentinel.engine.alerts.store import AlertStore
from sentinel.engine.registry.registry import Registry

_MOST_ALERTS = 1000
_OF_AN_ALERT, _OF_A_SILENCE = 3, 2  # series
_MOST_SILENCES = 100  # at once, or a fleet that falls silent would push out the charts of all other alerts


def keep_charts(registry: Registry, alerts: AlertStore, alert: Alert) -> None:
    if alert.kind == "silence" and len(alerts.open["silence"]) > _MOST_SILENCES:
        return
    charts, units, blames_rate = {}, {}, {blamed.series: blamed.is_rate for blamed in alert.blame}
    for name in series_of(registry, alerts, alert)[:_OF_AN_ALERT]:
        if (slot := registry.find(alert.entity, name)) != NOBODY:
            charts[name], units[name] = extended(registry, alerts, alert, name)
            if units[name] != registry.unit_of(slot) and blames_rate.get(name) == registry.is_rate(slot):
                charts[name], units[name] = _merged(registry, slot, b""), registry.unit_of(slot)
    alerts.charts[alert.id], alerts.chart_units[alert.id] = charts, units
    if len(alerts.charts) > _MOST_ALERTS:
        del alerts.charts[oldest := next(iter(alerts.charts))]
        alerts.chart_units.pop(oldest, None)


def series_of(registry: Registry, alerts: AlertStore, alert: Alert) -> list[str]:
    """Those to chart. A silence blames none, so any of its entity's show when it stopped."""
    if alert.kind != "silence":
        return [blamed.series for blamed in alert.blame]
    members = registry.members.get(registry.entity_rows.get(alert.entity, NOBODY), ())
    return list(alerts.charts.get(alert.id, ())) or heapq.nsmallest(_OF_A_SILENCE, members)


def extended(registry: Registry, alerts: AlertStore, alert: Alert, series: str) -> tuple[bytes, str]:
    """What was kept, with whatever the series' history still adds, as `chart_history.POINT`s; and their unit."""
    kept, unit = alerts.charts.get(alert.id, {}).get(series, b""), alerts.chart_units.get(alert.id, {}).get(series)
    slot = registry.find(alert.entity, series)
    if slot == NOBODY or unit not in (None, registry.unit_of(slot)):
        return kept, unit or ""
    return _merged(registry, slot, kept), registry.unit_of(slot)


def _merged(registry: Registry, slot: int, kept: bytes) -> bytes:
    return chart_history.merge(kept, registry.series_table.arrays["histories"][slot])
