"""Charts as the page and the reports take them: a series' values beside their bands. A NaN becomes JSON's null."""

import math

import msgspec
import numpy as np

from sentinel.common.annotations import Annotation
from sentinel.common.records import NOBODY, Record, Rows
from sentinel.common.text import holding
from sentinel.common.units import MINUTE
from sentinel.engine import chart_history, entity_views, views
from sentinel.engine.alerts import kept_charts
from sentinel.engine.alerts.alert import Alert
from sentinel.engine.engine import Engine

_LEAD = 16  # points before the moment of interest; the history's fine ring holds a few more
_LEAST_PAUSE = 30.0  # seconds, from which a series may be said to have stopped
_TELLING = 4  # series that describe a mode

Span = tuple[float, float]


class Chart(msgspec.Struct):
    series: str
    time: list[float]
    value: list[float]
    expected: list[float]
    band: list[float]  # the usual distance from the expected value
    close_up: Span | None  # the times that deserve a larger scale
    unit: str = ""
    signed: bool = False  # else its band ends at zero
    stopped_for: float | None = None  # seconds since its last value, once the next is overdue
    events: list[Annotation] = []


class Mode(msgspec.Struct):
    mode: int
    share: float  # of the entity's time
    centre: dict[str, float]  # in the series that tell the modes apart best
    units: dict[str, str]  # of those


class AlertCharts(msgspec.Struct):
    charts: list[Chart]
    muted_until: float | None


class EntityCharts(msgspec.Struct):
    entity: entity_views.Entity
    total: int  # of the series that were found
    charts: list[Chart]
    modes: list[Mode]


def as_chart(
    series: str, points: Rows, close_up: Span | None = None, unit: str = "", stopped_for: float | None = None
) -> Chart:
    """From `history.POINT`s, without the digits that no eye could see."""
    columns = [points[name] for name in ("value", "expected", "band")]
    if len(points) and (spread := np.ptp(points["value"])) > 0:
        finest = min(spread, np.median(bands)) if len(bands := points["band"][points["band"] > 0]) else spread
        columns = [_rounded(column, finest) for column in columns]
    value, expected, band = (column.tolist() for column in columns)
    signed = bool((points["value"] < 0).any())
    return Chart(series, points["time"].tolist(), value, expected, band, close_up, unit, signed, stopped_for)


def overdue(idle: float, cadence: float) -> float | None:
    """The seconds since a series' last value, if it should have had another."""
    return idle if idle > max(3 * cadence, _LEAST_PAUSE) else None


def of_alert(engine: Engine, alert: Alert, now: float) -> AlertCharts:
    """What was kept with the alert, and whatever the series' own history still adds."""
    registry = engine.registry
    until = math.inf if alert.end is None else alert.end + max((alert.end - alert.start) / 2, MINUTE)
    charts = []
    for name in kept_charts.series_of(registry, engine.alerts, alert):
        kept, unit = kept_charts.extended(registry, engine.alerts, alert, name)
        points, slot, stopped_for = np.frombuffer(kept, chart_history.POINT), registry.find(alert.entity, name), None
        if alert.active and slot != NOBODY and unit == registry.unit_of(slot):
            points, stopped_for = _with_latest(points, registry.series[slot]), _stopped_for(engine, slot)
        points = points[points["time"] <= until]
        if len(points) and (alert.kind == "silence" or points["time"][-1] > alert.start - 1):
            charts.append(as_chart(name, points, _leading_up_to(points, alert.start), unit, stopped_for))
    return AlertCharts(charts, entity_views.if_ahead(engine.alerts.excuses.muted_until(alert) or 0, now))


def of_entity(engine: Engine, entity: str, text: str, limit: int, now: float) -> EntityCharts:
    """The series whose names hold `text`: those that are blamed now, then the others by name."""
    members = engine.registry.members[engine.registry.entity_rows[entity]]
    blamers: dict[str, Alert] = {}
    for alert in filter(None, (engine.alerts.find(entity, kind) for kind in ("anomaly", "peer", "exhaustion"))):
        blamers |= {one.series: alert for one in alert.blame if one.series in members and one.series not in blamers}
    found = holding([*blamers, *sorted(members.keys() - blamers.keys())], text)
    charts = [_of_series(engine, members[name], blamers.get(name)) for name in found[:limit]]
    return EntityCharts(entity_views.describe(engine, entity, now), len(found), charts, _modes(engine, entity))


