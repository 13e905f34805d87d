"""A file or standard input as text that can be read more than once."""

import gzip
import io
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import IO, NoReturn

import numpy as np

from sentinel.common.errors import UserError

STDIN = Path("-")
BLOCK_CHARS = 2 << 20  # read at a time; memory in use is a small multiple of this
MAX_LINE_CHARS = 16 << 20
MAX_DOCUMENT_CHARS = 256 << 20  # of a JSON document, which cannot be read in parts
_MAX_QUOTED_LINES = 1000
DAMAGED_GZIP = (EOFError, zlib.error, gzip.BadGzipFile)

OnFault = Callable[[str], None]

_EXTENSIONS = re.compile(r"(\.(csv|tsv|txt|json|jsonl|ndjson|lp|influx))?(\.gz)?$", re.IGNORECASE)


def refuse(message: str) -> NoReturn:
    raise UserError(message)


def count_lines(data: bytes) -> int:
    """Several times quicker than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def gunzipped(raw: io.BufferedReader) -> io.BufferedReader | gzip.GzipFile:
    """By its content, whatever the file's name."""
    return gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw


def short_name(path: Path) -> str:
    """The file's name without .csv, .gz and their like."""
    name = "stdin" if path == STDIN else _EXTENSIONS.sub("", path.name) or path.name
    return name.encode(errors="replace").decode()


class Faults:
    """An `on_fault` that lets reading go on, and keeps the first few messages."""

    SHOWN = 5

    def __init__(self) -> None:
        self.count = 0
        self._first: list[str] = []

    def __call__(self, message: str) -> None:
        self.count += 1
        if self.count <= self.SHOWN:
            self._first.append(f"{message}; it was left out")

    def messages(self) -> list[str]:
        more = self.count - self.SHOWN
        return self._first + [f"{more:,} more broken cells or lines were left out"] * (more > 0)


class Source(ExitStack):
    """`on_fault` hears of each broken cell or line. If it returns, reading goes on without that part."""

    def __init__(self, path: Path, encoding: str = "utf-8-sig", on_fault: OnFault = refuse) -> None:
        super().__init__()
        self.path = path
        self.label = "standard input" if path == STDIN else str(path)
        self.on_fault = on_fault
        self.left_out: set[str] = set()  # columns of numbers that measure nothing
        self.counted_in = "line"
        self.progress = 0.0  # the share of the file that the latest reader has passed
        self._encoding = encoding
        self._file = path if path != STDIN and path.is_file() else self._copy_of_stream()

    def fault(self, line: int, problem: str, column: str | None = None) -> None:
        self.on_fault(f"{self.where(line, column)}: {problem}")

    def where(self, line: int, column: str | None = None) -> str:
        return f"{self.label}, {self.counted_in} {line}" + (f", column {column!r:.80}" if column else "")

    @cached_property
    def head(self) -> str:
        """The first block."""
        return next((text for _, text in self.blocks()), "")

    def whole(self) -> str:
        parts, size = [], 0
        for _, text in self.blocks(whole_lines=False):
            parts.append(text)
            if (size := size + len(text)) > MAX_DOCUMENT_CHARS:
                refuse(f"{self.label} is a JSON document of over {MAX_DOCUMENT_CHARS >> 20} MB; split it")
        return "".join(parts)

    def blocks(self, skip: int = 0, whole_lines: bool = True) -> Iterator[tuple[int, str]]:
        """The text after `skip` lines, in blocks, each with the number of its first line."""
        try:
            with self._file.open("rb") as raw:
                size = self._file.stat().st_size or 1
                with io.TextIOWrapper(gunzipped(raw), self._encoding) as stream:
                    for _ in range(skip):
                        self._line(stream)
                    line = skip + 1
                    while text := stream.read(BLOCK_CHARS):
                        text += self._rest_of_record(stream, text) if whole_lines else ""
                        self.progress = raw.tell() / size
                        yield line, text
                        line += count_lines(text.encode(errors="replace"))
        except UnicodeError:
            name = self._encoding.removesuffix("-sig").upper()
            refuse(f"{self.label} is not {name} text; save it as CSV in UTF-8, or give --encoding (utf-16, cp1252)")
        except DAMAGED_GZIP as error:
            refuse(f"{self.label} is a damaged gzip file: {error}")
        except OSError as error:
            refuse(f"cannot read {self.label}: {error.strerror}")

    def _rest_of_record(self, stream: IO[str], text: str) -> str:
        lines = [self._line(stream)]
        quotes = (text.count('"') if '"' in text else 0) + lines[0].count('"')
        while quotes % 2 and lines[-1] and len(lines) < _MAX_QUOTED_LINES:
            lines.append(self._line(stream))
            quotes += lines[-1].count('"')
        return "".join(lines)

    def _line(self, stream: IO[str]) -> str:
        line = stream.readline(MAX_LINE_CHARS)
        if len(line) == MAX_LINE_CHARS:
            refuse(f"{self.label} has a line of over {MAX_LINE_CHARS >> 20} MB")
        return line

    def _copy_of_stream(self) -> Path:
        """Pipes are kept on disk: what settles a date or a decimal mark may come at the very end."""
        try:
            with sys.stdin.buffer if self.path == STDIN else self.path.open("rb") as stream:
                copy = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="sentinel-"))) / "input"
                with copy.open("wb") as out:
                    shutil.copyfileobj(stream, out)
        except OSError as error:
            refuse(f"cannot read {self.label}: {error.strerror}")
        return copy
