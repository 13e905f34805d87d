"""What a report shows of a history, gathered as it goes through the engine. However long it is, this stays small."""

import heapq
import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sentinel.common.annotations import Annotation
from sentinel.common.quantities import unit_of
from sentinel.common.records import NOBODY, Rows
from sentinel.common.samples import Batch, Shape
from sentinel.engine.alerts.alert import Alert, Blamed
from sentinel.engine.chart_history import POINT
from sentinel.engine.charts import overdue
from sentinel.engine.engine import Engine, Outcome

MOST_CHARTS = 200  # of whole series
MOST_CLOSE_UPS = 100  # alerts
_SERIES_OF_AN_ALERT = 3
_SPANS, _CLOSE_UP_SPANS = 500, 120  # of time in a chart, each of which keeps two points
_SPANS_IN_ALL, _FEWEST_SPANS = 500_000, 8  # while it is not yet known which series will be shown
_STEPS_BEFORE, _STEPS_AFTER = 60, 25  # around an alert, at least

Key = tuple[str, str]  # entity and series
Indexes = NDArray[np.intp]


class Measure(NamedTuple):
    unit: str
    stopped_for: float | None = None  # before its entity's last sample


def severity_rank(alert: Alert) -> tuple[bool, float]:
    return alert.severity == "critical", alert.score or 1.0


@dataclass
class ReportData:
    """The worst alerts up close, and the series that matter most from end to end. Charts are `POINT`s."""

    charts: dict[Key, Rows] = field(default_factory=dict)  # those that matter most first
    close_ups: dict[str, dict[str, Rows]] = field(default_factory=dict)  # by alert id, then series
    measures: dict[Key, Measure] = field(default_factory=dict)  # of the charts
    close_up_units: dict[str, dict[str, str]] = field(default_factory=dict)
    series: dict[str, int] = field(default_factory=dict)  # how many each entity has
    events: dict[str, list[Annotation]] = field(default_factory=dict)  # of the entities that have a chart
    _claims: dict[Key, tuple[bool, float]] = field(default_factory=dict)  # to be among the charts
    _ranks: dict[str, tuple[bool, float]] = field(default_factory=dict)  # of the close-ups

    def absorb(self, other: "ReportData") -> None:
        """Another file may go on with the same entity."""
        for key, points in other.charts.items():
            ours, theirs = self.measures.get(key), other.measures[key]
            if ours is None or (ours.unit != theirs.unit and len(points) > len(self.charts[key])):
                self.charts[key], self.measures[key] = points, theirs
            elif ours.unit == theirs.unit:
                self.measures[key] = theirs if points["time"][-1] > self.charts[key]["time"][-1] else ours
                self.charts[key] = _joined([self.charts[key], points], _SPANS)
            self._claims[key] = max(other._claims[key], self._claims.get(key, other._claims[key]))
        self.series |= {entity: max(count, self.series.get(entity, 0)) for entity, count in other.series.items()}
        self.close_ups |= other.close_ups
        self.events |= other.events
        self.close_up_units |= other.close_up_units
        self._ranks |= other._ranks
        self._claims = dict(heapq.nlargest(MOST_CHARTS, self._claims.items(), key=lambda item: item[1]))
        self._ranks = dict(heapq.nlargest(MOST_CLOSE_UPS, self._ranks.items(), key=lambda item: item[1]))
        self.charts = {key: self.charts[key] for key in self._claims}
        self.measures = {key: self.measures[key] for key in self._claims}
        self.close_ups = {alert_id: self.close_ups[alert_id] for alert_id in self._ranks}
        self.close_up_units = {alert_id: self.close_up_units[alert_id] for alert_id in self._ranks}


