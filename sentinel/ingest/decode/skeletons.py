"""Takes the numbers out of payloads of any format, and hashes what is left: the skeleton.

`{"time":1790000000,"rpm":1450.5}` has the skeleton `{"time":#,"rpm":#}`. A number is spelled as in JSON, stands
outside quotes, and has a separator on either side. An array of objects gives a skeleton for each of them.
"""

from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.ingest.formats.limits import MAX_MESSAGE_FIELDS, MAX_READINGS
from sentinel.ingest.mqtt.messages import RETAIN, Messages

SKELETON = np.dtype(
    [
        ("hash", "u8"),
        ("key", "u8"),  # the hash of it and its topic
        ("message", "i4"),
        ("start", "i4"),  # in the messages' buffer
        ("end", "i4"),
        ("first", "i4"),  # of its numbers
        ("numbers", "i4"),
        ("is_item", "?"),
    ],
    align=True,
)

# A hash sums the bytes with a random weight for each place, so two texts have the same by a chance of 2^-56.
_LONGEST = 1 << 16  # bytes of a skeleton with its topic
_WEIGHTS = np.random.default_rng().integers(1 << 64, size=_LONGEST, dtype=np.uint64)
_NUMBER_MARK = 257
_POWERS = np.array([float(10**power) for power in range(23)])  # those that a double holds exactly
_EXACT = 2.0**53
_LONGEST_NUMBER = 40  # characters. With two digits of exponent, none overflows

_BEFORE_NUMBER, _AFTER_NUMBER, _BLANK = 1, 2, 4
_KINDS = np.zeros(256, np.uint8)
_KINDS[list(b":=,[ \t\r\n")] |= _BEFORE_NUMBER
_KINDS[list(b":,]} \t\r\n\0iu")] |= _AFTER_NUMBER
_KINDS[list(b" \t\r\n")] |= _BLANK
_QUOTE, _BACKSLASH, _COMMA, _PLUS, _MINUS, _POINT, _ZERO, _COLON, _E = b'"\\,+-.0:e'
_LOWER_CASE = 0x20
_OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"

_decode_numbers = msgspec.json.Decoder(list[float]).decode


class Scan(NamedTuple):
    skeletons: NDArray[Any]  # in order. A message that is retained or too large has none
    numbers: NDArray[np.float64]
    starts: NDArray[np.int32]  # of those, in the messages' buffer


