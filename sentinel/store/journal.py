"""One file of the journal: records are appended, and read back in order."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from sentinel.store import files, frames
from sentinel.store.frames import CutShortError, DamagedError

log = logging.getLogger(__name__)

_PAGE = 4096
_CACHED_BYTES = 4 << 20


class Journal:
    """A record outlives the process once it is appended, and the machine once it is synced. None begins with a 0."""

    def __init__(self, path: Path) -> None:
        self._file = files.create(path)
        self.synced_bytes = 0
        try:
            files.write_all(self._file, frames.title("journal"))
            self.sync()
            files.sync_path(path.parent)
        except OSError:
            self.close()
            path.unlink()
            raise

    def append(self, record: bytes) -> None:
        files.write_all(self._file, frames.head(record) + record)

    def sync(self) -> int:
        """Returns the bytes of padding that it added."""
        padding = self._pad()
        files.sync(self._file)
        before, self.synced_bytes = self.synced_bytes, os.lseek(self._file, 0, os.SEEK_CUR)
        if before // _CACHED_BYTES != self.synced_bytes // _CACHED_BYTES:
            files.uncache(self._file, self.synced_bytes // _CACHED_BYTES * _CACHED_BYTES)
        return padding

    def _pad(self) -> int:
        """The next sync would write a half-filled page again, so zeros fill it, unless they outweigh the records."""
        end = os.lseek(self._file, 0, os.SEEK_CUR)
        if not frames.HEAD_SIZE <= (rest := -end % _PAGE) <= end - self.synced_bytes:
            return 0
        try:
            self.append(bytes(rest - frames.HEAD_SIZE))
        except OSError:  # the records are whole without it
            os.ftruncate(self._file, os.lseek(self._file, end, os.SEEK_SET))
            return 0
        return rest

    def close(self) -> None:
        os.close(self._file)


def is_first_format(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.readline(64) == frames.title("journal", 1)


def read_journal(path: Path, at_least: int = 0) -> Iterator[tuple[memoryview, int]]:
    """Each record, and where it ends. A write that was cut off is dropped.

    Damage with records after it is not that, and raises. So does damage in the first `at_least` bytes.
    """
    with path.open("rb") as stream:
        size, sound = os.fstat(stream.fileno()).st_size, 0
        try:
            frames.read_title(stream, "journal")
            while (sound := stream.tell()) < size:
                if any((record := frames.read_frame(stream))[:1]):
                    yield record, stream.tell()
        except DamagedError as error:
            stream.seek(sound + 1)
            if not isinstance(error, CutShortError) and (sound == 0 or frames.holds_a_frame(stream.read())):
                raise DamagedError(f"{error} at byte {sound}") from None
    if sound < at_least:
        raise DamagedError(f"it is cut short at byte {sound} of {at_least}")
    if sound < size:
        log.warning("dropped the torn tail of %s: %d bytes of a write that never finished", path, size - sound)
