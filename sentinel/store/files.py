"""Files that are private to their owner, and really on disk."""

import io
import os
from pathlib import Path
from typing import Any

from sentinel.store.frames import Bytes

sync = getattr(os, "fdatasync", os.fsync)


def create(path: Path) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)


def write_all(file: int, data: Bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(file, rest) :]


def uncache(file: int, size: int) -> None:
    """Sets the disk to work on the file's first bytes, and frees the pages that it has written for the next ones."""
    if size and hasattr(os, "posix_fadvise"):
        os.posix_fadvise(file, 0, size, os.POSIX_FADV_DONTNEED)


def sync_path(path: Path) -> None:
    """Of a file or a folder."""
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


class ReadOnce(io.FileIO):
    """Leaves nothing in the page cache, where a checkpoint would take as much memory again as its contents."""

    def readinto(self, buffer: Any) -> int | None:
        uncache(self.fileno(), self.tell())
        return super().readinto(buffer)
