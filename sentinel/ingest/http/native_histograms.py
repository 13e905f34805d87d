"""Reads the native histograms of remote write."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from sentinel.common.samples import STALE, Histogram, Samples, Shape, are_stale
from sentinel.ingest.assembly import buckets
from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.formats import limits

_CUSTOM_BOUNDS = -53  # a schema
_GAUGE = 3  # a reset hint


def is_gauge(histogram: Any) -> bool:
    return bool(histogram.reset_hint == _GAUGE)


def add_native(histogram: Any, shapes: tuple[Shape | None, ...], into: Samples) -> None:
    """Raises RejectedError."""
    time, total = histogram.timestamp / 1000, histogram.sum
    if math.isnan(total) and are_stale(np.array([total]))[0]:
        into.add_each(shapes, time, (STALE,) * len(shapes))
        return
    try:
        bounds, counts = _buckets(histogram)
    except ValueError as error:
        raise RejectedError("malformed", str(error)) from None
    if is_gauge(histogram):
        into.add_each(shapes, time, (counts[-1], *buckets.summarise(bounds, counts, total)))
    elif any(shapes):
        into.histograms.append(Histogram(shapes, time, total, bounds, counts))


def _buckets(histogram: Any) -> tuple[buckets.Numbers, buckets.Numbers]:
    positive = _by_index(histogram.positive_spans, histogram.positive_deltas, histogram.positive_counts)
    if histogram.schema == _CUSTOM_BOUNDS:
        limits.check_count(len(bounds := histogram.custom_values), limits.MAX_BUCKETS, "buckets")
        if not all(0 <= index <= len(bounds) for index in positive):
            raise ValueError("a histogram's buckets do not fit its bounds")
        return buckets.explicit(bounds[:], [positive.get(index, 0.0) for index in range(len(bounds) + 1)])
    negative = _by_index(histogram.negative_spans, histogram.negative_deltas, histogram.negative_counts)
    zero = histogram.zero_count_int or histogram.zero_count_float
    return buckets.exponential(histogram.schema, negative, histogram.zero_threshold, zero, positive)


def _by_index(spans: Sequence[Any], deltas: Sequence[int], counts: Sequence[float]) -> dict[int, float]:
    limits.check_count(max(len(spans), len(deltas), len(counts)), limits.MAX_BUCKETS, "buckets")
    if sum(span.length for span in spans) != len(deltas or counts):
        raise ValueError("a histogram's spans do not fit its buckets")
    indexes: list[int] = []
    at = 0
    for span in spans:
        at += span.offset + span.length
        indexes += range(at - span.length, at)
    return dict(zip(indexes, accumulate(deltas) if deltas else counts, strict=True))
