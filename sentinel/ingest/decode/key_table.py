"""A hash table of records, for keys that are hashes already and are looked up many at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel

_FIRST_SIZE, _FULLEST = 1 << 10, 0.7


class KeyTable:
    """With open addressing. The records have a field `key` of 64 bits. A free one is all zeros, so no key is 0."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.records, self._count = np.zeros(_FIRST_SIZE, dtype), 0

    def places(self, keys: NDArray[np.uint64]) -> NDArray[np.intp]:
        """Of their records, or else of free ones."""
        places = np.empty(len(keys), np.intp)
        _find_all(self.records["key"], keys.copy(), places)
        return places

    def lacks(self, keys: NDArray[np.uint64]) -> NDArray[np.bool_]:
        is_new: NDArray[np.bool_] = (self.records["key"][self.places(keys)] == 0) & (keys != 0)
        return is_new

    def enter(self, new: NDArray[Any]) -> None:
        """A key that is there already keeps its record."""
        new = new[self.lacks(new["key"])]
        self._count += len(new)
        if self._count > _FULLEST * len(self.records):
            new = np.concatenate([self.records[self.records["key"] != 0], new])
            self.records = np.zeros(1 << int(self._count / _FULLEST).bit_length(), new.dtype)
        while len(new):  # of those that want one place, one gets it
            self.records[places := self.places(new["key"])] = new
            new = new[self.records["key"][places] != new["key"]]


@kernel
def find(keys: NDArray[Any], key: Any) -> Any:
    """The place that has the key, or else the one that it would get."""
    # The keys of numbered topics rise in even steps, and would crowd together unless they were stirred.
    place = np.int64((key ^ (key >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & (len(keys) - 1)
    while keys[place] != key and keys[place]:
        place = (place + 1) & (len(keys) - 1)
    return place


@kernel
def _find_all(keys: NDArray[Any], wanted: NDArray[Any], places: NDArray[Any]) -> None:
    for at in range(len(wanted)):
        places[at] = find(keys, wanted[at])
