"""The work of a partition's owner: load its checkpoint, follow its log, and write the next checkpoint."""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import Coroutine, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

from sentinel.cluster.context import WorkerContext
from sentinel.cluster.partitions.replica import Replica
from sentinel.cluster.rabbitmq.checkpoints import Checkpoints
from sentinel.cluster.rabbitmq.errors import UnavailableError
from sentinel.cluster.rabbitmq.lease import Lease, persist
from sentinel.cluster.routing import records
from sentinel.common.errors import UserError
from sentinel.ingest.decode.rejections import Rejections
from sentinel.notify.outbox import Acknowledge, Outbox, OutboxEntry
from sentinel.runtime.entries import PlainEntry
from sentinel.store.frames import DamagedError, NewerError
from sentinel.store.store import Status

log = logging.getLogger(__name__)

_KEEP_SECONDS = 20.0  # after losing the lease with a node, since it often comes straight back
_UNOWNED_SECONDS = 15.0  # how far back a new owner logs events, since the last one may not have
_COMMAND_TIMEOUT = 4.0
_RETRY_CHECKPOINT = 5.0


class Partition:
    def __init__(self, number: int, context: WorkerContext, rejections: Rejections) -> None:
        self.number, self._context, self._rejections = number, context, rejections
        self._stream = context.names.partitions[number]
        self.lease = Lease(context.streams, context.names.partition_group, self._stream, context.error_log)
        self.ownership: Ownership | None = None  # once the owner has caught up with the log
        self.status = Status()
        self._replica: Replica | None = None
        self._checkpoints = Checkpoints(context.streams, context.names.checkpoints(number))
        self._loaded: list[tuple[str, int]] = []  # the checkpoints that there were then
        self._saving: asyncio.Task[None] | None = None
        self._eviction: asyncio.TimerHandle | None = None
        self._awaited: dict[int, asyncio.Event] = {}  # by ticket
        self._background: set[asyncio.Task[None]] = set()

    @property
    def lag(self) -> float:
        """From the broker's taking a message to its verdict, for the slowest inlet."""
        until = replica.reader.complete_until if (replica := self._replica) else 0
        return max(0.0, time.time() - until) if until else math.nan

    async def run(self) -> None:
        try:
            await self.lease.run(self._work, self._evict)
        except NewerError as error:
            raise UserError(
                f"{self._stream} holds the work of a newer version of Sentinel ({error}); run that"
            ) from None

    async def submit(self, entry: PlainEntry) -> None:
        """Returns once it is in the log, and applied."""
        ticket = secrets.randbits(63)
        applied = self._awaited[ticket] = asyncio.Event()
        try:
            async with asyncio.timeout(_COMMAND_TIMEOUT):
                await self.append([entry], ticket)
                await applied.wait()
        except TimeoutError:
            raise UnavailableError(f"partition {self.number} is moving or lagging") from None
        finally:
            del self._awaited[ticket]

    async def append(self, entries: Sequence[records.Ordered], ticket: int = 0) -> None:
        """Returns once they are in the log, whoever owns it."""
        await self._context.streams.append(self._stream, [records.encode(records.ControlRecord.of(ticket, entries))])

    def post(self, entries: Sequence[PlainEntry]) -> None:
        """Into the log, as soon as the broker takes them."""
        if entries:
            self._in_background(persist(lambda: self.append(entries), self._context.error_log))

    async def configure(self) -> None:
        if ownership := self.ownership:
            context = self._context
            self.post(await context.compute(ownership.replica.changes_for, context.settings, context.declared))

    async def leave(self) -> None:
        """A last checkpoint, so that the log is not needed however long all workers stay away."""
        if waits := [*self._background, *filter(None, [self._saving])]:
            await asyncio.wait(waits)
        if self.ownership:
            self._saving = asyncio.create_task(self._save(self.ownership.replica))
            await asyncio.wait([self._saving])

    async def _work(self) -> None:
        if self._eviction:
            self._eviction.cancel()
        try:
            self._replica = self._replica or await self._load()
            await self._follow(self._replica)
        finally:
            if self._saving:
                self._saving.cancel()
            if self.ownership:
                self._context.notifier.detach(self.ownership)
                log.info("gave up partition %d", self.number)
            self.ownership, self._saving = None, None
            self._eviction = asyncio.get_running_loop().call_later(_KEEP_SECONDS, self._evict)

    def _evict(self) -> None:
        self._replica = None

    async def _load(self) -> Replica:
        """A leaderless stream may never answer again, so it is awaited only if the log cannot stand in for it."""
        self.status = Status()
        async with self._context.checkpoint_lock:
            stored, leaderless = await self._checkpoints.stored()
            replica, self._loaded = await self._restore(stored), stored
        if leaderless and not await self._context.streams.reaches_back(self._stream, replica.reader.position.offset):
            raise UnavailableError(
                f"RabbitMQ has no leader for {' or '.join(leaderless)}, which may hold what the log no longer does "
                "(if all nodes are up, delete that stream to go on without it)"
            )
        return replica

    async def _restore(self, stored: list[tuple[str, int]]) -> Replica:
        context = self._context
        for each in stored:
            try:
                replica = await context.compute(Replica.restore, self.number, await self._checkpoints.read(each[0]))
            except DamagedError as error:
                self._checkpoints.mark_damaged(each, error)
            else:
                self.status.checkpoint_time = replica.reader.position.time
                return replica
        return await context.compute(Replica.empty, self.number, context.settings, context.declared)

    async def _follow(self, replica: Replica) -> None:
        context, claim, news_from = self._context, secrets.randbits(63), time.time() - _UNOWNED_SECONDS
        async with context.streams.follow(self._stream, replica.reader.position.offset) as subscription:
            # Past this, every receipt and command that an earlier owner wrote has been applied.
            await self.append([], claim)
            while True:
                chunks = await subscription.take()
                tickets = await context.compute(replica.read, chunks, context.keyring, self._rejections, news_from)
                if replica.has_unsaved_loss and await self._is_overtaken(replica):
                    self._evict()
                    raise UnavailableError(f"partition {self.number} takes what it lacks from a later checkpoint")
                for ticket in self._awaited.keys() & tickets:
                    self._awaited[ticket].set()
                if claim in tickets:
                    self.ownership = Ownership(self, replica, asyncio.get_running_loop())
                    context.notifier.attach(self.ownership)
                    log.info("took over partition %d", self.number)
                    await self.configure()
                self._save_if_due(replica)

    async def _is_overtaken(self, replica: Replica) -> bool:
        """By another owner, while this one was frozen or cut off. Keys and records that it covered may be gone."""
        stored, _ = await self._checkpoints.stored()
        return any(each not in self._loaded and each[1] > round(replica.saved_time * 1000) for each in stored)

    def _save_if_due(self, replica: Replica) -> None:
        self.status.journal_bytes, self.status.replay_seconds = replica.read_bytes, replica.work
        if self._saving:
            if not self._saving.done():
                return
            self._saving.result()
            self._saving = None
        if replica.checkpoint_is_due(self._context.settings, self.status.checkpoints):
            self._saving = asyncio.create_task(self._save(replica))

    async def _save(self, replica: Replica) -> None:
        status = self.status
        try:
            async with self._context.checkpoint_lock:
                started = time.monotonic()
                fragments, reached = await self._context.compute(replica.save)
                status.pause_seconds, size = time.monotonic() - started, sum(map(len, fragments))
                await self._checkpoints.write(fragments, reached)
                replica.is_saved = True
        except UnavailableError as error:
            status.problem, status.failures = str(error), status.failures + 1
            log.warning("cannot write a checkpoint of partition %d, and will try again: %s", self.number, error)
            await asyncio.sleep(_RETRY_CHECKPOINT)
        else:
            status.problem, status.checkpoints, status.checkpoint_bytes = None, status.checkpoints + 1, size
            status.checkpoint_time, status.checkpoint_seconds = time.time(), time.monotonic() - started

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)


class Ownership:
    """A partition that is up to date here, for the threads that serve HTTP and send notifications."""

    def __init__(self, partition: Partition, replica: Replica, loop: asyncio.AbstractEventLoop) -> None:
        self.partition, self.replica, self._loop = partition, replica, loop
        self.reading, self.visitors, self.taught = replica.reading, replica.visitors, replica.taught

    def submit(self, command: PlainEntry) -> None:
        asyncio.run_coroutine_threadsafe(self.partition.submit(command), self._loop).result()

    def outbox(self) -> AbstractContextManager[Outbox]:
        return self.replica.outbox()

    def note(self, entry: OutboxEntry) -> None:
        if isinstance(entry, Acknowledge):
            self.replica.apply_early(entry)
        with suppress(RuntimeError):  # the worker has stopped
            self._loop.call_soon_threadsafe(self.partition.post, [entry])

    def sync(self) -> None:
        """The broker delivers only what a majority of its nodes has."""
