"""Finds the fields of lines by trying formats in turn. A regular expression would cost a third of a line's time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.common.log_format import Format, Kind, Part
from sentinel.ingest.access_logs.spans import ABSENT, Bytes, Indexes, Spans

UNMATCHED, JSON = -1, -2  # in the place of a line's format

_MAX_PREFIXES = 3
_MAX_PASSES = 8  # over a line, while the end of a text is sought
_MAX_TIME_BYTES = 64
_KIND, _PART, _THEN, _THEN_END, _SPACES = range(5)
_SPACE, _TAB, _QUOTE, _ESCAPE, _DASH, _PLUS, _COMMA, _COLON, _BAR, _OPEN, _BRACE = b' \t"\\-+,:|[{'
_ZERO, _NINE, _A, _Z, _DOT = b"09AZ."


class Scanner:
    def __init__(self, own: Sequence[Format], known: Sequence[Format]) -> None:
        """`own` are tried first, even on lines that look like JSON."""
        self.own = len(own)
        text, steps = bytearray(b"\0"), []
        for kind, part, then, spaces in (step for format_ in (*own, *known) for step in format_):
            steps.append((kind, part, len(text), len(text) + len(then.encode()), spaces))
            text += then.encode()
        self._steps, self._text = np.array(steps, np.int64), np.frombuffer(bytes(text), np.uint8)
        self._bounds = np.cumsum([0, *map(len, own), *map(len, known)])

    def scan(self, block: bytes, lines: Spans) -> "Scanned":
        found = Scanned(
            np.empty(len(lines), np.int64), np.empty((len(lines), len(Part), 2), np.int64), np.zeros(len(lines))
        )
        _scan(np.frombuffer(block, np.uint8), lines, self._steps, self._bounds, self._text, self.own, *found)
        return found


class Scanned(NamedTuple):
    formats: Indexes  # the place of each line's format among the scanner's
    parts: Indexes  # by line and `Part`, a start and an end; MESSAGE is the line without its prefixes
    sizes: NDArray[np.float64]


@kernel
def _scan(
    data: Bytes,
    lines: Spans,
    steps: Indexes,
    bounds: Indexes,
    text: Bytes,
    own: int,
    formats: Indexes,
    all_parts: Indexes,
    sizes: NDArray[np.float64],
) -> None:
    for line in range(len(lines)):
        start, end, parts = lines[line, 0], lines[line, 1], all_parts[line]
        time_part, time, time_end, prefixes, tried = Part.TIME.value, ABSENT, ABSENT, 0, 0
        formats[line] = UNMATCHED
        parts[:] = ABSENT
        while tried < len(bounds) - 1 and start < end:
            if tried == own and data[start] == _BRACE:
                formats[line] = JSON
                break
            after = _match(data, start, end, steps[bounds[tried] : bounds[tried + 1]], text, parts)
            if after >= 0 and parts[Part.MESSAGE.value, 0] == ABSENT:
                formats[line] = tried
                _mark(parts, Part.EXTRA.value, after, end)
                break
            tried += 1
            if after >= 0 and prefixes < _MAX_PREFIXES:
                start, prefixes, tried = parts[Part.MESSAGE.value, 0], prefixes + 1, 0
                for part in (Part.TIME.value, Part.UTC_TIME.value):
                    if parts[part, 0] != ABSENT:
                        time_part, time, time_end = part, parts[part, 0], parts[part, 1]
            parts[:] = ABSENT
        _mark(parts, Part.MESSAGE.value, start, end)
        if parts[Part.TIME.value, 0] == ABSENT and parts[Part.UTC_TIME.value, 0] == ABSENT:
            _mark(parts, time_part, time, time_end)
        _split_request(data, parts)
        sizes[line] = _size(data, parts[Part.SIZE.value, 0], parts[Part.SIZE.value, 1])


@kernel
def _size(data: Bytes, start: int, end: int) -> float:
    """NaN if it has a point or a comma, whose meaning depends on the rest of the log."""
    size = 0.0
    for at in range(start, min(end, start + 15)):
        if data[at] == _DOT or data[at] == _COMMA:
            return math.nan
        if _ZERO <= data[at] <= _NINE:
            size = 10 * size + (data[at] - _ZERO)
    return size


@kernel
def _match(data: Bytes, at: int, end: int, steps: Indexes, text: Bytes, parts: Spans) -> int:
    """The place after the format's last field, or -1. On a mismatch the latest text is taken to be longer."""
    step, least, budget = 0, at, _MAX_PASSES * (end - at)
    text_step, text_start, text_end = -1, 0, 0
    while step < len(steps):
        kind, then = steps[step, _KIND], text[steps[step, _THEN] : steps[step, _THEN_END]]
        while kind == Kind.CELL.value and at < end and data[at] == _SPACE:
            at += 1
        stop = _field_end(data, max(at, least), end, kind, then, steps[step, _SPACES])
        if steps[step, _PART] == Part.SIZE.value and stop >= 0 and _after(data, stop, end, then) <= stop:
            stop = _past_fraction(data, stop, end)
        after = _after(data, stop, end, then) if stop >= 0 else -1
        if kind == Kind.QUOTED.value and stop == end and step == len(steps) - 1:
            after = end  # the server cut the line short
        if kind == Kind.CELL.value and stop == end and len(then) and then[0] == _TAB:
            after = end  # the tabs before empty cells went with the line's padding
        budget -= abs(stop) - max(at, least)
        if after >= 0:
            if kind == Kind.TEXT.value:
                text_step, text_start, text_end = step, at, stop
            is_quoted = kind in (Kind.PERHAPS_QUOTED.value, Kind.CELL.value) and stop - at > 1 and data[at] == _QUOTE
            _mark(parts, steps[step, _PART], at + is_quoted, stop - is_quoted)
            step, at, least = step + 1, after, after
        elif text_step < 0 or kind == Kind.TEXT.value or budget < 0 or text_end >= end:
            return -1
        else:
            step, at, least = text_step, text_start, text_end + 1
    return at


