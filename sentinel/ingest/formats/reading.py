"""What every format produces.

A format works in two steps. Its `read` runs for each message and only takes the payload apart. Its `identify`
says whose values those are, and runs only the first time that a topic brings this head and these keys.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.decode.topic_rules import FormatName
from sentinel.ingest.formats.limits import MAX_READINGS, check_count
from sentinel.ingest.formats.names import Tags, to_text

Item = TypeVar("Item")
Keys = tuple[str, ...]

ALL_FIELDS = re.compile(".*", re.DOTALL)


class Types(NamedTuple):
    """What a format declares. Each pattern matches fields in full; a field that matches neither is guessed at."""

    counters: re.Pattern[str] | None = None
    gauges: re.Pattern[str] | None = None

    def of_field(self, field: str) -> "Types":
        """For a lone field that goes on under another name."""
        return Types(*(ALL_FIELDS if pattern and pattern.fullmatch(field) else None for pattern in self))


UNTYPED, ALL_COUNTERS, ALL_GAUGES = Types(), Types(counters=ALL_FIELDS), Types(gauges=ALL_FIELDS)


class Former(NamedTuple):
    """How version 0.1 named a reading, and so how stored series may still be named."""

    entity: str
    measurement: str
    fields: Keys  # one for each key, or none if nothing that was learned applies
    arrays: Keys = ()  # whose items it numbered


class Subject(msgspec.Struct, kw_only=True, gc=False):
    """Whose values a reading holds, before topic rules have their say."""

    entity: str
    fields: Keys  # one for each key
    measurement: str = ""
    tags: Tags = ()  # a tag whose value is the entity is left out of names
    types: Types = UNTYPED
    labels: Tags = ()  # known to describe the entity, whatever their keys
    unwanted: Tags = ()  # keys that are no series, each with the reason
    has_device_clock: bool = False
    former: Former | None = None
    unit: str = ""  # of all its fields: one of `quantities.DECLARABLE`


class Format(msgspec.Struct, frozen=True, eq=False):
    name: FormatName | Literal["sparkplug", "otlp"]
    identify: Callable[[str, Any, Keys], Subject]  # of a topic, a head and keys; may raise RejectedError


# The format, a head (all that names the values beside the topic and the keys), the values by key, which need
# not be numbers, and an epoch number in any unit or NO_TIME. A tuple, for there is one for every line.
Reading = tuple[Format, Hashable, dict[str, Any], float]
# A broken line or object takes its place among the readings, so that the others are not lost.
Readings = Iterable[Reading | RejectedError]


def read_each(read: Callable[[Item], Reading], items: list[Item]) -> Iterator[Reading | RejectedError]:
    check_count(len(items), MAX_READINGS, "readings in a message")
    for item in items:
        try:
            yield read(item)
        except RejectedError as error:
            yield error


class Lines(list[Reading | RejectedError]):
    """The readings of a message that has one, of at most one value, for each line that `is_sample`."""


def is_sample(line: bytes) -> bool:
    return line.lstrip()[:1] not in (b"", b"#")


def read_lines(read: Callable[[bytes], Reading], payload: bytes) -> Lines:
    return Lines(read_each(read, [line.strip() for line in payload.rstrip(b"\0").split(b"\n") if is_sample(line)]))


def broken(what: str, text: bytes) -> RejectedError:
    return RejectedError("malformed", f"{what}: {to_text(text[:80])!r}")


def first_tag(tags: Tags, *keys: str) -> str | None:
    """The value of the first of these keys that has one."""
    values = dict(tags)
    return next((values[key] for key in keys if values.get(key)), None)
