"""The lines that name the fields of those below them: W3C's `#Fields`, and the header of a CSV file."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.common.log_format import Format, Kind, Part, Step
from sentinel.ingest.access_logs.json_keys import find_keys
from sentinel.ingest.access_logs.spans import Bytes, Indexes, Spans

_FIELDS = b"#Fields:"
_MAX_HEADERS = 16  # different ones in a block
_MAX_TRIED = 64  # different lines of a block, as a CSV header
_MAX_HEADER_BYTES = 4096
_HASH, _BRACE, _ZERO, _NINE, _A, _Z = b"#{09az"
_LOWER_CASE = 0x20
_SEPARATOR_HINT = re.compile(rb'"?sep=."?')  # for Excel
_UNIT_OR_TYPE = re.compile(r" [\[(].*|_[sdt]$|\.keyword$")  # as in `Size (bytes)`, and Log Analytics' `clientIP_s`
_PARTS = {
    "address": Part.CLIENT, "day": Part.DAY, "time": Part.TIME, "method": Part.METHOD, "target": Part.TARGET,
    "query": Part.QUERY, "status": Part.STATUS, "size": Part.SIZE, "referrer": Part.REFERRER, "agent": Part.AGENT,
    "forwarded": Part.FORWARDED,
}  # fmt: skip


class Columns(NamedTuple):
    names: list[str]
    separator: str
    format: Format | None  # None if one column holds whole lines of a log

    def cells(self, line: bytes) -> dict[str, str]:
        """Empty for a line of another kind."""
        try:
            return dict(zip(self.names, _split(line, self.separator), strict=True))
        except (ValueError, csv.Error):
            return {}


def find_headers(block: bytes, lines: Spans) -> tuple[NDArray[np.bool_], dict[int, bytes]]:
    """Which lines are comments or headers; and the headers, by row."""
    data, is_remark = np.frombuffer(block, np.uint8), np.zeros(len(lines), np.bool_)
    _mark_wordy(data, lines, is_remark)
    headers, tried = {}, set[bytes]()
    for row, (start, end) in zip(np.flatnonzero(is_remark).tolist(), lines[is_remark].tolist(), strict=True):
        line = block[start:end] if end - start <= _MAX_HEADER_BYTES else block[start : start + 1]
        if len(tried) < _MAX_TRIED and line[0] != _HASH:
            tried.add(line)
        if line.startswith(_FIELDS) or (line in tried and csv_columns(line)):
            headers[row] = line
        elif line[0] != _HASH and not _SEPARATOR_HINT.fullmatch(line):
            is_remark[row] = False
    return is_remark, headers


def by_header(count: int, found: dict[int, bytes], header: bytes) -> Iterator[tuple[bytes, Indexes]]:
    """The rows under each header, ending with the latest. `header` is the one in force at the start."""
    headers = [header, *found.values()]
    distinct = list(dict.fromkeys(reversed(headers)))[:_MAX_HEADERS]
    kinds = np.array([distinct.index(one) if one in distinct else -1 for one in headers])
    kind_of_row = kinds.repeat(np.diff([0, *found, count]))
    for kind in reversed(range(len(distinct))):
        yield distinct[kind], np.flatnonzero(kind_of_row == kind)


def header_after(lines: bytes, header: bytes) -> bytes:
    """The header that is in force after these lines, with its line end. `header` was before them."""
    start = lines.rfind(b"\n" + _FIELDS) + 1
    end = lines.find(b"\n", start, start + _MAX_HEADER_BYTES) + 1
    line = lines[start:end].removeprefix(BOM_UTF8).strip()
    return lines[start:end] if line and find_headers(line, np.array([[0, len(line)]]))[1] else header


def may_change_header(start: bytes) -> bool:
    """Whether a log that begins so may have further headers."""
    return _FIELDS in start


@lru_cache(maxsize=256)
def csv_columns(header: bytes) -> Columns | None:
    """The columns go by the same names as the keys of JSON. None if it is no header of a log."""
    separator = max(",;\t|", key=lambda one: header.count(one.encode()))
    try:
        written = _split(header, separator)
    except csv.Error:
        return None
    names = [_UNIT_OR_TYPE.sub("", name.strip()) for name in written]
    found = find_keys(dict.fromkeys(names, "GET /"))
    if not (found["address"] and found["target"]):
        return Columns(names, separator, None) if found["message"] and found["time"] else None
    parts = {names.index(found[role][0]): part for role, part in _PARTS.items() if found[role]}
    for at, part in parts.items():
        if part == Part.TIME and ("utc" in written[at].lower() or "c-ip" in names):  # W3C's names, and so its zone
            parts[at] = Part.UTC_TIME
        elif part == Part.TARGET:
            parts[at] = Part.REQUEST  # which may begin with the method
    steps = [Step(Kind.CELL, parts.get(at, Part.UNUSED), separator) for at in range(len(names))]
    steps[-1] = steps[-1]._replace(then="", spaces=ord(separator))
    return Columns(names, separator, (*steps, Step(Kind.END)))


def _split(line: bytes, separator: str) -> list[str]:
    return next(csv.reader([line.decode(errors="replace")], delimiter=separator, skipinitialspace=True))


@kernel
def _mark_wordy(data: Bytes, lines: Spans, marks: NDArray[np.bool_]) -> None:
    """Comments, and text with no number of three digits, such as every request has for its status or year."""
    for line in range(len(lines)):
        at, end, digits = lines[line, 0], lines[line, 1], 0
        first = data[at]
        while at < end and digits < 3 and first != _BRACE:
            if _ZERO <= data[at] <= _NINE:
                digits += 1
            else:  # those that follow a letter are of a name, as in time_iso8601
                digits = -end if _A <= data[at] | _LOWER_CASE <= _Z else 0
            at += 1
        marks[line] = first == _HASH or (first != _BRACE and digits < 3)
