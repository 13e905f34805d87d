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

from sentinel.common.backoff import Backoff
from sentinel.common.throttle import Throttle
from sentinel.store import files, writer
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
        self._covered_bytes = 0  # of the journal, by the checkpoint that is being written
        self._work = 0.0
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
        return self._folder.load(schemas)

    def replay(self, apply: Callable[[memoryview], object], upgrade: Callable[[], object] = lambda: None) -> None:
        if size := self._folder.replay(apply, upgrade):
            # Due at once, or a daemon that keeps being killed would have ever more to replay.
            self.status.journal_bytes, self._work = size, float("inf")

    def start_journal(self) -> None:
        try:
            self._switch_journal(self._folder.first_free_journal())
        except OSError as error:
            self._lose_journal(error)

    def append(self, record: bytes, work: float) -> None:
        """`work` is the seconds that applying the record took."""
        self._work += work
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
                self._journal.sync()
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
            or self._work >= self.settings.max_replay_seconds
            or time.monotonic() - self._started >= self.settings.checkpoint_seconds
        )

    def checkpoint(self, parts: Mapping[str, Part], background: bool) -> None:
        """The parts may change once this returns. Later records must be readable without the earlier ones."""
        self._collect(wait=True)
        self._started, self._work, self._covered_bytes = time.monotonic(), 0.0, self.status.journal_bytes
        try:
            self._check_room(parts)
            self._switch_journal(number := self._folder.next_checkpoint())
            self._writing = self._helper.submit(self._commit, self._write_draft(parts, background), number)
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

    def _check_room(self, parts: Mapping[str, Part]) -> None:
        """A checkpoint that cannot fit must not take the journal's room by trying."""
        size = sum(array.nbytes for part in parts.values() for array in part.arrays.values())
        if shutil.disk_usage(self._folder.path).free <= size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _switch_journal(self, number: int) -> None:
        self.sync()
        previous = self._journal
        size = previous.synced_bytes if previous else self._synced_bytes
        self._journal = self._folder.start_journal(number, size, after_gap=bool(self._unsaved_since and not previous))
        if previous:
            previous.close()

    def _write_draft(self, parts: Mapping[str, Part], background: bool) -> int | None:
        """Returns the process that is writing it, if it is not written yet."""
        draft = files.create(self._folder.draft)
        try:
            if background:
                try:
                    return writer.fork_writer(draft, parts)
                except OSError as error:
                    log.warning("cannot fork (%s), so ingest waits for this checkpoint", error.strerror)
            writer.write(draft, parts)
            return None
        finally:
            os.close(draft)

    def _commit(self, child: int | None, number: int) -> int:
        if child:
            writer.wait_for_writer(child)
        size = self._folder.draft.stat().st_size
        self._folder.commit(number)
        return size

    def _collect(self, wait: bool) -> None:
        if not self._writing or not (wait or self._writing.done()):
            return
        writing, self._writing, status = self._writing, None, self.status
        try:
            status.checkpoint_bytes = writing.result()
        except OSError as error:
            self._fail_checkpoint(error)
            return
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
        self._checkpoint_failed = True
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
