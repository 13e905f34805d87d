"""Joins the steps from single samples to rows, and keeps what they remember as one part of the state."""

from collections.abc import Mapping

import msgspec
import numpy as np

from sentinel.common.records import Rows
from sentinel.common.samples import Samples, Shape
from sentinel.common.units import DAY, HOUR
from sentinel.ingest.assembly.deltas import Deltas, Pace
from sentinel.ingest.assembly.gatherer import DTYPES, Clock, Gatherer, Release
from sentinel.ingest.assembly.histograms import Histograms, Reading

_COLUMNS_A_SERIES = 4  # since a histogram's buckets are columns too


class AssemblerSnapshot(msgspec.Struct):
    clock: Clock = msgspec.field(default_factory=Clock)
    shapes: list[Shape] = []
    readings: list[Reading] = []
    paces: list[Pace] = []


class Assembler:
    def __init__(self, snapshot: AssemblerSnapshot | None = None, arrays: Mapping[str, Rows] = {}) -> None:
        snapshot, empty = snapshot or AssemblerSnapshot(), {name: np.zeros(0, dtype) for name, dtype in DTYPES.items()}
        self._gatherer = Gatherer(snapshot.clock, snapshot.shapes, empty | dict(arrays))
        self._deltas, self.histograms = Deltas(snapshot.paces), Histograms(snapshot.readings)

    def snapshot(self) -> tuple[AssemblerSnapshot, dict[str, Rows]]:
        """Good until the next change."""
        gatherer, readings = self._gatherer, list(self.histograms.readings.values())
        return AssemblerSnapshot(
            gatherer.clock, gatherer.columns.shapes, readings, self._deltas.paces()
        ), gatherer.arrays()

    def add(self, samples: Samples, max_series: int) -> int:
        """Returns how many found no room."""
        made = Samples(samples.arrived)
        for histogram in samples.histograms:
            self.histograms.reduce_whole(histogram, made)
        if samples.deltas or self._deltas:
            self._deltas.add_rates(samples.deltas, _latest_times(samples, made), made)
        return sum(self._gatherer.add(part, _COLUMNS_A_SERIES * max_series) for part in (samples, made) if part)

    def release_if_due(self, arrived: float) -> Release | None:
        return self._gatherer.release(arrived) if self._gatherer.is_due(arrived) else None

    def tick(self, now: float, elapsed: float) -> Release:
        self._gatherer.pass_time(elapsed)
        if now % HOUR < elapsed:
            self.histograms.forget_before(now - DAY)
            self._deltas.forget_before(now - DAY)
        return self._gatherer.release(now)


def _latest_times(samples: Samples, made: Samples) -> dict[str, float]:
    """A sender keeps its samples in order, so an entity's last is its latest."""
    samples.spell_out()
    entities = [shape.entity for shape in samples.shapes + made.shapes]
    latest = dict(zip(entities, np.frombuffer(samples.times + made.times).tolist(), strict=True))
    return latest | {delta.shape.entity: delta.time for delta in samples.deltas}
