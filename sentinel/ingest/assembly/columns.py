"""Numbers the series whose samples come singly, and gives a set of them its shape."""

from itertools import compress

import numpy as np
from numpy.typing import NDArray

from sentinel.common.records import Rows
from sentinel.common.renumbering import Renumbering
from sentinel.common.samples import Labels, Samples, Shape
from sentinel.common.series_names import split_name
from sentinel.ingest.assembly.classic import histogram_of
from sentinel.ingest.decode.cache import BoundedCache

Integers = NDArray[np.intp]
NO_ROOM = -1

COLUMN = np.dtype(
    [
        ("latest", "f8"),  # the time of its latest sample
        ("heard", "f8"),  # when that came, by the gatherer's clock
        ("awaited", "?"),  # its entity's rows wait for it
        ("has_value", "?"),  # it has been finite
        ("has_ended", "?"),  # its latest sample is a stale marker
        ("was_down", "?"),  # it is an `up`, whose latest value is 0
    ],
    align=True,
)
# What follows from a column's shape.
_DERIVED = np.dtype(
    [
        ("stamp", "i8"),  # new with every change
        ("entity", "i4"),
        ("group", "i4"),  # those of one entity with equal labels, which can share a row
        ("job", "i4"),  # those of one entity with the same `job`; 0 without one
        ("histogram", "i4"),  # the buckets and the sum of one; 0 for the rest
        ("is_up", "?"),
        ("is_report", "?"),  # Prometheus makes it up for every scrape, even one that fails
    ],
    align=True,
)
_SHAPE_BYTES, _NAME_BYTES = 256 << 20, 80


class Columns:
    def __init__(self, shapes: list[Shape], records: Rows) -> None:
        self._stamps, self._row_shapes = 0, BoundedCache(_SHAPE_BYTES)
        self._load(shapes, records)

    def __len__(self) -> int:
        return len(self.shapes)

    @property
    def records(self) -> Rows:
        return self._records[: len(self)]

    @property
    def derived(self) -> Rows:
        return self._derived[: len(self)]

    def number(self, samples: Samples, most: int) -> Integers:
        """Each sample's column. New ones are added, up to `most`."""
        known = self._numbers

        def look_up(shapes: list[Shape]) -> Integers:
            return np.array([known[shape] if shape in known else self._meet(shape, most) for shape in shapes], np.intp)

        return self._renumbering.of(samples, look_up)

    def shape_of(self, columns: Integers, stamps: bytes) -> Shape:
        """Of a row with these columns, whose stamps those are."""
        shape: Shape | None = self._row_shapes.entries.get(stamps)
        if shape is None:
            parts = [self.shapes[column] for column in columns.tolist()]
            counters = frozenset(part.names[0] for part in parts if part.counters)
            gauges = frozenset(part.names[0] for part in parts if part.gauges)
            names, units = tuple(part.names[0] for part in parts), tuple(unit for part in parts for unit in part.units)
            shape = Shape(parts[0].entity, names, counters, gauges, parts[0].labels, units=units)
            self._row_shapes.put(stamps, shape, _NAME_BYTES * (len(parts) + 8))
        return shape

    def keep(self, wanted: NDArray[np.bool_]) -> None:
        """The numbers close up."""
        self._load(list(compress(self.shapes, wanted.tolist())), self.records[wanted])

    def _load(self, shapes: list[Shape], records: Rows) -> None:
        self.shapes: list[Shape] = []
        self.entities: dict[str, int] = {}
        self._groups: dict[tuple[str, Labels], int] = {}
        self._jobs: dict[tuple[int, str], int] = {}
        self.histograms: dict[tuple[int, str], int] = {}
        self._numbers: dict[Shape, int] = {}  # under each of its types that has come, and under none
        self._renumbering = Renumbering()
        self._records, self._derived = np.zeros(len(shapes), COLUMN), np.zeros(len(shapes), _DERIVED)
        for shape in shapes:
            self._meet(shape, len(shapes))
        self._records[:] = records

    def _meet(self, shape: Shape, most: int) -> int:
        """A type stays until another is declared, for remote write 1.0 tells it only now and then."""
        is_declared = shape.counters or shape.gauges or shape.units
        untyped = Shape(shape.entity, shape.names, labels=shape.labels) if is_declared else shape
        column = self._numbers.get(untyped)
        if column is None:
            if (column := len(self)) >= most:
                return NO_ROOM
            self.shapes.append(shape)
            if column == len(self._records):
                for array in (self._records, self._derived):
                    array.resize(column + max(256, column // 8), refcheck=False)
            self._records["latest"][column] = -np.inf
        self.shapes[column] = shape
        self._numbers[shape] = self._numbers[untyped] = column
        self._derived[column] = self._derive(shape)
        return column

    def _derive(self, shape: Shape) -> tuple[int, ...]:
        metric, tags = split_name(shape.names[0])
        entity = self.entities.setdefault(shape.entity, len(self.entities))
        group = self._groups.setdefault((shape.entity, shape.labels), len(self._groups))
        job = _number(self._jobs, entity, dict(shape.labels + tags).get("job"))
        histogram = _number(self.histograms, group, histogram_of(shape.names[0]))
        self._stamps += 1
        return self._stamps, entity, group, job, histogram, metric == "up", metric == "up" or metric[:7] == "scrape_"


def _number(numbers: dict[tuple[int, str], int], owner: int, name: str | None) -> int:
    return numbers.setdefault((owner, name), len(numbers) + 1) if name else 0