class Recorder:
    """A series that is taken for a counter only from some time on is two owners of points: `2 * number + is_rate`."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._numbers: dict[Key, int] = {}
        self._namings = engine.namings
        self._shapes: dict[Shape, bytes] = {}  # the numbers of their series
        self._owners: list[Indexes] = [np.zeros(0, np.intp)]
        self._points: list[Rows] = [np.zeros(0, POINT)]
        self._worst: dict[str, Alert] = {}
        self._close_ups: dict[str, dict[str, Rows]] = {}
        self._close_up_units: dict[str, dict[str, str]] = {}
        self._claims: dict[Key, tuple[bool, float]] = {}

    def add(self, batch: Batch, outcome: Outcome) -> None:
        """The outcome is that of feeding the batch with `detail`."""
        assert outcome.points is not None
        has_value = ~np.isnan(outcome.points["value"]) & np.isfinite(outcome.points["time"])
        owners = 2 * self._numbers_of(batch) + outcome.points["is_rate"]
        points = outcome.points[list(POINT.names or ())].astype(POINT)
        if not has_value.all():
            owners, points = owners[has_value], points[has_value]
        self._follow_alerts({event.alert.id: event.alert for event in outcome.events}, owners, points)
        fresh = _extremes(owners, points, self._spans)
        self._owners.append(owners[fresh])
        self._points.append(np.take(points, fresh))
        if sum(map(len, self._owners)) > 4 * self._spans * len(self._numbers):  # twice what thinning leaves at most
            self._thin()

    def finish(self) -> ReportData:
        owners, points = self._thin()
        report_data, keys, claims = ReportData(), list(self._numbers), {}
        for number in np.flatnonzero(np.bincount(owners // 2)).tolist():
            entity, _ = key = keys[number]
            place = report_data.series[entity] = report_data.series.get(entity, 0) + 1
            claims[key] = self._claims.get(key, (False, -place))  # after the blamed, every entity's first series
        report_data._claims = dict(heapq.nlargest(MOST_CHARTS, claims.items(), key=lambda item: item[1]))
        for key in report_data._claims:
            readings, rates = (_in_order(points[owners == 2 * self._numbers[key] + is_rate]) for is_rate in (0, 1))
            is_rate = len(rates) > 0 and not (len(readings) and readings["time"][-1] > rates["time"][-1])
            chart = report_data.charts[key] = _as_rates(readings, rates) if is_rate else readings
            report_data.measures[key] = Measure(self._unit_of(key, is_rate), self._stopped_for(key, chart["time"][-1]))
        report_data.close_ups, report_data.close_up_units = self._close_ups, self._close_up_units
        report_data._ranks = {alert_id: severity_rank(alert) for alert_id, alert in self._worst.items()}
        log, labels_of = self._engine.alerts.aftermath.log, self._engine.registry.labels_of
        charted = {key[0] for key in report_data.charts} | {alert.entity for alert in self._worst.values()}
        report_data.events = {name: log.about(name, labels_of(name), -math.inf, math.inf) for name in charted}
        return report_data

    def _unit_of(self, key: Key, is_rate: bool) -> str:
        slot = self._engine.registry.find(*key)
        return unit_of(key[1], is_rate) if slot == NOBODY else self._engine.registry.unit_of(slot, is_rate)

    def _stopped_for(self, key: Key, last: float) -> float | None:
        registry = self._engine.registry
        if (slot := registry.find(*key)) == NOBODY:
            return None
        series = registry.series[slot]
        return overdue(float(registry.entities["time"][series["entity"]] - last), float(series["cadence"]))

    @property
    def _spans(self) -> int:
        return min(max(_SPANS_IN_ALL // max(len(self._numbers), 1), _FEWEST_SPANS), _SPANS)

    def _thin(self) -> tuple[Indexes, Rows]:
        owners, points = np.concatenate(self._owners), np.concatenate(self._points)
        kept = _extremes(owners, points, self._spans)
        self._owners, self._points = [owners[kept]], [np.take(points, kept)]
        return self._owners[0], self._points[0]

    def _numbers_of(self, batch: Batch) -> Indexes:
        """For each value, the number of its series."""
        if self._namings != self._engine.namings:
            self._namings, self._shapes = self._engine.namings, {}
        for shape in dict.fromkeys(batch.shapes):
            if shape not in self._shapes:
                keys = [(shape.entity, name) for name, _ in self._engine.series_of(shape)]
                numbers = [self._numbers.setdefault(key, len(self._numbers)) for key in keys]
                self._shapes[shape] = np.array(numbers, np.intp).tobytes()
        groups = zip(batch.shapes, batch.rows, strict=True)
        return np.frombuffer(b"".join(self._shapes[shape] * rows for shape, rows in groups), np.intp)

    def _follow_alerts(self, changed: dict[str, Alert], owners: Indexes, points: Rows) -> None:
        for alert in changed.values():
            for place, blamed in enumerate(alert.blame):
                key, (pages, score) = (alert.entity, blamed.series), severity_rank(alert)
                self._claims[key] = max((pages, score / (1 + place)), self._claims.get(key, (False, 0.0)))
        candidates = (alert for alert in (self._worst | changed).values() if alert.blame)
        self._worst = {alert.id: alert for alert in heapq.nlargest(MOST_CLOSE_UPS, candidates, key=severity_rank)}
        self._close_ups = {alert_id: self._close_ups.get(alert_id, {}) for alert_id in self._worst}
        self._close_up_units = {alert_id: self._close_up_units.get(alert_id, {}) for alert_id in self._worst}
        earliest = points["time"].min(initial=math.inf)
        for alert in self._worst.values():
            if alert.id in changed or any(
                self._window(alert, name)[1] >= earliest for name in self._close_ups[alert.id]
            ):
                blame = alert.blame[:_SERIES_OF_AN_ALERT]
                self._close_ups[alert.id] = {one.series: self._close_up(alert, one, owners, points) for one in blame}

    def _close_up(self, alert: Alert, blamed: Blamed, owners: Indexes, points: Rows) -> Rows:
        """In the unit of the blame."""
        name, alerts, units = blamed.series, self._engine.alerts, self._close_up_units[alert.id]
        unit, (since, until) = self._unit_of((alert.entity, name), blamed.is_rate), self._window(alert, name)
        fresh = points[owners == 2 * self._numbers.get((alert.entity, name), NOBODY) + blamed.is_rate]
        # The engine's own chart has what came in earlier batches, and the series that formulas derive.
        has_kept = alerts.chart_units.get(alert.id, {}).get(name) == unit
        kept = np.frombuffer(alerts.charts[alert.id][name] if has_kept else b"", POINT)
        before = self._close_ups[alert.id].get(name, kept) if units.get(name) == unit else kept
        parts, units[name] = [fresh, before, kept[kept["time"] < fresh["time"].min(initial=math.inf)]], unit
        return _joined([part[(part["time"] >= since) & (part["time"] <= until)] for part in parts], _CLOSE_UP_SPANS)

    def _window(self, alert: Alert, series: str) -> tuple[float, float]:
        registry = self._engine.registry
        slot = registry.find(alert.entity, series)
        step = 0.0 if slot == NOBODY else float(registry.series["cadence"][slot])
        length = 0.0 if alert.end is None else alert.end - alert.start
        until = math.inf if alert.end is None else alert.end + max(length / 2, _STEPS_AFTER * step)
        return alert.start - max(length, _STEPS_BEFORE * step), until


def _extremes(owners: Indexes, points: Rows, spans: int) -> Indexes:
    """Which points are their series' last, or its lowest or highest in a span of time, so that no spike is lost.

    A span is a power of two seconds, so each lies within one of those that a longer history will have.
    """
    if not len(points):
        return np.zeros(0, np.intp)
    times, values, count = points["time"].copy(), points["value"].copy(), int(owners.max()) + 1
    first, last = np.full(count, times.max()), np.full(count, times.min())
    np.minimum.at(first, owners, times)
    np.maximum.at(last, owners, times)
    seconds = np.exp2(np.ceil(np.log2(np.maximum((last - first) / (spans - 2), 1e-3))))
    places = np.floor(times / seconds[owners]) - np.floor(first / seconds)[owners]
    cells = owners * spans + places.astype(np.intp)
    chosen = times == last[owners]
    for signed in (values, -values):
        highest, at = np.full(count * spans, -np.inf), np.full(count * spans, NOBODY)
        np.maximum.at(highest, cells, signed)
        winners = np.flatnonzero(signed == highest[cells])
        at[cells[winners]] = winners
        chosen[at[at != NOBODY]] = True
    return np.flatnonzero(chosen)


def _as_rates(readings: Rows, rates: Rows) -> Rows:
    """A counter's readings from before it was known for one give their growth, which has no band."""
    grown = np.full(max(len(readings) - 1, 0), np.nan, POINT)
    grown["time"], grown["value"] = readings["time"][1:], np.diff(readings["value"]) / np.diff(readings["time"])
    return _joined([rates, grown[grown["value"] >= 0]], _SPANS) if len(grown) else rates


def _joined(parts: list[Rows], spans: int) -> Rows:
    points = _in_order(np.concatenate(parts))
    return points[_extremes(np.zeros(len(points), np.intp), points, spans)]


def _in_order(points: Rows) -> Rows:
    return np.take(points, np.unique(points["time"], return_index=True)[1])
