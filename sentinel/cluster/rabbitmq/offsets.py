"""How far a stream has been read, and whether any of it was missed."""

import msgspec

from sentinel.cluster.rabbitmq.frames import Chunk

CLOCKS_AGREE_WITHIN = 5.0  # seconds, among the nodes


class Position(msgspec.Struct):
    offset: int = 0  # of the next chunk
    time: float = 0.0  # of the last one

    def has_seen(self, offset: int, time: float) -> bool:
        """An old offset at a new time means that the stream was deleted, or lost its end in a power cut."""
        return offset < self.offset and time <= self.time + CLOCKS_AGREE_WITHIN

    def advance(self, chunk: Chunk) -> int:
        """Past a chunk that is new. Returns about how many messages are missing before it."""
        gap = chunk.offset - self.offset
        missing = gap - 1 if gap > 0 else -gap  # a record of the broker's own begins each segment file
        self.offset, self.time = chunk.offset + chunk.count, chunk.time
        return missing
