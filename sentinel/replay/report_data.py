"""What a report shows of a history, gathered as it goes through the engine. However long it is, this stays small."""

import heapq
import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from sentinel.common.annotations import Annotation
from sentinel.common.records import NOBODY, Rows
from sentinel.common.samples import Batch, Shape
from sentinel.engine.alerts.alert import Alert
from sentinel.engine.chart_history import POINT
from sentinel.engine.engine import Engine, Outcome

MOST_CHARTS = 200  # of whole series
MOST_CLOSE_UPS = 100  # alerts
_SERIES_OF_AN_ALERT = 3
_SPANS, _CLOSE_UP_SPANS = 500, 120  # of time in a chart, each of which keeps two points
_SPANS_IN_ALL, _FEWEST_SPANS = 500_000, 8  # while it is not yet known which series will be shown
_STEPS_BEFORE, _STEPS_AFTER = 60, 25  # around an alert, at least

Key = tuple[str, str]  # entity and series
Indexes = NDArray[np.intp]


def severity_rank(alert: Alert) -> tuple[bool, float]:
    return alert.severity == "critical", alert.score or 1.0


@dataclass
class ReportData:
    """The worst alerts up close, and the series that matter most from end to end. Charts are `POINT`s."""

    charts: dict[Key, Rows] = field(default_factory=dict)  # those that matter most first
    close_ups: dict[str, dict[str, Rows]] = field(default_factory=dict)  # by alert id, then series
    series: dict[str, int] = field(default_factory=dict)  # how many each entity has
    events: dict[str, list[Annotation]] = field(default_factory=dict)  # of the entities that have a chart
    _claims: dict[Key, tuple[bool, float]] = field(default_factory=dict)  # to be among the charts
    _ranks: dict[str, tuple[bool, float]] = field(default_factory=dict)  # of the close-ups

    def absorb(self, other: "ReportData") -> None:
        """Another file may go on with the same entity."""
        for key, points in other.charts.items():
            self.charts[key] = _joined([self.charts[key], points], _SPANS) if key in self.charts else points
            self._claims[key] = max(other._claims[key], self._claims.get(key, other._claims[key]))
        self.series |= {entity: max(count, self.series.get(entity, 0)) for entity, count in other.series.items()}
        self.close_ups |= other.close_ups
        self.events |= other.events
        self._ranks |= other._ranks
        self._claims = dict(heapq.nlargest(MOST_CHARTS, self._claims.items(), key=lambda item: item[1]))
        self._ranks = dict(heapq.nlargest(MOST_CLOSE_UPS, self._ranks.items(), key=lambda item: item[1]))
        self.charts = {key: self.charts[key] for key in self._claims}
        self.close_ups = {alert_id: self.close_ups[alert_id] for alert_id in self._ranks}


