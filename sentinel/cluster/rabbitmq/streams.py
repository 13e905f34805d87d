"""The broker's streams, through whichever node answers. Every method may raise UnavailableError."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from sentinel.cluster.rabbitmq.connection import Link, Subscription
from sentinel.cluster.rabbitmq.errors import MissingError, UnavailableError
from sentinel.cluster.settings import ClusterSettings, Node

# A node that could not be reached is left alone, and for long while another serves: a try can take many seconds.
_SHUN_SECONDS, _SHUN_LONGER = 1.0, 60.0
# The broker forgets a stored offset that lies before the start of its stream, so numbers are stored far beyond it.
_BEYOND = 1 << 60


class Streams:
    def __init__(self, settings: ClusterSettings) -> None:
        self.settings = settings
        self._nodes = random.sample(settings.nodes, len(settings.nodes))  # the first serves, as long as it can
        self._links: dict[Node, list[Link]] = {node: [] for node in self._nodes}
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
                link = await self._link_to(node)
                subscription = await link.follow(stream, offset, properties or {})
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
            link.leave(subscription)

    async def append(self, stream: str, messages: Sequence[bytes]) -> None:
        known = (link for link in self._all_links() if link.publishes_to(stream))
        await (next(known, None) or await self._any_link()).append(stream, messages)

    async def replace(self, stream: str) -> None:
        """Make it anew, empty. Of two that try at once, one fails."""
        for link in self._all_links():
            link.stop_publishing(stream, f"{stream} is being replaced")
        link = await self._any_link()
        with suppress(MissingError):
            await link.delete_stream(stream)
        await link.create_stream(stream)

    async def store(self, stream: str, name: str, number: int) -> None:
        """Keep a number with the stream. The broker does not confirm it."""
        await (await self._any_link()).store_offset(stream, name, _BEYOND + number)

    async def recall(self, stream: str, name: str) -> int | None:
        try:
            return await (await self._any_link()).query_offset(stream, name) - _BEYOND
        except MissingError:
            return None

    def close(self) -> None:
        for link in self._all_links():
            link.abandon("the worker is stopping")

    def _all_links(self) -> list[Link]:
        return [link for links in self._links.values() for link in links]

    async def _any_link(self) -> Link:
        *others, last = self._nodes
        for node in others:
            with suppress(UnavailableError):
                return await self._link_to(node)
        return await self._link_to(last)

    async def _link_to(self, node: Node) -> Link:
        async with self._connecting[node]:
            if silent := next((link for link in self._links[node] if link.went_silent), None):
                self._shun(node, silent.problem or "")
            links = self._links[node] = [link for link in self._links[node] if not link.problem]
            if link := next((link for link in links if link.has_room()), None):
                return link
            when, problem = self._failures.get(node, (-_SHUN_LONGER, ""))
            has_another = any(not link.problem for link in self._all_links())
            if time.monotonic() - when < (_SHUN_LONGER if has_another else _SHUN_SECONDS):
                raise UnavailableError(problem)
            try:
                links.append(await Link(self.settings, node).connect())
            except (UnavailableError, ValueError) as error:  # the second of a certificate that cannot be read
                self._shun(node, str(error))
                raise UnavailableError(str(error)) from None
            return links[-1]

    def _shun(self, node: Node, problem: str) -> None:
        self._failures[node] = time.monotonic(), problem
        self._nodes = [*(other for other in self._nodes if other != node), node]
