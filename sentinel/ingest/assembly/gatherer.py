"""Puts single samples together into their entities' rows.

A sender spreads a scrape over shards, and keeps only each series in order. So an entity's row is whole once each of its
series has come as far. A row does not wait for ever, and what comes after it has left makes a row of its own.
"""

from dataclasses import dataclass, field
from itertools import pairwise

import msgspec
import numpy as np

from sentinel.common.records import Rows
from sentinel.common.samples import Batch, Samples, Shape, are_stale
from sentinel.common.units import HOUR, MINUTE
from sentinel.ingest.assembly import targets
from sentinel.ingest.assembly.columns import COLUMN, NO_ROOM, Columns, Integers
from sentinel.ingest.assembly.targets import Ending, Flags, Floats

PATIENCE = 15.0  # seconds: thrice what Prometheus holds a sample back, and half of what makes an entity silent
_HISTOGRAM_PATIENCE = 5 * MINUTE  # longer, since its buckets are of no use apart
_LEAST_PERIOD = 0.1  # seconds between two releases
_ROWS_A_SECOND = 1e6  # that releases may look through; with more, they are fewer
_COLUMNS_A_SECOND = 2e5  # the same for columns, which every release looks through however few samples came
_SPARE_SAMPLES = 1_000_000  # with this many waiting, beyond two for each series, none waits

WAITING = np.dtype([("column", "i8"), ("time", "f8"), ("value", "f8"), ("due", "f8")])
DTYPES = {"columns": COLUMN, "waiting": WAITING}


@dataclass
class Release:
    batch: Batch
    endings: list[Ending] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)  # the entities of which a scrape has failed
    duplicates: int = 0


class Clock(msgspec.Struct):
    now: float = 0.0  # seconds in which samples could come
    released_at: float = 0.0  # an arrival time
    waiting: int = 0  # samples that the latest release left


