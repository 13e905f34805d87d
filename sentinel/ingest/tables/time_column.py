"""Finds a table's times, and reads them."""

import re
from contextlib import suppress
from datetime import tzinfo
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sentinel.common.errors import UserError
from sentinel.ingest.decode.device_topics import names_a_quantity
from sentinel.ingest.formats.identifiers import may_be_clock, role_of
from sentinel.ingest.formats.times import epoch_seconds
from sentinel.ingest.tables.cell_kinds import CLOCK, DATE, mostly
from sentinel.ingest.tables.column_names import TIME_NAME, hints_at_time
from sentinel.ingest.tables.datetimes import possible_orders, read_moment
from sentinel.ingest.tables.numbers import NumberColumn
from sentinel.ingest.tables.options import DateOrder
from sentinel.ingest.tables.stated_zone import stated_zone
from sentinel.ingest.tables.table import Chunk, Table

_DIGIT = re.compile(r"\d")
_LIKE_A_TIME = re.compile(r"\d:\d\d(?![\da-f]|:[\da-f]{2}:)", re.IGNORECASE)  # and not like a MAC address
_COMPACT = re.compile(r"(19[7-9]|20\d)\d(0[1-9]|1[0-2])[0-3]\d([0-2]\d[0-5]\d([0-5]\d)?)?")  # 20260115, 202601151030
_YEAR_LAST = re.compile(r"(?<![\d:])\d\d?[-/.]\d\d?[-/.]\d")
_SUMMARY = re.compile(  # as spreadsheets label it in the larger European languages
    r"\s*(grand |sub)?(total[se]?|totaal|sum(me|ma|a|s)?|somm[ae]|gesamt\w*|ergebnis|averages?|mean|mittelwert|moyenne"
    r"|promedio|m[eé]dia|min|max)\b",
    re.IGNORECASE,
)
_RECENT = 631152000.0, 4102444800.0  # 1990 to 2100: numbers in this range can be taken for times unasked
_RANGE = -62e9, 253e9  # the years that a date can show
_SERIAL_OF_1970 = 25569  # spreadsheets count days from 1900


