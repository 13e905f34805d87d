"""Parallel structured arrays that grow, and reuse their rows."""

import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from sentinel.common.records import Rows
from sentinel.common.series_names import Labels, split_name, tag_suffix


class Table:
    """Row n of every array belongs to `names[n]`. Views of the arrays die with the next `add`."""

    def __init__(self, **dtypes: np.dtype[Any]) -> None:
        self.arrays: dict[str, Rows] = {part: np.zeros(0, dtype) for part, dtype in dtypes.items()}
        self.names: list[str | None] = []
        self.free: list[int] = []
        self.label_texts: list[str] = []  # as text, so that equal labels are one object

    def __len__(self) -> int:
        return len(self.names) - len(self.free)

    def load(
        self, names: list[str | None], free: list[int], arrays: dict[str, Rows], labels: Iterable[str] = ()
    ) -> None:
        self.label_texts = list(map(sys.intern, labels)) or [""] * len(names)
        self.arrays = {part: arrays[part] for part in self.arrays}
        self.names, self.free = [name and sys.intern(name) for name in names], free

    def add(self, name: str) -> int:
        if self.free:
            row = self.free.pop()
            self.names[row] = name
            return row
        row = len(self.names)
        self.names.append(name)
        self.label_texts.append("")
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
            self.names[row], self.label_texts[row] = None, ""
        self.free += rows

    def name(self, row: int) -> str:
        return self.names[row] or ""

    def labels(self, row: int) -> Labels:
        return split_name(text)[1] if (text := self.label_texts[row]) else ()

    def set_labels(self, row: int, labels: Labels) -> None:
        self.label_texts[row] = _label_text(labels)


@lru_cache(maxsize=1024)
def _label_text(labels: Labels) -> str:
    return sys.intern(tag_suffix(labels))
