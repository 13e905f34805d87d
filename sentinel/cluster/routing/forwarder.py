"""Passes one stream on: read, route, write to the partitions, and commit how far it has come."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable

from msgspec.structs import replace

from sentinel.cluster.context import WorkerContext
from sentinel.cluster.rabbitmq.lease import persist, race
from sentinel.cluster.rabbitmq.offsets import Position
from sentinel.cluster.routing.spans import HEARTBEAT, Span, SpanCutter

log = logging.getLogger(__name__)

Route = Callable[[int, list[Span]], list[list[bytes]]]  # from a writer's number and spans to each partition's messages

_HEARTBEAT_SECONDS = 1.0
_COMMIT_SECONDS = 5.0  # what the next owner decodes again, for the partitions to drop


class Forwarder:
    def __init__(self, context: WorkerContext, stream: str, source: int, route: Route, base: int = 0) -> None:
        """Streams that follow each other are one `source` to the partitions, and each adds a `base` to its offsets."""
        self._context, self._stream, self._source, self._route, self._base = context, stream, source, route, base
        self.done = Position(base)  # all before it is in the partitions
        self.after_passing: Callable[[], None] = lambda: None  # what was routed last is in the partitions
        self.messages = 0  # passed on, heartbeats apart
        self._beat, self._beat_passed = HEARTBEAT, asyncio.Event()

    async def run(self) -> None:
        await race(*(persist(work, self._context.error_log) for work in (self._heartbeat, self._forward)))

    async def catch_up(self) -> None:
        """Returns once the partitions have all that the stream holds now."""
        self._beat = HEARTBEAT + secrets.token_bytes(8)
        self._beat_passed.clear()
        await persist(lambda: self._context.streams.append(self._stream, [self._beat]), self._context.error_log)
        await self._beat_passed.wait()

    async def _heartbeat(self) -> None:
        while True:
            await self._context.streams.append(self._stream, [self._beat])
            await asyncio.sleep(_HEARTBEAT_SECONDS)

    async def _forward(self) -> None:
        streams, names, base = self._context.streams, self._context.names, self._base
        committed = await self._committed_offset()
        if committed.time > self.done.time and committed.offset >= base:
            self.done = committed
        cutter, writer, commit_at = SpanCutter(self.done), secrets.randbits(63), 0.0
        async with streams.follow(self._stream, self.done.offset - base) as subscription:
            while True:
                chunks = await subscription.take()
                if not (spans := cutter.cut([replace(c, offset=base + c.offset) for c in chunks] if base else chunks)):
                    continue
                routed = await self._context.compute(self._route, writer, spans)
                writes = (streams.append(*each) for each in zip(names.partitions, routed, strict=True) if each[1])
                for outcome in await asyncio.gather(*writes, return_exceptions=True):
                    if outcome:
                        raise outcome
                self.done = spans[-1].end
                self.after_passing()
                self.messages += sum(span.messages for span in spans)
                if any(self._beat in span.chunks[-1].data for span in spans):
                    self._beat_passed.set()
                if missing := sum(span.missing for span in spans):
                    log.error("RabbitMQ deleted %d messages of %s before any worker read them", missing, self._stream)
                if missing or time.monotonic() >= commit_at:
                    commit_at = time.monotonic() + _COMMIT_SECONDS
                    await self._commit_offset()

    async def _commit_offset(self) -> None:
        """The time first: an offset with too early a time would look like a stream that has started again."""
        streams, positions = self._context.streams, self._context.names.positions
        await streams.store(positions, f"time-{self._source}", round(self.done.time * 1000))
        await streams.store(positions, f"offset-{self._source}", self.done.offset)

    async def _committed_offset(self) -> Position:
        streams, positions = self._context.streams, self._context.names.positions
        offset = await streams.recall(positions, f"offset-{self._source}")
        milliseconds = await streams.recall(positions, f"time-{self._source}")
        return Position(offset, milliseconds / 1000) if offset and milliseconds else Position()
