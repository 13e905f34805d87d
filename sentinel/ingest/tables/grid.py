"""A table's cells as text, whichever format they came in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from sentinel.ingest.tables.source import OnFault

MAX_COLUMNS = 20_000


class Cells(NamedTuple):
    columns: list[pa.Array]  # of strings, with null for an empty cell
    lines: NDArray[np.int64]  # where each row begins in the file
    rare: Sequence[dict[str, float]] = ()  # by row, the readings whose names are too rare to have a column


@dataclass(frozen=True)
class Grid:
    names: tuple[str, ...]
    read: Callable[[OnFault], Iterator[Cells]]
    has_header: bool = True
    separator: str = ","
    above: tuple[tuple[str, ...], ...] = ()  # the rows above the data, or the keys and values around it
    labels: tuple[str, ...] = ()  # columns made from a wrapper, which say whose and what the rows are
    metric: str | None = None  # the one of them that says what
    section: str | None = None  # a column made from the titles of several tables that share a header
