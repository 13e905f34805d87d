"""Follows a growing log through rotation and restarts.

A log is known by a digest of how it starts, since its name, its inode and its compression all change in rotation.
"""

import hashlib
import logging
import os
import re
import secrets
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

import msgspec

from sentinel.common.atomic_write import replacing
from sentinel.common.errors import UserError
from sentinel.ingest.access_logs.files import blocks, open_log
from sentinel.ingest.access_logs.headers import header_after, may_change_header
from sentinel.ingest.tables.source import DAMAGED_GZIP

log = logging.getLogger(__name__)

_BLOCK_BYTES = 2 << 20  # enough for the round trip to a daemon not to matter
_START_BYTES = 1024
_LINGER = 300.0  # seconds for which a server's old workers may still write to a renamed log


class _Block(msgspec.Struct, frozen=True):
    name: str
    size: int


class _Place(msgspec.Struct, frozen=True, omit_defaults=True):
    """Which log, and how far it has been read. It holds none of the log's text."""

    start_bytes: int
    digest: str
    offset: int | None  # None: nothing more is wanted of it
    owed: _Block | None = None  # begins at the offset, and may or may not have been delivered

    @classmethod
    def of(cls, start: bytes, offset: int | None, owed: _Block | None = None) -> Self:
        return cls(len(start), hashlib.sha256(start).hexdigest(), offset, owed)

    def is_in(self, start: bytes) -> bool:
        return self.start_bytes > 0 and self == self.of(start[: self.start_bytes], self.offset, self.owed)


class _Reader:
    def __init__(self, path: Path, offset: int = 0, owed: _Block | None = None) -> None:
        self._cleanup = ExitStack()
        self._stream = self._cleanup.enter_context(open_log(path))
        self._unfinished = b""
        self.start = self._stream.read(_START_BYTES)
        self.offset, self.owed, self.grew_at = offset, owed, time.monotonic()
        self.header: bytes | None = None  # the header in force at the offset, once it has been sought

    @property
    def place(self) -> _Place:
        return _Place.of(self.start, self.offset, self.owed)

    def stat(self) -> os.stat_result:
        return os.fstat(self._stream.fileno())

    def check_start(self) -> bool:
        """False if a plain log was truncated, even if it has since grown past the offset again."""
        start = os.pread(self._stream.fileno(), _START_BYTES, 0)
        if not start.startswith(self.start) or self.stat().st_size < self.offset + len(self._unfinished):
            return False
        self.start = start
        return True

    def read(self) -> bytes:
        """Whole lines, except that one longer than a block comes in parts."""
        with suppress(*DAMAGED_GZIP):
            self._stream.seek(self.offset + len(self._unfinished))
            if self.owed:
                self._unfinished, self.owed = self._stream.read(self.owed.size), None
            while b"\n" not in self._unfinished and len(self._unfinished) < _BLOCK_BYTES:
                if not (more := self._stream.read(_BLOCK_BYTES)):
                    return b""
                self._unfinished += more
            end = self._unfinished.rfind(b"\n") + 1 or len(self._unfinished)
            block, self._unfinished = self._unfinished[:end], self._unfinished[end:]
            self.start = self.start or block[:_START_BYTES]
            self.offset, self.grew_at = self.offset + end, time.monotonic()
            return block
        return b""

    def header_before(self, block: bytes) -> bytes:
        """The header in force where the latest block begins. Ask for every block."""
        header, left = self.header or b"", self.offset - len(block)
        if self.header is None:
            self._stream.seek(0)
            with suppress(*DAMAGED_GZIP):
                for earlier in blocks(self._stream):
                    header = header_after(earlier[:left], header)
                    if (left := left - len(earlier)) <= 0 or not may_change_header(self.start):
                        break
        self.header = header_after(block, header)
        return header

    def close(self) -> None:
        self._cleanup.close()


