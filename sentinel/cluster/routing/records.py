"""What a partition's log holds."""

import itertools
from collections.abc import Sequence

import msgspec

from sentinel.cluster.keyring import Sealed
from sentinel.cluster.partitions.grouping import IncidentUpdate
from sentinel.common.annotations import Annotate
from sentinel.common.requests import Requests
from sentinel.common.samples import Batch, Labels, Renamings, Samples, Shape
from sentinel.ingest.decode.dispatch import Decoded
from sentinel.ingest.decode.sparkplug_nodes import SparkplugMessages
from sentinel.runtime.entries import PlainEntry
from sentinel.store import strict_msgpack
from sentinel.store.frames import NewerError

FRAGMENT_BYTES = 500_000  # well within the broker's largest frame

Routed = Decoded | Sealed  # requests are sealed, but for those that version 0.1 wrote
Ordered = PlainEntry | IncidentUpdate
_Columns = tuple[tuple[str, ...], frozenset[str], frozenset[str]]  # a shape's names, counters and gauges


class DataRecord(msgspec.Struct, array_like=True, tag="share"):
    """What one span of an inlet holds for this partition. An empty one still says that the inlet has come this far."""

    inlet: int  # for its visitors' streams, plus the number of inlets
    end: int  # the inlet's offset after the span
    time: float  # when the broker took the span's last message
    missing: int  # messages that the inlet's retention deleted before the span
    writer: int  # tells apart the fragments of two owners of the inlet
    fragment: int
    fragments: int
    body: bytes  # when joined, what `pack` makes
    visitors_until: float | None = None  # how far the inlet's visitors' streams have been passed on
    needs_key: bool = False  # the body holds something sealed


class ControlRecord(msgspec.Struct, array_like=True, tag="order"):
    """Commands, settings, receipts or incidents. Whoever wrote it knows it again by its ticket."""

    ticket: int
    entries: bytes

    @classmethod
    def of(cls, ticket: int, entries: Sequence[Ordered]) -> "ControlRecord":
        return cls(ticket, msgspec.msgpack.encode(entries))

    def unpack(self) -> list[Ordered]:
        entries: list[Ordered] = strict_msgpack.decode(self.entries, list[Ordered])
        return entries


class _Samples(msgspec.Struct, array_like=True, tag="samples"):
    """A batch that names each set of series once. Unlike the journal's, it can be read without those before it."""

    columns: list[tuple[tuple[str, ...], frozenset[str]]]
    entities: list[str]  # of each distinct shape
    column_numbers: list[int]  # likewise
    shape_numbers: list[int]
    batch: Batch  # without its shapes
    gauges: list[frozenset[str]] = []  # for each of `columns`; empty in older records
    labels: dict[int, Labels] = {}  # of the distinct shapes that have any
    device_clocks: list[int] = []  # the distinct shapes that have one
    with_buckets: list[int] = []  # likewise
    units: dict[int, Labels] = {}  # of the distinct shapes that have any


Record = DataRecord | ControlRecord | Samples
encode = msgspec.msgpack.Encoder().encode
_decode_record = msgspec.msgpack.Decoder(Record).decode
_Packed = _Samples | Sealed | Requests | Renamings | SparkplugMessages | Annotate
_decode_body = msgspec.msgpack.Decoder(list[_Packed]).decode
_MOST_COLUMNS = 10_000
_known_columns: dict[_Columns, _Columns] = {}


def decode(message: bytes) -> Record:
    try:
        record: Record = _decode_record(message)
    except msgspec.ValidationError as error:
        raise NewerError(str(error)) from None
    return record


def pack(entries: list[Routed]) -> bytes:
    return encode([_number(entry) if isinstance(entry, Batch) else entry for entry in entries]) if entries else b""


def unpack(body: bytes) -> list[Routed]:
    try:
        entries = _decode_body(body) if body else []
    except msgspec.ValidationError as error:
        raise NewerError(str(error)) from None
    return [_name(entry) if isinstance(entry, _Samples) else entry for entry in entries]


def _number(batch: Batch) -> _Samples:
    columns: dict[_Columns, int] = {}
    distinct = dict(zip(dict.fromkeys(batch.shapes), itertools.count()))
    numbers = [columns.setdefault((shape.names, shape.counters, shape.gauges), len(columns)) for shape in distinct]
    entities, shapes = [shape.entity for shape in distinct], list(map(distinct.__getitem__, batch.shapes))
    named, gauges = [each[:2] for each in columns], [each[2] for each in columns]
    labels = {number: shape.labels for shape, number in distinct.items() if shape.labels}
    clocks = [number for shape, number in distinct.items() if shape.has_device_clock]
    with_buckets = [number for shape, number in distinct.items() if shape.has_buckets]
    units = {number: shape.units for shape, number in distinct.items() if shape.units}
    bare = msgspec.structs.replace(batch, shapes=[])
    return _Samples(named, entities, numbers, shapes, bare, gauges, labels, clocks, with_buckets, units)


def _name(samples: _Samples) -> Batch:
    # The engine keeps the shapes that it meets, so equal names had better be the same objects.
    if len(_known_columns) > _MOST_COLUMNS:
        _known_columns.clear()
    all_gauges = samples.gauges or [frozenset()] * len(samples.columns)
    whole = ((*named, gauges) for named, gauges in zip(samples.columns, all_gauges, strict=True))
    columns = [_known_columns.setdefault(each, each) for each in whole]
    pairs = zip(samples.entities, samples.column_numbers, strict=True)
    distinct = [Shape(entity, *columns[number]) for entity, number in pairs]
    for number, labels in samples.labels.items():
        distinct[number] = msgspec.structs.replace(distinct[number], labels=labels)
    for number in samples.device_clocks:
        distinct[number] = msgspec.structs.replace(distinct[number], has_device_clock=True)
    for number in samples.with_buckets:
        distinct[number] = msgspec.structs.replace(distinct[number], has_buckets=True)
    for number, units in samples.units.items():
        distinct[number] = msgspec.structs.replace(distinct[number], units=units)
    samples.batch.shapes = list(map(distinct.__getitem__, samples.shape_numbers))
    return samples.batch
