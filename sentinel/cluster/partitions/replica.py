"""A partition's state: the daemon's, kept a function of the partition's log. Its only I/O is to ask for keys."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import cast

from sentinel.cluster.keyring import Keyring, Sealed
from sentinel.cluster.partitions.grouping import IncidentUpdate
from sentinel.cluster.partitions.log_reader import LogReader
from sentinel.cluster.partitions.reconcile import COORDINATOR
from sentinel.cluster.partitions.state import PartitionState
from sentinel.cluster.rabbitmq import checkpoints
from sentinel.cluster.rabbitmq.frames import Chunk
from sentinel.cluster.rabbitmq.offsets import CLOCKS_AGREE_WITHIN, Position
from sentinel.cluster.ratchet import PERIOD, Ratchet
from sentinel.cluster.routing import records
from sentinel.common.samples import Samples
from sentinel.common.throttle import Throttle
from sentinel.config import Settings
from sentinel.ingest.decode.rejections import Rejections
from sentinel.runtime.entries import Entry, PlainEntry
from sentinel.runtime.locked_state import LockedState, log_events
from sentinel.runtime.state import SCHEMAS
from sentinel.store.checkpoint import Part, Schema
from sentinel.store.settings import PARTITION_REPLAY_SECONDS
from sentinel.supervised.spec import DeclaredModels
from sentinel.visitors.erasure import Erasure

log = logging.getLogger(__name__)

_SCHEMAS = SCHEMAS | {"partition": Schema(LogReader)}
_MARGIN = 4  # a checkpoint is due long before retention could reach it


class Replica(LockedState):
    _state: PartitionState

    def __init__(self, number: int, parts: Mapping[str, Part]) -> None:
        super().__init__(PartitionState(parts, coordinates=number == COORDINATOR))
        self.number, self.reader = number, self._state.reader
        self.is_saved = True  # false from the making of a checkpoint until the broker has it
        self._erasure, self._erase_before = Erasure(), 0.0
        self._saving: float | None = None  # what the checkpoint that is under way needs
        self._ratchet: Ratchet | None = None  # once there are requests
        self._key_errors = Throttle(10.0)
        self._needs_of_checkpoints = [0.0, self.reader.needs_keys_from]  # that of the older one is not known
        # Since the latest checkpoint.
        self.read_bytes, self.work = 0, 0.0
        self.saved_time, self._saved_lost = self.reader.position.time, self.reader.lost

    @classmethod
    def empty(cls, number: int, settings: Settings, declared: DeclaredModels) -> "Replica":
        """With the settings in force from the log's first record on."""
        replica = cls(number, {"partition": Part(LogReader([Position() for _ in range(settings.cluster.inlets)]))})
        for entry in replica.changes_for(settings, declared):
            replica._change(entry)
        return replica

    @classmethod
    def restore(cls, number: int, fragments: deque[bytes]) -> "Replica":
        return cls(number, checkpoints.join(fragments, _SCHEMAS))

    @property
    def needs_keys_from(self) -> float:
        """To read the log on from either checkpoint."""
        return min(self._needs_of_checkpoints)

    @property
    def has_unsaved_loss(self) -> bool:
        return self.reader.lost != self._saved_lost

    def save(self) -> tuple[deque[bytes], float]:
        """A checkpoint, and the time that its log has reached."""
        reader = self.reader
        with self._lock:
            fragments = checkpoints.cut(self._state.parts())
        self.read_bytes, self.work, self.saved_time, self._saved_lost = 0, 0.0, reader.position.time, reader.lost
        self.is_saved, self._saving = False, reader.needs_keys_from
        if self._ratchet:
            self._ratchet.drop_before(self.needs_keys_from)
        return fragments, reader.position.time

    def checkpoint_is_due(self, settings: Settings, written: int) -> bool:
        """`written` counts the checkpoints so far. None may be under way."""
        state, cluster = settings.state, settings.cluster
        age = self.reader.position.time - self.saved_time
        if self.is_saved and self._saving is not None:
            self._needs_of_checkpoints, self._saving = [self._needs_of_checkpoints[1], self._saving], None
        if self._erasure.begins(self._state.tracker, written, time.monotonic()):
            self._erase_before = self.reader.position.time + CLOCKS_AGREE_WITHIN + PERIOD
        return (
            not self.is_saved
            or self.work >= (state.max_replay_seconds or PARTITION_REPLAY_SECONDS)
            or self.read_bytes >= min(state.max_journal_bytes, cluster.retention_bytes / _MARGIN)
            or age >= min(state.checkpoint_seconds, cluster.retention_seconds / _MARGIN)
            or self.has_unsaved_loss
            or self._erasure.is_unfinished(written)
            or self.needs_keys_from < self._erase_before <= self.reader.needs_keys_from
        )

    def changes_for(self, settings: Settings, declared: DeclaredModels) -> list[PlainEntry]:
        with self._lock:
            return self._state.changes_for(settings, declared, time.time())

    def apply_early(self, entry: PlainEntry) -> None:
        """For an entry on its way into the log that may as well be applied twice."""
        self._change(entry)

    def read(self, chunks: list[Chunk], keyring: Keyring, rejections: Rejections, news_from: float) -> list[int]:
        """Returns the tickets of its control records. Events before `news_from` were logged by another owner."""
        reader, tickets, started = self.reader, [], time.thread_time()
        with self._reporting_limits(rejections):
            for chunk in chunks:
                if reader.position.has_seen(chunk.offset, chunk.time):
                    continue
                found = list(map(records.decode, chunk.messages()))
                if not self._ratchet and any(isinstance(one, records.DataRecord) and one.needs_key for one in found):
                    self._ratchet = Ratchet(keyring.ask_broker(self.number, chunk.time))  # first, for it may fail
                if missing := reader.position.advance(chunk):
                    reader.lose(missing)
                    log.error(
                        "partition %d has lost %d records: RabbitMQ deleted them before a checkpoint covered them; "
                        "its models go on without their samples",
                        *(self.number, missing),
                    )
                entries: list[Entry | IncidentUpdate] = []
                for record in found:
                    if isinstance(record, records.DataRecord):
                        entries += self._unsealed(reader.admit(record), keyring)
                    elif isinstance(record, Samples):
                        entries.append(record)
                    else:
                        entries += record.unpack()
                        tickets.append(record.ticket)
                if tick := reader.tick(raises_alert=self.number == COORDINATOR):
                    entries.append(tick)
                self._apply(entries, is_news=chunk.time >= news_from)
                self.read_bytes += len(chunk.data)
        self.work += time.thread_time() - started
        return tickets

    def _unsealed(self, entries: list[records.Routed], keyring: Keyring) -> Iterator[Entry]:
        for entry in entries:
            if not isinstance(entry, Sealed):
                yield entry
            elif self._ratchet and (requests := keyring.unseal(entry, self._ratchet)) is not None:
                yield requests
            else:
                self.reader.lose(1)
                if self._key_errors.allows():
                    log.error("partition %d lacks the key of some requests, and goes on without them", self.number)
                    self._ratchet = None  # its stream may have been deleted, and have a new key

    def _apply(self, entries: Iterable[Entry | IncidentUpdate], is_news: bool) -> None:
        for entry in cast(Iterable[Entry], entries):  # a partition's state takes both
            self._prepare(entry)
            try:
                events = self._change(entry)
            except MemoryError:
                raise
            except Exception:  # it is in the log, and would stop every worker in turn
                log.exception("partition %d could not apply a record, and goes on without it", self.number)
                self.reader.lose(1)
            else:
                if is_news:
                    log_events(events)
