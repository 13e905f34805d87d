"""The work of an inlet's owner: read, route, write to the partitions, and commit how far it has come."""

import asyncio
import logging
import math
import secrets
import time

from sentinel.cluster.context import WorkerContext
from sentinel.cluster.rabbitmq.lease import Lease, persist
from sentinel.cluster.rabbitmq.offsets import Position
from sentinel.cluster.routing.partitioner import Partitioner
from sentinel.cluster.routing.spans import HEARTBEAT, SpanCutter

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 1.0
_COMMIT_SECONDS = 5.0  # what the next owner decodes again, for the partitions to drop


class Inlet:
    def __init__(self, number: int, context: WorkerContext, partitioner: Partitioner) -> None:
        self.number, self._context, self._partitioner = number, context, partitioner
        self._stream = context.names.inlets[number]
        self.lease = Lease(context.streams, context.names.inlet_group, self._stream, context.error_log)
        self._done = Position()  # all before it is in the partitions

    @property
    def lag(self) -> float:
        return max(0.0, time.time() - self._done.time) if self._done.time else math.nan

    async def run(self) -> None:
        await self.lease.run(self._work)

    async def _work(self) -> None:
        beating = asyncio.create_task(persist(self._heartbeat, self._context.error_log))
        try:
            await self._forward()
        finally:
            beating.cancel()

    async def _heartbeat(self) -> None:
        while True:
            await self._context.streams.append(self._stream, [HEARTBEAT])
            await asyncio.sleep(_HEARTBEAT_SECONDS)

    async def _forward(self) -> None:
        streams, names = self._context.streams, self._context.names
        committed = await self._committed_offset()
        if committed.time > self._done.time:
            self._done = committed
        cutter, writer, commit_at = SpanCutter(self._done), secrets.randbits(63), 0.0
        async with streams.follow(self._stream, self._done.offset) as subscription:
            while True:
                if not (spans := cutter.cut(await subscription.take())):
                    continue
                routed = await self._context.compute(self._partitioner.route, self.number, writer, spans)
                writes = (streams.append(*each) for each in zip(names.partitions, routed, strict=True))
                for outcome in await asyncio.gather(*writes, return_exceptions=True):
                    if outcome:
                        raise outcome
                self._done = spans[-1].end
                if missing := sum(span.missing for span in spans):
                    log.error("RabbitMQ deleted %d messages of %s before any worker read them", missing, self._stream)
                if missing or time.monotonic() >= commit_at:
                    commit_at = time.monotonic() + _COMMIT_SECONDS
                    await self._commit_offset()

    async def _commit_offset(self) -> None:
        """The time first: an offset with too early a time would look like a stream that has started again."""
        streams, positions = self._context.streams, self._context.names.positions
        await streams.store(positions, f"time-{self.number}", round(self._done.time * 1000))
        await streams.store(positions, f"offset-{self.number}", self._done.offset)

    async def _committed_offset(self) -> Position:
        streams, positions = self._context.streams, self._context.names.positions
        offset = await streams.recall(positions, f"offset-{self.number}")
        milliseconds = await streams.recall(positions, f"time-{self.number}")
        return Position(offset, milliseconds / 1000) if offset and milliseconds else Position()
