"""The common and combined log formats of nginx and Apache.

    [VHOST] CLIENT IDENTITY USER [TIME] "METHOD TARGET PROTOCOL" STATUS SIZE ["REFERRER" "AGENT"] [EXTRA...]

A kernel finds the fields, for a regular expression alone would take a third of the time that a line may cost.
"""

import re

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.common.networks import packed_address
from sentinel.ingest.access_logs.fields import Fields
from sentinel.ingest.access_logs.spans import ABSENT, Bytes, Indexes, Spans, code_spans, code_values
from sentinel.ingest.access_logs.targets import read_targets

_CLIENT, _TIME, _METHOD, _TARGET, _STATUS, _REFERRER, _AGENT, _EXTRA = _PARTS = range(8)
_SPACE, _QUOTE, _ESCAPE, _OPEN, _CLOSE, _DASH, _ZERO, _NINE, _A, _Z = b' "\\[]-09AZ'
_EXTRA_FIELD = re.compile(r'"([^"\\]*+(?:\\.[^"\\]*+)*+)"|([^\s"=,]++(?:,[ ]?[^\s"=,]++)*+)')


def read_lines(block: bytes, lines: Spans, with_forwarded: bool) -> tuple[NDArray[np.bool_], Fields]:
    """Which of the lines are in this format, and their fields."""
    parts = np.full((len(lines), len(_PARTS), 2), ABSENT, np.int64)
    sizes, is_read = np.zeros(len(lines)), np.zeros(len(lines), np.bool_)
    _scan(np.frombuffer(block, np.uint8), lines, parts, sizes, is_read)
    spans = parts[is_read].transpose(1, 0, 2).copy()
    clients, times, methods, statuses, referrers, agents = (
        code_spans(block, spans[part]) for part in (_CLIENT, _TIME, _METHOD, _STATUS, _REFERRER, _AGENT)
    )
    clients = clients._replace(values=list(map(_peer_in, clients.values)))
    forwarded = None
    if with_forwarded:
        extras = code_spans(block, spans[_EXTRA])
        headers = code_values(list(map(_forwarded_in, extras.values)))
        forwarded = headers._replace(indexes=headers.indexes[extras.indexes])
    paths = read_targets(block, spans[_TARGET])
    return is_read, Fields(clients, times, methods, *paths, statuses, sizes[is_read], referrers, agents, forwarded)


def _peer_in(start: str) -> str:
    """The client in what comes before the time: perhaps a virtual host, then the client, an identity and a user."""
    words = start.split()
    if len(words) < 3:
        return ""
    identity = words.index("-", 1) if "-" in words[1:] else len(words)
    return words[min(identity, len(words) - 2) - 1]


def _forwarded_in(extra: str) -> str:
    """X-Forwarded-For among the fields after the user agent: the first that ends in an address with no port."""
    for quoted, bare in _EXTRA_FIELD.findall(extra):
        field: str = quoted or bare
        if packed_address(field.rpartition(",")[2].strip()):
            return field
    return ""


@kernel
def _scan(data: Bytes, lines: Spans, parts: Indexes, sizes: NDArray[np.float64], is_read: NDArray[np.bool_]) -> None:
    for line in range(len(lines)):
        end = lines[line, 1]
        at = _scan_request(data, lines[line, 0], end, parts[line])
        if at + 6 > end or data[at] != _SPACE or _digits_end(data, at + 1, end) != at + 4 or data[at + 4] != _SPACE:
            continue
        _mark(parts[line], _STATUS, at + 1, at + 4)
        size_end = at + 6 if data[at + 5] == _DASH else _digits_end(data, at + 5, end)
        if size_end == at + 5:
            continue
        if data[at + 5] != _DASH:
            for digit in range(at + 5, min(size_end, at + 20)):
                sizes[line] = 10 * sizes[line] + (data[digit] - _ZERO)
        _mark(parts[line], _EXTRA, _scan_headers(data, size_end, end, parts[line]), end)
        is_read[line] = True


@kernel
def _scan_request(data: Bytes, start: int, end: int, parts: Spans) -> int:
    """Up to the request's closing quote. Returns the place after it; the end, if the line is not of this format."""
    # The user's name is the client's choice, and may hold spaces and brackets, but no bare quote.
    at, opening = start, ABSENT
    while at + 3 < end and not (data[at] == _CLOSE and data[at + 1] == _SPACE and data[at + 2] == _QUOTE):
        opening = at if data[at] == _OPEN else opening
        at += 1
    if at + 3 >= end or opening == ABSENT:
        return end
    _mark(parts, _CLIENT, start, opening)
    _mark(parts, _TIME, opening + 1, at)
    request = method_end = at + 3
    closing = _closing_quote(data, request, end)
    while method_end < closing and _A <= data[method_end] <= _Z:
        method_end += 1
    if method_end < closing and data[method_end] == _SPACE:
        _mark(parts, _METHOD, request, method_end)
        request = method_end + 1
    _mark(parts, _TARGET, request, closing)
    return min(closing + 1, end)


@kernel
def _scan_headers(data: Bytes, start: int, end: int, parts: Spans) -> int:
    """The referrer and the user agent, if both are there. Returns the place after them."""
    if start + 2 > end or data[start] != _SPACE or data[start + 1] != _QUOTE:
        return start
    middle = _closing_quote(data, start + 2, end)
    if middle + 3 > end or data[middle + 1] != _SPACE or data[middle + 2] != _QUOTE:
        return start
    closing = _closing_quote(data, middle + 3, end)
    _mark(parts, _REFERRER, start + 2, min(middle, start + 4))  # enough to tell that there is one
    _mark(parts, _AGENT, middle + 3, closing)
    return min(closing + 1, end)


@kernel
def _closing_quote(data: Bytes, at: int, end: int) -> int:
    while at < end and data[at] != _QUOTE:
        at += 2 if data[at] == _ESCAPE else 1
    return min(at, end)


@kernel
def _digits_end(data: Bytes, at: int, end: int) -> int:
    while at < end and _ZERO <= data[at] <= _NINE:
        at += 1
    return at


@kernel
def _mark(parts: Spans, part: int, start: int, end: int) -> None:
    parts[part, 0], parts[part, 1] = start, end
