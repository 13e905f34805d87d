"""Keeps a journal, takes checkpoints when they are due, and outlasts a failing disk."""

import contextlib
import errno
import logging
import os
import shutil
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from sentinel.common.backoff import Backoff
from sentinel.common.throttle import Throttle
from sentinel.store import changes, checkpoint, files, writer
from sentinel.store.changes import Base
from sentinel.store.checkpoint import Part, Schema
from sentinel.store.folder import Folder
from sentinel.store.journal import Journal
from sentinel.store.settings import StateSettings

log = logging.getLogger(__name__)

_FIRST_RETRY, _LAST_RETRY = 1.0, 60.0
_LOG_INTERVAL = 60.0
_JOURNALS_WITHOUT_CHECKPOINT = 4  # times `max_journal_bytes`: the bound on disk use while checkpoints fail


@dataclass
class Status:
    problem: str | None = None  # from a failed write until everything is on disk again
    failures: int = 0
    journal_bytes: int = 0  # since the latest checkpoint
    replay_seconds: float = 0.0  # that applying the journal took, since the latest checkpoint was begun
    checkpoints: int = 0
    checkpoint_time: float = float("nan")
    checkpoint_bytes: float = float("nan")
    checkpoint_seconds: float = float("nan")
    pause_seconds: float = float("nan")  # for which the latest checkpoint held its caller


