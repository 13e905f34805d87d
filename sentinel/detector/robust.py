"""Robust statistics in fixed memory. Samples live in a scratch array, since a kernel cannot allocate."""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Rows

_SLOWEST_STEP = 0.03  # a tracked median then follows a change by half in two weeks of hours at most


@kernel
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@kernel
def insert(ordered: Rows, count: int, value: float) -> int:
    """Add a value to the first `count` of a sorted array, without a branch. Returns the new count."""
    for at in range(count):
        ordered[at], value = min(ordered[at], value), max(ordered[at], value)
    ordered[count] = value
    return count + 1


@kernel
def median(ordered: Rows, count: int, prior: float) -> float:
    """The prior breaks the tie of an even count, so one bad value of two does not win. It stands in for none."""
    if count == 0:
        return prior
    return float(min(max(prior, ordered[(count - 1) // 2]), ordered[count // 2]))


@kernel
def quantile(values: Rows, count: int, share: float, prior: float) -> float:
    """Of the first `count` values, which are reordered (Hoare's selection). Between two, the prior decides."""
    first, last, place = 0, count - 1, round(share * (count - 1) * 2) / 2
    rank = math.ceil(place)
    while first < last:
        pivot, left, right = values[rank], first, last
        while left <= right:
            while values[left] < pivot:
                left += 1
            while values[right] > pivot:
                right -= 1
            if left <= right:
                values[left], values[right] = values[right], values[left]
                left, right = left + 1, right - 1
        first, last = left if right < rank else first, right if rank < left else last
    below = values[rank] if rank == place else values[0]
    for at in range(rank):
        below = max(below, values[at])
    return float(min(max(prior, below), values[rank]))


@kernel
def agreed(first: float, second: float) -> float:
    """The smaller of two steps in one direction, or 0 if they disagree."""
    return max(min(first, second), 0.0) + min(max(first, second), 0.0)


@kernel
def track_median(estimate: float, size: float, count: float, resolution: float) -> float:
    """The running median of sizes, after the `count`th. Each moves it by a bounded factor, however wild it is.

    >>> estimate = 0.0
    >>> for count in range(1, 100):
    ...     estimate = track_median(estimate, 1e9 if count in (1, 50) else 2.0, count, 0.0)
    >>> estimate
    2.0
    """
    if count <= 2:
        return min(size, estimate) if estimate > 0 else size
    factor = math.exp(max(2 / count, _SLOWEST_STEP))
    moved = min(max(size, estimate / factor), max(estimate, resolution) * factor)
    return moved if moved > resolution / 100 else 0.0


@kernel
def pack(value: float) -> int:
    """As a bfloat16: three digits in two bytes."""
    return int((np.float32(value).view(np.uint32) + 0x8000) >> 16)


@kernel
def unpack(code: int) -> float:
    return float(np.uint32(np.uint32(code) << 16).view(np.float32))


def pack_all(values: Rows) -> Rows:
    codes: Rows = ((values.astype(np.float32).view(np.uint32) + 0x8000) >> 16).astype(np.uint16)
    return codes


def unpack_all(codes: Rows) -> Rows:
    return (codes.astype(np.uint32) << 16).view(np.float32)
