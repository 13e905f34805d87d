"""Samples as they travel from `ingest` through the journal to `engine`."""

import math
import struct
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from sentinel.common.series_names import Labels as Labels

NO_TIME = math.nan
UNPICKED = -1
STALE: float = struct.unpack("<d", struct.pack("<Q", 0x7FF0_0000_0000_0002))[0]  # Prometheus's NaN for "has ended"


class Shape(msgspec.Struct, frozen=True, array_like=True, gc=False, cache_hash=True):
    """Whose values a row holds, and in which order. Names are distinct, and valid UTF-8."""

    entity: str
    names: tuple[str, ...]
    counters: frozenset[str] = frozenset()  # the names that their format marks as cumulative
    gauges: frozenset[str] = frozenset()  # those that it marks as not; of the rest it says nothing
    labels: Labels = ()  # what describes the entity without identifying it, sorted by key
    has_device_clock: bool = False  # which may stand still, so that new values come with an old time
    has_buckets: bool = False  # it is a scrape with whole histograms, which are yet to be reduced
    units: Labels = ()  # the names whose format declares one of `quantities.DECLARABLE`, each with it


class Picked(list[Shape]):
    """Shapes that know their places in a table, so that whatever is kept about them can be kept in arrays."""

    __slots__ = ("picks", "table")

    def __init__(self, shapes: Iterable[Shape], table: list[Shape], picks: NDArray[np.intp]) -> None:
        """The table may only grow. The pick of a shape that is not in it is UNPICKED."""
        super().__init__(shapes)
        self.table, self.picks = table, picks

    @classmethod
    def out_of(cls, table: list[Shape], picks: NDArray[np.intp]) -> "Picked":
        return cls(map(table.__getitem__, picks.tolist()), table, picks)

    @classmethod
    def of(cls, shapes: list[Shape]) -> "Picked":
        """A list that has been added to has lost its picks."""
        is_picked = isinstance(shapes, Picked) and len(shapes.picks) == len(shapes)
        return cast(Picked, shapes) if is_picked else cls(shapes, [], np.full(len(shapes), UNPICKED))

    def unpicked(self) -> tuple[NDArray[np.intp], list[Shape]]:
        """Their places here, and the shapes."""
        places = np.flatnonzero(self.picks == UNPICKED)
        return places, self if len(places) == len(self) else list(map(self.__getitem__, places.tolist()))


class Renaming(msgspec.Struct, array_like=True, gc=False):
    """What has become of the names that version 0.1 gave to some message's values."""

    entity: str
    to: str
    series: dict[str, str]  # the new name is empty for one that is now left out
    arrays: tuple[str, ...] = ()  # whose items it numbered; they now go by their ids
    is_withdrawal: bool = False  # these series mixed devices, and go whichever version made them


class Renamings(msgspec.Struct, array_like=True, tag="renamings"):
    """It comes before the first samples under the new names."""

    now: float
    each: list[Renaming]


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


class Histogram(msgspec.Struct, array_like=True, gc=False):
    """A cumulative histogram that came in one piece. It may leave out the buckets that are empty."""

    shapes: tuple[Shape | None, ...]  # of its count, mean and quantile; None for one that is ignored
    time: float
    total: float  # the sum of the observations
    bounds: tuple[float, ...]  # they rise, and the last is infinite
    counts: tuple[float, ...]  # of the observations up to each bound


class Delta(msgspec.Struct, array_like=True, gc=False):
    """What a sum has grown by."""

    shape: Shape
    time: float
    seconds: float  # in which it did; 0 if the sender does not say
    amount: float


class Samples(msgspec.Struct, array_like=True, tag="single"):
    """Single samples, as HTTP brings them. The rest of their entities' rows may come in other requests."""

    arrived: float
    shapes: list[Shape] = []  # one for each sample, unless there are `picks`; here, every shape has one name
    times: bytearray = bytearray()
    values: bytearray = bytearray()
    histograms: list[Histogram] = []
    deltas: list[Delta] = []
    picks: bytearray = bytearray()  # each sample's place in `shapes`, which is then a table that requests share

    def spell_out(self) -> None:
        """Give each sample its own place in `shapes`."""
        if self.picks:
            self.shapes = list(map(self.shapes.__getitem__, np.frombuffer(self.picks, np.intp).tolist()))
            self.picks = bytearray()

    def add(self, shape: Shape, time: float, value: float) -> None:
        self.spell_out()
        self.shapes.append(shape)
        self.times += _DOUBLE.pack(time)
        self.values += _DOUBLE.pack(value)

    def add_each(self, shapes: Iterable[Shape | None], time: float, values: Iterable[float]) -> None:
        """None stands for a series that is ignored."""
        for shape, value in zip(shapes, values, strict=True):
            if shape:
                self.add(shape, time, value)

    def __len__(self) -> int:
        return len(self.times) // _DOUBLE.size + len(self.histograms) + len(self.deltas)


def are_stale(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """A processor may set the bit that makes a NaN quiet."""
    stale: NDArray[np.bool_] = values.view(np.uint64) | (1 << 51) == 0x7FF8_0000_0000_0002
    return stale


@lru_cache(maxsize=4096)
def _doubles(count: int) -> struct.Struct:
    return struct.Struct(f"{count}d")


_DOUBLE = _doubles(1)
