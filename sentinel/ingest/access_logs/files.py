"""Log files, plain or gzipped, as blocks of whole lines."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BufferedReader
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
        while block := stream.read1(BLOCK_BYTES):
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


def not_a_log(label: str, block: bytes, settings: VisitorSettings) -> UserError:
    """Why no line of the block could be read."""
    if re.match(rb"\s*\[\s*\{", block):
        return UserError(f"{label} is a JSON array; put each event on a line of its own, as `jq -c '.[]'` does")
    lines = (line for line in block.decode(errors="replace").splitlines() if line.strip()[:1] not in ("", "#"))
    first = next(lines, "").strip()[:200]
    if AccessParser(settings).parse("", block, 0.0).requests:  # as live lines, which need no time
        return UserError(f"{label}: no time was found in its requests; its first line is {first!r}")
    if settings.log_format:
        return UserError(f"{label} does not fit the log format that was given; its first line is {first!r}")
    return UserError(
        f"{label} is not an access log in UTF-8 and a known format, with a client, a path and a time; "
        f"its first line is {first!r}. For a format of your own, give --log-format or set visitors.log_format"
    )


def lacks_statuses(requests: Requests) -> bool:
    """An application's events have none, and need none."""
    columns = requests.columns
    return not columns["status"].any() and not (columns["marks"] & Mark.EVENT).all()
