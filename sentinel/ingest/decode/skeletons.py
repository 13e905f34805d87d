"""Takes the values out of payloads of any format, and hashes what is left: the skeleton.

`{"rpm":1450.5,"mode":"heat"}` has the skeleton `{"rpm":#,"mode":$}`, with two slots. A slot has a separator on either
side, and holds a number as JSON spells it, a switch such as `true` or `ON`, either of them in quotes, or quoted text
that can be neither. Each kind leaves its own mark. An array of objects gives a skeleton for each of them.
"""

import math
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
        ("first", "i4"),  # of its slots
        ("slots", "i4"),
        ("is_item", "?"),
    ],
    align=True,
)
_BOUNDS = np.dtype([("start", "i4"), ("end", "i4")])
TEXT = -math.inf  # the value of a slot that holds text

# A hash sums the bytes with a random weight for each place, so two texts have the same by a chance of 2^-56.
LONGEST = 1 << 16  # bytes of a skeleton with its topic
_WEIGHTS = np.random.default_rng().integers(1 << 64, size=LONGEST, dtype=np.uint64)
_NUMBER, _BOOLEAN, _SWITCH, _QUOTED_NUMBER, _TEXT = range(256, 261)  # marks. JSON knows a boolean, but no other switch
_POWERS = np.array([float(10**power) for power in range(23)])  # those that a double holds exactly
_EXACT = 2.0**53
_LONGEST_NUMBER = 40  # characters. With two digits of exponent, none overflows

_BEFORE, _AFTER, _BLANK, _PLAIN_TEXT, _IN_NUMBER, _OPENS_SWITCH, _SECOND_OF_SWITCH = 1, 2, 4, 8, 16, 32, 64
_KINDS = np.zeros(256, np.uint8)
_KINDS[list(b":=,[ \t\r\n")] |= _BEFORE
_KINDS[list(b":,]} \t\r\n\0iu")] |= _AFTER
_KINDS[list(b" \t\r\n")] |= _BLANK
_KINDS[[byte for byte in range(0x20, 0x7F) if byte != ord("\\")]] |= _PLAIN_TEXT  # which every reader takes as it is
_KINDS[list(b"0123456789+-.eE")] |= _IN_NUMBER
_KINDS[list(b"tfoTFO")] |= _OPENS_SWITCH
_KINDS[list(b"ranfRANF")] |= _SECOND_OF_SWITCH
_TRUE, _FALSE, _ON, _OFF = map(int.from_bytes, (b"true", b"false", b"on", b"off"))
_QUOTE, _BACKSLASH, _COMMA, _PLUS, _MINUS, _POINT, _ZERO, _COLON, _A, _E, _Z = b'"\\,+-.0:aez'
_LOWER_CASE = 0x20
_OPEN_ARRAY, _CLOSE_ARRAY, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"

_decode_numbers = msgspec.json.Decoder(list[float]).decode


class Slots(NamedTuple):
    """Those of one skeleton. A quoted one begins and ends inside its quotes."""

    payload: bytes
    values: list[float]
    starts: list[int]
    ends: list[int]

    def spelling(self, slot: int) -> bytes:
        return self.payload[self.starts[slot] : self.ends[slot]]

    def is_quoted(self, slot: int) -> bool:
        return self.payload.startswith(b'"', self.ends[slot])


class Scan(NamedTuple):
    data: NDArray[np.uint8]  # the messages' buffer
    skeletons: NDArray[Any]  # in order. A message that is retained or too large has none
    values: NDArray[np.float64]  # of the slots
    bounds: NDArray[Any]  # of the slots, in the buffer

    def slots_of(self, at: int) -> Slots:
        _, _, _, start, end, first, count, _ = self.skeletons[at].item()
        bounds = (self.bounds[first : first + count].view(np.int32) - start).tolist()
        return Slots(
            self.data[start:end].tobytes(), self.values[first : first + count].tolist(), bounds[::2], bounds[1::2]
        )


