"""A checkpoint that holds only what has changed since a whole one, its base.

Series change alike: each sample touches the same fields, and each hour the same cell of a history. So a block of rows
is compared by its columns of four bytes, and those that differ are stored byte by byte, which compresses well.
It has the frames of a whole checkpoint, compressed, and a frame of rows begins with a bit for each byte of a row.
"""

import functools
import math
import mmap
import time
from collections.abc import Iterator, Mapping
from typing import BinaryIO

import cramjam
import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.common.units import DAY
from sentinel.store import checkpoint, dtypes, frames
from sentinel.store.checkpoint import Block, Done, FrameReader, Part, Place, Room, Schema
from sentinel.store.frames import Bytes, DamagedError

_WORD = 4  # bytes
_LONGEST_USE = DAY  # of a base, since nothing reads it meanwhile to see that it is still sound


class Base:
    """What must be known of a whole checkpoint to tell what has changed since: a fingerprint of each column."""

    def __init__(self, number: int, parts: Mapping[str, Part]) -> None:
        self.number, self._layout, self._begun = number, _layout(parts), time.monotonic()
        self._sizes: list[int] = []  # its own, and those of the checkpoints that rest on it
        widths = {place: block.shape[1] // _column_bytes(block) for place, block in checkpoint.blocks(parts)}
        # Shared memory, since a forked process fills it.
        room = np.frombuffer(mmap.mmap(-1, 8 * sum(widths.values()) + 8), np.uint64)
        self._fingerprints = dict(zip(widths, np.split(room, np.cumsum([*widths.values()], dtype=int)), strict=False))
        warm_up()  # before the fork

    def note_size(self, size: int) -> None:
        self._sizes.append(size)

    def serves(self, parts: Mapping[str, Part]) -> bool:
        """Changes grow. Once they cost more than the average since the base, that included, a new base is cheaper."""
        is_cheap = self._sizes[-1] * len(self._sizes) <= sum(self._sizes)
        return is_cheap and time.monotonic() - self._begun < _LONGEST_USE and _layout(parts) == self._layout

    def encode_whole(self, parts: Mapping[str, Part], done: Done) -> Iterator[Bytes]:
        def note(place: Place, block: Block) -> Bytes:
            self._fingerprints[place][:] = _fingerprints(block)
            return block.ravel().data

        return frames.stream("checkpoint", checkpoint.bodies(parts, done, pack_rows=note))

    def encode_changes(self, parts: Mapping[str, Part], done: Done) -> Iterator[Bytes]:
        return frames.stream("changes", checkpoint.bodies(parts, done, self._pack_rows, _compress))

    def _pack_rows(self, place: Place, block: Block) -> bytes:
        """Rows that the base lacks count as zeros, which add nothing to a fingerprint."""
        differs = _fingerprints(block) != self._fingerprints.get(place, 0)
        size = _column_bytes(block)
        columns = block.view(f"<u{size}").T[differs]
        planes = np.empty((len(columns), size, len(block)), np.uint8)
        for byte in range(size):  # several times as fast as gathering single bytes
            np.right_shift(columns, 8 * byte, out=planes[:, byte], casting="unsafe")
        return np.packbits(differs.repeat(size)).tobytes() + _compress(planes.tobytes())


class BaseDamagedError(DamagedError):
    """It is the base that is damaged."""


def decode(stream: BinaryIO, base: BinaryIO, schemas: Mapping[str, Schema]) -> dict[str, Part]:
    version, readers = frames.read_title(stream, "changes"), _readers(stream, base)
    return checkpoint.read_parts(lambda room: next(readers)(room), version, schemas)


def _readers(stream: BinaryIO, base: BinaryIO) -> Iterator[FrameReader]:
    """One for each frame that a whole checkpoint would have."""
    listed = _decompress(frames.read_frame(stream))
    contents, earlier = checkpoint.read_contents(listed), checkpoint.read_contents(_read_base(base, is_first=True))
    if [(name, *arrays) for name, arrays in contents.items()] != [(name, *arrays) for name, arrays in earlier.items()]:
        raise BaseDamagedError("it has other arrays than the changes to it")
    yield lambda _: listed
    for name, listings in contents.items():
        _read_base(base)
        yield lambda _: _decompress(frames.read_frame(stream))
        for key, listing in listings.items():
            width = dtypes.rebuild(listing.dtype).itemsize
            step, base_rows = checkpoint.block_rows(width), earlier[name][key].rows
            for start in range(0, max(listing.rows, base_rows), step):
                if start < listing.rows:
                    shape = min(step, listing.rows - start), width
                    yield functools.partial(_read_rows, stream, base if start < base_rows else None, shape)
                else:
                    _read_base(base)


def _read_rows(stream: BinaryIO, base: BinaryIO | None, shape: tuple[int, int], room: Room) -> memoryview:
    """`room` gives zeros."""
    rows, width = shape
    body = memoryview(room(rows * width))
    if base:
        earlier = _read_base(base, lambda length: body if length == len(body) else bytearray(length))[: len(body)]
        if earlier.obj is not body.obj:
            body[: len(earlier)] = earlier
    frame = frames.read_frame(stream)
    changed = np.unpackbits(np.frombuffer(frame, np.uint8), count=width).view(bool)
    columns = np.frombuffer(_decompress(frame[math.ceil(width / 8) :]), np.uint8)
    block = np.frombuffer(body, np.uint8).reshape(shape)
    planes = columns.reshape(-1, size := _column_bytes(block), rows)
    words = planes[:, 0].astype(f"<u{size}")
    for byte in range(1, size):
        words |= np.left_shift(planes[:, byte], 8 * byte, dtype=words.dtype)
    block.view(words.dtype).T[changed[::size]] = words
    return body


def _read_base(base: BinaryIO, room: Room = bytearray, is_first: bool = False) -> memoryview:
    try:
        if is_first:
            frames.read_title(base, "checkpoint")
        return frames.read_frame(base, room)
    except DamagedError as error:
        raise BaseDamagedError(str(error)) from None


def _layout(parts: Mapping[str, Part]) -> list[object]:
    return [(name, [(key, array.dtype) for key, array in part.arrays.items()]) for name, part in parts.items()]


def warm_up() -> None:
    """Draw the weights, and load or compile the kernel."""
    _fingerprints(np.zeros((1, _WORD), np.uint8))


def _column_bytes(block: Block) -> int:
    return math.gcd(block.shape[1], _WORD)


def _fingerprints(block: Block) -> NDArray[np.uint64]:
    """Sums of 64 bits with random weights. One misses a change with a chance of 2^-64, or of 2^-33 at the very worst:
    where only the highest bits of words have changed."""
    words = block.view(f"u{_column_bytes(block)}").astype(np.uint32, copy=False)
    words.flags.writeable = False  # so that one compiled kernel serves every array
    sums = np.zeros(words.shape[1], np.uint64)
    _add_up(words, _weights(), sums)
    return sums


@kernel
def _add_up(words: NDArray[np.uint32], weights: NDArray[np.uint64], sums: NDArray[np.uint64]) -> None:
    for row in range(len(words)):
        weight, line = weights[row], words[row]
        for column in range(len(sums)):
            sums[column] += weight * line[column]


@functools.cache
def _weights() -> NDArray[np.uint64]:
    return np.random.default_rng().integers(1 << 64, size=checkpoint.block_rows(1), dtype=np.uint64)


def _compress(data: bytes) -> bytes:
    return bytes(cramjam.lz4.compress_block(data))


def _decompress(data: Bytes) -> memoryview:
    return memoryview(cramjam.lz4.decompress_block(data))
