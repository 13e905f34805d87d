"""The broker's streams, through whichever node answers. Every method may raise UnavailableError."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from sentinel.cluster.rabbitmq.connection import StreamConnection, Subscription
from sentinel.cluster.rabbitmq.errors import MissingError, UnavailableError
from sentinel.cluster.settings import ClusterSettings, Node

# A node that could not be reached is left alone, and for long while another serves: a try can take many seconds.
_DOWN_SECONDS, _DOWN_LONGER = 1.0, 60.0
# The broker forgets a stored offset that lies before the start of its stream, so numbers are stored far beyond it.
_BEYOND = 1 << 60


class Streams:
    def __init__(self, settings: ClusterSettings) -> None:
        self.settings = settings
        self._nodes = random.sample(settings.nodes, len(settings.nodes))  # the first serves, as long as it can
        self._connections: dict[Node, list[StreamConnection]] = {node: [] for node in self._nodes}
        self._connecting = {node: asyncio.Lock() for node in self._nodes}
        self._failures: dict[Node, tuple[float, str]] = {}

    @asynccontextmanager
    async def follow(
        self, stream: str, offset: int | None, properties: dict[str, str] | None = None
    ) -> AsyncIterator[Subscription]:
        """From the chunk that holds the offset, or from the first or the next if there is none such."""
        failure = UnavailableError()
        for node in list(self._nodes):  # not every node has a replica
            try:
                connection = await self._connection_to(node)
                subscription = await connection.follow(stream, offset, properties or {})
                break
            except MissingError:
                raise
            except UnavailableError as error:
                failure = error
        else:
            raise failure
        try:
            yield subscription
        finally:
            connection.leave(subscription)

    async def reaches_back(self, stream: str, offset: int) -> bool:
        """Whether retention has left all from this offset on. It waits while the stream is empty."""
        async with self.follow(stream, 0) as subscription:
            first, *_ = await subscription.take()
        return first.offset <= offset

    async def append(self, stream: str, messages: Sequence[bytes]) -> None:
        known = (connection for connection in self._all_connections() if connection.publishes_to(stream))
        await (next(known, None) or await self._any_connection()).append(stream, messages)

    async def replace(self, stream: str) -> None:
        """Make it anew, empty. Of two that try at once, one fails."""
        for connection in self._all_connections():
            connection.stop_publishing(stream, f"{stream} is being replaced")
        connection = await self._any_connection()
        with suppress(MissingError):
            await connection.delete_stream(stream)
        await connection.create_stream(stream)

    async def store(self, stream: str, name: str, number: int) -> None:
        """Keep a number with the stream. The broker does not confirm it."""
        await (await self._any_connection()).store_offset(stream, name, _BEYOND + number)

    async def recall(self, stream: str, name: str) -> int | None:
        try:
            return await (await self._any_connection()).query_offset(stream, name) - _BEYOND
        except MissingError:
            return None

    def close(self) -> None:
        for connection in self._all_connections():
            connection.abandon("the worker is stopping")

    def _all_connections(self) -> list[StreamConnection]:
        return [connection for connections in self._connections.values() for connection in connections]

    async def _any_connection(self) -> StreamConnection:
        *others, last = self._nodes
        for node in others:
            with suppress(UnavailableError):
                return await self._connection_to(node)
        return await self._connection_to(last)

    async def _connection_to(self, node: Node) -> StreamConnection:
        async with self._connecting[node]:
            if silent := next((connection for connection in self._connections[node] if connection.went_silent), None):
                self._mark_down(node, silent.problem or "")
            connections = self._connections[node] = [each for each in self._connections[node] if not each.problem]
            if connection := next((connection for connection in connections if connection.has_room()), None):
                return connection
            when, problem = self._failures.get(node, (-_DOWN_LONGER, ""))
            has_another = any(not connection.problem for connection in self._all_connections())
            if time.monotonic() - when < (_DOWN_LONGER if has_another else _DOWN_SECONDS):
                raise UnavailableError(problem)
            try:
                connections.append(await StreamConnection(self.settings, node).connect())
            except (UnavailableError, ValueError) as error:  # the second of a certificate that cannot be read
                self._mark_down(node, str(error))
                raise UnavailableError(str(error)) from None
            return connections[-1]

    def _mark_down(self, node: Node, problem: str) -> None:
        self._failures[node] = time.monotonic(), problem
        self._nodes = [*(other for other in self._nodes if other != node), node]
