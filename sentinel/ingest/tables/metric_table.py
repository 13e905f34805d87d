"""A table of metrics, wide or long, as batches."""

import unicodedata
from collections.abc import Iterator
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sentinel.common.errors import UserError
from sentinel.common.samples import Batch, Shape
from sentinel.common.series_names import tag_suffix
from sentinel.ingest.formats.json_object import TIME_KEYS
from sentinel.ingest.formats.names import series_name
from sentinel.ingest.tables.column_roles import find_roles
from sentinel.ingest.tables.external_sort import Sorter
from sentinel.ingest.tables.indexed_batch import UNUSED, IndexedBatch
from sentinel.ingest.tables.pivot import NO_ROW, Pivot
from sentinel.ingest.tables.table import Chunk, Table
from sentinel.ingest.tables.time_column import TimeColumn
from sentinel.ingest.tables.zones import WallClock

_SHUFFLED = 0.2  # the share of steps against a file's direction from which it has no order at all


class _Rows(NamedTuple):
    numbers: NDArray[np.int64]
    times: NDArray[np.float64]
    shapes: NDArray[np.int64]  # positions in MetricTable._shapes
    values: NDArray[np.float64]


class MetricTable:
    def __init__(self, table: Table, zone: ZoneInfo, entity: str) -> None:
        """`entity` owns the series, unless a column says whose they are."""
        self._table = table
        self._entity = entity
        self._time = TimeColumn(table, zone)
        self._roles = find_roles(table, self._time)
        if not self._roles.values:
            raise UserError(f"{table.source.label} has no column of numbers beside its times ({table.listed_names})")
        self._shapes: list[Shape] = []
        self._shape_ids: dict[tuple[str, ...], int] = {}
        forward, backward = self._steps(table.first)
        self._newest_first = backward > forward
        self._shuffled = min(forward, backward) > max(2, _SHUFFLED * (forward + backward))
        self._clock = WallClock(zone, self._newest_first)

    def batches(self, arrived: float) -> Iterator[IndexedBatch]:
        if self._roles.keys or self._shuffled:
            return self._by_time(arrived)
        if self._newest_first:
            return self._reversed(arrived)
        return (self._indexed_batch(rows, arrived, self._table.source.progress) for rows in self._read())

    def _reversed(self, arrived: float) -> Iterator[IndexedBatch]:
        with Sorter("from_end") as sorter:
            for rows in self._read():
                values = pa.FixedSizeListArray.from_arrays(rows.values.ravel(), len(self._roles.values))
                sorter.add(pa.table({"from_end": -rows.numbers, "time": rows.times, "values": values}))
            for run in sorter.sorted():
                numbers = -run["from_end"].to_numpy()
                values = run["values"].combine_chunks().flatten().to_numpy().reshape(len(run), -1)
                rows = _Rows(numbers, run["time"].to_numpy(), np.zeros_like(numbers), values)
                yield self._indexed_batch(rows, arrived, 1 - numbers[-1] / sorter.rows)

    def _indexed_batch(self, rows: _Rows, arrived: float, progress: float) -> IndexedBatch:
        batch, timed = Batch(arrived), ~np.isnan(rows.times)
        if timed.any():
            batch.add_table(self._shapes[0], rows.times[timed], rows.values[timed])
        return IndexedBatch(batch, rows.numbers, np.where(timed, np.cumsum(timed) - 1, UNUSED), progress)

    def _by_time(self, arrived: float) -> Iterator[IndexedBatch]:
        width = len(self._roles.values)
        series = np.empty((0, width), np.int64)
        with Pivot() as pivot:
            for rows in self._read():
                if new := self._shapes[len(series) :]:
                    series = np.vstack([series, [pivot.series(shape) for shape in new]])
                listed = np.full(rows.values.shape, NO_ROW)
                listed[np.arange(len(listed)), np.isfinite(rows.values).argmax(axis=1)] = rows.numbers
                pivot.add(listed.ravel(), rows.times.repeat(width), series[rows.shapes].ravel(), rows.values.ravel())
            yield from pivot.batches(arrived)

    def _read(self) -> Iterator[_Rows]:
        count = 0
        for chunk in filter(len, map(self._time.without_totals, self._table.chunks())):
            shapes = self._shapes_of(chunk)
            times, zoneless = self._time.read(chunk)
            times[zoneless] = self._clock.to_epoch(times[zoneless], shapes[zoneless])
            if self._roles.metric:
                nameless = np.asarray(chunk.columns[self._roles.metric].is_null()) & ~np.isnan(times)
                chunk.report([self._roles.metric], np.flatnonzero(nameless), "is no name for a series")
                times[nameless] = np.nan
            values = np.full((len(chunk), len(self._roles.values)), np.nan)
            for at, name in enumerate(self._roles.values):
                if self._table.holds_numbers(name, chunk):  # a column that began empty may turn out to hold remarks
                    values[:, at] = chunk.numbers(name)
            yield _Rows(np.arange(count, count + len(chunk)), times, shapes, values)
            count += len(chunk)

    def _steps(self, chunk: Chunk) -> tuple[int, int]:
        """How often time goes forward, and how often back, from one row of a series to its next."""
        shapes = self._shapes_of(chunk)
        order = np.argsort(shapes, kind="stable")
        steps = np.diff(self._time.read(chunk, report=False)[0][order])[np.diff(shapes[order]) == 0]
        return int((steps > 0).sum()), int((steps < 0).sum())

    def _shapes_of(self, chunk: Chunk) -> NDArray[np.int64]:
        columns = [chunk.text(name) for name in self._roles.keys]
        if not columns:
            return np.full(len(chunk), self._shape_id(()))
        kinds = np.zeros(len(chunk), np.int64)
        for column in columns:
            combined = kinds * len(chunk) + column.dictionary_encode().indices.to_numpy()
            kinds = pa.array(combined).dictionary_encode().indices.to_numpy().astype(np.int64)
        examples = np.unique(kinds, return_index=True)[1]
        keys = zip(*(column.take(examples).to_pylist() for column in columns), strict=True)
        return np.array([self._shape_id(key) for key in keys])[kinds]

    def _shape_id(self, key: tuple[str, ...]) -> int:
        key = tuple(unicodedata.normalize("NFC", cell) for cell in key)  # an accent has two encodings
        if key not in self._shape_ids:
            self._shape_ids[key] = len(self._shapes)
            self._shapes.append(self._shape(dict(zip(self._roles.keys, key, strict=True))))
        return self._shape_ids[key]

    def _shape(self, cells: dict[str, str]) -> Shape:
        roles = self._roles
        suffix = tag_suffix(tuple((tag, cells[tag]) for tag in roles.tags if cells[tag]))
        metric = cells.get(roles.metric or "", "")
        if roles.metric and len(roles.values) == 1:
            names = [series_name("", metric, suffix)]
        else:
            names = [series_name(metric, name, suffix) for name in roles.values]
        # In a JSON payload these keys are the time, so a series of such a name could never be sent or continued live.
        names = [f"{name} (value)" if name in TIME_KEYS else name for name in names]
        return Shape(cells.get(roles.entity or "") or self._entity, tuple(names))
