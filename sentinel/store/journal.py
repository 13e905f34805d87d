"""One file of the journal: records are appended, and read back in order."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from sentinel.store import files, frames
from sentinel.store.frames import CutShortError, DamagedError

log = logging.getLogger(__name__)


class Journal:
    """A record outlives the process once it is appended, and the machine once it is synced."""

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

    def sync(self) -> None:
        files.sync(self._file)
        self.synced_bytes = os.lseek(self._file, 0, os.SEEK_CUR)

    def close(self) -> None:
        os.close(self._file)


def read_journal(path: Path, at_least: int = 0) -> Iterator[memoryview]:
    """A write that was cut off is dropped.

    Damage with records after it is not that, nor is damage in the first `at_least` bytes, and those raise.
    """
    with path.open("rb") as stream:
        size, sound = os.fstat(stream.fileno()).st_size, 0
        try:
            frames.read_title(stream, "journal")
            while (sound := stream.tell()) < size:
                yield frames.read_frame(stream)
        except DamagedError as error:
            stream.seek(sound + 1)
            if not isinstance(error, CutShortError) and (sound == 0 or frames.holds_a_frame(stream.read())):
                raise DamagedError(f"{error} at byte {sound}") from None
    if sound < at_least:
        raise DamagedError(f"it is cut short at byte {sound} of {at_least}")
    if sound < size:
        log.warning("dropped the torn tail of %s: %d bytes of a write that never finished", path, size - sound)