def scan(messages: Messages, max_bytes: int) -> Scan:
    data = np.frombuffer(messages.data, np.uint8)
    skeletons = np.empty(min(max(len(data) // 8, len(messages)), MAX_READINGS), SKELETON)
    numbers = np.empty(min(len(data) // 2 + 1, MAX_MESSAGE_FIELDS // 2))
    starts, hard = np.empty(len(numbers), np.int32), np.empty(len(data) + len(messages), np.uint8)
    count, taken, spelt = _scan(data, messages.spans, max_bytes, _WEIGHTS, skeletons, numbers, starts, hard)
    numbers = numbers[:taken]
    if spelt:
        numbers[np.isnan(numbers)] = _decode_numbers(b"[%s]" % hard[: spelt - 1].tobytes())
    return Scan(skeletons[:count], numbers, starts)


@kernel
def _scan(
    data: NDArray[Any],
    spans: NDArray[Any],
    max_bytes: int,
    weights: NDArray[Any],
    skeletons: NDArray[Any],
    numbers: NDArray[Any],
    starts: NDArray[Any],
    hard: NDArray[Any],
) -> tuple[int, int, int]:
    """Returns how much it has filled. A number that one division cannot give exactly is NaN, and spelt in `hard`."""
    count = taken = spelt = 0
    for message in range(len(spans)):
        span, before = spans[message], (count, taken, spelt)
        at, end, room = span.payload, span.end, _LONGEST - (span.topic_end - span.topic)
        if span.flags & RETAIN or not 0 < end - at <= max_bytes or room <= 0:
            continue
        of_topic = np.uint64(0)
        for place in range(span.topic_end - span.topic):
            of_topic += weights[np.uint64(_LONGEST - 1 - place)] * np.uint64(_byte(data, span.topic + place) + 1)
        is_array, is_whole = data[at] == _OPEN_ARRAY, False
        while count < len(skeletons):
            at = _after_blanks(data, at + 1, end) if is_array else at
            if at == end or (is_array and data[at] != _OPEN_OBJECT):
                break
            skeleton = skeletons[count]
            skeleton.message, skeleton.start, skeleton.first, skeleton.is_item = message, at, taken, is_array
            at, taken, spelt = _strip(data, end, weights[:room], skeleton, numbers, starts, hard, spelt)
            if at < 0 or taken == skeleton.first:
                break
            skeleton.end, skeleton.numbers, skeleton.key = at, taken - skeleton.first, skeleton.hash + of_topic
            count, at = count + 1, _after_blanks(data, at, end)
            if at == end or data[at] != _COMMA:
                is_closed = at < end and data[at] == _CLOSE_ARRAY and _after_blanks(data, at + 1, end) == end
                is_whole = is_closed or not is_array
                break
        if not is_whole:
            count, taken, spelt = before
    return count, taken, spelt


@kernel
def _strip(
    data: NDArray[Any],
    end: int,
    weights: NDArray[Any],
    skeleton: Any,
    numbers: NDArray[Any],
    starts: NDArray[Any],
    hard: NDArray[Any],
    spelt: int,
) -> tuple[int, int, int]:
    """Reads one skeleton. Returns where it ends, or -1, and how much of `numbers` and of `hard` is then filled."""
    at, taken, place, total = skeleton.start, skeleton.first, 0, np.uint64(0)
    may_begin = True
    while at < end:
        if place >= len(weights) or taken == len(numbers):
            return -1, taken, spelt
        byte, after = _byte(data, at), at + 1
        value, number_end = _number(data, at, end) if may_begin else (0.0, at)
        may_begin = _KINDS[byte] & _BEFORE_NUMBER != 0
        if number_end > at:
            byte, after = _NUMBER_MARK, number_end
            numbers[taken], starts[taken] = value, at
            taken += 1
            if np.isnan(value):
                for digit in range(at, after + 1):
                    hard[spelt] = data[digit] if digit < after else _COMMA
                    spelt += 1
        elif byte == _QUOTE:
            last, is_escaped = min(end, after + len(weights) - place - 1), False
            while True:  # up to the closing quote
                total += weights[np.uint64(place)] * np.uint64(byte + 1)
                if after == last:
                    return -1, taken, spelt
                is_escaped = byte == _BACKSLASH and not is_escaped
                byte, after, place = _byte(data, after), after + 1, place + 1
                if byte == _QUOTE and not is_escaped:
                    break
        elif byte == _CLOSE_OBJECT and skeleton.is_item:
            end = after
        total += weights[np.uint64(place)] * np.uint64(byte + 1)
        at, place = after, place + 1
    skeleton.hash = total
    return at, taken, spelt


@kernel
def _number(data: NDArray[Any], start: int, end: int) -> tuple[float, int]:
    """The number that begins here and its end, which is `start` if there is none."""
    first = start + (data[start] == _MINUS)
    digits, point = _digits(data, first, end, 0.0)
    if point == first or (data[first] == _ZERO and point > first + 1):
        return 0.0, start
    at, decimals = point, 0
    if at < end and data[at] == _POINT:
        digits, at = _digits(data, point + 1, end, digits)
        decimals = at - point - 1
        if decimals == 0:
            return 0.0, start
    value = digits / _POWERS[decimals] if digits < _EXACT and decimals < len(_POWERS) else np.nan
    if at + 1 < end and data[at] | _LOWER_CASE == _E:
        exponent = at + 1 + (data[at + 1] == _PLUS or data[at + 1] == _MINUS)
        value, at = np.nan, _digits(data, exponent, end, 0.0)[1]
        if not 0 < at - exponent <= 2 or (at < end and data[at] == _COLON):  # collectd writes no time so
            return 0.0, start
    if at - start > _LONGEST_NUMBER or (at < end and not _KINDS[data[at]] & _AFTER_NUMBER):
        return 0.0, start
    return -value if first > start else value, at


@kernel
def _digits(data: NDArray[Any], at: int, end: int, number: float) -> tuple[float, int]:
    while at < end and 0 <= _byte(data, at) - _ZERO <= 9:
        number, at = 10 * number + (_byte(data, at) - _ZERO), at + 1
    return number, at


@kernel
def _after_blanks(data: NDArray[Any], at: int, end: int) -> int:
    while at < end and _KINDS[data[at]] & _BLANK:
        at += 1
    return at


@kernel
def _byte(data: NDArray[Any], at: int) -> Any:
    """An index without a sign is not tested for counting from the end."""
    return np.int64(data[np.uint64(at)])
