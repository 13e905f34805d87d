"""The state folder: its lock, its files, and which of them make up the state.

Checkpoint n is the state at the start of journal n. Before journal 0 there was nothing.
"""

import contextlib
import fcntl
import io
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from sentinel.common.errors import UserError
from sentinel.store import checkpoint, files
from sentinel.store.checkpoint import Part, Schema
from sentinel.store.frames import DamagedError, NewerError
from sentinel.store.journal import read_journal

log = logging.getLogger(__name__)

_NUMBERED = re.compile(r"(checkpoint|journal)-([0-9]{10})")
_DRAFT, _DAMAGED = "checkpoint-draft", "checkpoint-damaged"
_KEPT = 2  # checkpoints: the newest, and one to fall back on


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self.draft = path, path / _DRAFT
        self._base = 0  # the checkpoint that was loaded
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = os.open(path, os.O_RDONLY)
        except OSError as error:
            raise UserError(f"cannot keep state in {path}: {error.strerror}; choose a folder with --state") from None
        try:
            self._claim()
        except UserError:
            self.close()
            raise

    def _claim(self) -> None:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another Sentinel is using {self.path}; give each its own folder with --state") from None
        if not os.access(self.path, os.W_OK | os.X_OK):
            raise UserError(f"cannot keep state in {self.path}: it is not writable; choose a folder with --state")
        # A folder that holds other things is not Sentinel's to close. Its own files are private in any case.
        if all(file.name.startswith(("checkpoint-", "journal-")) for file in self.path.iterdir()):
            with contextlib.suppress(PermissionError):
                self.path.chmod(0o700)

    def close(self) -> None:
        os.close(self._lock)

    def file(self, kind: str, number: int) -> Path:
        return self.path / f"{kind}-{number:010}"

    def numbers(self, kind: str) -> list[int]:
        found = (_NUMBERED.fullmatch(file.name) for file in self.path.iterdir())
        return sorted(int(match[2]) for match in found if match and match[1] == kind)

    def latest(self) -> int | None:
        return max(self.numbers("checkpoint") + self.numbers("journal"), default=None)

    def load(self, schemas: Mapping[str, Schema]) -> dict[str, Part]:
        """The parts of the newest sound checkpoint. Nothing on disk changes."""
        stored, causes = self.numbers("checkpoint"), []
        for number in (*reversed(stored), 0):
            if missing := self._missing_journal(number, stored):
                causes.append(f"{missing.name} is missing")
                break
            path, self._base = self.file("checkpoint", number), number
            try:
                with self._explaining(path):
                    parts = _read_checkpoint(path, schemas) if number else {}
            except DamagedError as error:
                causes.append(f"{path.name} is damaged: {error}")
                continue
            for cause in causes:
                log.error("in %s, %s; falling back to the state before it, and the journal", self.path, cause)
            return parts
        raise self._unreadable(causes[0])

    def replay(self, apply: Callable[[memoryview], object]) -> int:
        """Hand over each record since the loaded checkpoint. Returns their size. Only then is anything tidied."""
        size = 0
        for number in self.numbers("journal"):
            if number >= self._base:
                path = self.file("journal", number)
                try:
                    with self._explaining(path):
                        for record in read_journal(path):
                            apply(record)
                            size += len(record)
                except DamagedError as error:
                    raise self._unreadable(f"{path.name} is damaged: {error}") from None
        for number in self.numbers("checkpoint"):
            if number > self._base:
                self.file("checkpoint", number).replace(self.path / _DAMAGED)
        self.draft.unlink(missing_ok=True)
        return size

    def discard_damaged(self) -> None:
        (self.path / _DAMAGED).unlink(missing_ok=True)

    def commit(self, number: int) -> None:
        """Make the finished draft a checkpoint, and delete what is no longer needed."""
        self.draft.replace(self.file("checkpoint", number))
        files.sync_folder(self.path)
        oldest = [0, *self.numbers("checkpoint")][-_KEPT]
        for kind in ("checkpoint", "journal"):
            for old in self.numbers(kind):
                if old < oldest:
                    self.file(kind, old).unlink()

    def _missing_journal(self, base: int, checkpoints: list[int]) -> Path | None:
        """The first gap between a checkpoint and the present. The newest checkpoint alone is a whole state."""
        journals = self.numbers("journal")
        end = max([*checkpoints, *(number + 1 for number in journals)], default=0)
        return next((self.file("journal", number) for number in range(base, end) if number not in journals), None)

    @contextlib.contextmanager
    def _explaining(self, path: Path) -> Iterator[None]:
        try:
            yield
        except NewerError as error:
            advice = "it is left untouched: run that version, or choose another folder with --state"
            raise UserError(f"{path} was written by a newer version of Sentinel ({error}); {advice}") from None
        except OSError as error:
            raise self._unreadable(f"{path.name}: {error.strerror}") from None

    def _unreadable(self, cause: str) -> UserError:
        advice = "it is left untouched: restore a backup, or move the folder away to start afresh"
        return UserError(f"cannot read the state in {self.path} ({cause}); {advice}")


def _read_checkpoint(path: Path, schemas: Mapping[str, Schema]) -> dict[str, Part]:
    with io.BufferedReader(files.ReadOnce(path)) as stream:
        return checkpoint.decode(stream, schemas)
