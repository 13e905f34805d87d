"""A checkpoint is a stream of bytes that holds named parts, each of plain data and arrays.

After the title comes a frame that lists the parts. Then, for each part, a frame of its data and frames of rows.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from sentinel.store import dtypes, frames, strict_msgpack
from sentinel.store.frames import Bytes, DamagedError, NewerError

_FRAME_BYTES = 1 << 20  # still in the processor's cache when its checksum is taken. Stored changes rely on it

Block = NDArray[np.uint8]  # the rows of one frame, as a table of bytes
Place = tuple[str, str, int]  # a block's part, array and first row
Done = Callable[[Block], None]  # told of each block once it is no longer needed
Room = Callable[[int], bytearray | memoryview]
FrameReader = Callable[[Room], memoryview]


class Part(NamedTuple):
    data: Any  # whatever msgspec encodes
    arrays: Mapping[str, NDArray[Any]] = {}  # contiguous, of one dimension


class Schema(NamedTuple):
    """What this version expects of a part."""

    data: Any
    arrays: Mapping[str, np.dtype[Any]] = {}
    # For a part that has changed since format 1: takes its untyped data and its arrays as stored, and gives today's.
    upgrade: Callable[[Any, Mapping[str, NDArray[Any]]], tuple[Any, Mapping[str, NDArray[Any]]]] | None = None


class _Listing(msgspec.Struct):
    rows: int
    dtype: dtypes.Description


_Contents = dict[str, dict[str, _Listing]]  # by part, then array


def encode(parts: Mapping[str, Part], done: Done = lambda _: None) -> Iterator[Bytes]:
    """The stream, in pieces. Rows come as views of their arrays, not as copies."""
    return frames.stream("checkpoint", bodies(parts, done, lambda _, block: block.ravel().data))


def bodies(
    parts: Mapping[str, Part],
    done: Done,
    pack_rows: Callable[[Place, Block], Bytes],
    pack_data: Callable[[bytes], bytes] = bytes,
) -> Iterator[Bytes]:
    contents = {
        name: {key: _Listing(len(array), dtypes.describe(array.dtype)) for key, array in part.arrays.items()}
        for name, part in parts.items()
    }
    yield pack_data(msgspec.msgpack.encode(contents))
    for name, part in parts.items():
        yield pack_data(msgspec.msgpack.encode(part.data))
        for place, block in blocks({name: part}):
            yield pack_rows(place, block)
            done(block)


def blocks(parts: Mapping[str, Part]) -> Iterator[tuple[Place, Block]]:
    for name, part in parts.items():
        for key, array in part.arrays.items():
            table, step = array.view(np.uint8).reshape(len(array), array.itemsize), block_rows(array.itemsize)
            for start in range(0, len(array), step):
                yield (name, key, start), table[start : start + step]


def block_rows(row_bytes: int) -> int:
    return max(1, _FRAME_BYTES // row_bytes)


def read_contents(body: Bytes) -> _Contents:
    contents: _Contents = strict_msgpack.decode(body, _Contents)
    return contents


def decode(stream: BinaryIO, schemas: Mapping[str, Schema]) -> dict[str, Part]:
    """The stored parts, with today's types. Parts and arrays that were not stored are absent; new fields are zero."""
    version = frames.read_title(stream, "checkpoint")
    return read_parts(partial(frames.read_frame, stream), version, schemas)


def read_parts(read: FrameReader, version: int, schemas: Mapping[str, Schema]) -> dict[str, Part]:
    parts = {}
    for name, listings in read_contents(read(bytearray)).items():
        if name not in schemas:
            raise NewerError(f"the part {name}")
        schema = schemas[name]
        if version == 1 and schema.upgrade:
            data = msgspec.msgpack.decode(read(bytearray))
            stored = {key: _read_array(read, key, one, dtypes.rebuild(one.dtype)) for key, one in listings.items()}
            data, upgraded = schema.upgrade(data, stored)
            parts[name] = Part(strict_msgpack.decode(msgspec.msgpack.encode(data), schema.data), upgraded)
            continue
        if unknown := listings.keys() - schema.arrays.keys():
            raise NewerError(f"the array {name}.{min(unknown)}")
        data = strict_msgpack.decode(read(bytearray), schema.data)
        arrays = {key: _read_array(read, key, listing, schema.arrays[key]) for key, listing in listings.items()}
        parts[name] = Part(data, arrays)
    return parts


def verify(stream: BinaryIO) -> None:
    """Raises unless every listed part and row is there and sound. It holds one frame at a time."""
    frames.read_title(stream, "checkpoint")
    for listings in read_contents(frames.read_frame(stream)).values():
        frames.read_frame(stream)
        owed = sum(listing.rows * dtypes.rebuild(listing.dtype).itemsize for listing in listings.values())
        while owed > 0:
            owed -= len(frames.read_frame(stream))


def _read_array(read: FrameReader, name: str, listing: _Listing, dtype: np.dtype[Any]) -> NDArray[Any]:
    # Memory from np.zeros is marked for huge pages, and would be copied whole when the array next grows.
    array = np.zeros(0, dtype)
    array.resize(listing.rows, refcheck=False)
    stored, row = dtypes.rebuild(listing.dtype), 0

    def room(length: int) -> bytearray | memoryview:
        rows, rest = divmod(length, stored.itemsize)
        if rest or not 0 < rows <= len(array) - row:
            raise DamagedError(f"a frame does not fit {name}")
        return array[row : row + rows].view(np.uint8).data if stored == dtype else bytearray(length)

    while row < len(array):
        rows = np.frombuffer(read(room), stored)
        if stored != dtype:
            dtypes.copy_by_name(rows, array[row : row + len(rows)], name)
        row += len(rows)
    return array
