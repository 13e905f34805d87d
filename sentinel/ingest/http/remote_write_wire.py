"""Takes the samples out of a request of remote write 1.0, in one pass over protobuf's wire format.

Labels are only hashed. Metadata and native histograms are rare, and left to protobuf's own parser.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.decode.skeletons import byte_at
from sentinel.ingest.formats import limits

_SERIES = np.dtype([("key", "u8"), *((name, "i8") for name in ("start", "end", "label_bytes", "samples"))])
# A key sums the labels' bytes with a random weight for each place, so two series have the same by a chance of 2^-56.
LONGEST_LABELS = 8 * limits.MAX_NAME_LENGTH  # bytes
_WEIGHTS = np.random.default_rng().integers(1 << 64, size=LONGEST_LABELS, dtype=np.uint64)

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_OF_SERIES, _OF_FAMILY = 1 << 3 | _DELIMITED, 3 << 3 | _DELIMITED  # tags in a request
_OF_LABEL, _OF_SAMPLE, _OF_HISTOGRAM = 1 << 3 | _DELIMITED, 2 << 3 | _DELIMITED, 4 << 3 | _DELIMITED  # in a series
_OF_VALUE, _OF_TIME = 1 << 3 | _FIXED64, 2 << 3 | _VARINT  # in a sample
_BROKEN = -1


class Wire(NamedTuple):
    series: NDArray[Any]  # the key of one whose labels are over `LONGEST_LABELS` is 0
    times: NDArray[np.float64]  # seconds
    values: NDArray[np.float64]
    families: int
    histograms: int


def read_wire(body: bytes) -> Wire:
    """Raises RejectedError."""
    series = np.empty(min(len(body) // 2, limits.MAX_READINGS), _SERIES)
    times, values = np.empty((2, min(len(body) // 2, limits.MAX_MESSAGE_FIELDS)), np.int64)
    count, samples, families, histograms = _read(np.frombuffer(body, np.uint8), _WEIGHTS, series, times, values)
    if count == _BROKEN:
        raise RejectedError("malformed", "the body is not the protobuf of remote write 1.0")
    limits.check_count(count, limits.MAX_READINGS, "series in a request")
    limits.check_count(samples, limits.MAX_MESSAGE_FIELDS, "samples in a request")
    limits.check_count(histograms, limits.MAX_READINGS, "histograms in a request")
    limits.check_count(families, limits.MAX_READINGS, "metadata in a request")
    return Wire(series[:count], times[:samples] / 1000, values[:samples].view(np.float64), families, histograms)


@kernel
def _read(
    data: NDArray[Any], weights: NDArray[Any], series: NDArray[Any], times: NDArray[Any], values: NDArray[Any]
) -> tuple[int, int, int, int]:
    """Counts the series, samples, families and histograms. It stops at the first for which there is no room."""
    count = samples = families = histograms = after = 0
    while after < len(data):
        tag, _, at, after = _field(data, after, len(data))
        if tag == _BROKEN:
            return _BROKEN, 0, 0, 0
        families += tag == _OF_FAMILY
        if tag != _OF_SERIES:
            continue
        if count == len(series):
            return count + 1, 0, 0, 0
        one, key, length, first = series[count], np.uint64(0), 0, samples
        one.start, one.end = at, after
        while at < after:
            tag, _, start, end = _field(data, at, after)
            histograms += tag == _OF_HISTOGRAM
            if tag == _OF_LABEL:
                for place in range(end - at if length + end - at <= len(weights) else 0):
                    key += weights[np.uint64(length + place)] * (data[np.uint64(at + place)] + np.uint64(1))
                length += end - at
            elif tag == _OF_SAMPLE:
                if samples == len(times):
                    return count, samples + 1, 0, 0
                tag, times[samples], values[samples] = _sample(data, start, end)
                samples += 1
            if tag == _BROKEN:
                return _BROKEN, 0, 0, 0
            at = end
        one.key, one.label_bytes, one.samples = key if length <= len(weights) else np.uint64(0), length, samples - first
        count += 1
    return count, samples, families, histograms


@kernel
def _sample(data: NDArray[Any], at: int, end: int) -> tuple[int, int, int]:
    """Its last tag, its time, and its value's bits. What is left out is 0."""
    tag = time = value = 0
    while at < end and tag != _BROKEN:
        tag, number, start, at = _field(data, at, end)
        if tag == _OF_TIME:
            time = number
        elif tag == _OF_VALUE:
            value = 0
            for place in range(8):
                value |= byte_at(data, start + place) << 8 * place
    return tag, time, value


@kernel
def _field(data: NDArray[Any], at: int, end: int) -> tuple[int, int, int, int]:
    """Its tag, its value if that is a varint, and where its content starts and ends. Nothing passes `end`."""
    tag, start = _varint(data, at, end)
    kind, number, size = tag & 7, 0, _BROKEN
    if kind in (_VARINT, _DELIMITED):
        number, start = _varint(data, start, end)
        size = number if kind == _DELIMITED else 0
    elif kind in (_FIXED64, _FIXED32):
        size = 8 if kind == _FIXED64 else 4
    if not (8 <= tag < 1 << 32 and 0 <= size <= end - start):
        return _BROKEN, 0, end, end
    return tag, number, start, start + size


@kernel
def _varint(data: NDArray[Any], at: int, end: int) -> tuple[int, int]:
    """The number and its end, which is past `end` if it is broken."""
    number = shift = 0
    while at < end and shift < 64:
        byte = byte_at(data, at)
        number, shift, at = number | (byte & 127) << shift, shift + 7, at + 1
        if byte < 128:
            return number, at
    return 0, end + 1