class Follower:
    """Call `read`, deliver what it gives, then `commit`: a crash loses no line, and repeats only the uncommitted.

    It begins at the start of the log. Logs that were rotated before its first run are left alone.
    """

    def __init__(self, path: Path, bookmark: Path) -> None:
        self._path, self._bookmark = path, bookmark
        self._rotated: list[_Reader] = []
        self._current: _Reader | None = None
        self._surveyed: dict[Path, int] | None = None
        self._latest: tuple[_Reader, _Block]
        self.header = b""  # the header in force where the latest block begins
        self._saved = self._load()
        first_run = (_Place.of(_start_of(sibling), None) for sibling in self._siblings())
        self._closed = list(first_run if self._saved is None else self._saved)  # the places that have no reader

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for reader in self._readers:
            reader.close()

    def read(self) -> bytes:
        """The next whole lines; empty if there are none for now."""
        with suppress(FileNotFoundError):  # in the midst of a rotation; the next call sees how it ended
            self._notice_rotation()
        for reader in self._readers:
            owed = reader.owed
            if block := reader.read():
                name = owed.name if owed and owed.size == len(block) else secrets.token_hex(8)
                self._latest = reader, _Block(name, len(block))
                self.header = reader.header_before(block)
                return block
            has_lingered = reader is not self._current and time.monotonic() - reader.grew_at > _LINGER
            if has_lingered and self._current and self._current.offset:
                self._rotated.remove(reader)
                self._close(reader, None)
        return b""

    def name_block(self) -> str:
        """Of what was read last. Until the next `commit`, a later run reads the same block under the same name."""
        latest, block = self._latest
        owing = _Place.of(latest.start, latest.offset - block.size, block)
        self._save(self._closed + [owing if one is latest else one.place for one in self._readers if one.start])
        return block.name

    def commit(self) -> None:
        self._save(self._closed + [reader.place for reader in self._readers if reader.start])

    def _save(self, places: list[_Place]) -> None:
        if places != self._saved:
            with replacing(self._bookmark) as file:
                file.write(msgspec.json.encode(places).decode())
            self._saved = places

    @property
    def _readers(self) -> list[_Reader]:
        return [*self._rotated, *filter(None, [self._current])]

    def _load(self) -> list[_Place] | None:
        try:
            return msgspec.json.decode(self._bookmark.read_bytes(), type=list[_Place])
        except FileNotFoundError:
            return None
        except msgspec.DecodeError:
            raise UserError(f"{self._bookmark} is damaged; delete it to send {self._path} from its start") from None

    def _close(self, reader: _Reader, offset: int | None) -> None:
        reader.close()
        self._closed += [_Place.of(reader.start, offset, reader.owed)] if reader.start else []

    def _notice_rotation(self) -> None:
        if current := self._current:
            if not current.check_start():
                self._close(current, current.offset)
                self._current = None
            elif not os.path.samestat(current.stat(), self._path.stat()):
                if current.start:  # an empty one is found by its new name, should it grow
                    current.grew_at = time.monotonic()
                    self._rotated.append(current)
                else:
                    current.close()
                self._current = None
        siblings = self._siblings()
        if not self._current:
            self._current, self._surveyed = _Reader(self._path), None
            for place in self._closed:
                if place.offset is not None and place.is_in(self._current.start):
                    if place.offset <= self._path.stat().st_size:
                        self._current.offset, self._current.owed = place.offset, place.owed
                    self._closed.remove(place)
                    break
        if siblings != self._surveyed:
            self._survey(list(siblings))
            self._surveyed = siblings

    def _survey(self, siblings: list[Path]) -> None:
        """Open each rotated log that has lines unread. While it is copied or compressed, a log is there twice."""
        starts = {path: start for path in siblings if (start := _start_of(path))}
        for path, start in starts.items():
            if any(one.start and (one.start.startswith(start) or start.startswith(one.start)) for one in self._readers):
                continue
            place = next((place for place in self._closed if place.is_in(start)), None)
            if place is None:
                self._rotated.append(_Reader(path))
            elif place.offset is not None:
                self._rotated.append(_Reader(path, place.offset, place.owed))
                self._closed.remove(place)
        self._rotated.sort(key=lambda reader: reader.stat().st_mtime_ns)
        if any(place.offset is not None for place in self._closed):
            log.warning("%s was rotated out of sight; lines written just before that may be missed", self._path)
        self._closed = [place for place in self._closed if any(map(place.is_in, starts.values()))]

    def _siblings(self) -> dict[Path, int]:
        """access.log.1, access.log-20270101.gz and their like, the oldest first, with their sizes.

        Caddy and Traefik put the time before the extension: access-2027-01-01T10-00-00.000.log.gz.
        """
        name, stem, suffix = map(re.escape, (self._path.name, self._path.stem, self._path.suffix))
        rolled = re.compile(rf"{name}.\d|{stem}-\d{{4}}-\d\d-\d\dT[\d.-]+(-[a-z]+)?{suffix}(\.\w+)?$")
        found = []
        for path in self._path.parent.iterdir():
            if rolled.match(path.name):
                with suppress(FileNotFoundError):
                    stat = path.stat()
                    found.append((stat.st_mtime_ns, path, stat.st_size))
        return {path: size for _, path, size in sorted(found)}


def _start_of(path: Path) -> bytes:
    """Empty for what is not plain or gzipped text, such as a log that was compressed some other way."""
    with suppress(OSError, *DAMAGED_GZIP), open_log(path) as stream:
        return b"" if path.suffix in (".bz2", ".xz", ".zst", ".zip", ".lz4") else stream.read(_START_BYTES)
    return b""