def scan(messages: Messages, max_bytes: int) -> Scan:
    data = np.frombuffer(messages.data, np.uint8)
    skeletons = np.empty(min(max(len(data) // 8, len(messages)), MAX_READINGS), SKELETON)
    values = np.empty(min(len(data) // 2 + 1, MAX_MESSAGE_FIELDS // 2))
    bounds, hard = np.empty(len(values), _BOUNDS), np.empty(len(data) + len(messages), np.uint8)
    count, taken, spelt = _scan(data, messages.spans, max_bytes, _WEIGHTS, skeletons, values, bounds, hard)
    values = values[:taken]
    if spelt:
        values[np.isnan(values)] = _decode_numbers(b"[%s]" % hard[: spelt - 1].tobytes())
    return Scan(data, skeletons[:count], values, bounds)


@kernel
def _scan(
    data: NDArray[Any],
    spans: NDArray[Any],
    max_bytes: int,
    weights: NDArray[Any],
    skeletons: NDArray[Any],
    values: NDArray[Any],
    bounds: NDArray[Any],
    hard: NDArray[Any],
) -> tuple[int, int, int]:
    """Returns how much it has filled. A number that one division cannot give exactly is NaN, and spelt in `hard`."""
    count = taken = spelt = 0
    for message in range(len(spans)):
        span, before = spans[message], (count, taken, spelt)
        at, end, room = span.payload, span.end, LONGEST - (span.topic_end - span.topic)
        if span.flags & RETAIN or not 0 < end - at <= max_bytes or room <= 0:
            continue
        of_topic = np.uint64(0)
        for place in range(span.topic_end - span.topic):
            of_topic += weights[np.uint64(LONGEST - 1 - place)] * np.uint64(byte_at(data, span.topic + place) + 1)
        is_array, is_whole = data[at] == _OPEN_ARRAY, False
        while count < len(skeletons):
            at = _after_blanks(data, at + 1, end) if is_array else at
            if at == end or (is_array and data[at] != _OPEN_OBJECT):
                break
            skeleton = skeletons[count]
            skeleton.message, skeleton.start, skeleton.first, skeleton.is_item = message, at, taken, is_array
            at, taken, spelt = _strip(data, end, weights[:room], skeleton, values, bounds, hard, spelt)
            if at < 0 or taken == skeleton.first:
                break
            skeleton.end, skeleton.slots, skeleton.key = at, taken - skeleton.first, skeleton.hash + of_topic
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
    values: NDArray[Any],
    bounds: NDArray[Any],
    hard: NDArray[Any],
    spelt: int,
) -> tuple[int, int, int]:
    """Reads one skeleton. Returns where it ends, or -1, and how much of `values` and of `hard` is then filled."""
    at, taken, place, total = skeleton.start, skeleton.first, 0, np.uint64(0)
    may_begin = True
    while at < end:
        if place >= len(weights) or taken == len(values):
            return -1, taken, spelt
        byte, after = byte_at(data, at), at + 1
        mark, value, start, stop = 0, 0.0, at, at
        if byte == _QUOTE:
            opening, last, is_escaped = (total, place), min(end, after + len(weights) - place - 1), False
            while True:  # up to the closing quote
                total += weights[np.uint64(place)] * np.uint64(byte + 1)
                if after == last:
                    return -1, taken, spelt
                is_escaped = byte == _BACKSLASH and not is_escaped
                byte, after, place = byte_at(data, after), after + 1, place + 1
                if byte == _QUOTE and not is_escaped:
                    break
            if may_begin and _ends_a_value(data, after, end):
                start, stop = at + 1, after - 1
                mark, value = _quoted(data, start, stop)
                total, place = opening if mark else (total, place)
        elif may_begin and _KINDS[byte] & (_IN_NUMBER | _OPENS_SWITCH):
            mark, value, stop = _plain(data, at, end)
            after = stop if mark else after
        if byte == _CLOSE_OBJECT and skeleton.is_item:
            end = after
        may_begin = _KINDS[byte] & _BEFORE != 0
        if mark:
            byte, values[taken], bounds[taken].start, bounds[taken].end = mark, value, start, stop
            taken += 1
            if np.isnan(value):
                for digit in range(start, stop + 1):
                    hard[spelt] = data[digit] if digit < stop else _COMMA
                    spelt += 1
        total += weights[np.uint64(place)] * np.uint64(byte + 1)
        at, place = after, place + 1
    skeleton.hash = total
    return at, taken, spelt


@kernel
def _ends_a_value(data: NDArray[Any], at: int, end: int) -> Any:
    """Of what follows a closing quote. A colon ends a key."""
    following = _after_blanks(data, at, end)
    return following == end or (data[following] != _COLON and _KINDS[data[at]] & _AFTER != 0)


@kernel
def _quoted(data: NDArray[Any], start: int, end: int) -> tuple[int, float]:
    """The mark, which is 0 for what stays in the skeleton, and the value."""
    if start == end or _KINDS[data[start]] & _BLANK or _KINDS[data[end - 1]] & _BLANK:
        return 0, 0.0
    mark, value, stop = _plain(data, start, end)
    if mark and stop == end:
        return _QUOTED_NUMBER, value
    common = _PLAIN_TEXT | _IN_NUMBER
    for at in range(start, end):
        common &= _KINDS[byte_at(data, at)]
    return _TEXT if common == _PLAIN_TEXT else 0, TEXT


@kernel
def _plain(data: NDArray[Any], start: int, end: int) -> tuple[int, float, int]:
    """The mark, which is 0 if no number or switch begins here, the value, and its end."""
    kind = _KINDS[byte_at(data, start)]
    if kind & _IN_NUMBER:
        value, at = _number(data, start, end)
        return _NUMBER if at > start else 0, value, at
    if not (kind & _OPENS_SWITCH and start + 1 < end and _KINDS[byte_at(data, start + 1)] & _SECOND_OF_SWITCH):
        return 0, 0.0, start
    word, cases, at = 0, _LOWER_CASE, start
    while at < min(end, start + len("false")) and _A <= byte_at(data, at) | _LOWER_CASE <= _Z:
        word, cases, at = word << 8 | byte_at(data, at) | _LOWER_CASE, cases & byte_at(data, at), at + 1
    if (at < end and not _KINDS[data[at]] & _AFTER) or word not in (_TRUE, _FALSE, _ON, _OFF):
        return 0, 0.0, start
    return _BOOLEAN if cases and word in (_TRUE, _FALSE) else _SWITCH, 1.0 if word in (_TRUE, _ON) else 0.0, at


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
    if at - start > _LONGEST_NUMBER or (at < end and not _KINDS[data[at]] & _AFTER):
        return 0.0, start
    return -value if first > start else value, at


@kernel
def _digits(data: NDArray[Any], at: int, end: int, number: float) -> tuple[float, int]:
    while at < end and 0 <= byte_at(data, at) - _ZERO <= 9:
        number, at = 10 * number + (byte_at(data, at) - _ZERO), at + 1
    return number, at


@kernel
def _after_blanks(data: NDArray[Any], at: int, end: int) -> int:
    while at < end and _KINDS[data[at]] & _BLANK:
        at += 1
    return at


@kernel
def byte_at(data: NDArray[Any], at: int) -> Any:
    """An index without a sign is not tested for counting from the end."""
    return np.int64(data[np.uint64(at)])
