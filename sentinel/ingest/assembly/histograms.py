"""Reduces a histogram to three series: its count, and the mean and an upper quantile of what is new in it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter, sub

import msgspec
import numpy as np

from sentinel.common.samples import Batch, Histogram, Labels, Samples, Shape
from sentinel.common.units import HOUR
from sentinel.ingest.assembly import buckets
from sentinel.ingest.assembly.buckets import Numbers
from sentinel.ingest.assembly.classic import Family, find_families
from sentinel.ingest.decode.cache import BoundedCache

_HAS_BUCKETS = attrgetter("has_buckets")
_NOTHING = math.nan, math.nan
_MOST_HISTOGRAMS = 1_000_000  # past which a new one gives its count alone
_PLAN_BYTES, _COLUMN_BYTES = 256 << 20, 100


class Reading(msgspec.Struct, array_like=True, gc=False):
    """A histogram's latest."""

    entity: str
    labels: Labels
    name: str  # of its count
    time: float
    total: float
    bounds: Numbers
    counts: Numbers


@dataclass
class _Plan:
    families: list[Family]
    others: list[int]
    # The places, among the reduced values, of those that have been finite. The engine is slow with any other.
    shown: list[int]
    hidden: list[int]
    shape: Shape


class Histograms:
    """Give it an entity's batches in the order of time: `engine.feed(histograms.reduce(batch))`."""

    def __init__(self, readings: Iterable[Reading] = ()) -> None:
        self.readings = {(reading.entity, reading.labels, reading.name): reading for reading in readings}
        self.replaced: list[Shape] = []  # the buckets and sums that the latest `reduce` met anew
        self._plans = BoundedCache(_PLAN_BYTES)

    def reduce(self, batch: Batch, only_marked: bool = False) -> Batch:
        """The same rows, in which each classic histogram is replaced. A row must hold a histogram's every bucket.

        With `only_marked`, a shape is looked into only if it says that it `has_buckets`.
        """
        self.replaced = []
        known = self._plans.entries
        if only_marked and not any(map(_HAS_BUCKETS, batch.shapes)):
            return batch
        plans = [
            (known[shape] if shape in known else self._plan(shape)) if shape.has_buckets or not only_marked else None
            for shape in batch.shapes
        ]
        if not any(plans):
            return batch
        reduced = msgspec.structs.replace(batch, shapes=[], rows=[], times=bytearray(), values=bytearray())
        times, values = np.frombuffer(batch.times), np.frombuffer(batch.values)
        for shape, rows, plan in zip(batch.shapes, batch.rows, plans, strict=True):
            size = rows * len(shape.names)
            if plan is None:
                reduced.add_table(shape, times[:rows], values[:size])
            else:
                for time, row in zip(times[:rows].tolist(), values[:size].reshape(rows, -1).tolist(), strict=True):
                    kept = self._reduce_row(shape, plan, time, batch.arrived, row)
                    reduced.add_row(plan.shape, time, kept)
            times, values = times[rows:], values[size:]
        return reduced

    def reduce_whole(self, histogram: Histogram, into: Samples) -> None:
        """For a native histogram, or one of OpenTelemetry's."""
        shapes, time, total, bounds, counts = msgspec.structs.astuple(histogram)
        named = next(filter(None, shapes))
        reading = Reading(named.entity, named.labels, named.names[0], time, total, bounds, counts)
        summary = self._advance(reading, is_sparse=True)
        into.add_each(shapes, time, (counts[-1], *summary))

    def forget_before(self, time: float) -> None:
        self.readings = {key: reading for key, reading in self.readings.items() if reading.time >= time}

    def _plan(self, shape: Shape) -> _Plan | None:
        families, others = find_families(shape, lambda name: (shape.entity, shape.labels, name) in self.readings)
        plan = None
        if len(others) < len(shape.names):
            shown = [*range(len(others))]
            shown += [len(others) + 3 * at for at, family in enumerate(families) if family.count_at is not None]
            plan = _Plan(families, others, shown, sorted({*range(len(others) + 3 * len(families))} - {*shown}), shape)
            plan.shape = _reduced_shape(shape, plan)
            parts = tuple(sorted(set(shape.names).difference(plan.shape.names)))
            self.replaced.append(Shape(shape.entity, parts, labels=shape.labels))
        self._plans.put(shape, plan, _COLUMN_BYTES * len(shape.names))
        return plan

    def _reduce_row(self, shape: Shape, plan: _Plan, time: float, arrived: float, row: list[float]) -> list[float]:
        values, is_dated = list(map(row.__getitem__, plan.others)), math.isfinite(time)
        time = time if is_dated else arrived
        for names, bounds, pick, count_at, sum_at, is_gauge in plan.families:
            counts, total = pick(row), math.nan if sum_at is None else row[sum_at]
            values.append(math.nan if count_at is None else row[count_at])
            if not math.isfinite(sum(counts)):
                values += _NOTHING
            elif is_gauge:
                values += buckets.summarise(bounds, counts, total)
            else:
                reading = Reading(shape.entity, shape.labels, names[0], time, total, bounds, counts)
                values += self._advance(reading, is_dated)
        if new := {at for at in plan.hidden if math.isfinite(values[at])}:
            plan.shown, plan.hidden = sorted(new.union(plan.shown)), [at for at in plan.hidden if at not in new]
            plan.shape = _reduced_shape(shape, plan)
        return list(map(values.__getitem__, plan.shown)) if plan.hidden else values

    def _advance(self, now: Reading, is_dated: bool = True, is_sparse: bool = False) -> tuple[float, float]:
        """The mean and the quantile of the observations since the reading before."""
        key = now.entity, now.labels, now.name
        before = self.readings.get(key)
        if before is None:
            if len(self.readings) < _MOST_HISTOGRAMS:
                self.readings[key] = now
            return _NOTHING
        if is_dated and 0 <= before.time - now.time < HOUR:  # sent again; further back, its clock was set
            return _NOTHING
        self.readings[key], earlier = now, before.counts
        if now.bounds != before.bounds:
            if not is_sparse:
                return _NOTHING
            earlier = buckets.counts_at(now.bounds, before.bounds, earlier)
        if now.counts == earlier:
            return _NOTHING
        grown = list(map(sub, now.counts, earlier))
        if min(grown) < 0:  # it was reset
            return _NOTHING
        return buckets.summarise(now.bounds, grown, now.total - before.total)


def _reduced_shape(shape: Shape, plan: _Plan) -> Shape:
    every = [shape.names[at] for at in plan.others] + [name for family in plan.families for name in family.names]
    names = tuple(every[at] for at in plan.shown)
    counts = {family.names[0] for family in plan.families if not family.is_gauge}
    gauges = shape.gauges.union(every[len(plan.others) :]) - counts
    counters = (shape.counters | counts) - gauges
    units = dict(shape.units)
    for family in plan.families:
        if family.sum_at is not None and (unit := units.get(shape.names[family.sum_at])):
            units |= dict.fromkeys(family.names[1:], unit)
    shape = msgspec.structs.replace(shape, units=tuple((name, units[name]) for name in names if name in units))
    return msgspec.structs.replace(
        shape, names=names, counters=counters.intersection(names), gauges=gauges.intersection(names), has_buckets=False
    )