class TimeColumn:
    """One column, or a column of dates with one of clock times."""

    def __init__(self, table: Table, zone: tzinfo, names: tuple[str, ...] | None = None) -> None:
        self._table = table
        self._zone = zone
        self.names = names or _find(table)
        sample = table.first.sample(self.names[0])
        self._numeric = table.holds_numbers(self.names[0]) and not mostly(_COMPACT.fullmatch, sample)
        self._serial = self._numeric and _are_serials(_numbers(table, sample))
        self._order = table.options.dates or (DateOrder.DMY if self._numeric else self._infer_order())

    def read(self, chunk: Chunk, report: bool = True) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Seconds since 1970, NaN where there is no time; and which of them are a wall clock's (see `zones`)."""
        seconds, zoneless = self._from_numbers(chunk) if self._numeric else self._from_text(self.text(chunk))
        unread = ~((seconds > _RANGE[0]) & (seconds < _RANGE[1]))
        if report:
            chunk.report(self.names, np.flatnonzero(unread), "is not a time that can be read")
        return np.where(unread, np.nan, seconds), zoneless & ~unread

    @cached_property
    def zone(self) -> tzinfo:
        """That of the times that name none: what the header says, or else the configured one."""
        seconds, zoneless = self.read(self._table.first, report=False)
        if not zoneless.any():
            return self._zone
        year = np.datetime64(int(seconds[zoneless][0]), "s").item().year
        return stated_zone(self._table, self.names, self._zone, year) or self._zone

    def is_repeated_in(self, name: str) -> bool:
        """Exports often give the time twice, as a date and as a number, or with further moments."""
        table = self._table
        if not hints_at_time(name):
            return False
        if _holds_dates(table, name) or (_names_a_clock(name) and _holds_epochs(table, name)):
            return True
        times = self._first_times
        timed = np.flatnonzero(times > _RECENT[0])
        numbers = NumberColumn(table.decimal).read(table.first.columns[name].take(timed))[0]
        readings = epoch_seconds(numbers), (numbers - _SERIAL_OF_1970) * 86400
        return len(timed) > 0 and any(np.mean(abs(seconds - times[timed]) < 86400) > 0.9 for seconds in readings)

    @cached_property
    def _first_times(self) -> NDArray[np.float64]:
        return self.read(self._table.first, report=False)[0][:100]

    def text(self, chunk: Chunk) -> pa.Array:
        parts = [chunk.text(name) for name in self.names]
        return pc.binary_join_element_wise(*parts, " ") if len(parts) > 1 else parts[0]

    def without_totals(self, chunk: Chunk) -> Chunk:
        """Spreadsheets put rows of totals below the data."""
        totals = []
        for row in reversed(range(len(chunk))):
            time, *others = (chunk.columns[name][row].as_py() for name in (self.names[0], *islice(chunk.columns, 3)))
            if not _SUMMARY.match(next(filter(None, (time, *others)), "")):
                break
            totals.append(row)
        return chunk.without(totals) if totals else chunk

    def _from_numbers(self, chunk: Chunk) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        numbers, _ = NumberColumn(self._table.decimal).read(chunk.columns[self.names[0]])
        if self._serial:
            return np.round((numbers - _SERIAL_OF_1970) * 86400, 3), np.ones(len(chunk), bool)
        return epoch_seconds(numbers), np.zeros(len(chunk), bool)

    def _from_text(self, cells: pa.Array) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):  # ISO 8601 throughout, with zones or without
                kind = pa.timestamp("us", zone)
                cells[:1].cast(kind)  # failing is slow, so fail early
                return cells.cast(kind).cast(pa.int64()).to_numpy() / 1e6, np.full(len(cells), zone is None)
        distinct = cells.dictionary_encode()
        moments = np.array([read_moment(cell, self._order, self._zone) for cell in distinct.dictionary.to_pylist()])
        seconds, zoneless = moments[distinct.indices.to_numpy()].T
        return seconds, zoneless > 0

    def _infer_order(self) -> DateOrder:
        """The first date in the file that can be read only one way decides, in whichever column."""
        table, doubt = self._table, ""
        if any(_YEAR_LAST.search(cell) for cell in table.first.sample(self.names[0])):
            dated = [name for name in table.names if _holds_dates(table, name)]
            for chunk in table.preview():
                for name in dated:
                    for cell in chunk.text(name).unique().to_pylist():
                        if len(orders := possible_orders(cell)) == 1:
                            return orders.pop()
                        if orders and not doubt and name == self.names[0]:
                            doubt = f"{cell!r:.60}; give " + " or ".join(f"--dates {one}" for one in sorted(orders))
        if doubt:
            raise UserError(f"{table.source.label}: nothing tells the day from the month in {doubt}")
        return DateOrder.DMY


def instant_columns(table: Table) -> list[str]:
    """The columns of dates, and of numbers that could be epoch times."""
    return [name for name in table.names if _holds_dates(table, name) or _holds_epochs(table, name)]


class NoTimesError(UserError):
    pass


def _names_a_clock(name: str) -> bool:
    return bool(TIME_NAME.fullmatch(name)) or may_be_clock(name)


def _find(table: Table) -> tuple[str, ...]:
    if table.options.time_column:
        return with_clock(table, table.column(table.options.time_column))
    own = [name for name in table.names if name not in table.grid.labels]
    named = [name for name in own if TIME_NAME.fullmatch(name)]
    for names in (named, own):
        if dates := [name for name in names if _holds_dates(table, name)]:
            return with_clock(table, max(dates, key=lambda name: len(set(table.first.sample(name)))))
        if epochs := next((name for name in named if _holds_epochs(table, name)), None):
            return (epochs,)
    # Bytes and counts are as large as epoch times, so a number is a time only where its name or its place says so.
    clocks = [name for name in own if hints_at_time(name) and _holds_epochs(table, name)]
    worded = [name for name in own if not table.holds_numbers(name)]
    unreadable = [name for name in worded if name in named]
    unreadable += [name for name in worded if hints_at_time(name) and mostly(_DIGIT.search, table.first.sample(name))]
    unreadable += [name for name in own if mostly(_LIKE_A_TIME.search, table.first.sample(name))]
    unnamed = own[:1] if table.has_header and own[0] != "column1" else own
    guesses = [] if unreadable else clocks + [name for name in unnamed if _may_be_times(table, name)]
    # Elapsed seconds and spreadsheet serials pass for times only under a name that says so.
    if found := next((name for name in named + guesses if name not in unreadable and _is_ordered(table, name)), None):
        return (found,)
    if clock := next((name for name in guesses if _names_a_clock(name) or role_of(name)), None):  # shuffled rows
        return (clock,)
    raise NoTimesError(
        f"{table.source.label} has no column of times ({_cause(table, unreadable)}); name one with --time-column"
    )


