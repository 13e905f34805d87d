"""Finds where an entity's samples stop for longer than the daemon would wait, by sample time.

It keeps rhythms of its own: the engine's go by arrival, and are what a warm start leaves to the daemon.
"""

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.common.records import NOBODY, Rows
from sentinel.common.samples import Batch, Shape
from sentinel.engine import liveness, loop, rhythm
from sentinel.engine.alerts.annotation_log import AnnotationLog
from sentinel.engine.registry.records import ENTITY
from sentinel.engine.registry.registry import Registry
from sentinel.engine.registry.table import Table

_RHYTHM = [(name, ENTITY[name]) for name in (*rhythm.FIELDS, *liveness.FIELDS)]
# An entity's rhythm at its last sample, its row in the registry, and the time of its next sample or infinity.
GAP = np.dtype([*_RHYTHM, ("entity", "i8"), ("until", "f8")], align=True)
# The rows of one shape stand for those of its series.
_SHAPE = np.dtype([("entity", "i8"), ("time", "f8"), ("interval", "f8")])
_MOST_SHAPES = 100_000  # remembered at once; a sparse table may bring a new one with every row


class GapFinder:
    """It only reads the registry and the events."""

    def __init__(self, registry: Registry, events: AnnotationLog) -> None:
        self._registry, self._events = registry, events
        self._numbers: dict[Shape, int] = {}
        self._shapes = Table(shapes=_SHAPE)
        self._rhythms = np.zeros(0, GAP)  # by the entity's row
        self._found = [np.zeros(0, GAP)]

    @property
    def _seen(self) -> Rows:
        rhythms: Rows = self._rhythms[self._rhythms["arrivals"] > 0]
        return rhythms

    @property
    def end(self) -> float:
        """Of the whole history."""
        return float(self._seen["heard"].max(initial=-np.inf))

    def births(self) -> NDArray[np.float64]:
        """When each entity first reported, in order."""
        return np.sort(self._seen["born"])

    def add(self, batch: Batch) -> None:
        """Once the engine has taken it."""
        entities = self._registry.entities
        if (missing := len(entities) - len(self._rhythms)) > 0:
            self._rhythms = np.concatenate([self._rhythms, np.zeros(missing, GAP)])
        numbers, times = self._numbers_of(batch), np.frombuffer(batch.times)
        shapes = self._shapes.arrays["shapes"]
        rows = np.flatnonzero(_has_value(batch) & (shapes["entity"][numbers] != NOBODY))
        # The engine's time stays behind a row that it refused as dated far ahead.
        rows = rows[times[rows] <= entities["time"][shapes["entity"][numbers[rows]]]]
        run, gaps = np.zeros(1, loop.RUN), np.zeros(len(rows), GAP)
        are_restarts = np.zeros(len(rows), np.bool_)
        if self._events.kept:  # a trial on copies, to see where the gaps are
            _follow(run, self._rhythms.copy(), shapes.copy(), numbers[rows], times[rows], are_restarts, gaps)
            long = np.flatnonzero((gaps["until"] - gaps["heard"] > 3 * gaps["cadence"]) & (gaps["cadence"] > 0))
            are_restarts[long] = [self._follows_an_event(gap) for gap in gaps[long]]
        _follow(run, self._rhythms, shapes, numbers[rows], times[rows], are_restarts, gaps)
        self._found.append(gaps[gaps["until"] - gaps["heard"] > liveness.patience(gaps)])

    def _follows_an_event(self, gap: np.void) -> bool:
        entity = self._registry.entity_table.name(gap["entity"])
        return bool(self._events.leading_to(entity, self._registry.labels_of(entity), gap["heard"]))

    def finish(self) -> Rows:
        last = self._seen
        last["until"] = np.inf
        gaps: Rows = np.concatenate([*self._found, last[self.end - last["heard"] > liveness.patience(last)]])
        for field in liveness.OF_ITS_GROUP:
            gaps[field] = self._registry.entities[field][gaps["entity"]]
        return gaps

    def _numbers_of(self, batch: Batch) -> NDArray[np.intp]:
        """For each row, the number of its shape."""
        if len(self._numbers) > _MOST_SHAPES:
            self._numbers, self._shapes = {}, Table(shapes=_SHAPE)
        for shape in dict.fromkeys(batch.shapes):
            if shape not in self._numbers:
                self._numbers[shape] = self._shapes.add("")
            row = self._registry.entity_rows.get(shape.entity, NOBODY)
            self._shapes.arrays["shapes"]["entity"][self._numbers[shape]] = row
        return np.fromiter(map(self._numbers.__getitem__, batch.shapes), np.intp).repeat(np.array(batch.rows, np.intp))


def _has_value(batch: Batch) -> NDArray[np.bool_]:
    widths = np.array([len(shape.names) for shape in batch.shapes], np.intp).repeat(np.array(batch.rows, np.intp))
    finite = np.append(np.isfinite(np.frombuffer(batch.values)), False)
    found: NDArray[np.bool_] = np.logical_or.reduceat(finite, np.cumsum(widths) - widths) & (widths > 0)
    return found


@kernel
def _follow(
    runs: Rows,
    rhythms: Rows,
    shapes: Rows,
    numbers: NDArray[np.intp],
    times: NDArray[np.float64],
    are_restarts: NDArray[np.bool_],
    gaps: Rows,
) -> None:
    """Note the gap before each row, and learn from it as the daemon would had the row arrived on time."""
    run = runs[0]
    for row in range(len(times)):
        shape, time = shapes[numbers[row]], times[row]
        own = rhythms[shape.entity]
        own.entity, own.until = shape.entity, time
        gaps[row] = own
        interval = max(time - shape.time, 0.0) if shape.time else 0.0
        pace = min(interval, shape.interval)  # so that one gap is no slower pace
        shape.time, shape.interval = time, interval
        run.arrived, run.listened = time, max(time, own.heard) if own.arrivals else time
        rhythm.keep_time(run, own, time, pace)
        if are_restarts[row]:
            own.longest_gap = gaps[row].longest_gap
