"""The arithmetic of a histogram's buckets. Counts are cumulative: each is that of the observations up to its bound."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate

QUANTILE = 0.95
COUNT, MEAN, UPPER = ENDINGS = ("_count", ":mean", ":p95")  # Prometheus keeps the colon for what is derived

Numbers = tuple[float, ...]


def summarise(bounds: Sequence[float], counts: Sequence[float], total: float) -> tuple[float, float]:
    """The mean and the upper quantile, which is interpolated within its bucket. NaN for what cannot be told."""
    if not 0 < counts[-1] < math.inf:
        return math.nan, math.nan
    mean, rank = total / counts[-1], QUANTILE * counts[-1]
    at = bisect_left(counts, rank)
    if bounds[at] == math.inf:  # all that is known is that it lies beyond the others
        return mean, bounds[at - 1] if at else math.nan
    low, below = (bounds[at - 1], counts[at - 1]) if at else (min(bounds[0], 0.0), 0.0)
    return mean, low + (bounds[at] - low) * (rank - below) / (counts[at] - below)


def counts_at(wanted: Numbers, bounds: Numbers, counts: Numbers) -> Numbers:
    """The counts at other bounds. It is exact where buckets were only left out or merged."""
    padded = (0.0, *counts)
    return tuple(padded[bisect_right(bounds, bound)] for bound in wanted)


def explicit(bounds: Sequence[float], in_each: Sequence[float]) -> tuple[Numbers, Numbers]:
    """Bounds and counts, from what lies in each bucket. The last bucket has no bound. Raises ValueError."""
    if len(in_each) != len(bounds) + 1 or list(bounds) != sorted(bounds):
        raise ValueError("a histogram's buckets do not fit its bounds")
    return (*bounds, math.inf), tuple(accumulate(map(float, in_each)))


def exponential(
    scale: int, negative: Mapping[int, float], zero_width: float, zero: float, positive: Mapping[int, float]
) -> tuple[Numbers, Numbers]:
    """Likewise for buckets by their index, where bucket i ends at 2 ** (i / 2 ** scale). Raises ValueError."""
    if not -10 <= scale <= 20:
        raise ValueError(f"a histogram has the unknown scale {scale}")

    def edge(index: int) -> float:
        return math.exp2(min(math.ldexp(index, -scale), 1023))

    buckets = [(-edge(index), -edge(index - 1), count) for index, count in negative.items()]
    buckets += [(edge(index - 1), edge(index), count) for index, count in positive.items()]
    buckets.append((-zero_width if negative else 0.0, zero_width, zero))
    ending_at: dict[float, float] = {}
    for low, high, count in buckets:
        if count:
            ending_at.setdefault(low, 0.0)
            ending_at[high] = ending_at.get(high, 0.0) + count
    bounds = sorted(ending_at)
    return explicit(bounds, [*map(ending_at.__getitem__, bounds), 0.0])
