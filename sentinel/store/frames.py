"""What all the files are made of: a line that names kind and version, then checksummed frames."""

import re
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

VERSION = 2
_MARK = b"\xf7SNT"
_HEAD = struct.Struct("<4sII")  # the mark, the body's length, the body's checksum
HEAD_SIZE = _HEAD.size + 4  # with a checksum of its own, so that a length can be trusted

Bytes = bytes | bytearray | memoryview


class DamagedError(Exception):
    """The bytes are not those that were written."""


class CutShortError(DamagedError):
    """They are sound as far as they go."""


class NewerError(Exception):
    """The bytes are sound, but hold something that this version does not know."""


def title(kind: str, version: int = VERSION) -> bytes:
    line = f"sentinel {kind} {version}".encode()
    return b"%s %08x\n" % (line, zlib.crc32(line))


def read_title(stream: BinaryIO, kind: str) -> int:
    """Returns the version, which is this one or an earlier one."""
    line, known = stream.readline(64), [title(kind, version) for version in range(1, VERSION + 1)]
    if line in known:
        return 1 + known.index(line)
    if any(whole.startswith(line) for whole in known):
        raise CutShortError("it ends in its first line")
    if (found := re.match(rb"sentinel \w+ (\d+) ", line)) and line == title(kind, int(found[1])):
        raise NewerError(f"format {int(found[1])}")
    raise DamagedError(f"it does not begin as a {kind} does")


def head(body: Bytes) -> bytes:
    fields = _HEAD.pack(_MARK, len(body), zlib.crc32(body))
    return fields + zlib.crc32(fields).to_bytes(4, "little")


def stream(kind: str, bodies: Iterable[Bytes]) -> Iterator[Bytes]:
    """A whole file, in pieces."""
    yield title(kind)
    for body in bodies:
        yield head(body)
        yield body


def read_frame(stream: BinaryIO, room: Callable[[int], bytearray | memoryview] = bytearray) -> memoryview:
    """The next body, read into what `room` gives for its length."""
    found = stream.read(HEAD_SIZE)
    if len(found) < HEAD_SIZE:
        raise CutShortError("it ends too soon")
    if not _is_head(found):
        raise DamagedError("a checksum is wrong")
    _, length, checksum = _HEAD.unpack_from(found)
    body = memoryview(room(length))
    if stream.readinto(body) < length:  # type: ignore[attr-defined]
        raise CutShortError("it ends too soon")
    if zlib.crc32(body) != checksum:
        raise DamagedError("a checksum is wrong")
    return body


def holds_a_frame(data: bytes) -> bool:
    return any(_is_head(data[mark.start() : mark.start() + HEAD_SIZE]) for mark in re.finditer(_MARK, data))


def _is_head(found: bytes) -> bool:
    return found.startswith(_MARK) and zlib.crc32(found[: _HEAD.size]).to_bytes(4, "little") == found[_HEAD.size :]
