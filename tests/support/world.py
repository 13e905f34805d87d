"""Made-up telemetry, and a short way to run it through an engine."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np

from sentinel.common.samples import Batch, Shape
from sentinel.engine.commands import Tick
from sentinel.engine.engine import Engine
from sentinel.engine.settings import DetectionSettings

MONDAY = 1_709_510_400.0  # 2024-03-04, 00:00 UTC
NOW = 1_800_000_000.0
MINUTE, HOUR, DAY = 60, 3600, 86_400


def engine_with(zone="UTC", **settings):
    return Engine(DetectionSettings(**settings), ZoneInfo(zone))


class World:
    """Times in seconds from a Monday's midnight."""

    def __init__(self, days, step=MINUTE, seed=0):
        self.t = np.arange(0, days * DAY, step, dtype=float)
        self.random = np.random.default_rng(seed)

    def noise(self, deviation=1.0):
        return self.random.normal(0, deviation, len(self.t))

    def daily(self, mean=50, swing=25):
        return mean - swing * np.cos(2 * np.pi * self.t / DAY)

    def wander(self):
        """Between 0 and 1, by no clock."""
        hours = np.arange(0, self.t[-1] + HOUR, HOUR)
        return np.interp(self.t, hours, self.random.random(len(hours)))

    def at(self, day, hour=0, minutes=30):
        start = day * DAY + hour * HOUR
        return (self.t >= start) & (self.t < start + minutes * MINUTE)

    def after(self, day, hour=0):
        return self.t >= day * DAY + hour * HOUR

    def run(self, engine=None, rows=slice(None), entity="host", **columns):
        engine = engine or engine_with()
        batch = Batch(NOW)
        values = np.column_stack(list(columns.values()))
        batch.add_table(Shape(entity, tuple(columns)), MONDAY + self.t[rows], values[rows])
        outcome = engine.feed(batch, trace=True)
        verdicts = outcome.verdicts
        return Run(engine, self.t[rows], outcome.events, verdicts.score, verdicts.firing, verdicts.paging)


@dataclass
class Run:
    engine: Engine
    t: np.ndarray
    events: list
    score: np.ndarray
    firing: np.ndarray
    paging: np.ndarray

    def alerts(self, from_day=0, kind="anomaly"):
        """The last state of each."""
        latest = {event.alert.id: event.alert for event in self.events}
        return [alert for alert in latest.values() if alert.kind == kind and alert.start >= MONDAY + from_day * DAY]

    def pages(self, from_day=0, kind="anomaly"):
        return [alert for alert in self.alerts(from_day, kind) if alert.severity == "critical"]


def day_of(alert):
    return int((alert.start - MONDAY) // DAY)


def send(engine, entity, time, arrived=NOW, catching_up=False, counters=(), **values):
    batch = Batch(arrived, catching_up=catching_up)
    batch.add_row(Shape(entity, tuple(values), frozenset(counters)), time, values.values())
    return engine.feed(batch).events


def wait(engine, seconds, step=10, listening=True):
    events = []
    for _ in range(int(seconds // step)):
        events += engine.apply(Tick(NOW + engine.clock.listened, step, listening))
    return events
