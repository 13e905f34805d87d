"""One file of the journal: records are appended, and read back in order."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from sentinel.store import files, frames
from sentinel.store.frames import CutShortError, DamagedError

log = logging.getLogger(__name__)

_TITLE = frames.title("journal")


class Journal:
    """A record outlives the process once it is appended, and the machine once it is synced.

    Its first frame says how much has been synced, which tells a cut from a crash. It is rewritten after each sync.
    """

    def __init__(self, path: Path) -> None:
        self._file = files.create(path)
        self.synced_bytes = 0
        try:
            files.write_all(self._file, _TITLE + _mark(0))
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
        os.pwrite(self._file, _mark(self.synced_bytes), len(_TITLE))

    def close(self) -> None:
        os.close(self._file)


def _mark(synced_bytes: int) -> bytes:
    return frames.head(body := synced_bytes.to_bytes(8, "little")) + body


def is_first_format(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.readline(64) == frames.title("journal", 1)


def read_journal(path: Path, at_least: int | None = None) -> Iterator[tuple[memoryview, int]]:
    """Each record, and where it ends. A write that was cut off is dropped.

    Damage with records after it is not that, and raises. Unless `at_least` is None, so does damage in that many bytes,
    or in what was synced.
    """
    with path.open("rb") as stream:
        size, sound, synced = os.fstat(stream.fileno()).st_size, 0, 0
        try:
            if frames.read_title(stream, "journal") > 1:
                synced = int.from_bytes(frames.read_frame(stream), "little")
            while (sound := stream.tell()) < size:
                yield frames.read_frame(stream), stream.tell()
        except DamagedError as error:
            stream.seek(sound + 1)
            if not isinstance(error, CutShortError) and (sound == 0 or frames.holds_a_frame(stream.read())):
                raise DamagedError(f"{error} at byte {sound}") from None
    if at_least is not None and sound < max(at_least, synced):
        raise DamagedError(f"it is cut short at byte {sound} of {max(at_least, synced)}")
    if sound < size:
        log.warning("dropped the torn tail of %s: %d bytes of a write that never finished", path, size - sound)
