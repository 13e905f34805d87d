"""What the journal holds: all that changes the state, in the order in which it did."""

import cramjam
import msgspec
import numpy as np

from sentinel.common.renumbering import Renumbering
from sentinel.common.requests import Requests
from sentinel.common.samples import Batch, Renamings, Samples, Shape
from sentinel.engine.commands import Command
from sentinel.engine.settings import DetectionSettings
from sentinel.ingest.decode.sparkplug_nodes import SparkplugMessages
from sentinel.ingest.mqtt.subscriber import Session
from sentinel.ingest.settings import IngestSettings
from sentinel.notify.outbox import OutboxEntry
from sentinel.store import strict_msgpack
from sentinel.supervised.spec import DeclaredModels
from sentinel.visitors.commands import ForgetVisitor, MarkKnown
from sentinel.visitors.settings import VisitorSettings

_MOST_SHAPES = 1 << 21  # numbered at once; then the numbering starts again
_WORTH_COMPRESSING = 1 << 10  # bytes
_BUSY_BATCH = 32 << 10  # bytes. So large a batch waited for the daemon, which then has no time to compress it


class Configure(msgspec.Struct, array_like=True, tag="configure"):
    settings: DetectionSettings
    zone: str
    now: float


class ConfigureModels(msgspec.Struct, array_like=True, tag="models"):
    declared: DeclaredModels
    now: float


class ConfigureVisitors(msgspec.Struct, array_like=True, tag="visitors"):
    settings: VisitorSettings  # without the hash key


class Settled(msgspec.Struct, array_like=True, tag="settled"):
    """The broker has heard that every request so far was taken."""


class ConfigureSparkplug(msgspec.Struct, array_like=True, tag="ingest"):
    settings: IngestSettings


PlainEntry = (
    Requests
    | Settled
    | Renamings
    | SparkplugMessages
    | Command
    | Configure
    | ConfigureSparkplug
    | ConfigureModels
    | ConfigureVisitors
    | MarkKnown
    | ForgetVisitor
    | Session
    | OutboxEntry
)
Entry = Batch | Samples | PlainEntry


class _Numbered(msgspec.Struct, array_like=True, tag="numbered"):
    """A batch whose shapes are spelt out only the first time, since the names outweigh the values."""

    first: int  # the number of the first new shape
    new: list[Shape]
    numbers: list[int] | bytes  # for single samples the steps between them, as `<i4`: senders keep to an order
    batch: Batch | Samples  # without its shapes


class _Compressed(msgspec.Struct, array_like=True, tag="zstd"):
    record: bytes


_Record = _Compressed | _Numbered | PlainEntry


class EntryWriter:
    """Its records can be read from its first one on."""

    def __init__(self) -> None:
        self._numbers: dict[Shape, int] = {}
        self._renumbering = Renumbering()

    def encode(self, entry: Entry) -> bytes:
        if not isinstance(entry, Batch | Samples):
            return msgspec.msgpack.encode(entry)
        record = msgspec.msgpack.encode(self._number(entry))
        if len(record) < _WORTH_COMPRESSING or (isinstance(entry, Batch) and len(record) > _BUSY_BATCH):
            return record
        return msgspec.msgpack.encode(_Compressed(bytes(cramjam.zstd.compress(record, level=1))))

    def _number(self, batch: Batch | Samples) -> _Numbered:
        if len(self._numbers) > _MOST_SHAPES:
            self._numbers, self._renumbering = {}, Renumbering()
        first, new, rest = len(self._numbers), list[Shape](), msgspec.structs.replace(batch, shapes=[])
        if isinstance(batch, Batch):
            return _Numbered(first, new, self._look_up(batch.shapes, new), rest)
        numbers = self._renumbering.of(batch, lambda shapes: np.array(self._look_up(shapes, new), np.intp))
        steps = np.diff(numbers, prepend=0).astype("<i4").tobytes()
        return _Numbered(first, new, steps, msgspec.structs.replace(rest, picks=bytearray()))

    def _look_up(self, shapes: list[Shape], new: list[Shape]) -> list[int]:
        known = self._numbers
        try:
            return list(map(known.__getitem__, shapes))
        except KeyError:
            new += [shape for shape in dict.fromkeys(shapes) if shape not in known]
            known.update(zip(new, range(len(known), len(known) + len(new)), strict=True))
            return list(map(known.__getitem__, shapes))


class EntryReader:
    def __init__(self) -> None:
        self._shapes: list[Shape] = []

    def decode(self, record: bytes | memoryview) -> Entry:
        entry: _Record = strict_msgpack.decode(record, _Record)
        if isinstance(entry, _Compressed):
            return self.decode(bytes(cramjam.zstd.decompress(entry.record)))
        if not isinstance(entry, _Numbered):
            return entry
        if entry.first < len(self._shapes):  # a table that samples point into may only grow
            self._shapes = self._shapes[: entry.first]
        self._shapes += entry.new
        batch = entry.batch
        if isinstance(entry.numbers, list):
            batch.shapes = list(map(self._shapes.__getitem__, entry.numbers))
        elif entry.numbers and isinstance(batch, Samples):
            batch.shapes, batch.picks = (
                self._shapes,
                bytearray(np.frombuffer(entry.numbers, "<i4").cumsum(dtype=np.intp)),
            )
        return batch
