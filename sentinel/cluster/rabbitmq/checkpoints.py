"""A partition's checkpoints: the bytes of a checkpoint file, cut into the messages of a stream of their own.

Two streams take turns, so a whole checkpoint stays while the next is written, and no retention can cut into one.
"""

import asyncio
import io
import logging
from collections import deque
from collections.abc import Mapping
from itertools import islice
from typing import Any

from sentinel.cluster.rabbitmq.errors import LeaderlessError, UnavailableError
from sentinel.cluster.rabbitmq.streams import Streams
from sentinel.cluster.routing.records import FRAGMENT_BYTES
from sentinel.store import checkpoint
from sentinel.store.checkpoint import Part, Schema
from sentinel.store.frames import DamagedError

log = logging.getLogger(__name__)

_FRAGMENTS_AT_ONCE = 8
_PATIENCE = 10.0  # seconds for the next fragment
_END = b"the end of this stream"
# Numbers kept with a stream. The second is stored last, and marks the checkpoint as whole.
_FRAGMENT_COUNT, _AGE = "pieces", "milliseconds"


def cut(parts: Mapping[str, Part]) -> deque[bytes]:
    """A copy, so the parts may change once this returns."""
    fragments, fragment = deque[bytes](), bytearray()
    for written in checkpoint.encode(parts):
        more = memoryview(written)
        while more:
            room = FRAGMENT_BYTES - len(fragment)
            fragment += more[:room]
            more = more[room:]
            if len(fragment) == FRAGMENT_BYTES:
                fragments.append(bytes(fragment))
                fragment.clear()
    if fragment:
        fragments.append(bytes(fragment))
    return fragments


def join(fragments: deque[bytes], schemas: Mapping[str, Schema]) -> dict[str, Part]:
    """Uses the fragments up as it goes."""
    return checkpoint.decode(io.BufferedReader(_FragmentReader(fragments)), schemas)


class _FragmentReader(io.RawIOBase):
    def __init__(self, fragments: deque[bytes]) -> None:
        self._fragments, self._rest = fragments, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, room: Any) -> int:
        if not self._rest and self._fragments:
            self._rest = memoryview(self._fragments.popleft())
        size = min(len(room), len(self._rest))
        room[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


class Checkpoints:
    def __init__(self, streams: Streams, slots: list[str]) -> None:
        self._streams, self._slots = streams, slots
        self._damaged: set[tuple[str, int]] = set()

    async def stored(self) -> tuple[list[tuple[str, int]], list[str]]:
        """The whole checkpoints, newest first, and the streams that have no leader to tell what they hold.

        A checkpoint is its stream, and the time that its log had reached in milliseconds.
        """
        whole, leaderless = [], []
        for slot in self._slots:
            try:
                age = await self._streams.recall(slot, _AGE)
            except LeaderlessError:
                leaderless.append(slot)
            else:
                if age is not None and (slot, age) not in self._damaged:
                    whole.append((slot, age))
        return sorted(whole, key=lambda each: -each[1]), leaderless

    def mark_damaged(self, stored: tuple[str, int], error: DamagedError) -> None:
        log.error("%s is damaged (%s); falling back to the state before it, and the log", stored[0], error)
        self._damaged.add(stored)

    async def read(self, slot: str) -> deque[bytes]:
        count, fragments = await self._streams.recall(slot, _FRAGMENT_COUNT), deque[bytes]()
        if count is None:
            raise UnavailableError(f"{slot} is being replaced")
        async with self._streams.follow(slot, 0) as subscription:
            while len(fragments) < count:
                try:
                    async with asyncio.timeout(_PATIENCE):
                        chunks = await subscription.take()
                except TimeoutError:
                    # Two writers at once can leave too few fragments. The next try tells that from a slow broker.
                    await self._streams.append(slot, [_END])
                    raise UnavailableError(f"RabbitMQ has stopped sending {slot}") from None
                arrived = (fragment for chunk in chunks for fragment in chunk.messages())
                fragments.extend(islice(arrived, count - len(fragments)))
                if _END in fragments:
                    raise DamagedError("it lacks fragments")
        return fragments

    async def write(self, fragments: deque[bytes], time: float) -> None:
        """Uses the fragments up. `time` is how far the log had come."""
        streams, count, (stored, leaderless) = self._streams, len(fragments), await self.stored()
        # Without a whole checkpoint in sight, a leaderless stream may hold the only one.
        kept, age = ([stored[0][0]], stored[0][1]) if stored else (leaderless, -1)
        slot, age = next((slot for slot in self._slots if slot not in kept), None), max(round(time * 1000), age + 1)
        if slot is None:
            raise UnavailableError(f"RabbitMQ has no leader for {' or '.join(leaderless)}")
        await streams.replace(slot)
        while fragments:
            await streams.append(slot, [fragments.popleft() for _ in range(min(len(fragments), _FRAGMENTS_AT_ONCE))])
        await streams.store(slot, _FRAGMENT_COUNT, count)
        await streams.store(slot, _AGE, age)
        if await streams.recall(slot, _AGE) != age:
            raise UnavailableError(f"RabbitMQ did not keep {slot}")
