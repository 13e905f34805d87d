"""Keeps the layouts of shapes end to end in one array, so that none is a Python object."""

from array import array
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.common.renumbering import Renumbering
from sentinel.common.samples import UNPICKED, Picked, Shape

_ROW, _WIDTH, _LENGTH = range(3)  # of a layout's first integers


class LayoutCache:
    """A layout that is dropped keeps its room until the cache is cleared."""

    def __init__(self) -> None:
        self._table: list[Shape] = []  # that the latest picks were of
        self._joined = np.zeros(0, np.int32)
        self.clear()

    def clear(self) -> None:
        self.columns = 0  # in all that were put since
        self._layouts = array("i")
        self._valid_from = array("q")  # by entity row: its layouts that start earlier have been dropped
        self._starts: dict[Shape, int] = {}
        self._starts_of_picks = Renumbering()

    def joined(self, shapes: Picked) -> NDArray[np.int32] | None:
        """Their layouts, end to end, unless one is missing. Good until the next call."""
        self._table = shapes.table or self._table
        starts, (places, unpicked) = self._starts_of_picks.known(self._table)[shapes.picks], shapes.unpicked()
        starts[places] = np.fromiter(map(self._starts.get, unpicked, repeat(-1)), np.intp, len(places))
        layouts, valid_from = np.frombuffer(self._layouts, np.int32), np.frombuffer(self._valid_from, np.int64)
        while (length := _join(starts, layouts, valid_from, self._joined)) > len(self._joined):
            self._joined = np.empty(2 * length, np.int32)
        return self._joined[:length] if length >= 0 else None

    def get(self, shape: Shape, pick: int) -> bytes:
        """Empty if there is none. The pick is one of those last given to `joined`."""
        start = self._starts.get(shape, -1) if pick == UNPICKED else self._starts_of_picks.known(self._table).item(pick)
        if start < 0 or start < self._valid_from[self._layouts[start + _ROW]]:
            return b""
        return self._layouts[start : start + self._layouts[start + _LENGTH]].tobytes()

    def put(self, shape: Shape, pick: int, layout: bytes) -> None:
        start = len(self._layouts)
        if pick == UNPICKED:
            self._starts[shape] = start
        else:
            self._starts_of_picks.known(self._table)[pick] = start
        self._layouts.frombytes(layout)
        self._valid_from.extend(repeat(0, self._layouts[start + _ROW] + 1 - len(self._valid_from)))
        self.columns += self._layouts[start + _WIDTH]

    def drop(self, row: int) -> None:
        if row < len(self._valid_from):
            self._valid_from[row] = len(self._layouts)


@kernel
def _join(
    starts: NDArray[np.intp], layouts: NDArray[np.int32], valid_from: NDArray[np.int64], joined: NDArray[np.int32]
) -> int:
    """Returns their length, whether or not there is room for them; or -1."""
    length = 0
    for start in starts:
        if start < 0 or start < valid_from[layouts[start + _ROW]]:
            return -1
        size = layouts[start + _LENGTH]
        for at in range(size if length + size <= len(joined) else 0):
            joined[np.uint64(length + at)] = layouts[np.uint64(start + at)]
        length += size
    return length
