"""Cuts an inlet into spans by what it holds and nothing else, so that every owner cuts it alike.

A partition can then drop a span that it has had, whoever sends it again.
"""

import msgspec

from sentinel.cluster.rabbitmq.frames import Chunk
from sentinel.cluster.rabbitmq.offsets import Position

# An inlet's owner writes this to the inlet each second. It ends a span, and proves that the inlet is alive.
HEARTBEAT = b"\x00Su\xa0\x0dsentinel beat"

_LONGEST = 1.5  # seconds, for the times when nobody wrote heartbeats
_LARGEST = 2 << 20


class Span(msgspec.Struct):
    chunks: list[Chunk] = []
    size: int = 0
    missing: int = 0

    @property
    def messages(self) -> int:
        """Heartbeats apart. Only the last chunk can hold any."""
        last = self.chunks[-1]
        beats = sum(message.startswith(HEARTBEAT) for message in last.messages()) if HEARTBEAT in last.data else 0
        return sum(chunk.count for chunk in self.chunks) - beats

    @property
    def end(self) -> Position:
        last = self.chunks[-1]
        return Position(last.offset + last.count, last.time)


class SpanCutter:
    def __init__(self, start: Position) -> None:
        """`start` is the end of a span."""
        self._position, self._open = Position(start.offset, start.time), Span()

    def cut(self, chunks: list[Chunk]) -> list[Span]:
        """The spans that these chunks complete."""
        position, span, complete = self._position, self._open, []
        for chunk in chunks:
            if position.has_seen(chunk.offset, chunk.time):
                continue
            span.missing += position.advance(chunk)
            span.chunks.append(chunk)
            span.size += len(chunk.data)
            if HEARTBEAT in chunk.data or span.size >= _LARGEST or chunk.time - span.chunks[0].time >= _LONGEST:
                complete.append(span)
                span = self._open = Span()
        return complete
