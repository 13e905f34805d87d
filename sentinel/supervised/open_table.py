"""Opens a table so that a broken cell costs only its own row."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sentinel.ingest.tables.options import ReadOptions
from sentinel.ingest.tables.source import Faults, Source
from sentinel.ingest.tables.table import Table
from sentinel.supervised.columns import OnNote


@contextmanager
def open_table(path: Path, options: ReadOptions, on_note: OnNote) -> Iterator[Table]:
    faults = Faults()
    try:
        with Source(path, options.encoding, faults) as source:
            yield Table(source, options)
    finally:
        for message in faults.messages():
            on_note(message)
