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

from sentinel.cluster.rabbitmq.errors import UnavailableError
from sentinel.cluster.rabbitmq.streams import Streams
from sentinel.cluster.routing.records import PIECE_BYTES
from sentinel.store import checkpoint
from sentinel.store.checkpoint import Part, Schema
from sentinel.store.frames import DamagedError

log = logging.getLogger(__name__)

_PIECES_AT_ONCE = 8
_PATIENCE = 10.0  # seconds for the next piece
_END = b"the end of this stream"
# Numbers kept with a stream. The second is stored last, and marks the checkpoint as whole.
_PIECES, _AGE = "pieces", "milliseconds"


def cut(parts: Mapping[str, Part]) -> deque[bytes]:
    """A copy, so the parts may change once this returns."""
    pieces, piece = deque[bytes](), bytearray()
    for written in checkpoint.encode(parts):
        more = memoryview(written)
        while more:
            room = PIECE_BYTES - len(piece)
            piece += more[:room]
            more = more[room:]
            if len(piece) == PIECE_BYTES:
                pieces.append(bytes(piece))
                piece.clear()
    if piece:
        pieces.append(bytes(piece))
    return pieces


def join(pieces: deque[bytes], schemas: Mapping[str, Schema]) -> dict[str, Part]:
    """Uses the pieces up as it goes."""
    return checkpoint.decode(io.BufferedReader(_Pieces(pieces)), schemas)


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: deque[bytes]) -> None:
        self._pieces, self._rest = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, room: Any) -> int:
        if not self._rest and self._pieces:
            self._rest = memoryview(self._pieces.popleft())
        size = min(len(room), len(self._rest))
        room[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


class Checkpoints:
    def __init__(self, streams: Streams, slots: list[str]) -> None:
        self._streams, self._slots = streams, slots
        self._damaged: set[tuple[str, int]] = set()

    async def stored(self) -> list[tuple[str, int]]:
        """Each whole checkpoint's stream, and the time that its log had reached in milliseconds. Newest first."""
        found = [(slot, await self._streams.recall(slot, _AGE)) for slot in self._slots]
        whole = [(slot, age) for slot, age in found if age is not None and (slot, age) not in self._damaged]
        return sorted(whole, key=lambda each: -each[1])

    def condemn(self, stored: tuple[str, int], error: DamagedError) -> None:
        log.error("%s is damaged (%s); falling back to the state before it, and the log", stored[0], error)
        self._damaged.add(stored)

    async def read(self, slot: str) -> deque[bytes]:
        count, pieces = await self._streams.recall(slot, _PIECES), deque[bytes]()
        if count is None:
            raise UnavailableError(f"{slot} is being replaced")
        async with self._streams.follow(slot, 0) as subscription:
            while len(pieces) < count:
                try:
                    chunks = await asyncio.wait_for(subscription.take(), _PATIENCE)
                except TimeoutError:
                    # Two writers at once can leave too few pieces. The next try tells that from a slow broker.
                    await self._streams.append(slot, [_END])
                    raise UnavailableError(f"RabbitMQ has stopped sending {slot}") from None
                pieces.extend(islice((piece for chunk in chunks for piece in chunk.messages()), count - len(pieces)))
                if _END in pieces:
                    raise DamagedError("it lacks pieces")
        return pieces

    async def write(self, pieces: deque[bytes], time: float) -> None:
        """Uses the pieces up. `time` is how far the log had come."""
        streams, count, stored = self._streams, len(pieces), await self.stored()
        newest, age = stored[0] if stored else (None, -1)
        slot, age = next(slot for slot in self._slots if slot != newest), max(round(time * 1000), age + 1)
        await streams.replace(slot)
        while pieces:
            await streams.append(slot, [pieces.popleft() for _ in range(min(len(pieces), _PIECES_AT_ONCE))])
        await streams.store(slot, _PIECES, count)
        await streams.store(slot, _AGE, age)
        if await streams.recall(slot, _AGE) != age:
            raise UnavailableError(f"RabbitMQ did not keep {slot}")
