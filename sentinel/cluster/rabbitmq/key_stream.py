"""The oldest key that a partition still needs, in a stream so short that a later key pushes it off the disk."""

import asyncio

import msgspec

from sentinel.cluster.rabbitmq import topology
from sentinel.cluster.rabbitmq.errors import UnavailableError
from sentinel.cluster.rabbitmq.streams import Streams
from sentinel.cluster.ratchet import Key

_AGREED = "agreed"  # a number that is kept with the stream once it has a key
_PATIENCE = 10.0  # seconds


class _Stored(msgspec.Struct, array_like=True):
    key: Key
    is_proposal: bool = False  # several workers may each propose a first key; the stream's very first message wins
    padding: bytes = b""


class KeyStream:
    """Every method may raise UnavailableError."""

    def __init__(self, streams: Streams, partition: int) -> None:
        self._streams, self._name = streams, topology.Names(streams.settings).key_stream(partition)

    async def read(self, time: float) -> Key:
        """If there is no key yet, one is made that begins at this time."""
        if await self._streams.recall(self._name, _AGREED):
            return await self._oldest()
        await asyncio.to_thread(topology.declare_key_stream, self._streams.settings, self._name)
        await self._append(_Stored(Key.random(time), is_proposal=True))
        key = await self._oldest()
        await self._streams.store(self._name, _AGREED, 1)
        return key

    async def erase_before(self, time: float) -> None:
        """Each copy fills a file, and retention keeps the last few. So the stream is never without a key."""
        if await self._streams.recall(self._name, _AGREED):
            oldest = await self._oldest()
            key = await asyncio.to_thread(oldest.at, time)
            for _ in range(topology.KEY_FILES + 2 if key != oldest else 0):
                await self._append(_Stored(key, padding=bytes(topology.KEY_FILE_BYTES)))

    async def _append(self, stored: _Stored) -> None:
        await self._streams.append(self._name, [msgspec.msgpack.encode(stored)])

    async def _oldest(self) -> Key:
        try:
            async with asyncio.timeout(_PATIENCE), self._streams.follow(self._name, 0) as subscription:
                while True:
                    for chunk in await subscription.take():
                        for offset, message in enumerate(chunk.messages(), chunk.offset):
                            stored = msgspec.msgpack.decode(message, type=_Stored)
                            if offset == 0 or not stored.is_proposal:
                                return stored.key
        except TimeoutError:
            raise UnavailableError(f"RabbitMQ has not sent the key in {self._name}") from None
