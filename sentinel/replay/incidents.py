"""A user's own list of incidents: a start, and if known an end and an entity."""

import re
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from sentinel.common.errors import UserError
from sentinel.common.units import DAY
from sentinel.ingest.tables.column_names import entity_column
from sentinel.ingest.tables.options import ReadOptions
from sentinel.ingest.tables.source import Source
from sentinel.ingest.tables.table import Chunk, Table
from sentinel.ingest.tables.time_column import TimeColumn, instant_columns, with_clock
from sentinel.ingest.tables.zones import WallClock

_START = re.compile(r"start|begin|began|from|since|open|^time|^date", re.IGNORECASE)
_END = re.compile(r"(?<![a-z])(end|to$|until|stop|close|resol|finish)|(?-i:[a-z]End)", re.IGNORECASE)


class Incident(NamedTuple):
    start: float
    end: float
    entity: str | None  # None: it may show on any


def read_incidents(path: Path, options: ReadOptions, zone: ZoneInfo) -> list[Incident]:
    """Of the options, only those hold that are a habit of the user rather than a trait of one file."""
    with Source(path, options.encoding) as source:
        table = Table(source, ReadOptions(dates=options.dates))
        start, end = time_columns(table)
        owner = entity_column(list(table.names)) or next((name for name in table.names if name.lower() == "file"), None)
        incidents: list[Incident] = []
        for chunk in table.chunks():
            starts, ends = read_spans(table, chunk, (start, end), zone)
            ends += DAY * _whole_days(table, end or start)
            entities = chunk.text(owner).to_pylist() if owner else [""] * len(chunk)
            incidents += map(Incident, starts.tolist(), ends.tolist(), (entity or None for entity in entities))
        return list(dict.fromkeys(incidents))


def read_spans(
    table: Table, chunk: Chunk, columns: tuple[str, str | None], zone: ZoneInfo
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each row's start and end. One without an end ends at its start."""
    start, end = columns
    starts, ends = _times(table, chunk, start, zone), _times(table, chunk, end or start, zone)
    chunk.report([start], np.flatnonzero(np.isnan(starts)), "is not a time that can be read")
    written = np.array(chunk.text(end or start).to_pylist()) != ""
    chunk.report([end or start], np.flatnonzero(np.isnan(ends) & written), "is not a time that can be read")
    chunk.report([end or start], np.flatnonzero(ends < starts), "comes before the start")
    return starts, np.fmax(starts, ends)


def time_columns(table: Table) -> tuple[str, str | None]:
    instants = instant_columns(table) or [
        name for name in table.names if table.holds_numbers(name) and (_START.search(name) or _END.search(name))
    ]
    end = next(filter(_END.search, instants), None)
    others = sorted((name for name in instants if name != end), key=lambda name: not _START.search(name))
    if not others:
        raise UserError(f"{table.source.label} needs a column of times named start; it has {table.listed_names}")
    return others[0], end or (others[1] if len(others) == 2 and not table.has_header else None)


def _times(table: Table, chunk: Chunk, name: str, zone: ZoneInfo) -> NDArray[np.float64]:
    column = TimeColumn(table, zone, with_clock(table, name))
    times, zoneless = column.read(chunk, report=False)
    times[zoneless] = WallClock(column.zone).to_epoch(times[zoneless], np.flatnonzero(zoneless))
    return times


def _whole_days(table: Table, name: str) -> bool:
    """A date without a time stands for all of that day."""
    no_clock = len(with_clock(table, name)) == 1 and not any(":" in cell for cell in table.first.sample(name))
    return no_clock and not table.holds_numbers(name)
