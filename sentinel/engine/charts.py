"""Charts as the page and the reports take them: a series' values beside their bands. A NaN becomes JSON's null."""

import math

import msgspec
import numpy as np

from sentinel.common.annotations import Annotation
from sentinel.common.records import NOBODY, Rows
from sentinel.common.units import MINUTE
from sentinel.engine import chart_history, entity_views, views
from sentinel.engine.alerts.alert import Alert
from sentinel.engine.engine import Engine

_LEAD = 16  # points before the moment of interest; the history's fine ring holds a few more
_OF_A_SILENT_ENTITY = 2  # series
_TELLING = 4  # series that describe a mode

Span = tuple[float, float]


class Chart(msgspec.Struct):
    series: str
    time: list[float]
    value: list[float]
    expected: list[float]
    band: list[float]  # the usual distance from the expected value
    close_up: Span | None  # the times that deserve a larger scale
    events: list[Annotation] = []


class Mode(msgspec.Struct):
    mode: int
    share: float  # of the entity's time
    centre: dict[str, float]  # in the series that tell the modes apart best


class AlertCharts(msgspec.Struct):
    charts: list[Chart]
    muted_until: float | None


class EntityCharts(msgspec.Struct):
    entity: entity_views.Entity
    total: int  # of the series that were found
    charts: list[Chart]
    modes: list[Mode]


def as_chart(series: str, points: Rows, close_up: Span | None = None) -> Chart:
    """From `history.POINT`s, without the digits that no eye could see."""
    columns = [points[name] for name in ("value", "expected", "band")]
    if len(points) and (spread := np.ptp(points["value"])) > 0:
        finest = min(spread, np.median(bands)) if len(bands := points["band"][points["band"] > 0]) else spread
        columns = [column.round(min(max(3 - math.floor(math.log10(finest)), 0), 60)) for column in columns]
    value, expected, band = (column.tolist() for column in columns)
    return Chart(series, points["time"].tolist(), value, expected, band, close_up)


def of_alert(engine: Engine, alert: Alert, now: float) -> AlertCharts:
    """What was kept with the alert, and whatever the series' own history still adds."""
    registry, kept = engine.registry, engine.alerts.charts.get(alert.id, {})
    names = [blamed.series for blamed in alert.blame]
    if alert.kind == "silence" and alert.entity in registry.entity_rows:
        names = sorted(registry.members[registry.entity_rows[alert.entity]])[:_OF_A_SILENT_ENTITY]
    until = math.inf if alert.end is None else alert.end + max((alert.end - alert.start) / 2, MINUTE)
    charts = []
    for name in names:
        points = _points(engine, alert.entity, name, kept.get(name, b""))
        points = points[points["time"] <= until]
        if len(points) and (alert.kind == "silence" or points["time"][-1] > alert.start - 1):
            charts.append(as_chart(name, points, _leading_up_to(points, alert.start)))
    return AlertCharts(charts, entity_views.if_ahead(engine.alerts.excuses.muted_until(alert) or 0, now))


def of_entity(engine: Engine, entity: str, text: str, limit: int, now: float) -> EntityCharts:
    """The series whose names hold `text`: those that are blamed now, then the others by name."""
    members = engine.registry.members[engine.registry.entity_rows[entity]]
    blamers: dict[str, Alert] = {}
    for alert in filter(None, (engine.alerts.find(entity, kind) for kind in ("anomaly", "peer", "exhaustion"))):
        blamers |= {one.series: alert for one in alert.blame if one.series in members and one.series not in blamers}
    ordered = [*blamers, *sorted(members.keys() - blamers.keys())]
    found = [name for name in ordered if text.casefold() in name.casefold()] if text else ordered
    charts = []
    for name in found[:limit]:
        blamer = blamers.get(name)
        points = _points(
            engine, entity, name, engine.alerts.charts.get(blamer.id, {}).get(name, b"") if blamer else b""
        )
        charts.append(as_chart(name, points, _leading_up_to(points, blamer.start if blamer else math.inf)))
    modes = _modes(engine, entity, [members[name] for name in ordered[:200]])
    return EntityCharts(entity_views.describe(engine, entity, now), len(found), charts, modes)


def _points(engine: Engine, entity: str, series: str, kept: bytes) -> Rows:
    slot = engine.registry.find(entity, series)
    if slot != NOBODY:
        kept = chart_history.merge(kept, engine.registry.series_table.arrays["histories"][slot])
    return np.frombuffer(kept, chart_history.POINT)


def _leading_up_to(points: Rows, moment: float) -> Span | None:
    times = points["time"]
    if len(times) < 2:
        return None
    at = min(int(np.searchsorted(times, moment - 1, side="right")), len(times) - 1)  # history keeps whole seconds
    # Where the fine points before it are gone, as many coarse ones would reach back for hours.
    earliest = times[at] - 2 * _LEAD * np.median(np.diff(times[-_LEAD:]))
    return float(max(times[max(at - _LEAD, 0)], earliest)), float(times[-1])


def _modes(engine: Engine, entity: str, slots: list[int]) -> list[Mode]:
    registry = engine.registry
    [sizes] = views.view_entities(registry, np.array([registry.entity_rows[entity]])).mode_sizes
    in_use = np.flatnonzero(sizes > 0)
    if not len(in_use):
        return []
    view = views.view_series(registry, np.array(slots))
    apart = np.ptp(view.centres[:, in_use], axis=1) / (view.high - view.low + 1e-30)
    telling = [at for at in np.argsort(-apart, kind="stable")[:_TELLING].tolist() if not math.isnan(apart[at])]
    shares = sizes / np.nansum(sizes)
    return [
        Mode(mode, float(shares[mode]), {view.names[at]: float(view.centres[at, mode]) for at in telling})
        for mode in in_use.tolist()
    ]
