"""Columns of a block of lines, as places in its bytes, so that only distinct values become Python objects."""

import secrets
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel

Bytes = NDArray[np.uint8]
Indexes = NDArray[np.int64]
Spans = NDArray[np.int64]  # a start and an end for each line

ABSENT = -1  # the start and the end of what a line does not have
_SEED = secrets.randbits(31)  # so that nobody can write lines that collide; no result depends on it


class Coded(NamedTuple):
    """A column as its distinct values, and each line's index among them. Logs repeat themselves."""

    values: list[Any]
    indexes: Indexes

    def read(self, reader: Callable[[Any], Any]) -> NDArray[Any]:
        return np.array(list(map(reader, self.values)))[self.indexes]


def code_values(column: Sequence[Any]) -> Coded:
    places = dict(zip(dict.fromkeys(column), range(len(column)), strict=False))
    return Coded(list(places), np.fromiter(map(places.__getitem__, column), np.int64, len(column)))


def code_spans(block: bytes, spans: Spans) -> Coded:
    """The values are texts, or None where absent."""
    indexes, firsts = np.empty((2, len(spans)), np.int64)
    slots = np.full(2 << len(spans).bit_length(), -1, np.int64)
    count = _number(np.frombuffer(block, np.uint8), spans, _SEED, slots, indexes, firsts)
    starts, ends = spans[firsts[:count]].T.tolist()
    texts = [
        block[start:end].decode(errors="replace") if start >= 0 else None
        for start, end in zip(starts, ends, strict=True)
    ]
    return Coded(texts, indexes)


def paired(first: Coded, second: Coded) -> Coded:
    both, indexes = np.unique(first.indexes * len(second.values) + second.indexes, return_inverse=True)
    places = (divmod(pair, len(second.values)) for pair in both.tolist())
    return Coded([(first.values[one], second.values[other]) for one, other in places], indexes)


def joined(texts: Sequence[str | None]) -> tuple[bytes, Spans]:
    parts = [text.encode(errors="replace") if text else b"" for text in texts]
    sizes = np.fromiter(map(len, parts), np.int64, len(parts))
    ends = np.cumsum(sizes)
    spans = np.stack([ends - sizes, ends], axis=1)
    if None in texts:
        spans[[text is None for text in texts]] = ABSENT
    return b"".join(parts), spans


@kernel
def hash_of(data: Bytes, start: int, end: int, seed: int) -> int:
    """32 bits of FNV-1a, mixed once more so that /1, /2 and /3 scatter as random numbers would."""
    state = np.uint64(0xCBF29CE484222325) + np.uint64(seed)
    for at in range(start, end):
        state = (state ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
    return int((state ^ state >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(32))


@kernel
def _number(data: Bytes, spans: Spans, seed: int, slots: Indexes, indexes: Indexes, firsts: Indexes) -> int:
    """Number the distinct values with a hash table. Returns how many; `firsts` gets the line where each appears."""
    count, mask = 0, len(slots) - 1
    for line in range(len(spans)):
        start, end = spans[line, 0], spans[line, 1]
        slot = np.int64(hash_of(data, start, end, seed)) & mask
        while slots[slot] >= 0 and not _is_same(data, start, end, spans[firsts[slots[slot]]]):
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            slots[slot], firsts[count] = count, line
            count += 1
        indexes[line] = slots[slot]
    return count


@kernel
def _is_same(data: Bytes, start: int, end: int, other: Indexes) -> bool:
    if end - start != other[1] - other[0] or (start == ABSENT) != (other[0] == ABSENT):
        return False
    differences = 0
    for offset in range(end - start):
        differences += data[start + offset] != data[other[0] + offset]
    return differences == 0
