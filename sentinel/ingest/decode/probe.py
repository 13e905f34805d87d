"""Finds out what a format's reader does with each number of a skeleton, by giving it numbers that can be told apart."""

import re
from collections.abc import Hashable, Sequence
from math import isnan
from typing import NamedTuple

from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.decode.topics import Route
from sentinel.ingest.formats.detect import read_payload
from sentinel.ingest.formats.reading import Format, Keys, Lines
from sentinel.ingest.formats.times import TIME_KEYS, Clock

# Whole numbers, since a reader that takes any number for a name takes those; and long enough to be collectd's times.
_FIRST_MARK = 2_000_000_000
_NUMBER = re.compile(rb"[-+.\deE]+")
_TIME_KEY = re.compile(rb'"(?:%s)"\s*:' % "|".join(TIME_KEYS).encode())
_ARRAY_OF_OBJECTS = re.compile(rb"\[\s*\{")  # how its items are named depends on their values


class Meaning(NamedTuple):
    """The one reading that every payload with a skeleton gives."""

    kind: Format
    head: Hashable
    keys: Keys
    roles: tuple[str | None, ...]  # for each number its key, or None if it is the time


def meaning_of(payload: bytes, starts: Sequence[int], route: Route, clock: Clock) -> Meaning | None:
    """None unless the numbers that begin at `starts` are all of its values and its time, and decide nothing else."""
    if (route.rule and route.rule.time) or _ARRAY_OF_OBJECTS.search(payload):
        return None
    marks, pieces, at = range(_FIRST_MARK, _FIRST_MARK + len(starts)), [], 0
    for mark, start in zip(marks, starts, strict=True):
        pieces += [payload[at:start], b"%d" % mark]
        at = number.end() if (number := _NUMBER.match(payload, start)) else start
    try:
        read = read_payload(b"".join([*pieces, payload[at:]]), route, clock, _refuse_id)
        readings = [] if isinstance(read, Lines) else list(read)
    except RejectedError:
        return None
    if len(readings) != 1 or isinstance(readings[0], RejectedError):
        return None
    kind, head, fields, time = readings[0]
    roles: dict[float, str | None] = {value: key for key, value in fields.items() if type(value) in (int, float)}
    times = 0 if isnan(time) else 1
    roles |= {time: None} if times else {}
    if not fields or len(marks) != len(fields) + times or roles.keys() != set(marks):
        return None
    if len(_TIME_KEY.findall(payload)) > times:  # a time in words means another thing at another moment
        return None
    return Meaning(kind, head, tuple(fields), tuple(map(roles.__getitem__, marks)))


def _refuse_id(*_: object) -> bool:
    raise RejectedError("malformed", "an id must be judged in every message")
