"""The work of an inlet's owner: read, deal, write to the partitions, and note how far it has come."""

import asyncio
import logging
import math
import secrets
import time

from sentinel.cluster.context import Tools
from sentinel.cluster.rabbitmq.lease import Lease, persist
from sentinel.cluster.rabbitmq.offsets import Position
from sentinel.cluster.routing.partitioner import Dealer
from sentinel.cluster.routing.spans import BEAT, Cutter

log = logging.getLogger(__name__)

_BEAT_SECONDS = 1.0
_NOTE_SECONDS = 5.0  # what the next owner decodes again, for the partitions to drop


class Inlet:
    def __init__(self, number: int, tools: Tools, dealer: Dealer) -> None:
        self.number, self._tools, self._dealer = number, tools, dealer
        self._stream = tools.names.inlets[number]
        self.lease = Lease(tools.streams, tools.names.inlet_group, self._stream, tools.complaints)
        self._done = Position()  # all before it is in the partitions

    @property
    def lag(self) -> float:
        return max(0.0, time.time() - self._done.time) if self._done.time else math.nan

    async def run(self) -> None:
        await self.lease.run(self._work)

    async def _work(self) -> None:
        beating = asyncio.create_task(persist(self._beat, self._tools.complaints))
        try:
            await self._forward()
        finally:
            beating.cancel()

    async def _beat(self) -> None:
        while True:
            await self._tools.streams.append(self._stream, [BEAT])
            await asyncio.sleep(_BEAT_SECONDS)

    async def _forward(self) -> None:
        streams, names = self._tools.streams, self._tools.names
        noted = await self._recall()
        if noted.time > self._done.time:
            self._done = noted
        cutter, writer, note_at = Cutter(self._done), secrets.randbits(63), 0.0
        async with streams.follow(self._stream, self._done.offset) as subscription:
            while True:
                if not (spans := cutter.cut(await subscription.take())):
                    continue
                dealt = await self._tools.compute(self._dealer.deal, self.number, writer, spans)
                writes = (streams.append(*each) for each in zip(names.partitions, dealt, strict=True))
                for outcome in await asyncio.gather(*writes, return_exceptions=True):
                    if outcome:
                        raise outcome
                self._done = spans[-1].end
                if missing := sum(span.missing for span in spans):
                    log.error("RabbitMQ deleted %d messages of %s before any worker read them", missing, self._stream)
                if missing or time.monotonic() >= note_at:
                    note_at = time.monotonic() + _NOTE_SECONDS
                    await self._note()

    async def _note(self) -> None:
        """The time first: an offset with too early a time would look like a stream that has started again."""
        streams, positions = self._tools.streams, self._tools.names.positions
        await streams.store(positions, f"time-{self.number}", round(self._done.time * 1000))
        await streams.store(positions, f"offset-{self.number}", self._done.offset)

    async def _recall(self) -> Position:
        streams, positions = self._tools.streams, self._tools.names.positions
        offset = await streams.recall(positions, f"offset-{self.number}")
        milliseconds = await streams.recall(positions, f"time-{self.number}")
        return Position(offset, milliseconds / 1000) if offset and milliseconds else Position()