def _may_be_times(table: Table, name: str) -> bool:
    """Of a column whose name does not say so: epoch times at a steady pace, unlike a level or a counter."""
    if not _holds_epochs(table, name) or role_of(name):
        return False
    steps = abs(np.diff(epoch_seconds(_numbers(table, table.first.columns[name][:1000].to_pylist()))))
    steps = steps[steps > 0]
    if re.fullmatch(r"column\d+", name):
        return not len(steps) or bool(np.median(steps) <= 32 * 86400)
    usual = float(np.median(steps)) if len(steps) > 1 else np.inf
    jitter = min(usual / 10, max(1.5, usual / 1000))  # a timer is off by a second, and a counter by a share
    return usual <= 86400 and not names_a_quantity(name) and bool(np.mean(abs(steps - usual) < jitter) > 0.8)


def _cause(table: Table, unreadable: list[str]) -> str:
    for name in table.names:
        if any(map(DATE.fullmatch, cells := table.first.sample(name))) and not mostly(DATE.fullmatch, cells):
            return f"few cells of column {name!r} are dates, as when several kinds of rows are mixed"
    if not unreadable:
        return f"it has {table.listed_names}"
    name, cells = unreadable[0], table.first.sample(unreadable[0])
    if mostly(CLOCK.fullmatch, cells):
        return f"column {name!r} has times of day without dates"
    lack = "which has no year" if ":" in cells[0] and not re.search(r"\d{4}", cells[0]) else "which is no known form"
    return f"column {name!r} has {cells[0]!r:.60}, {lack}"


def with_clock(table: Table, name: str) -> tuple[str, ...]:
    """The column, and its partner if dates and times of day stand apart."""
    sample = table.first.sample(name)
    if mostly(CLOCK.fullmatch, sample):
        return *[other for other in table.names if _holds_dates(table, other)][:1], name
    if any(":" in cell for cell in sample) or not _holds_dates(table, name):
        return (name,)
    return name, *[other for other in table.names if mostly(CLOCK.fullmatch, table.first.sample(other))][:1]


def _holds_dates(table: Table, name: str) -> bool:
    sample = table.first.sample(name)
    return mostly(DATE.fullmatch, sample) or (hints_at_time(name) and mostly(_COMPACT.fullmatch, sample))


def _holds_epochs(table: Table, name: str) -> bool:
    seconds = epoch_seconds(_numbers(table, table.first.sample(name)))
    recent = (seconds > _RECENT[0]) & (seconds < _RECENT[1])
    return 2 * int(recent.sum()) > len(seconds)


def _is_ordered(table: Table, name: str) -> bool:
    numbers = _numbers(table, table.first.columns[name][:1000].to_pylist())
    steps = np.diff(numbers)
    forward, backward = int((steps > 0).sum()), int((steps < 0).sum())
    return min(forward, backward) <= 0.34 * max(forward, backward) and (len(numbers) == 1 or forward + backward > 0)


def _are_serials(numbers: NDArray[np.float64]) -> bool:
    return len(numbers) > 0 and bool(np.mean((numbers > 32874) & (numbers < 73051)) > 0.9)  # 1990 to 2100


def _numbers(table: Table, cells: list[str]) -> NDArray[np.float64]:
    numbers, _ = NumberColumn(table.decimal).read(pa.array(cells, pa.string()))
    return numbers[~np.isnan(numbers)]
