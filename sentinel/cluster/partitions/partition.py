"""The work of a partition's owner: load its checkpoint, follow its log, and write the next checkpoint."""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import Coroutine, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

from sentinel.cluster.context import Tools
from sentinel.cluster.partitions.shard import Shard
from sentinel.cluster.rabbitmq.checkpoints import Checkpoints
from sentinel.cluster.rabbitmq.errors import UnavailableError
from sentinel.cluster.rabbitmq.lease import Lease, persist
from sentinel.cluster.routing import records
from sentinel.common.errors import UserError
from sentinel.ingest.decode.rejections import Rejections
from sentinel.notify.outbox import Outbox, OutboxEntry, Settle
from sentinel.runtime.entries import PlainEntry
from sentinel.store.frames import DamagedError, NewerError
from sentinel.store.store import Status

log = logging.getLogger(__name__)

_KEEP_SECONDS = 20.0  # after losing the lease with a node, since it often comes straight back
_UNOWNED_SECONDS = 15.0  # how far back a new owner logs events, since the last one may not have
_PATIENCE = 4.0  # for a command
_RETRY_CHECKPOINT = 5.0


class Partition:
    def __init__(self, number: int, tools: Tools, rejections: Rejections) -> None:
        self.number, self._tools, self._rejections = number, tools, rejections
        self._stream = tools.names.partitions[number]
        self.lease = Lease(tools.streams, tools.names.partition_group, self._stream, tools.complaints)
        self.tenure: Tenure | None = None  # once the owner has caught up with the log
        self.status = Status()
        self._shard: Shard | None = None
        self._checkpoints = Checkpoints(tools.streams, tools.names.checkpoints(number))
        self._saving: asyncio.Task[None] | None = None
        self._forgetting: asyncio.TimerHandle | None = None
        self._awaited: dict[int, asyncio.Event] = {}  # by ticket
        self._errands: set[asyncio.Task[None]] = set()

    @property
    def lag(self) -> float:
        """From the broker's taking a message to its verdict, for the slowest inlet."""
        until = shard.ledger.complete_until if (shard := self._shard) else 0
        return max(0.0, time.time() - until) if until else math.nan

    async def run(self) -> None:
        try:
            await self.lease.run(self._work, self._forget)
        except NewerError as error:
            raise UserError(
                f"{self._stream} holds the work of a newer version of Sentinel ({error}); run that"
            ) from None

    async def submit(self, entry: PlainEntry) -> None:
        """Returns once it is in the log, and applied."""
        ticket = secrets.randbits(63)
        applied = self._awaited[ticket] = asyncio.Event()
        try:
            async with asyncio.timeout(_PATIENCE):
                await self.order([entry], ticket)
                await applied.wait()
        except TimeoutError:
            raise UnavailableError(f"partition {self.number} is moving or lagging") from None
        finally:
            del self._awaited[ticket]

    async def order(self, entries: Sequence[records.Ordered], ticket: int = 0) -> None:
        """Returns once they are in the log, whoever owns it."""
        await self._tools.streams.append(self._stream, [records.encode(records.Order.of(ticket, entries))])

    def post(self, entries: Sequence[PlainEntry]) -> None:
        """Into the log, as soon as the broker takes them."""
        if entries:
            self._errand(persist(lambda: self.order(entries), self._tools.complaints))

    async def configure(self) -> None:
        if tenure := self.tenure:
            tools = self._tools
            self.post(await tools.compute(tenure.shard.changes_for, tools.settings, tools.declared))

    async def leave(self) -> None:
        """A last checkpoint, so that the log is not needed however long all workers stay away."""
        if waits := [*self._errands, *filter(None, [self._saving])]:
            await asyncio.wait(waits)
        if self.tenure:
            self._saving = asyncio.create_task(self._save(self.tenure.shard))
            await asyncio.wait([self._saving])

    async def _work(self) -> None:
        if self._forgetting:
            self._forgetting.cancel()
        try:
            self._shard = self._shard or await self._load()
            await self._follow(self._shard)
        finally:
            if self._saving:
                self._saving.cancel()
            if self.tenure:
                self._tools.notifier.detach(self.tenure)
                log.info("gave up partition %d", self.number)
            self.tenure, self._saving = None, None
            self._forgetting = asyncio.get_running_loop().call_later(_KEEP_SECONDS, self._forget)

    def _forget(self) -> None:
        self._shard = None

    async def _load(self) -> Shard:
        tools = self._tools
        self.status = Status()
        async with tools.one_checkpoint:
            for stored in await self._checkpoints.stored():
                try:
                    shard = await tools.compute(Shard.restore, self.number, await self._checkpoints.read(stored[0]))
                except DamagedError as error:
                    self._checkpoints.condemn(stored, error)
                else:
                    self.status.checkpoint_time = shard.ledger.position.time
                    return shard
        return await tools.compute(Shard.empty, self.number, tools.settings, tools.declared)

    async def _follow(self, shard: Shard) -> None:
        tools, claim, news_from = self._tools, secrets.randbits(63), time.time() - _UNOWNED_SECONDS
        async with tools.streams.follow(self._stream, shard.ledger.position.offset) as subscription:
            # Past this, every receipt and command that an earlier owner wrote has been applied.
            await self.order([], claim)
            while True:
                tickets = await tools.compute(shard.read, await subscription.take(), self._rejections, news_from)
                for ticket in self._awaited.keys() & tickets:
                    self._awaited[ticket].set()
                if claim in tickets:
                    self.tenure = Tenure(self, shard, asyncio.get_running_loop())
                    tools.notifier.attach(self.tenure)
                    log.info("took over partition %d", self.number)
                    await self.configure()
                self._save_if_due(shard)

    def _save_if_due(self, shard: Shard) -> None:
        self.status.journal_bytes = shard.read_bytes
        if self._saving:
            if not self._saving.done():
                return
            self._saving.result()
            self._saving = None
        if shard.checkpoint_is_due(self._tools.settings, self.status.checkpoints):
            self._saving = asyncio.create_task(self._save(shard))

    async def _save(self, shard: Shard) -> None:
        status = self.status
        try:
            async with self._tools.one_checkpoint:
                started = time.monotonic()
                pieces, reached = await self._tools.compute(shard.save)
                status.pause_seconds, size = time.monotonic() - started, sum(map(len, pieces))
                await self._checkpoints.write(pieces, reached)
                shard.is_saved = True
        except UnavailableError as error:
            status.problem, status.failures = str(error), status.failures + 1
            log.warning("cannot write a checkpoint of partition %d, and will try again: %s", self.number, error)
            await asyncio.sleep(_RETRY_CHECKPOINT)
        else:
            status.problem, status.checkpoints, status.checkpoint_bytes = None, status.checkpoints + 1, size
            status.checkpoint_time, status.checkpoint_seconds = time.time(), time.monotonic() - started

    def _errand(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._errands.add(task)
        task.add_done_callback(self._errands.discard)


class Tenure:
    """A partition that is up to date here, for the threads that serve HTTP and send notifications."""

    def __init__(self, partition: Partition, shard: Shard, loop: asyncio.AbstractEventLoop) -> None:
        self.partition, self.shard, self._loop = partition, shard, loop

    def submit(self, entry: PlainEntry) -> None:
        asyncio.run_coroutine_threadsafe(self.partition.submit(entry), self._loop).result()

    def outbox(self) -> AbstractContextManager[Outbox]:
        return self.shard.outbox()

    def note(self, entry: OutboxEntry) -> None:
        if isinstance(entry, Settle):
            self.shard.anticipate(entry)
        with suppress(RuntimeError):  # the worker has stopped
            self._loop.call_soon_threadsafe(self.partition.post, [entry])

    def sync(self) -> None:
        """The broker delivers only what a majority of its nodes has."""
