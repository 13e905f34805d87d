"""A table of metrics, wide or long, as batches."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sentinel.common.errors import UserError
from sentinel.common.samples import Batch, Shape
from sentinel.common.series_names import tag_suffix
from sentinel.ingest.formats.names import series_name
from sentinel.ingest.formats.times import TIME_KEYS
from sentinel.ingest.tables.column_names import is_plain_value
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
    rare: Sequence[dict[str, float]] = ()


class NoNumbersError(UserError):
    pass


class MetricTable:
    def __init__(self, table: Table, zone: ZoneInfo, entity: str) -> None:
        """`entity` owns the series, unless a column says whose they are."""
        self._table = table
        self._entity = entity
        self._time = TimeColumn(table, zone)
        self._roles = find_roles(table, self._time)
        if not self._roles.values:
            raise NoNumbersError(
                f"{table.source.label} has no column of numbers beside its times ({table.listed_names})"
            )
        table.source.left_out.update(self._roles.identifiers)
        self._shapes: list[Shape] = []
        self._measured: dict[str, set[int]] = {}  # by column, the shapes that have had a number in it
        self._shape_ids: dict[tuple[str, ...], int] = {}
        forward, backward = self._steps(table.first)
        self._newest_first = backward > forward
        self._shuffled = min(forward, backward) > max(2, _SHUFFLED * (forward + backward))
        self._clock = WallClock(self._time.zone, self._newest_first)
        self.rows = 0
        self.span = (math.inf, -math.inf)  # of the times that were added to a pivot
        self.series: dict[int, str] = {}  # their names, by the pivot's ids

    def batches(self, arrived: float) -> Iterator[IndexedBatch]:
        if self._roles.keys or self._shuffled or self._table.first.rare:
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
        with Pivot() as pivot:
            self.add_to(pivot)
            yield from pivot.batches(arrived)

    def add_to(self, pivot: Pivot, first_row: int = 0) -> None:
        width = len(self._roles.values)
        series = np.empty((0, width), np.int64)
        for rows in self._read():
            if new := self._shapes[len(series) :]:
                series = np.vstack([series, [self._ids(pivot, shape) for shape in new]])
            listed = np.full(rows.values.shape, NO_ROW)
            listed[np.arange(len(listed)), np.isfinite(rows.values).argmax(axis=1)] = first_row + rows.numbers
            pivot.add(listed.ravel(), rows.times.repeat(width), series[rows.shapes].ravel(), rows.values.ravel())
            self._add_rare(pivot, rows)
            earliest, latest = self.span
            self.span = np.fmin.reduce(rows.times, initial=earliest), np.fmax.reduce(rows.times, initial=latest)
            self.rows += len(rows.times)

    def _add_rare(self, pivot: Pivot, rows: _Rows) -> None:
        keys = list(self._shape_ids)
        ids: list[int] = []
        values: list[float] = []
        for shape, fields in zip(rows.shapes.tolist(), rows.rare, strict=False):
            ids += self._ids(pivot, self._shape(keys[shape], tuple(fields)))
            values += fields.values()
        if ids:
            times = rows.times.repeat(list(map(len, rows.rare)))
            pivot.add(np.full(len(ids), NO_ROW), times, np.array(ids), np.array(values))

    def _ids(self, pivot: Pivot, shape: Shape) -> list[int]:
        ids = pivot.series(shape)
        self.series.update(zip(ids, shape.names, strict=True))
        return ids

    def _read(self) -> Iterator[_Rows]:
        count = 0
        for chunk in filter(len, map(self._time.without_totals, self._table.chunks())):
            shapes = self._shapes_of(chunk)
            times, zoneless = self._time.read(chunk)
            times[zoneless] = self._clock.to_epoch(times[zoneless], shapes[zoneless])
            if self._roles.metric and self._roles.metric not in self._table.grid.labels:
                nameless = np.asarray(chunk.columns[self._roles.metric].is_null()) & ~np.isnan(times)
                chunk.report([self._roles.metric], np.flatnonzero(nameless), "is no name for a series")
                times[nameless] = np.nan
            values = np.full((len(chunk), len(self._roles.values)), np.nan)
            for at, name in enumerate(self._roles.values):
                if self._table.holds_numbers(name, chunk):  # a column that began empty may turn out to hold remarks
                    values[:, at] = self._numbers(chunk, name, shapes)
            yield _Rows(np.arange(count, count + len(chunk)), times, shapes, values, chunk.rare)
            count += len(chunk)

    def _numbers(self, chunk: Chunk, name: str, shapes: NDArray[np.int64]) -> NDArray[np.float64]:
        """Among many items, one that only ever has words, such as the weather, is no metric and no fault."""
        values, broken = self._table.number_reader(name).read(chunk.columns[name])
        if self._roles.keys:
            measured = self._measured.setdefault(name, set())
            measured.update(np.flatnonzero(np.bincount(shapes[~np.isnan(values)])).tolist())
            has_digits = np.asarray(pc.match_substring_regex(chunk.columns[name].take(broken), r"\d"))
            broken = broken[has_digits | np.isin(shapes[broken], list(measured))]
        chunk.report([name], broken, "is not a number")
        return values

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
        kinds = chunk.kinds(self._roles.keys)
        examples = np.unique(kinds, return_index=True)[1]
        keys = zip(*(column.take(examples).to_pylist() for column in columns), strict=True)
        return np.array([self._shape_id(key) for key in keys])[kinds]

    def _shape_id(self, key: tuple[str, ...]) -> int:
        key = tuple(unicodedata.normalize("NFC", cell) for cell in key)  # an accent has two encodings
        if key not in self._shape_ids:
            self._shape_ids[key] = len(self._shapes)
            self._shapes.append(self._shape(key, self._roles.values))
        return self._shape_ids[key]

    def _shape(self, key: tuple[str, ...], columns: tuple[str, ...]) -> Shape:
        roles = self._roles
        cells = dict(zip(roles.keys, key, strict=True))
        suffix = tag_suffix(tuple((tag, cells[tag]) for tag in roles.tags if cells[tag]))
        metric = cells.get(roles.metric or "", "")
        is_long = roles.metric != self._table.grid.metric or all(map(is_plain_value, columns))
        if metric and is_long and len(columns) == 1 and columns == roles.values:
            names = [series_name("", metric, suffix)]
        else:
            names = [series_name(metric, name, suffix) for name in columns]
        # In a JSON payload these keys are the time, so a series of such a name could never be sent or continued live.
        names = [f"{name} (value)" if name in TIME_KEYS else name for name in names]
        return Shape(cells.get(roles.entity or "") or self._entity, tuple(names))
