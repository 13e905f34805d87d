"""What the journal holds: all that changes the state, in the order in which it did."""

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
    numbers: list[int]
    batch: Batch | Samples  # without its shapes


_Record = _Numbered | PlainEntry


class EntryWriter:
    """Its records can be read from its first one on."""

    def __init__(self) -> None:
        self._numbers: dict[Shape, int] = {}
        self._renumbering = Renumbering()

    def encode(self, entry: Entry) -> bytes:
        return msgspec.msgpack.encode(self._number(entry) if isinstance(entry, Batch | Samples) else entry)

    def _number(self, batch: Batch | Samples) -> _Numbered:
        if len(self._numbers) > _MOST_SHAPES:
            self._numbers, self._renumbering = {}, Renumbering()
        first, new, rest = len(self._numbers), list[Shape](), msgspec.structs.replace(batch, shapes=[])
        if isinstance(batch, Batch):
            return _Numbered(first, new, self._look_up(batch.shapes, new), rest)
        numbers = self._renumbering.of(batch, lambda shapes: np.array(self._look_up(shapes, new), np.intp))
        return _Numbered(first, new, numbers.tolist(), msgspec.structs.replace(rest, picks=bytearray()))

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
        if not isinstance(entry, _Numbered):
            return entry
        self._shapes[entry.first :] = entry.new
        entry.batch.shapes = list(map(self._shapes.__getitem__, entry.numbers))
        return entry.batch