class Gatherer:
    def __init__(self, clock: Clock, shapes: list[Shape], arrays: dict[str, Rows]) -> None:
        self.clock, self.columns = clock, Columns(shapes, arrays["columns"])
        self._chunks = [arrays["waiting"]]

    def arrays(self) -> dict[str, Rows]:
        return {"columns": self.columns.records, "waiting": self._join()}

    def add(self, samples: Samples, most_columns: int) -> int:
        """Returns how many found no room."""
        columns = self.columns.number(samples, most_columns)
        chunk = np.empty(len(columns), WAITING)
        chunk["column"], chunk["time"], chunk["value"] = (
            columns,
            np.frombuffer(samples.times),
            np.frombuffer(samples.values),
        )
        chunk["due"] = self.clock.now + PATIENCE
        self._chunks.append(chunk[columns != NO_ROOM] if len(self.columns) >= most_columns else chunk)
        return len(chunk) - len(self._chunks[-1])

    def is_due(self, arrived: float) -> bool:
        """A release has a fixed cost, which a quick run of requests shares."""
        period = _LEAST_PERIOD + len(self.columns) / _COLUMNS_A_SECOND + self.clock.waiting / _ROWS_A_SECOND
        return abs(arrived - self.clock.released_at) >= period

    def pass_time(self, seconds: float) -> None:
        before, self.clock.now = self.clock.now, self.clock.now + seconds
        if self.clock.now // HOUR != before // HOUR:
            self._drop_idle_columns()

    def release(self, arrived: float) -> Release:
        """The rows that are whole, and those that have waited long enough."""
        waiting = self._join()
        if not len(waiting):
            return Release(Batch(arrived))
        self._note_arrivals(waiting[self.clock.waiting :])
        is_ready = self._find_ready(waiting)
        self._chunks = [waiting.compress(~is_ready)]
        self.clock.released_at, self.clock.waiting = arrived, len(self._chunks[0])
        return self._make_rows(waiting.compress(is_ready), arrived) if is_ready.any() else Release(Batch(arrived))

    def _join(self) -> Rows:
        if len(self._chunks) > 1:
            self._chunks = [np.concatenate([chunk.view(np.int64) for chunk in self._chunks]).view(WAITING)]
        return self._chunks[0]

    def _note_arrivals(self, new: Rows) -> None:
        records, columns = self.columns.records, new["column"]
        records["heard"][columns] = self.clock.now
        new = new.compress(new["time"] > records["latest"][columns])
        columns, values = new["column"], new["value"]
        np.maximum.at(records["latest"], columns, new["time"])
        is_stale, is_latest = are_stale(values), new["time"] == records["latest"][columns]
        records["awaited"][columns], records["has_ended"][columns[is_latest]] = True, is_stale[is_latest]
        is_up = self.columns.derived["is_up"][columns] & ~is_stale
        records["was_down"][columns[is_up]] = values[is_up] == 0

    def _find_ready(self, waiting: Rows) -> Flags:
        records, owners = self.columns.records, self.columns.derived["entity"]
        entities, count = owners[waiting["column"]], len(self.columns.entities)
        is_crowded = len(waiting) > _SPARE_SAMPLES + 2 * len(records)
        is_overdue = (waiting["due"] <= self.clock.now) | is_crowded
        forced, whole = np.full(count, -np.inf), np.full(count, np.inf)
        if is_overdue.any():  # the series that kept them waiting may have stopped without a word
            np.maximum.at(forced, entities[is_overdue], waiting["time"][is_overdue])
            records["awaited"] &= records["latest"] >= forced[owners]
        np.minimum.at(whole, owners, np.where(records["awaited"], records["latest"], np.inf))
        is_ready: Flags = waiting["time"] <= whole[entities]
        return is_ready & ~self._lack_buckets(waiting) if self.columns.histograms and not is_crowded else is_ready

    def _lack_buckets(self, waiting: Rows) -> Flags:
        """Which are part of a histogram whose other parts are still on their way."""
        records, histograms = self.columns.records, self.columns.derived["histogram"]
        since, whole = self.clock.now - _HISTOGRAM_PATIENCE, np.full(len(self.columns.histograms) + 1, np.inf)
        is_expected = (histograms > 0) & (records["heard"] > since) & ~records["has_ended"]
        np.minimum.at(whole, histograms, np.where(is_expected, records["latest"], np.inf))
        lacking: Flags = (waiting["time"] > whole[histograms[waiting["column"]]]) & (waiting["due"] > since)
        return lacking

    def _make_rows(self, ready: Rows, arrived: float) -> Release:
        records, derived, release = self.columns.records, self.columns.derived, Release(Batch(arrived))
        groups = derived["group"][ready["column"]].astype(np.int64)
        order = np.lexsort((groups << 32 | ready["column"], ready["time"]))
        columns, times, values = (ready[name][order] for name in ("column", "time", "value"))
        rows = np.cumsum(_changes(groups[order]) | _changes(times)) - 1
        is_first, is_finite = _changes(columns) | _changes(times), np.isfinite(values)
        release.duplicates = int(np.count_nonzero(is_finite & ~is_first))

        # A failed scrape is not its target reporting, and the markers that come with it end nothing on purpose.
        has_failed = targets.in_failed_scrapes(self.columns, rows, columns, values)
        is_first &= ~has_failed
        is_stale, is_news = are_stale(values), times >= records["latest"][columns]
        records["awaited"][columns[is_stale & is_news]] = False
        is_lost = targets.find_lost(self.columns)
        if (ends := is_first & is_stale & is_news & ~is_lost[columns]).any():
            release.endings = targets.endings_of(self.columns, columns[ends], times[ends])
        is_missed = is_lost | targets.find_vanished(self.columns, self.clock.now)
        release.failed = self._find_failed(columns, has_failed & is_news & derived["is_up"][columns], is_missed)
        # A gap stays in its row, or a series that comes and goes would make ever new shapes.
        records["has_value"][columns[is_first & is_finite]] = True
        kept = is_first & ~is_stale & records["has_value"][columns]
        self._fill(release.batch, rows[kept], columns[kept], times[kept], values[kept])
        return release

    def _fill(self, batch: Batch, rows: Integers, columns: Integers, times: Floats, values: Floats) -> None:
        starts, stamps = np.flatnonzero(_changes(rows)), self.columns.derived["stamp"][columns]
        spans = pairwise([*starts.tolist(), len(rows)])
        batch.shapes = [self.columns.shape_of(columns[a:b], stamps[a:b].tobytes()) for a, b in spans]
        batch.rows, batch.times, batch.values = [1] * len(starts), bytearray(times[starts]), bytearray(values)

    def _find_failed(self, columns: Integers, is_down: Flags, is_missed: Flags) -> list[str]:
        """Nothing more comes of a column that is missed, so whatever comes of its entity counts as a failed scrape."""
        owners, failed = self.columns.derived["entity"], columns[is_down]
        if is_missed.any():
            failed = np.append(failed, columns[np.isin(owners[columns], owners[is_missed], kind="table")])
        firsts = np.unique(owners[failed], return_index=True)[1]
        return [self.columns.shapes[column].entity for column in failed[firsts].tolist()]

    def _drop_idle_columns(self) -> None:
        waiting = self._join()
        wanted = self.columns.records["heard"] > self.clock.now - HOUR
        wanted[waiting["column"]] = True
        if np.count_nonzero(~wanted) > len(wanted) / 10:
            waiting["column"] = (np.cumsum(wanted) - 1)[waiting["column"]]
            self.columns.keep(wanted)


def _changes(array: Rows) -> Flags:
    """Whether each differs from the one before."""
    changes = np.ones(len(array), bool)
    np.not_equal(array[1:], array[:-1], out=changes[1:])
    return changes
