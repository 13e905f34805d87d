"""Sparkplug B's topics and payloads. What a payload means depends on a birth; `decode.sparkplug_nodes` keeps those."""

import math
import re
import struct
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import msgspec
from google.protobuf.message import DecodeError

from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.decode.topics import SPARKPLUG_ROOT
from sentinel.ingest.formats.limits import MAX_NAME_LENGTH, MAX_NESTING, MAX_READING_FIELDS, MAX_READINGS, check_count
from sentinel.ingest.formats.names import to_text
from sentinel.ingest.formats.protobuf import message_classes
from sentinel.ingest.formats.reading import Format, Keys, Subject

_MESSAGES = message_classes(
    {
        "Payload": "1 uint64 timestamp, 2 Metric[] metrics",
        "Metric": "1 bytes name, 2 uint64 alias, 3 uint64 timestamp, 4 uint32 datatype, 5 bool is_historical, "
        "7 bool is_null, 10 uint64 int_value, 11 uint64 long_value, 12 float float_value, 13 double double_value, "
        "14 bool boolean_value, 16 bytes bytes_value, 17 DataSet dataset_value, 18 Template template_value",
        "Template": "2 Metric[] metrics, 5 bool is_definition",
        "DataSet": "2 bytes[] columns, 3 uint32[] types, 4 Row[] rows",
        "Row": "1 Cell[] elements",
        "Cell": "1 uint64 int_value, 2 uint64 long_value, 3 float float_value, 4 double double_value, "
        "5 bool boolean_value, 6 bytes string_value",
    }
)
_TOPIC = re.compile(rf"{re.escape(SPARKPLUG_ROOT)}([^/]+)/([ND])(BIRTH|DATA|DEATH)/([^/]+)(?:/([^/]+))?")
_NOT_MEASURED = re.compile(r"bdSeq\Z|(?:Node|Device) Control/")


class DataType(IntEnum):
    STRING = 12
    DATE_TIME = 13
    BOOLEAN_ARRAY = 32


_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}  # by data type: they travel as unsigned numbers
_ARRAY_ITEMS = dict(enumerate("bhiqBHIQfd", 22))  # by data type, as `struct` spells them


class Address(NamedTuple):
    kind: str  # BIRTH, DATA or DEATH
    node: str  # with its group
    device: str  # empty for the node itself


class Birth(msgspec.Struct):
    """What a node or a device has declared. Its data may leave all of this out."""

    names: dict[int, str] = {}  # by alias
    types: dict[str, int] = {}  # by name, of the signed integers, times and arrays


class Value(NamedTuple):
    name: str
    number: float  # NaN for a null or a text
    time: int  # epoch milliseconds, or 0
    is_historical: bool


def address_of(topic: str) -> Address:
    found = _TOPIC.fullmatch(topic)
    if not found or (found[2] == "D") != bool(found[5]):
        raise RejectedError("malformed", "a Sparkplug topic is spBv1.0/GROUP/TYPE/NODE, and /DEVICE for a D type")
    return Address(found[3], f"{found[1]}/{found[4]}", found[5] or "")


def parse(payload: bytes) -> Any:
    try:
        message = _MESSAGES["Payload"].FromString(payload)
    except DecodeError:
        raise RejectedError("malformed", f"not Sparkplug B's protobuf: {to_text(payload[:40])!r}") from None
    check_count(len(message.metrics), MAX_READINGS, "metrics in a message")
    return message


def session_of(message: Any) -> int | None:
    """The number that a node's birth and its death have in common."""
    return next((metric.long_value or metric.int_value for metric in message.metrics if metric.name == b"bdSeq"), None)


