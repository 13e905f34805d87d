"""Parallel structured arrays that grow, and reuse their rows."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from sentinel.common.records import Rows


class Table:
    """Row n of every array belongs to `names[n]`. Views of the arrays die with the next `add`."""

    def __init__(self, **dtypes: np.dtype[Any]) -> None:
        self.arrays: dict[str, Rows] = {part: np.zeros(0, dtype) for part, dtype in dtypes.items()}
        self.names: list[str | None] = []
        self.free: list[int] = []

    def __len__(self) -> int:
        return len(self.names) - len(self.free)

    def load(self, names: list[str | None], free: list[int], arrays: dict[str, Rows]) -> None:
        self.arrays = {part: arrays[part] for part in self.arrays}
        self.names, self.free = [name and sys.intern(name) for name in names], free

    def add(self, name: str) -> int:
        if self.free:
            row = self.free.pop()
            self.names[row] = name
            return row
        row = len(self.names)
        self.names.append(name)
        for array in self.arrays.values():
            if row == len(array):
                # In place, which moves pages instead of copying them, so small steps are cheap.
                array.resize(row + max(16, row // 256), refcheck=False)
        return row

    def clear(self, rows: list[int], parts: Iterable[str]) -> None:
        for part in parts:
            array = self.arrays[part]
            array.view(np.uint8).reshape(-1, array.itemsize)[rows] = 0

    def remove(self, rows: list[int]) -> None:
        self.clear(rows, self.arrays)
        for row in rows:
            self.names[row] = None
        self.free += rows

    def name(self, row: int) -> str:
        return self.names[row] or ""
