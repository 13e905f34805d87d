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
        if samples.shapes is not self._table:
            self._table, self._numbers = samples.shapes, self._numbers[:0]
        if len(self._numbers) < len(self._table):
            self._numbers = np.concatenate((self._numbers, np.full(len(self._table), -1)))
        picks = np.frombuffer(samples.picks, np.intp)
        numbers: Integers = self._numbers[picks]
        if numbers.min() < 0:
            new = picks[is_new := numbers < 0]
            numbers[is_new] = self._numbers[new] = number([self._table[at] for at in new.tolist()])
        return numbers