@kernel
def _field_end(data: Bytes, at: int, end: int, kind: int, then: Bytes, spaces: int) -> int:
    """Where a field ends, if `then` follows there. If it is none of its kind, minus how far it was read."""
    if kind == Kind.NOTHING.value:
        return at
    if kind == Kind.END.value:
        return at if at == end else -at - 1
    if kind == Kind.QUOTED.value:
        return _closing_quote(data, at, end)
    if kind == Kind.TEXT.value:
        while at < end and (len(then) == 0 or data[at] != then[0] or _after(data, at, end, then) < 0):
            at += 1
        return at
    if kind == Kind.CELL.value:
        return _cell_end(data, at, end, then[0] if len(then) else spaces)
    if at == end or (data[at] == _BRACE and at + 1 < end and data[at + 1] == _QUOTE):  # JSON is no word of a prefix
        return -at - 1
    if kind in (Kind.NUMBER.value, Kind.STATUS.value):
        return _number_end(data, at, end, kind == Kind.STATUS.value)
    if kind == Kind.TIME.value:
        return _time_end(data, at, end, then, spaces)
    if kind == Kind.PERHAPS_QUOTED.value and data[at] == _QUOTE:
        return min(_closing_quote(data, at + 1, end) + 1, end)
    if kind == Kind.ADDRESS.value and len(then) and then[0] == _COLON:  # IPv6 has colons of its own
        stop = -at - 1
        while at < end and data[at] > _SPACE:
            stop = at if data[at] == _COLON else stop
            at += 1
        return stop
    return _word_end(data, at, end, then)


@kernel
def _cell_end(data: Bytes, at: int, end: int, separator: int) -> int:
    may_be_quoted, is_quoted = at < end and data[at] == _QUOTE, False
    while at < end and (is_quoted or data[at] != separator):
        is_quoted ^= may_be_quoted and data[at] == _QUOTE
        at += 1
    return at


