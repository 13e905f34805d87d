"""Samples as they travel from `ingest` through the journal to `engine`."""

import math
import struct
from collections.abc import Collection
from functools import lru_cache

import msgspec
import numpy as np
from numpy.typing import NDArray

NO_TIME = math.nan
Labels = tuple[tuple[str, str], ...]


class Shape(msgspec.Struct, frozen=True, array_like=True, gc=False, cache_hash=True):
    """Whose values a row holds, and in which order. Names are distinct, and valid UTF-8."""

    entity: str
    names: tuple[str, ...]
    counters: frozenset[str] = frozenset()  # the names that their format marks as cumulative
    gauges: frozenset[str] = frozenset()  # those that it marks as not; of the rest it says nothing
    labels: Labels = ()  # what describes the entity without identifying it, sorted by key


class Batch(msgspec.Struct, array_like=True, tag="batch"):
    """Rows of values in arrival order, packed so that no value is a Python object.

    A row is what one message says about one entity at one time. A value that is not finite is missing.
    """

    arrived: float
    shapes: list[Shape] = []
    rows: list[int] = []  # how many consecutive rows have each shape
    times: bytearray = bytearray()  # a double per row: epoch seconds, or NO_TIME for "when it arrived"
    values: bytearray = bytearray()  # doubles, row after row
    catching_up: bool = False  # queued while Sentinel was away, so arrival says nothing of a row's age

    def add_row(self, shape: Shape, time: float, values: Collection[float]) -> None:
        """Append one row. A value that is no number raises struct.error, and nothing is added."""
        self.values += _doubles(len(shape.names)).pack(*values)
        self.times += _DOUBLE.pack(time)
        self.shapes.append(shape)
        self.rows.append(1)

    def add_table(self, shape: Shape, times: NDArray[np.float64], values: NDArray[np.float64]) -> None:
        """Append a row per time; `values` has a column per name."""
        self.values += np.asarray(values, np.float64).reshape(len(times), len(shape.names)).tobytes()
        self.times += np.asarray(times, np.float64).tobytes()
        self.shapes.append(shape)
        self.rows.append(len(times))


@lru_cache(maxsize=4096)
def _doubles(count: int) -> struct.Struct:
    return struct.Struct(f"{count}d")


_DOUBLE = _doubles(1)