def _of_series(engine: Engine, slot: int, blamer: Alert | None) -> Chart:
    registry, name = engine.registry, engine.registry.series_table.name(slot)
    kept, unit = kept_charts.extended(registry, engine.alerts, blamer, name) if blamer else (b"", None)
    if unit != registry.unit_of(slot):
        kept = chart_history.merge(b"", registry.series_table.arrays["histories"][slot])
    points = _with_latest(np.frombuffer(kept, chart_history.POINT), registry.series[slot])
    close_up = _leading_up_to(points, blamer.start if blamer else math.inf)
    chart = as_chart(name, points, close_up, registry.unit_of(slot), _stopped_for(engine, slot))
    chart.signed = bool(registry.series["signed"][slot])
    return chart


def _with_latest(points: Rows, series: Record) -> Rows:
    """The history has one sample for each span of time, which need not be the last."""
    if not (len(points) and series["has_value"]) or series["time"] < points["time"][-1]:
        return points
    usual = (series["expected"], series["band"]) if series["judged"] else (math.nan, math.nan)
    is_known = series["time"] - points["time"][-1] < 1 and math.isclose(
        points["value"][-1], series["value"], rel_tol=1e-6
    )
    if is_known:
        return points
    latest = np.array([(series["time"], series["value"], *usual)], chart_history.POINT)
    return np.concatenate([points[points["time"] < series["time"]], latest])


def _stopped_for(engine: Engine, slot: int) -> float | None:
    """By Sentinel's clock or by its entity's, which may have gone on within one batch."""
    series = engine.registry.series[slot]
    idle = max(
        engine.clock.listened - series["heard"], engine.registry.entities["time"][series["entity"]] - series["time"]
    )
    return overdue(float(idle), float(series["cadence"]))


def _rounded(column: Rows, finest: float) -> Rows:
    """Each keeps four digits of its own too, however large a spike beside it is."""
    sizes = np.fmin(np.where(column == 0, finest, np.abs(column)), finest)
    scales = 10.0 ** np.clip(3 - np.floor(np.log10(sizes)), 0, 60)
    rounded: Rows = np.rint(column * scales) / scales
    return rounded


def _leading_up_to(points: Rows, moment: float) -> Span | None:
    times = points["time"]
    if len(times) < 2:
        return None
    at = min(int(np.searchsorted(times, moment - 1, side="right")), len(times) - 1)  # history keeps whole seconds
    # Where the fine points before it are gone, as many coarse ones would reach back for hours.
    earliest = times[at] - 2 * _LEAD * np.median(np.diff(times[-_LEAD:]))
    return float(max(times[max(at - _LEAD, 0)], earliest)), float(times[-1])


def _modes(engine: Engine, entity: str) -> list[Mode]:
    registry, row = engine.registry, engine.registry.entity_rows[entity]
    [sizes] = views.view_entities(registry, np.array([row])).mode_sizes
    in_use = np.flatnonzero(sizes > 0)
    if not len(in_use):
        return []
    slots = np.fromiter(registry.members[row].values(), np.intp)
    slots = slots[registry.series["judged"][slots] > 0]
    centres = registry.models["coordinates"]["centres"][slots]
    apart = np.ptp(centres[:, in_use], axis=1) / (registry.series["band"][slots] + np.float64(1e-30))
    telling = {registry.series_table.name(slots[at]): at for at in np.argsort(-apart, kind="stable")[:_TELLING]}
    units, shares = {name: registry.unit_of(slots[at]) for name, at in telling.items()}, sizes / np.nansum(sizes)
    return [
        Mode(mode, float(shares[mode]), {name: float(centres[at, mode]) for name, at in telling.items()}, units)
        for mode in in_use.tolist()
    ]