class Store:
    """Call `load`, then `replay`, then write. A write that fails is reported, never raised. Not thread-safe."""

    def __init__(self, settings: StateSettings) -> None:
        self.settings, self.status = settings, Status()
        self._folder = Folder(settings.path)
        self._journal: Journal | None = None
        self._helper = ThreadPoolExecutor(1, "checkpoint")  # deleting a large file takes long, too
        self._writing: Future[int] | None = None
        # Those of the latest two checkpoints. They take turns, so that the two never rest on the same file.
        self._bases: tuple[Base | None, Base | None] = (None, None)
        self._draft_base: Base | None = None
        self._covered_bytes = 0  # of the journal, by the checkpoint that is being written
        self._state_bytes = 0  # in the latest checkpoint
        self._has_replayed = False  # since the latest checkpoint
        self._started = time.monotonic()  # the latest checkpoint
        self._backoff, self._log_throttle = Backoff(_FIRST_RETRY, _LAST_RETRY), Throttle(_LOG_INTERVAL)
        self._checkpoint_failed = False
        self._synced_bytes: int | None = None  # of the latest journal, once it is closed
        self._unsaved_since: datetime | None = None  # from when the disk lacks something

    @property
    def loss(self) -> str | None:
        """What would be lost if the process ended now. A failed checkpoint loses nothing while the journal is whole."""
        if self._unsaved_since is None:
            return None
        return f"what was learned since {self._unsaved_since:%Y-%m-%dT%H:%M:%S%z} is lost: {self.status.problem}"

    def load(self, schemas: Mapping[str, Schema]) -> dict[str, Part]:
        parts = self._folder.load(schemas)
        self._state_bytes = _size_of(parts)
        return parts

    def replay(self, apply: Callable[[memoryview], object], upgrade: Callable[[], object] = lambda: None) -> None:
        if size := self._folder.replay(apply, upgrade):
            # Due at once, or a daemon that keeps being killed would have ever more to replay.
            self.status.journal_bytes, self._has_replayed = size, True

    def start_journal(self) -> None:
        changes.warm_up()
        try:
            self._switch_journal(self._folder.first_free_journal())
        except OSError as error:
            self._lose_journal(error)

    def append(self, record: bytes, work: float) -> None:
        """`work` is the seconds that applying the record took."""
        self.status.replay_seconds += work
        if self._journal:
            try:
                limit = _JOURNALS_WITHOUT_CHECKPOINT * self.settings.max_journal_bytes
                if self._checkpoint_failed and self.status.journal_bytes > limit:
                    raise OSError(errno.EFBIG, "it has reached its limit while checkpoints fail")
                self._journal.append(record)
                self.status.journal_bytes += len(record)
            except OSError as error:
                self._lose_journal(error)

    def sync(self) -> None:
        if self._journal:
            try:
                self.status.journal_bytes += self._journal.sync()
                self._folder.note_synced(self._journal.synced_bytes)
            except OSError as error:
                self._lose_journal(error)

    def checkpoint_is_due(self) -> bool:
        self._collect(wait=False)
        if self._writing:
            return False
        if self.status.problem:
            return not self._backoff.remaining
        return (
            self.status.journal_bytes >= self.settings.max_journal_bytes
            or self.status.replay_seconds >= self.settings.replay_limit(self._state_bytes)
            or self._has_replayed
            or time.monotonic() - self._started >= self.settings.checkpoint_seconds
        )

    def checkpoint(self, parts: Mapping[str, Part], background: bool, whole: bool = False) -> None:
        """The parts may change once this returns. Later records must be readable without the earlier ones.

        One in the background holds only the changes since a base, unless it is to be `whole`.
        """
        self._collect(wait=True)
        self._started, self._has_replayed, self.status.replay_seconds = time.monotonic(), False, 0.0
        self.sync()
        self._covered_bytes, self._state_bytes = self.status.journal_bytes, _size_of(parts)
        try:
            self._check_room()
            self._switch_journal(number := self._folder.next_checkpoint())
            since = self._usable_base(parts) if background and not whole else None
            self._draft_base = base = since or (Base(number, parts) if background else None)
            encode = since.encode_changes if since else base.encode_whole if base else checkpoint.encode
            child = self._write_draft(partial(encode, parts), background)
            self._writing = self._helper.submit(self._commit, child, number, since.number if since else None)
        except OSError as error:
            self._fail_checkpoint(error)
        self._collect(wait=not background)
        self.status.pause_seconds = time.monotonic() - self._started

    def discard_damaged(self) -> None:
        """Delete the checkpoint that was set aside. The state has been recovered without it."""
        try:
            self._folder.discard_damaged()
        except OSError as error:
            log.error("cannot delete %s: %s", error.filename, error.strerror)

    def close(self) -> None:
        self._collect(wait=True)
        self._helper.shutdown()
        self.sync()
        if self._journal:
            self._journal.close()
        self._journal = None  # a request that is still under way must not write to a reused descriptor
        self._folder.close()

    def _usable_base(self, parts: Mapping[str, Part]) -> Base | None:
        """After a failed write, nothing on the disk is relied on."""
        base = None if self.status.problem else self._bases[0]
        return base if base and base.serves(parts) and self._folder.file("checkpoint", base.number).exists() else None

    def _check_room(self) -> None:
        """A checkpoint that cannot fit must not take the journal's room by trying."""
        if shutil.disk_usage(self._folder.path).free <= self._state_bytes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _switch_journal(self, number: int) -> None:
        previous = self._journal
        size = previous.synced_bytes if previous else self._synced_bytes
        self._journal = self._folder.start_journal(number, size, after_gap=bool(self._unsaved_since and not previous))
        if previous:
            previous.close()

    def _write_draft(self, encode: writer.Encoder, background: bool) -> int | None:
        """Returns the process that is writing it, if it is not written yet."""
        draft = files.create(self._folder.draft)
        try:
            if background:
                try:
                    return writer.fork_writer(draft, encode)
                except OSError as error:
                    log.warning("cannot fork (%s), so ingest waits for this checkpoint", error.strerror)
            writer.write(draft, encode)
            return None
        finally:
            os.close(draft)

    def _commit(self, child: int | None, number: int, base: int | None) -> int:
        if child:
            writer.wait_for_writer(child)
        size = self._folder.draft.stat().st_size
        self._folder.commit(number, base)
        return size

    def _collect(self, wait: bool) -> None:
        if not self._writing or not (wait or self._writing.done()):
            return
        writing, self._writing, status = self._writing, None, self.status
        try:
            status.checkpoint_bytes = size = writing.result()
        except OSError as error:
            self._fail_checkpoint(error)
            return
        if self._draft_base:
            self._draft_base.note_size(size)
        self._bases = (self._bases[1], self._draft_base)
        status.checkpoints += 1
        status.checkpoint_time, status.checkpoint_seconds = time.time(), time.monotonic() - self._started
        status.journal_bytes -= self._covered_bytes
        self._checkpoint_failed = False
        if status.problem and self._journal:
            log.info("the state in %s is complete again", self._folder.path)
            status.problem = self._unsaved_since = None
            self._backoff.reset()
            self._log_throttle.reset()

    def _lose_journal(self, error: OSError) -> None:
        """Nothing may follow a broken record. The next checkpoint starts a new file, and closes the gap."""
        if self._journal:
            self._synced_bytes = self._journal.synced_bytes
            self._journal.close()
        self._journal, self._unsaved_since = None, self._unsaved_since or datetime.now().astimezone()
        self._fail("the journal", error)

    def _fail_checkpoint(self, error: OSError) -> None:
        self._checkpoint_failed, self._bases = True, (None, None)
        self._fail("a checkpoint", error)
        with contextlib.suppress(OSError):
            self._folder.draft.unlink()

    def _fail(self, what: str, error: OSError) -> None:
        status = self.status
        status.problem = f"cannot write {what} in {self._folder.path}: {error.strerror}"
        status.failures += 1
        self._backoff.next_delay()
        if self._log_throttle.allows():
            log.error(
                "%s; detection goes on, but a restart may lose what is learned until this is mended", status.problem
            )


def _size_of(parts: Mapping[str, Part]) -> int:
    return sum(array.nbytes for part in parts.values() for array in part.arrays.values())
