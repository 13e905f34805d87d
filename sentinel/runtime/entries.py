"""What the journal holds: all that changes the state, in the order in which it did."""

import itertools
from functools import partial

import cramjam
import msgspec
import numpy as np

from sentinel.common.renumbering import Integers, Renumbering
from sentinel.common.requests import Requests
from sentinel.common.samples import UNPICKED, Batch, Picked, Renamings, Samples, Shape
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
    numbers: list[int] | bytes  # the steps between them, as `<i4`, for senders keep to an order; a list in format 1
    batch: Batch | Samples  # without its shapes


class _Compressed(msgspec.Struct, array_like=True, tag="zstd"):
    record: bytes


_Record = _Compressed | _Numbered | PlainEntry


class EntryWriter:
    """Its records can be read from its first one on."""

    def __init__(self) -> None:
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._numbers: dict[Shape, int] = {}  # of the shapes that are in no table of a batch
        self._count, self._of_samples, self._of_batches = 0, Renumbering(), Renumbering()

    def encode(self, entry: Entry) -> bytes:
        if not isinstance(entry, Batch | Samples):
            return msgspec.msgpack.encode(entry)
        record = msgspec.msgpack.encode(self._number(entry))
        if len(record) < _WORTH_COMPRESSING or (isinstance(entry, Batch) and len(record) > _BUSY_BATCH):
            return record
        return msgspec.msgpack.encode(_Compressed(bytes(cramjam.zstd.compress(record, level=1))))

    def _number(self, batch: Batch | Samples) -> _Numbered:
        if self._count > _MOST_SHAPES:
            self._start_afresh()
        first, new, rest = self._count, list[Shape](), msgspec.structs.replace(batch, shapes=[])

        def look_up(shapes: list[Shape], known: dict[Shape, int] = self._numbers) -> Integers:
            try:
                return np.fromiter(map(known.__getitem__, shapes), np.intp, len(shapes))
            except KeyError:
                unknown = [shape for shape in dict.fromkeys(shapes) if shape not in known]
                known.update(zip(unknown, itertools.count(first + len(new))))
                new.extend(unknown)
                return look_up(shapes, known)

        if isinstance(batch, Samples) and isinstance(rest, Samples):
            numbers, rest.picks = self._of_samples.of(batch, look_up), bytearray()
        else:
            shapes, numbers = Picked.of(batch.shapes), np.empty(len(batch.shapes), np.intp)
            places, unpicked = shapes.unpicked()
            numbers[places] = look_up(unpicked)
            if (is_picked := shapes.picks != UNPICKED).any():
                picks = shapes.picks[is_picked]
                numbers[is_picked] = self._of_batches.of_picks(shapes.table, picks, partial(look_up, known={}))
        self._count += len(new)
        steps = numbers.astype("<i4")
        steps[1:] -= numbers[:-1]
        return _Numbered(first, new, steps.tobytes(), rest)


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
        elif entry.numbers:
            picks = np.frombuffer(entry.numbers, "<i4").cumsum(dtype=np.intp)
            if isinstance(batch, Samples):
                batch.shapes, batch.picks = self._shapes, bytearray(picks)
            else:
                batch.shapes = Picked.out_of(self._shapes, picks)
        return batch