class Recorder:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._numbers: dict[Key, int] = {}
        self._namings = engine.namings
        self._shapes: dict[Shape, bytes] = {}  # the numbers of their series
        self._owners: list[Indexes] = [np.zeros(0, np.intp)]
        self._points: list[Rows] = [np.zeros(0, POINT)]
        self._worst: dict[str, Alert] = {}
        self._close_ups: dict[str, dict[str, Rows]] = {}
        self._claims: dict[Key, tuple[bool, float]] = {}

    def add(self, batch: Batch, outcome: Outcome) -> None:
        """The outcome is that of feeding the batch with `detail`."""
        assert outcome.points is not None
        has_value = ~np.isnan(outcome.points["value"]) & np.isfinite(outcome.points["time"])
        owners, points = self._owners_of(batch), outcome.points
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
        for number in np.flatnonzero(np.bincount(owners)).tolist():
            entity, _ = key = keys[number]
            place = report_data.series[entity] = report_data.series.get(entity, 0) + 1
            claims[key] = self._claims.get(key, (False, -place))  # after the blamed, every entity's first series
        report_data._claims = dict(heapq.nlargest(MOST_CHARTS, claims.items(), key=lambda item: item[1]))
        report_data.charts = {key: _in_order(points[owners == self._numbers[key]]) for key in report_data._claims}
        report_data.close_ups = self._close_ups
        report_data._ranks = {alert_id: severity_rank(alert) for alert_id, alert in self._worst.items()}
        log, labels_of = self._engine.alerts.aftermath.log, self._engine.registry.labels_of
        charted = {key[0] for key in report_data.charts} | {alert.entity for alert in self._worst.values()}
        report_data.events = {name: log.about(name, labels_of(name), -math.inf, math.inf) for name in charted}
        return report_data

    @property
    def _spans(self) -> int:
        return min(max(_SPANS_IN_ALL // max(len(self._numbers), 1), _FEWEST_SPANS), _SPANS)

    def _thin(self) -> tuple[Indexes, Rows]:
        owners, points = np.concatenate(self._owners), np.concatenate(self._points)
        kept = _extremes(owners, points, self._spans)
        self._owners, self._points = [owners[kept]], [np.take(points, kept)]
        return self._owners[0], self._points[0]

    def _owners_of(self, batch: Batch) -> Indexes:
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
        earliest = points["time"].min(initial=math.inf)
        for alert in self._worst.values():
            before, charts = self._close_ups[alert.id], {}
            for name in (blamed.series for blamed in alert.blame[:_SERIES_OF_AN_ALERT]):
                since, until = self._window(alert, name)
                if name in before and until < earliest and alert.id not in changed:
                    charts[name] = before[name]
                    continue
                # The engine's own chart has what came in earlier batches, and the series that formulas derive.
                kept = np.frombuffer(self._engine.alerts.charts.get(alert.id, {}).get(name, b""), POINT)
                fresh = points[owners == self._numbers.get((alert.entity, name), NOBODY)]
                parts = [fresh, before.get(name, kept), kept[kept["time"] < fresh["time"].min(initial=math.inf)]]
                charts[name] = _joined([p[(p["time"] >= since) & (p["time"] <= until)] for p in parts], _CLOSE_UP_SPANS)
            self._close_ups[alert.id] = charts

    def _window(self, alert: Alert, series: str) -> tuple[float, float]:
        registry = self._engine.registry
        slot = registry.find(alert.entity, series)
        step = 0.0 if slot == NOBODY else float(registry.series["cadence"][slot])
        length = 0.0 if alert.end is None else alert.end - alert.start
        until = math.inf if alert.end is None else alert.end + max(length / 2, _STEPS_AFTER * step)
        return alert.start - max(length, _STEPS_BEFORE * step), until


def _extremes(owners: Indexes, points: Rows, spans: int) -> Indexes:
    """Which points are their series' lowest or highest in a span of time, so that thinning hides no spike.

    A span is a power of two seconds, so each lies within one of those that a longer history will have.
    """
    if not len(points):
        return np.zeros(0, np.intp)
    times, values, count = points["time"].copy(), points["value"].copy(), int(owners.max()) + 1
    first, last = np.full(count, times.max()), np.full(count, times.min())
    np.minimum.at(first, owners, times)
    np.maximum.at(last, owners, times)
    seconds = np.exp2(np.ceil(np.log2(np.maximum((last - first) / (spans - 1), 1e-3))))
    places = np.floor(times / seconds[owners]) - np.floor(first / seconds)[owners]
    cells = owners * spans + places.astype(np.intp)
    chosen = np.zeros(len(points), bool)
    for signed in (values, -values):
        highest, at = np.full(count * spans, -np.inf), np.full(count * spans, NOBODY)
        np.maximum.at(highest, cells, signed)
        winners = np.flatnonzero(signed == highest[cells])
        at[cells[winners]] = winners
        chosen[at[at != NOBODY]] = True
    return np.flatnonzero(chosen)


def _joined(parts: list[Rows], spans: int) -> Rows:
    points = _in_order(np.concatenate(parts))
    return points[_extremes(np.zeros(len(points), np.intp), points, spans)]


def _in_order(points: Rows) -> Rows:
    return np.take(points, np.unique(points["time"], return_index=True)[1])
