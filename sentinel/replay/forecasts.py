"""What `sentinel forecast` and `sentinel capacity` learn from files, and the table of forecasts."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.csv

from sentinel.common.spreadsheet import as_text
from sentinel.common.text import listed
from sentinel.config import Settings
from sentinel.engine.engine import Engine
from sentinel.engine.outlooks import Forecast, Learned, ready_and_learning
from sentinel.ingest.tables.history import file_histories
from sentinel.ingest.tables.options import ReadOptions
from sentinel.replay.run import Job, replay
from sentinel.replay.scores import iso_times

_COLUMNS = ["time", "entity", "series", "expected", "low", "high"]


def learn(
    files: list[Path], reading: ReadOptions, settings: Settings, note: Callable[[str], None]
) -> tuple[Engine, bool]:
    """One engine that has taken the files in turn, and whether all of them could be read."""
    engine, is_whole = Engine(settings.detection, settings.zone), True
    for history in file_histories(files, reading):
        for problem in replay(Job(history, settings, time.time()), engine=engine).problems:
            note(problem)
            is_whole = False
    return engine, is_whole


def fits(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def forecasts_of(
    engine: Engine, entities: str, series: str, horizon: float, step: float | None, learning: list[str]
) -> Iterator[tuple[str, Forecast]]:
    """Of those that fit the two patterns. The series that cannot be forecast yet are added to `learning`."""
    for entity in sorted(name for name in engine.entity_names if fits(name, entities)):
        ready, young = ready_and_learning(engine, entity)
        learning += (name for name in young if fits(name, series))
        for slot in (slot for name, slot in ready.items() if fits(name, series)):
            yield entity, Learned.copy_of(engine, slot).forecast(horizon, step)


def write_table(forecasts: Iterable[tuple[str, Forecast]], file: BinaryIO) -> int:
    """As CSV. Returns the number of series."""
    count, rates = 0, dict[str, None]()
    for count, (entity, forecast) in enumerate(forecasts, 1):
        if count == 1:
            file.write(",".join(_COLUMNS).encode() + b"\n")
        names = (pa.repeat(as_text(name), len(forecast.time)) for name in (entity, forecast.series))
        numbers = (pa.array(column) for column in (forecast.expected, forecast.low, forecast.high))
        table = pa.table([iso_times(pa.chunked_array([forecast.time])), *names, *numbers], names=_COLUMNS)
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
        if forecast.is_rate:
            rates[forecast.series] = None
    if rates:
        print(f"counters are forecast as their rate a second: {listed(list(rates))}", file=sys.stderr)
    return count
