"""Log files, plain or gzipped, as blocks of whole lines."""

import codecs
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BufferedReader
from itertools import chain
from pathlib import Path
from typing import cast

from sentinel.common.errors import UserError
from sentinel.common.requests import Mark, Requests
from sentinel.ingest.access_logs.parser import MAX_LINE_BYTES, AccessParser
from sentinel.ingest.tables.source import DAMAGED_GZIP, STDIN, gunzipped
from sentinel.visitors.settings import VisitorSettings

BLOCK_BYTES = 1 << 20
NO_STATUS = "no status was found, so errors are not counted and a scanner may be missed"


@contextmanager
def open_log(path: Path) -> Iterator[BufferedIOBase]:
    with cast(BufferedReader, sys.stdin.buffer) if path == STDIN else path.open("rb") as raw:
        yield gunzipped(raw)


def blocks(stream: BufferedIOBase) -> Iterator[bytes]:
    """Whole lines. One that is too long is cut to where the parser still refuses it, and never held whole."""
    buffer = bytearray()
    try:
        for block in _in_utf8(stream):
            buffer += block if buffer else block.lstrip(b"\0")
            if len(buffer) >= BLOCK_BYTES:
                end = buffer.rfind(b"\n") + 1 or buffer.rfind(b"\r") + 1
                if end:
                    yield bytes(buffer[:end])
                buffer = buffer[end : end + 2 * MAX_LINE_BYTES]
    except DAMAGED_GZIP:
        yield bytes(buffer[: buffer.rfind(b"\n") + 1])
        raise
    yield bytes(buffer)


def _in_utf8(stream: BufferedIOBase) -> Iterator[bytes]:
    """Windows' tools save text in UTF-16."""
    first = stream.read1(BLOCK_BYTES)
    read = chain([first], iter(lambda: stream.read1(BLOCK_BYTES), b""))
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return map(str.encode, codecs.iterdecode(read, "utf-16", "replace"))
    return read


def not_a_log(label: str, block: bytes, settings: VisitorSettings) -> UserError:
    """Why no line of the block could be read."""
    if re.match(rb"\s*\[\s*\{", block):
        return UserError(f"{label} is a JSON array; put each event on a line of its own, as `jq -c '.[]'` does")
    if re.match(rb'\s*\{\s*"records"\s*:\s*\[', block):
        return UserError(f"{label} has its requests in arrays; put each on a line, as `jq -c '.records[]'` does")
    lines = (line for line in block.decode(errors="replace").splitlines() if line.strip()[:1] not in ("", "#"))
    first = next(lines, "").strip()[:200]
    parser = AccessParser(settings)
    requests = parser.parse("", block, 0.0).requests  # as live lines, which need no time
    if parser.has_ambiguous_dates(""):
        return UserError(f"{label}: its dates do not show whether the day or the month comes first; use YYYY-MM-DD")
    if requests:
        return UserError(f"{label}: no time was found in its requests; its first line is {first!r}")
    if settings.log_format:
        return UserError(f"{label} does not fit the log format that was given; its first line is {first!r}")
    return UserError(
        f"{label} is not an access log in a known format, with a client, a path and a time; "
        f"its first line is {first!r}. For a format of your own, give --log-format or set visitors.log_format"
    )


def lacks_statuses(requests: Requests) -> bool:
    """An application's events have none, and need none."""
    columns = requests.columns
    return not columns["status"].any() and not (columns["marks"] & Mark.EVENT).all()
