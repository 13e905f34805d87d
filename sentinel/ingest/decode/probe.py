"""Finds out what a format's reader does with each slot of a skeleton, by giving it marks that can be told apart."""

import re
from collections.abc import Hashable
from math import isnan
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.decode.rows import drop_non_numbers
from sentinel.ingest.decode.skeletons import TEXT, Slots
from sentinel.ingest.decode.topics import Route
from sentinel.ingest.formats.detect import read_payload
from sentinel.ingest.formats.reading import Format, Keys, Lines
from sentinel.ingest.formats.times import TIME_KEYS, Clock

# A reader that takes any number for a name takes a whole one, and one that takes any text for a name takes a
# quantity's. The numbers are long enough to be collectd's times.
_FIRST_MARK, _TEXT_MARK = 2_000_000_000, b"%d_count"
_MARKS = re.compile(r"(?=(2000\d{6}))")
_IN_WORDS = -1.0  # stands for a time that was written in quotes
_DATED_ITEM = re.compile(rf"\.\d+\.(?:t|{'|'.join(TIME_KEYS)})$")  # how an array's items are named depends on these

Pins = tuple[int, ...]  # the slots that name something, so that each of their values needs a template of its own


class Meaning(NamedTuple):
    """The one reading that every payload gives which has this skeleton, and the same in its pinned slots."""

    kind: Format
    head: Hashable
    keys: Keys
    roles: tuple[str | None, ...]  # for each slot its key, if it is a value
    time: int | None  # the slot, if the time is a plain number
    time_in_words: tuple[int, bool] | None  # or else the slot, and `zone_known` for `Clock.read`
    skipped: tuple[str, int] | None  # a detail and a count, of the values that are no numbers
    may_be_item: bool  # as an item of an array, it gives the same and leaves the others alone


class _Trial(NamedTuple):
    kind: Format
    head: Hashable
    fields: dict[str, Any]  # those that are numbers
    time: float
    in_words: list[tuple[str, bool]]
    skipped: tuple[str, int] | None
    naming: set[int]  # the slots whose marks went into names
    may_be_item: bool


def pins_of(slots: Slots, route: Route) -> Pins | None:
    """None if the skeleton can have no template."""
    trial = _try(_marked(slots, ()), route)
    return trial and tuple(sorted(trial.naming.intersection(range(len(slots.values)))))


def meaning_of(slots: Slots, pins: Pins, route: Route) -> Meaning | None:
    """None unless the slots that are not pinned are values or the time, and decide nothing else."""
    trial, real = _try(_marked(slots, pins), route), _try(slots.payload, route)
    free: dict[float, int] = {_FIRST_MARK + slot: slot for slot in set(range(len(slots.values))).difference(pins)}
    if not (trial and real and trial.fields) or not trial.naming.isdisjoint(free.values()):
        return None
    roles = {free[value]: key for key, value in trial.fields.items() if value in free}
    time, time_in_words = free.get(trial.time), None
    if trial.time == _IN_WORDS and len(trial.in_words) == 1:
        [(written, zone_known)] = trial.in_words
        if not (mark := _MARKS.match(written)) or int(mark[1]) not in free:
            return None
        time_in_words = free[int(mark[1])], zone_known
    elif trial.in_words or (time is None and not isnan(trial.time)):
        return None
    if not all(slot in roles or slot == time or slots.is_quoted(slot) for slot in free.values()):
        return None  # another value might not be dropped
    is_same = (real.kind, real.head, tuple(real.fields)) == (trial.kind, trial.head, tuple(trial.fields))
    if not is_same or any(real.fields[key] != slots.values[slot] for slot, key in roles.items()):
        return None
    each = tuple(map(roles.get, range(len(slots.values))))
    return Meaning(
        trial.kind, trial.head, tuple(trial.fields), each, time, time_in_words, trial.skipped, trial.may_be_item
    )


def _marked(slots: Slots, pins: Pins) -> bytes:
    pieces, at = [], 0
    for slot in sorted(set(range(len(slots.values))).difference(pins)):
        spelling = _TEXT_MARK if slots.values[slot] == TEXT else b"%d"
        pieces += [slots.payload[at : slots.starts[slot]], spelling % (_FIRST_MARK + slot)]
        at = slots.ends[slot]
    return b"".join([*pieces, slots.payload[at:]])


def _try(payload: bytes, route: Route) -> _Trial | None:
    if route.rule and route.rule.time:
        return None
    clock = _NotingClock(ZoneInfo("UTC"), 0.0)
    clock.in_words = []
    try:
        read = read_payload(payload, route, clock, _refuse_id)
        readings = [] if isinstance(read, Lines) else list(read)
        if len(readings) != 1 or isinstance(readings[0], RejectedError):
            return None
        kind, head, fields, time = readings[0]
        if any(map(_DATED_ITEM.search, fields)):
            return None
        naming = {int(mark) - _FIRST_MARK for mark in _MARKS.findall(repr((head, *fields)))}
        may_be_item = kind.name == "json" and not any(key.partition(".")[0] == "bn" for key in fields)  # of SenML
        return _Trial(kind, head, fields, time, clock.in_words, drop_non_numbers(fields), naming, may_be_item)
    except RejectedError:
        return None


class _NotingClock(Clock):
    """A time in words means another thing at another moment, so it is read anew in each message."""

    in_words: list[tuple[str, bool]]

    def read(self, written: object, zone_known: bool = True) -> float | None:
        if not isinstance(written, str):
            return super().read(written, zone_known)
        self.in_words.append((written, zone_known))
        return _IN_WORDS


def _refuse_id(*_: object) -> bool:
    raise RejectedError("malformed", "an id must be judged in every message")
