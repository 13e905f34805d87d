"""Log files, plain or gzipped, as blocks of whole lines."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import cast

from sentinel.common.errors import UserError
from sentinel.ingest.access_logs.parser import MAX_LINE_BYTES
from sentinel.ingest.tables.source import DAMAGED_GZIP, STDIN, gunzipped

BLOCK_BYTES = 1 << 20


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


def not_a_log(label: str, block: bytes) -> UserError:
    if re.match(rb"\s*\[\s*\{", block):
        return UserError(f"{label} is a JSON array; put each event on a line of its own, as `jq -c '.[]'` does")
    first = block.strip().partition(b"\n")[0][:200].decode(errors="replace").strip()
    return UserError(
        f"{label} is not an access log in UTF-8 (common, combined, or JSON lines with a client and a time); "
        f"its first line is {first!r}"
    )