class Metrics:
    """Walks through one message. A birth's declarations go into `birth`; data is read by them."""

    def __init__(self, birth: Birth, declares: bool) -> None:
        self._birth, self._declares = birth, declares
        self.unknown_aliases: list[int] = []

    def values(self, metrics: Iterable[Any], outer: Value, depth: int = 0) -> Iterator[Value]:
        """`outer` is the template that holds them, or a nameless one with the message's time."""
        if depth > MAX_NESTING:
            raise RejectedError("too_deep", f"templates nested over {MAX_NESTING} levels deep")
        for metric in metrics:
            name = self._name(metric, outer.name)
            if not name:
                continue
            kind = metric.datatype or self._birth.types.get(name, 0)
            if self._declares and (kind in _SIGNED_BITS or kind >= DataType.DATE_TIME):
                self._birth.types[name] = kind
            value = Value(name, math.nan, metric.timestamp or outer.time, metric.is_historical or outer.is_historical)
            if metric.is_null:
                yield value
            elif metric.HasField("template_value"):
                if not metric.template_value.is_definition:
                    yield from self.values(metric.template_value.metrics, value, depth + 1)
            elif metric.HasField("dataset_value"):
                yield from _cells(metric.dataset_value, value)
            elif metric.HasField("bytes_value"):
                items = enumerate(_array(metric.bytes_value, kind))
                yield from (value._replace(name=f"{name}/{at}", number=item) for at, item in items)
            elif kind != DataType.DATE_TIME:
                yield Value(name, _number(metric, kind), value.time, value.is_historical)

    def _name(self, metric: Any, folder: str) -> str:
        if not metric.name:
            if metric.HasField("alias") and metric.alias not in self._birth.names:
                self.unknown_aliases.append(metric.alias)
            return self._birth.names.get(metric.alias, "") if metric.HasField("alias") else ""
        # One that is cut is still too long, and is refused as such.
        name = (f"{folder}/" * bool(folder) + to_text(metric.name))[: MAX_NAME_LENGTH + 1]
        name = name.encode(errors="backslashreplace").decode()  # it is stored
        if self._declares and metric.HasField("alias"):
            self._birth.names[metric.alias] = name
        return name


def _number(holder: Any, kind: int) -> float:
    for field in ("double_value", "float_value", "boolean_value"):
        if holder.HasField(field):
            return float(getattr(holder, field))
    if not (holder.HasField("int_value") or holder.HasField("long_value")):
        return math.nan
    whole = holder.int_value or holder.long_value
    if bits := _SIGNED_BITS.get(kind):  # senders extend the sign to 32 or to 64 bits, or not at all
        half = 1 << (bits - 1)
        whole = (whole + half) % (2 * half) - half
    return float(whole)


def _array(data: bytes, kind: int) -> list[float]:
    """Little-endian items; or a count, and then a bit for each, from the highest."""
    if kind == DataType.BOOLEAN_ARRAY:
        count = min(int.from_bytes(data[:4], "little"), 8 * len(data[4:]))
        check_count(count, MAX_READING_FIELDS, "items in an array")
        return [float(data[4 + at // 8] >> (7 - at % 8) & 1) for at in range(count)]
    if not (item := _ARRAY_ITEMS.get(kind)):
        return []
    count = len(data) // struct.calcsize(f"<{item}")
    check_count(count, MAX_READING_FIELDS, "items in an array")
    return list(map(float, struct.unpack_from(f"<{count}{item}", data)))


def _cells(table: Any, whole: Value) -> Iterator[Value]:
    """Rows go by their times if they have any, and by their first text if that tells them apart; or are numbered."""
    columns = [(to_text(name[:MAX_NAME_LENGTH]), kind) for name, kind in zip(table.columns, table.types, strict=False)]
    check_count(len(table.rows) * len(columns), MAX_READINGS, "cells in a data set")
    rows = [row.elements for row in table.rows if len(row.elements) == len(columns)]
    kinds = [kind for _, kind in columns]
    times = [row[kinds.index(DataType.DATE_TIME)].long_value if DataType.DATE_TIME in kinds else 0 for row in rows]
    keys = [to_text(row[kinds.index(DataType.STRING)].string_value) if DataType.STRING in kinds else "" for row in rows]
    if len(set(zip(keys, times, strict=True))) < len(rows):
        keys = list(map(str, range(len(rows))))
    for time, key, row in sorted(zip(times, keys, rows, strict=True), key=lambda each: each[0]):
        for (column, kind), cell in zip(columns, row, strict=True):
            if kind < DataType.STRING:
                name = "/".join(filter(None, (whole.name, key[:MAX_NAME_LENGTH], column)))
                yield Value(name, _number(cell, kind), time or whole.time, whole.is_historical or bool(time))


def _identify(topic: str, head: None, keys: Keys) -> Subject:
    _, node, device = address_of(topic)
    unwanted = tuple((key, "part of the protocol") for key in keys if _NOT_MEASURED.match(key))
    return Subject(entity=f"{node}/{device}" if device else node, fields=keys, unwanted=unwanted, has_device_clock=True)


FORMAT = Format("sparkplug", _identify)
