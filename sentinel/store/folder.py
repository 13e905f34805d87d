"""The state folder: its lock, its files, and which of them make up the state.

Checkpoint n is the state at the start of journal n. Before journal 0 there was nothing.
A checkpoint is whole, or holds the changes since an earlier one that is: its base, which is in its name.
"""

import contextlib
import fcntl
import io
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from sentinel.common.errors import UserError
from sentinel.store import changes, checkpoint, files, manifest
from sentinel.store.changes import BaseDamagedError
from sentinel.store.checkpoint import Part, Schema
from sentinel.store.frames import DamagedError, NewerError
from sentinel.store.journal import Journal, is_first_format, read_journal
from sentinel.store.manifest import Extent, Manifest

log = logging.getLogger(__name__)

_NUMBERED = re.compile(r"(checkpoint|journal)-(?:changes-)?([0-9]{10})(?:-since-([0-9]{10}))?")
_DRAFT, _DAMAGED = "checkpoint-draft", "checkpoint-damaged"
_KEPT = 2  # checkpoints: the newest, and one to fall back on


class Folder:
    def __init__(self, path: Path, advice: str = "choose another folder with --state") -> None:
        self.path, self.draft, self._advice = path, path / _DRAFT, advice
        self._manifest: Manifest = {}
        self._manifest_file: int | None = None  # once a journal has been started
        self._loaded = 0  # the checkpoint's number
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = os.open(path, os.O_RDONLY)
        except OSError as error:
            raise UserError(f"cannot keep state in {path}: {error.strerror}; {advice}") from None
        try:
            self._claim()
        except UserError:
            self.close()
            raise

    def _claim(self) -> None:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another Sentinel is using {self.path}; {self._advice}") from None
        if not os.access(self.path, os.W_OK | os.X_OK):
            raise UserError(f"cannot keep state in {self.path}: it is not writable; {self._advice}")
        # A folder that holds other things is not Sentinel's to close. Its own files are private in any case.
        if all(file.name.startswith(("checkpoint-", "journal-", manifest.NAME)) for file in self.path.iterdir()):
            with contextlib.suppress(PermissionError):
                self.path.chmod(0o700)

    def close(self) -> None:
        self._keep_open(None)
        os.close(self._lock)

    def file(self, kind: str, number: int, base: int | None = None) -> Path:
        """Whatever matches `checkpoint-0*` is a whole state, which users' scripts copy as a backup."""
        return self.path / (f"{kind}-changes-{number:010}-since-{base:010}" if base else f"{kind}-{number:010}")

    def numbers(self, kind: str) -> list[int]:
        return list(self._bases(kind))

    def _bases(self, kind: str = "checkpoint") -> dict[int, int | None]:
        """By the files' numbers, in order."""
        found = (_NUMBERED.fullmatch(file.name) for file in self.path.iterdir())
        bases = {int(each[2]): int(each[3]) if each[3] else None for each in found if each and each[1] == kind}
        return dict(sorted(bases.items()))

    def first_free_journal(self) -> int:
        """A checkpoint that is alone still lacks its own."""
        return max([0, *self.numbers("checkpoint"), *(number + 1 for number in self.numbers("journal"))])

    def next_checkpoint(self) -> int:
        return max([0, *self.numbers("checkpoint"), *self.numbers("journal"), *self._manifest]) + 1

    def load(self, schemas: Mapping[str, Schema]) -> dict[str, Part]:
        """The parts of the newest sound checkpoint. Nothing on disk changes."""
        stored, causes = self.numbers("checkpoint"), []
        self._manifest = self._read_manifest()
        for number in (*reversed(stored), 0):
            if missing := self._missing_journal(number, stored):
                is_newest = missing.name > self.file("journal", max(self.numbers("journal"), default=-1)).name
                hint = f"; to go on without it, delete {manifest.NAME}"
                causes.append(f"{missing.name} is missing" + hint * (is_newest and bool(self._manifest)))
                break
            self._loaded = number
            try:
                parts = self._read_checkpoint(number, schemas) if number else {}
            except DamagedError as error:
                causes.append(str(error))
                continue
            for cause in causes:
                log.error("in %s, %s; falling back to the state before it, and the journal", self.path, cause)
            return parts
        raise self._unreadable(causes[0])

    def _read_checkpoint(self, number: int, schemas: Mapping[str, Schema]) -> dict[str, Part]:
        base = self._bases()[number]
        path, base_path = self.file("checkpoint", number, base), self.file("checkpoint", base or number)
        if not base_path.exists():
            raise DamagedError(f"{base_path.name} is missing")
        try:
            with self._explaining(path), _read_once(path) as stream:
                if not base:
                    return checkpoint.decode(stream, schemas)
                with _read_once(base_path) as base_stream:
                    return changes.decode(stream, base_stream, schemas)
        except DamagedError as error:
            culprit = base_path if isinstance(error, BaseDamagedError) else path
            raise DamagedError(f"{culprit.name} is damaged: {error}") from None

    def _read_manifest(self) -> Manifest:
        """A checkpoint that is alone is a backup. A backup's own manifest is empty, and any other is left over."""
        path, stored = self.path / manifest.NAME, self.numbers("checkpoint")
        try:
            with self._explaining(path):
                listed = manifest.read_manifest(path)
        except DamagedError as error:
            raise self._unreadable(f"{manifest.NAME} is damaged: {error}") from None
        if len(stored) == 1 and not self.numbers("journal"):
            if listed:
                log.warning("%s has no journal, so it is taken for a backup", self.file("checkpoint", stored[0]))
            return {}
        if path.exists() and not listed:
            raise UserError(
                f"a backup was copied over the state in {self.path}; "
                "delete the checkpoint-* and journal-* files there, and copy it again"
            )
        return listed

    def replay(self, apply: Callable[[memoryview], object], upgrade: Callable[[], object]) -> int:
        """Hand over each record since the loaded checkpoint. Returns their size. Only then is anything tidied.

        `upgrade` is called after each journal of format 1.
        """
        size = 0
        for number in self.numbers("journal"):
            if number >= self._loaded:
                size += self._replay_journal(number, apply)
                if is_first_format(self.file("journal", number)):
                    upgrade()
        for number, base in self._bases().items():
            if number > self._loaded:
                self.file("checkpoint", number, base).replace(self.path / _DAMAGED)
        self.draft.unlink(missing_ok=True)
        if not self._manifest:  # it is no longer a backup
            (self.path / manifest.NAME).unlink(missing_ok=True)
        return size

    def _replay_journal(self, number: int, apply: Callable[[memoryview], object]) -> int:
        path, extent = self.file("journal", number), self._manifest.get(number)
        size = end = 0
        try:
            with self._explaining(path):
                for record, end in read_journal(path, extent.size if extent else 0):  # noqa: B007
                    apply(record)
                    size += len(record)
                files.sync_path(path)  # a killed process may have left it in the page cache
        except DamagedError as error:
            raise self._unreadable(f"{path.name} is damaged: {error}") from None
        if gap_follows := bool(extent and extent.gap_follows):
            log.error("what was learned between %s and the next journal is lost, since it could not be written", path)
        self._manifest[number] = Extent(end, gap_follows)
        return size

    def start_journal(self, number: int, previous_bytes: int | None, after_gap: bool) -> Journal:
        """`previous_bytes` are synced in the journal before it, if this process wrote that one."""
        extents = {old: self._manifest[old] for old in self.numbers("journal") if old in self._manifest}
        if last := extents.get(number - 1):
            extents[number - 1] = Extent(previous_bytes or last.size, last.gap_follows or after_gap)
        for missed in range(self.first_free_journal(), number):  # it could not be begun, as on a full disk
            Journal(self.file("journal", missed)).close()
            extents[missed] = Extent(0, gap_follows=True)
        journal = Journal(self.file("journal", number))
        extents[number] = Extent(journal.synced_bytes)
        try:
            self._keep_open(manifest.write_manifest(self.path / manifest.NAME, extents))
        except OSError:
            journal.close()
            self.file("journal", number).unlink()
            raise
        self._manifest = extents
        return journal

    def note_synced(self, size: int) -> None:
        """Of the newest journal."""
        if self._manifest_file is not None:
            manifest.note_synced(self._manifest_file, size)

    def _keep_open(self, manifest_file: int | None) -> None:
        earlier, self._manifest_file = self._manifest_file, manifest_file
        if earlier is not None:
            os.close(earlier)

    def discard_damaged(self) -> None:
        (self.path / _DAMAGED).unlink(missing_ok=True)

    def commit(self, number: int, base: int | None = None) -> None:
        """Make the finished draft a checkpoint, and delete what is no longer needed."""
        self.draft.replace(self.file("checkpoint", number, base))
        files.sync_path(self.path)
        bases = self._bases()
        kept = [0, *bases][-_KEPT:]
        for old in bases.keys() - {*kept, *map(bases.get, kept)}:
            self.file("checkpoint", old, bases[old]).unlink()
        for old in self.numbers("journal"):
            if old < kept[0]:
                self.file("journal", old).unlink()

    def _missing_journal(self, base: int, checkpoints: list[int]) -> Path | None:
        """The first gap between a checkpoint and the present. The newest checkpoint alone is a whole state."""
        journals = self.numbers("journal")
        end = max([*checkpoints, *(number + 1 for number in (*journals, *self._manifest))], default=0)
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


def _read_once(path: Path) -> BinaryIO:
    return io.BufferedReader(files.ReadOnce(path))
