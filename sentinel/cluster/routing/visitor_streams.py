"""Passes an inlet's requests on, and then takes them off the broker's disks, since they name visitors in the clear.

Nothing can be cut out of a stream, so they take turns: a new one is made, and the last is emptied and deleted.
The steps are counted in the broker, and each can be repeated, so the next owner goes on where this one stopped.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pika.adapters.thread_safe_connection import Connection

from sentinel.cluster.context import WorkerContext
from sentinel.cluster.rabbitmq import amqp, topology
from sentinel.cluster.rabbitmq.errors import UnavailableError
from sentinel.cluster.rabbitmq.lease import persist, race
from sentinel.cluster.routing.confirmer import Confirmer
from sentinel.cluster.routing.forwarder import Forwarder
from sentinel.cluster.routing.partitioner import Partitioner
from sentinel.cluster.routing.spans import HEARTBEAT, Span
from sentinel.common.errors import UserError
from sentinel.ingest.mqtt.stamps import Stamp

_TURN_SECONDS = 30.0
_LONGEST_TURN = 20  # times that, while a node is down: the others retry each deletion until it is back
_QUIET_SECONDS = 2.0  # for what a node had routed to a stream, but not yet written
_TURN_OFFSETS = 1 << 36  # more than a stream takes in one turn


class VisitorStreams:
    """In step 2n the stream of turn n fills. In step 2n + 1 it is emptied, and requests wait in the next."""

    def __init__(self, inlet: int, context: WorkerContext, partitioner: Partitioner) -> None:
        self._inlet, self._context, self._partitioner = inlet, context, partitioner
        self._source, self._step_name = len(context.names.inlets) + inlet, f"step-{inlet}"
        self._filling: Forwarder | None = None
        self._reached = 0.0
        self._confirmer = Confirmer(context)
        self._stamps: list[Stamp] = []  # of what was routed last

    @property
    def complete_until(self) -> float:
        """The partitions have every request that the broker had taken by then. For any thread."""
        return max(filling.done.time if (filling := self._filling) else 0.0, self._reached)

    async def run(self) -> None:
        await race(persist(self._take_turns, self._context.error_log), self._confirmer.run())

    async def _take_turns(self) -> None:
        is_resumed = True  # so the stream may hold requests that were passed on earlier
        while True:
            step = await self._stored_step()
            turn = step // 2
            stream = self._context.names.visitor_stream(self._inlet, turn)
            forwarder = Forwarder(self._context, stream, self._source, self._route, turn * _TURN_OFFSETS)
            forwarder.after_passing = lambda: self._confirmer.confirm(self._stamps)
            try:
                await race(forwarder.run(), self._finish_turn(step, forwarder, is_resumed))
            finally:
                self._stop_filling()
            is_resumed = False

    async def _finish_turn(self, step: int, forwarder: Forwarder, is_resumed: bool) -> None:
        if step % 2 == 0:
            await self._fill(step, forwarder, is_resumed)
            async with self._connected(step) as connection:
                settings, turn = self._context.settings.cluster, step // 2 + 1
                await asyncio.to_thread(topology.prepare_visitors, connection, settings, self._inlet, turn)
            step = await self._advance(step)
        await self._steer(step)
        await forwarder.catch_up()
        before = None
        while forwarder.messages != before:
            before = forwarder.messages
            await asyncio.sleep(_QUIET_SECONDS)
            await forwarder.catch_up()
        await self._advance(step)

    async def _fill(self, step: int, forwarder: Forwarder, is_resumed: bool) -> None:
        """Until the stream has been in use for a while, and no backlog is left. One without requests stays."""
        self._filling = forwarder
        await persist(lambda: self._steer(step), self._context.error_log)
        for _ in range(_LONGEST_TURN):
            await asyncio.sleep(_TURN_SECONDS)
            if await asyncio.to_thread(amqp.all_nodes_listen, self._context.settings.cluster):
                break
        while not (is_resumed or forwarder.messages):
            await asyncio.sleep(1)
        await forwarder.catch_up()

    def _stop_filling(self) -> None:
        """Requests may wait in the next stream from now on, so this one's heartbeats prove nothing."""
        self._reached, self._filling = self.complete_until, None

    async def _steer(self, step: int) -> None:
        settings, turn, erase = self._context.settings.cluster, (step + 1) // 2, step % 2 == 0
        async with self._connected(step) as connection:
            if not erase:
                self._stop_filling()
            await asyncio.to_thread(topology.steer_visitors, connection, settings, self._inlet, turn, erase)

    @asynccontextmanager
    async def _connected(self, step: int) -> AsyncIterator[Connection]:
        """Connects before it looks at the step: the broker hangs up on a worker that freezes in between."""
        try:
            connection = await asyncio.to_thread(amqp.connect, self._context.settings.cluster)
            try:
                await self._expect(step)
                yield connection
            finally:
                await asyncio.to_thread(connection.abort)
        except UserError as error:  # such as a changed password, which must not stop a worker that runs
            raise UnavailableError(str(error)) from None

    async def _advance(self, step: int) -> int:
        streams, positions = self._context.streams, self._context.names.positions
        await self._expect(step)
        await streams.store(positions, self._step_name, step + 1)
        await streams.append(positions, [HEARTBEAT])  # unlike the number before it, this is confirmed by a majority
        await self._expect(step + 1)
        return step + 1

    async def _expect(self, step: int) -> None:
        if await self._stored_step() != step:
            raise UnavailableError(f"RabbitMQ holds another step for the visitors' streams of inlet {self._inlet}")

    async def _stored_step(self) -> int:
        return await self._context.streams.recall(self._context.names.positions, self._step_name) or 0

    def _route(self, writer: int, spans: list[Span]) -> list[list[bytes]]:
        """Heartbeats need no records: those of the inlet's metrics say how far this has come."""
        spans = [span for span in spans if span.messages or span.missing]
        routed, self._stamps = self._partitioner.route(self._source, writer, spans), self._partitioner.stamps
        return routed
