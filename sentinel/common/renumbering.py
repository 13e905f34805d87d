"""Gives samples' shapes other numbers, without looking each shape up every time."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from sentinel.common.samples import Samples, Shape

Integers = NDArray[np.intp]


class Renumbering:
    """Remembers the numbers for one table of shapes. Make a new one when they no longer hold."""

    def __init__(self) -> None:
        self._table: list[Shape] = []
        self._numbers = np.zeros(0, np.intp)

    def of(self, samples: Samples, number: Callable[[list[Shape]], Integers]) -> Integers:
        """One for each sample. `number` is asked, in the samples' order, until it gives one that is not negative."""
        if not samples.picks:
            return number(samples.shapes)
        return self.of_picks(samples.shapes, np.frombuffer(samples.picks, np.intp), number)

    def of_picks(self, table: list[Shape], picks: Integers, number: Callable[[list[Shape]], Integers]) -> Integers:
        known = self.known(table)
        numbers: Integers = known[picks]
        if numbers.min() < 0:
            new = picks[is_new := numbers < 0]
            numbers[is_new] = known[new] = number([table[at] for at in new.tolist()])
        return numbers

    def known(self, table: list[Shape]) -> Integers:
        """The number of each of the table's shapes, or -1, with at least one -1 at the end. It may be written to."""
        if table is not self._table:
            self._table, self._numbers = table, self._numbers[:0]
        if len(self._numbers) <= len(table):
            self._numbers = np.append(self._numbers, np.full(len(table) * 5 // 4 + 1 - len(self._numbers), -1))
        return self._numbers
