"""Reads a stream connection's frames. rstream takes 256 bytes at a time, and longer over a chunk than the models do."""

import asyncio
import struct
import time
import zlib
from collections.abc import Callable
from ssl import SSLContext
from typing import cast

import msgspec
from rstream import schema
from rstream.connection import Connection, ConnectionClosed
from rstream.encoding import decode_frame

_SIZE = struct.Struct(">I")
_DELIVER = b"\x00\x08\x00\x01"  # the command and its version
_CHUNK_HEAD = struct.Struct(">8xB4xIq8xQI12x")  # subscription, messages, milliseconds, offset, checksum
_READ_BYTES = 1 << 20
# Waking for each small chunk costs more than the chunk, so after one the socket is left to fill.
_TRICKLE_BYTES, _GATHER_SECONDS = 16 << 10, 0.01


class Chunk(msgspec.Struct, gc=False):
    """Messages that the broker wrote together. Every replica has the same chunks."""

    offset: int  # of the first message
    count: int
    time: float  # by the broker's clock
    data: bytes

    def messages(self) -> list[bytes]:
        data, end, found, read_size = self.data, 0, [], _SIZE.unpack_from
        for _ in range(self.count):
            start = end + 4
            end = start + read_size(data, end)[0]
            found.append(data[start:end])
        return found


class FrameSocket(Connection):
    def __init__(
        self,
        host: str,
        port: int,
        tls: SSLContext | None,
        on_chunk: Callable[[int, Chunk], None],
        on_end: Callable[[str], None],
    ) -> None:
        super().__init__(host, port, tls)
        self._on_chunk, self._on_end = on_chunk, on_end
        self.heard = time.monotonic()
        self._trickles = False

    async def read_frame(self) -> schema.Frame:
        """The next frame that is not a chunk."""
        try:
            while (frame := self._next_frame()) is None:
                await self._read_more()
            if isinstance(frame, schema.Close):
                raise OSError(f"the node hung up: {frame.reason}")
        except (OSError, ValueError, KeyError) as error:
            self._on_end(getattr(error, "strerror", None) or str(error))
            raise ConnectionClosed from None
        return frame

    def write(self, frame: bytes) -> None:
        assert self._writer
        if not self._writer.is_closing():
            self._writer.write(frame)

    def abort(self) -> None:
        if self._writer:
            self._writer.transport.abort()

    async def _read_more(self) -> None:
        assert self._reader and self._writer
        if self._trickles:
            transport = cast(asyncio.Transport, self._writer.transport)
            transport.pause_reading()
            await asyncio.sleep(_GATHER_SECONDS)
            transport.resume_reading()
        if not (more := await self._reader.read(_READ_BYTES)):
            raise OSError("the node hung up")
        self._buffer += more
        self.heard = time.monotonic()
        self._trickles = len(more) < _TRICKLE_BYTES and more.startswith(_DELIVER, _SIZE.size)

    def _next_frame(self) -> schema.Frame | None:
        buffer, start, frame = self._buffer, 0, None
        length, on_chunk, read_size, read_head = len(buffer), self._on_chunk, _SIZE.unpack_from, _CHUNK_HEAD.unpack_from
        with memoryview(buffer) as view:
            while frame is None and start + 4 <= length and (end := start + 4 + read_size(view, start)[0]) <= length:
                if buffer.startswith(_DELIVER, start + 4):
                    subscription, count, milliseconds, offset, checksum = read_head(view, start)
                    data = view[start + _CHUNK_HEAD.size : end].tobytes()
                    if zlib.crc32(data) != checksum:
                        raise ValueError("a chunk's checksum is wrong")
                    on_chunk(subscription, Chunk(offset, count, milliseconds / 1000, data))
                else:
                    frame = decode_frame(view[start + 4 : end].tobytes())
                start = end
        del buffer[:start]
        return frame