@kernel
def _word_end(data: Bytes, at: int, end: int, then: Bytes) -> int:
    start, first = at, int(then[0]) if len(then) else -1
    while at < end:
        if data[at] == _SPACE and at > start and data[at - 1] == _COMMA:
            at += 1  # a list of addresses, or of upstreams' answers
        elif data[at] == _SPACE and at + 3 < end and data[at + 1] == _COLON and data[at + 2] == _SPACE:
            if _after(data, at, end, then) > at + 1:
                break
            at += 3  # nginx sets groups of upstreams apart so
        elif (data[at] == first and _after(data, at, end, then) >= 0) or (
            data[at] <= _SPACE and not (data[at] == _SPACE and first in (_TAB, _BAR))
        ):
            break
        else:
            at += 1
    return at


@kernel
def _time_end(data: Bytes, at: int, end: int, then: Bytes, spaces: int) -> int:
    """Past `spaces` spaces, unless something else ends it, as a bracket does."""
    start, digits, had_spaces = at, 0, spaces > 0
    is_open = len(then) == 0 or then[0] <= _SPACE
    while at < min(end, start + _MAX_TIME_BYTES) and data[at] != _OPEN and data[at] != _QUOTE:
        if is_open and data[at] <= _SPACE:
            if spaces == 0:
                break
            spaces -= 1
        elif not is_open and digits >= 8 and data[at] == then[0] and _after(data, at, end, then) >= 0:
            break
        digits += _ZERO <= data[at] <= _NINE
        at += 1
    if is_open and not had_spaces and not (len(then) and then[0] == _TAB) and not _begins_as_time(data, start, at):
        return -at - 1
    return at if digits >= 8 else -at - 1


@kernel
def _begins_as_time(data: Bytes, start: int, end: int) -> bool:
    """Unlike an address, which has as many digits."""
    for at in range(start, min(end, start + 5)):
        if data[at] == _DOT or data[at] == _COLON:
            return False
    return start < end and _ZERO <= data[start] <= _NINE


@kernel
def _number_end(data: Bytes, at: int, end: int, is_status: bool) -> int:
    first = at + (data[at] == _DASH or data[at] == _PLUS)
    stop = first
    while stop < end and _ZERO <= data[stop] <= _NINE:
        stop += 1
    fits = stop - first in (0, 1, 3) if is_status else True  # proxies log 0 or -1 where nothing was answered
    return int(stop if fits and stop > at else -stop - 1)


@kernel
def _past_fraction(data: Bytes, at: int, end: int) -> int:
    has_one = at + 1 < end and data[at] == _DOT and _ZERO <= data[at + 1] <= _NINE
    return _number_end(data, at + 1, end, False) if has_one else at


@kernel
def _after(data: Bytes, at: int, end: int, then: Bytes) -> int:
    """The place after `then`, or -1 if it is not there. A space stands for any number of them."""
    for index in range(len(then)):
        if at >= end or data[at] != then[index]:
            return -1
        at += 1
        if then[index] == _SPACE and (index + 1 == len(then) or then[index + 1] != _SPACE):
            stop = min(end, at + _MAX_TIME_BYTES)
            while at < stop and data[at] == _SPACE:
                at += 1
    return at


@kernel
def _split_request(data: Bytes, parts: Spans) -> None:
    start, end = parts[Part.REQUEST.value, 0], parts[Part.REQUEST.value, 1]
    if start == ABSENT:
        return
    at = start
    while at < end and _A <= data[at] <= _Z:
        at += 1
    if at < end and data[at] == _SPACE:
        _mark(parts, Part.METHOD.value, start, at)
        start = at + 1
    _mark(parts, Part.TARGET.value, start, end)


@kernel
def _closing_quote(data: Bytes, at: int, end: int) -> int:
    while at < end and data[at] != _QUOTE:
        at += 2 if data[at] == _ESCAPE else 1
    return min(at, end)


@kernel
def _mark(parts: Spans, part: int, start: int, end: int) -> None:
    parts[part, 0], parts[part, 1] = start, end
