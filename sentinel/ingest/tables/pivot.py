"""Gathers single values, in any order, into one row per entity and time.

A long table, line protocol or a Prometheus answer then reaches the engine just as the wide table would.
"""

from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sentinel.common.samples import Batch, Shape
from sentinel.ingest.tables.external_sort import Sorter
from sentinel.ingest.tables.indexed_batch import UNUSED, IndexedBatch

Ids = NDArray[np.int64]
NO_ROW = -1  # of a value whose input row is already listed with another value


class Pivot(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._sorter = self.enter_context(Sorter("time"))
        self._ids: dict[tuple[str, str], int] = {}
        self._counters: set[int] = set()
        self._gauges: set[int] = set()

    def series(self, shape: Shape) -> list[int]:
        """An id for each of the shape's names."""
        ids = [self._ids.setdefault((shape.entity, name), len(self._ids)) for name in shape.names]
        self._counters.update(self._ids[shape.entity, name] for name in shape.counters)
        self._gauges.update(self._ids[shape.entity, name] for name in shape.gauges)
        return ids

    def add(self, rows: Ids, times: NDArray[np.float64], series: Ids, values: NDArray[np.float64]) -> None:
        """A point whose time is NaN is not used; only its row is listed."""
        times = np.where(np.isnan(times), np.inf, times)
        table = pa.table({"row": rows, "time": times, "series": series, "value": values})
        self._sorter.add(table.filter((np.isfinite(values) & np.isfinite(times)) | (rows != NO_ROW)))

    def batches(self, arrived: float) -> Iterator[IndexedBatch]:
        keys = list(self._ids)
        entities = pa.array([entity for entity, _ in keys], pa.string()).dictionary_encode().indices.to_numpy()
        # Rows are told apart by the sum of their series' marks; two sets share a sum once in 2**64.
        marks = np.random.default_rng(0).integers(0, 2**64, len(keys), np.uint64)
        given = 0
        for table in self._sorter.sorted():
            given += len(table)
            rows, times, series, values = (table[name].to_numpy() for name in ("row", "time", "series", "value"))
            batch, places, repeated = Batch(arrived), np.full(len(table), UNUSED), 0
            if timed := int(np.searchsorted(times, np.inf)):
                order = np.lexsort((np.isnan(values[:timed]), series[:timed], entities[series[:timed]], times[:timed]))
                times, series, values = times[order], series[order], values[order]
                opens_row = np.r_[True, (np.diff(times) != 0) | (np.diff(entities[series]) != 0)]
                places[order] = np.cumsum(opens_row) - 1
                fresh = opens_row | np.r_[True, np.diff(series) != 0]  # of a repeated sample, the first counts
                repeated = int(np.isfinite(values[~fresh]).sum())
                series, starts = series[fresh], np.flatnonzero(opens_row[fresh])
                batch.times += times[opens_row].tobytes()
                batch.values += values[fresh].tobytes()
                batch.shapes, batch.rows = self._shapes(keys, series, starts, np.add.reduceat(marks[series], starts))
            yield IndexedBatch(batch, rows[rows != NO_ROW], places[rows != NO_ROW], given / self._sorter.rows, repeated)

    def _shapes(
        self, keys: list[tuple[str, str]], series: Ids, starts: Ids, sums: NDArray[np.uint64]
    ) -> tuple[list[Shape], list[int]]:
        _, examples, kind_of_row = np.unique(sums, return_index=True, return_inverse=True)
        ends = np.r_[starts[1:], len(series)]
        shapes = []
        for row in examples.tolist():
            ids = series[starts[row] : ends[row]].tolist()
            counters = frozenset(keys[one][1] for one in self._counters.intersection(ids))
            gauges = frozenset(keys[one][1] for one in self._gauges.intersection(ids)) - counters
            shapes.append(Shape(keys[ids[0]][0], tuple(keys[one][1] for one in ids), counters, gauges))
        changes = np.flatnonzero(np.diff(kind_of_row, prepend=-1))
        return [shapes[kind] for kind in kind_of_row[changes].tolist()], np.diff(np.r_[changes, len(sums)]).tolist()
