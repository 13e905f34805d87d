"""Lines of text, in a known format, the user's own, or the one that a header declares."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sentinel.common.log_format import Part, parse_format
from sentinel.common.networks import packed_address
from sentinel.ingest.access_logs.fields import Fields
from sentinel.ingest.access_logs.headers import csv_columns
from sentinel.ingest.access_logs.scanner import Scanned, Scanner
from sentinel.ingest.access_logs.sizes import Sizes
from sentinel.ingest.access_logs.spans import ABSENT, Coded, Indexes, Spans, code_spans, code_values, paired
from sentinel.ingest.access_logs.targets import Targets, read_targets
from sentinel.ingest.access_logs.text_formats import KNOWN, KNOWN_BESIDE_A_HEADER
from sentinel.ingest.access_logs.times import dated, in_utc

_EXTRA_FIELD = re.compile(r'"([^"\\]*+(?:\\.[^"\\]*+)*+)"|([^\s"=,]++(?:,[ ]?[^\s"=,]++)*+)')


class Read(NamedTuple):
    rows: Indexes  # of the lines that were read
    fields: Fields
    other_format: int  # how many of them did not fit the user's own format
    json_rows: Indexes  # and those that fit no format, since they may name their fields as JSON does
    json_lines: Spans  # theirs, without prefixes
    prefix_times: Coded  # and the times in those


def read_lines(block: bytes, lines: Spans, log_format: str, header: bytes, with_forwarded: bool) -> Read:
    scanner = _scanner(log_format, header)
    scanned = scanner.scan(block, lines)
    rows, in_json = np.flatnonzero(scanned.formats >= 0), np.flatnonzero(scanned.formats < 0)
    others = int((scanned.formats >= scanner.own).sum()) if log_format and scanner.own else 0
    fields = _fields(block, scanned, rows, with_forwarded)
    return Read(
        rows, fields, others, in_json, scanned.parts[in_json, Part.MESSAGE], _times(block, scanned.parts, in_json)
    )


@lru_cache(maxsize=256)
def _scanner(log_format: str, header: bytes) -> Scanner:
    own = parse_format(log_format) if log_format else []
    if not header:
        return Scanner(own, KNOWN)
    if not header.startswith(b"#") and (columns := csv_columns(header)):
        return Scanner([*own, columns.format], KNOWN) if columns.format else Scanner(own, KNOWN[:1])
    with suppress(ValueError):
        own += parse_format(header.decode(errors="replace"))
    return Scanner(own, KNOWN_BESIDE_A_HEADER)


def _fields(block: bytes, scanned: Scanned, rows: Indexes, with_forwarded: bool) -> Fields:
    def spans(part: Part) -> Spans:
        return np.ascontiguousarray(scanned.parts[rows, part])

    clients, methods, statuses, agents = (
        code_spans(block, spans(part)) for part in (Part.CLIENT, Part.METHOD, Part.STATUS, Part.AGENT)
    )
    times = _times(block, scanned.parts, rows)
    referrers = spans(Part.REFERRER)
    referrers[:, 1] = np.minimum(referrers[:, 1], referrers[:, 0] + 2)  # enough to tell that there is one
    forwarded = None
    if with_forwarded:
        named, extras = code_spans(block, spans(Part.FORWARDED)), code_spans(block, spans(Part.EXTRA))
        headers = code_values(list(map(_forwarded_in, extras.values)))
        guessed = headers._replace(indexes=headers.indexes[extras.indexes])
        forwarded = _either(spans(Part.FORWARDED)[:, 0] != ABSENT, named, guessed)
    paths = _paths(block, spans(Part.TARGET), spans(Part.QUERY))
    sizes = Sizes(scanned.sizes[rows])
    if (is_marked := np.isnan(sizes.plain)).any():
        sizes = sizes._replace(marked=code_spans(block, spans(Part.SIZE)[is_marked]))
    return Fields(clients, times, methods, *paths, statuses, sizes, code_spans(block, referrers), agents, forwarded)


def _times(block: bytes, parts: Indexes, rows: Indexes) -> Coded:
    def column(part: Part) -> Coded:
        times = code_spans(block, np.ascontiguousarray(parts[rows, part]))
        if (days := parts[rows, Part.DAY])[:, 0].max(initial=ABSENT) == ABSENT:
            return times
        both = paired(code_spans(block, np.ascontiguousarray(days)), times)
        return both._replace(values=[dated(day, time) for day, time in both.values])

    times = column(Part.TIME)
    if (is_utc := parts[rows, Part.UTC_TIME, 0] != ABSENT).any():
        utc = column(Part.UTC_TIME)
        times = _either(is_utc, utc._replace(values=list(map(in_utc, utc.values))), times)
    return times


def _either(is_first: NDArray[np.bool_], first: Coded, second: Coded) -> Coded:
    return Coded(first.values + second.values, np.where(is_first, first.indexes, second.indexes + len(first.values)))


def _paths(block: bytes, targets: Spans, queries: Spans) -> Targets:
    """A query that is logged apart is put back, so that every format counts the same distinct paths."""
    rows = np.flatnonzero(queries[:, 1] - queries[:, 0] > 1)
    if len(rows):
        places = np.hstack([targets[rows], queries[rows]]).tolist()
        whole = [block[start:end] + b"?" + block[query:stop].removeprefix(b"?") for start, end, query, stop in places]
        bounds = np.cumsum([len(block), *map(len, whole)])
        block, targets[rows, 0], targets[rows, 1] = b"".join([block, *whole]), bounds[:-1], bounds[1:]
    return read_targets(block, targets)


def _forwarded_in(extra: str) -> str:
    """X-Forwarded-For among the fields after the user agent: the first that ends in an address with no port."""
    for quoted, bare in _EXTRA_FIELD.findall(extra):
        field: str = quoted or bare
        if packed_address(field.rpartition(",")[2].strip()):
            return field
    return ""
