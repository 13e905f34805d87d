"""Which series each entity has."""

from array import array
from collections.abc import Iterator, Mapping

from sentinel.common.records import NOBODY
from sentinel.engine.registry.table import Table


class Members(Mapping[int, Mapping[str, int]]):
    """By entity row: each series' name and row, oldest first. An entity with one series has no dictionary."""

    def __init__(self, series: Table) -> None:
        self._series = series
        self._sole, self._several = array("i"), dict[int, dict[str, int]]()

    def __getitem__(self, row: int) -> Mapping[str, int]:
        if 0 <= row < len(self._sole) and (slot := self._sole[row]) != NOBODY:
            return {self._series.name(slot): slot}
        return self._several[row]

    def __iter__(self) -> Iterator[int]:
        return (row for row, slot in enumerate(self._sole) if slot != NOBODY or row in self._several)

    def __len__(self) -> int:
        return len(self._sole) - self._sole.count(NOBODY) + len(self._several)

    def find(self, row: int, name: str) -> int:
        if (slot := self._sole[row]) == NOBODY:
            return self._several[row].get(name, NOBODY)
        return slot if self._series.names[slot] == name else NOBODY

    def add(self, row: int, name: str, slot: int) -> None:
        """Once the series has that name in its table."""
        if row in self._several:
            self._several[row][name] = slot
        elif row in self and self._sole[row] != slot:
            self._several[row], self._sole[row] = {**self[row], name: slot}, NOBODY
        else:
            self._sole.extend([NOBODY] * (row + 1 - len(self._sole)))
            self._sole[row] = slot

    def remove(self, row: int, name: str) -> None:
        several = self._several.get(row, {})
        several.pop(name, None)
        if not several:
            self._several.pop(row, None)
            self._sole[row] = NOBODY
