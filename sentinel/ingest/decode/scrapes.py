"""Prometheus text and Graphite have a line for each value. Here an entity's lines of one time become one row.

A sender repeats all but the numbers. So a message is split at its spaces, and if its other words are those of an
earlier one, a plan says where each number goes, and no line is read.
"""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from sentinel.common.samples import NO_TIME, Shape
from sentinel.ingest.assembly.classic import is_bucket
from sentinel.ingest.decode.cache import BoundedCache
from sentinel.ingest.decode.layouts import Layouts
from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.decode.rows import Row, Rows, Target
from sentinel.ingest.decode.skeletons import Slots
from sentinel.ingest.decode.topics import Route
from sentinel.ingest.formats.identifiers import is_epoch
from sentinel.ingest.formats.reading import Lines, Reading, is_sample

_CACHE_BYTES = 192 << 20  # for about half a million lines
_PLAN_BYTES, _WORD_BYTES = 1000, 12
_decode_numbers = msgspec.json.Decoder(list[float]).decode
_Pick = Callable[[Sequence[Any]], Sequence[Any]]


class _Group(NamedTuple):
    """A row, by its places among a plan's numbers."""

    shape: Shape
    pack: Callable[..., bytes]
    values: slice
    times: slice | None


class _Plan(NamedTuple):
    pick_numbers: _Pick
    size: int
    groups: list[_Group]
    skipped: int  # values such as NaN, which count among the words
    doubtful: list[tuple[int, bool]]  # the numbers that are clocks if they look it, and whether each did


@dataclass
class _Gathered:
    shapes: list[Shape] = field(default_factory=list)
    values: list[bytes] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    time: float = NO_TIME


class Scrapes:
    def __init__(self, layouts: Layouts) -> None:
        self._layouts = layouts
        # Holds True under each topic, what picks the words under an outline, a plan under both and the words,
        # and the names and types that shapes share.
        self._cache = BoundedCache(_CACHE_BYTES)
        self.known = self._cache.entries

    def read(self, topic: str, payload: bytes, rows: Rows) -> bool:
        """Add the message's rows; or add nothing and return False, and `add` must take its lines."""
        words, plan = self._find_plan(topic, payload)
        if not plan:
            return False
        text = b",".join(plan.pick_numbers(words))
        try:
            numbers = _decode_numbers(b"[%s]" % text)
        except ValueError:
            return False
        if len(numbers) != plan.size or 0x0D in text or 0x09 in text:  # JSON allows a return or a tab anywhere
            return False
        if plan.doubtful and any(is_epoch(numbers[at]) != was for at, was in plan.doubtful):
            return False
        found: list[Row] = []
        for shape, pack, values, times in plan.groups:
            time = NO_TIME
            if times:
                each = numbers[times]
                if each.count(time := each[0]) < len(each):
                    return False
            found.append((shape, time, pack(*numbers[values])))
        if len(found) > 1 and len({(shape.entity, shape.labels, time) for shape, time, _ in found}) < len(found):
            return False  # two rows have come to the same time
        rows.packed += found
        if plan.skipped:
            rows.on_skip(topic, "not a number: value", plan.skipped)
        return True

    def one_row(self, topic: str, slots: Slots) -> tuple[Shape, list[int]] | None:
        """If the message is one row, and has a slot for each number: its shape, and each slot's `Target` or column."""
        words, plan = self._find_plan(topic, slots.payload)
        if not plan or len(plan.groups) != 1 or plan.skipped or plan.doubtful:
            return None
        [group], order = plan.groups, list(plan.pick_numbers(range(len(words))))
        targets = np.full(len(order), Target.NOWHERE.value)
        targets[group.values], targets[group.times or slice(0)] = range(len(group.shape.names)), Target.TIME
        by_word = dict(zip(order, targets.tolist(), strict=True))
        in_words = np.isin(np.frombuffer(slots.payload, np.uint8), list(b" \n")).cumsum()[slots.starts].tolist()
        if [word for word in in_words if word in by_word] != sorted(order):
            return None
        return group.shape, [by_word.get(word, Target.NAME) for word in in_words]

    def _find_plan(self, topic: str, payload: bytes) -> tuple[list[bytes], _Plan | None]:
        words, outline = _split(topic, payload)
        pick_words = self.known.get(outline)
        return words, pick_words and self.known.get((outline, pick_words, b" ".join(pick_words(words))))

    def add(self, topic: str, route: Route, payload: bytes, lines: Lines, rows: Rows) -> None:
        """As `Rows.add`, which names each line. A message with no fault in it leaves a plan."""
        start, ends = len(rows.packed), []
        has_value = [isinstance(line, tuple) and all(map(math.isfinite, line[2].values())) for line in lines]

        def noting_rows() -> Iterator[Reading | RejectedError]:
            for line in lines:
                yield line
                ends.append(len(rows.packed))

        try:
            rows.add(topic, route, noting_rows())
        finally:
            kept = [at for at, (before, end) in enumerate(zip([start, *ends], ends, strict=False)) if end > before]
            groups = _gather(zip(kept, rows.packed[start:], strict=False))
            shapes = [self._joined(group.shapes) for group in groups]
            rows.packed[start:] = [(shape, g.time, b"".join(g.values)) for shape, g in zip(shapes, groups, strict=True)]
        if not (route.rule and route.rule.time):
            self._plan(topic, payload, lines, has_value, list(zip(shapes, groups, strict=True)))

    def _joined(self, shapes: list[Shape]) -> Shape:
        if len(shapes) == 1:
            return shapes[0]
        names = tuple(shape.names[0] for shape in shapes)
        none = frozenset[str]()
        columns = names, none.union(*(one.counters for one in shapes)), none.union(*(one.gauges for one in shapes))
        names, counters, gauges = self._shared(columns, _PLAN_BYTES + 100 * len(names))
        has_buckets = any(map(is_bucket, names))
        units = tuple(unit for shape in shapes for unit in shape.units)
        return msgspec.structs.replace(
            shapes[0], names=names, counters=counters, gauges=gauges, has_buckets=has_buckets, units=units
        )

    def _plan(
        self, topic: str, payload: bytes, lines: Lines, has_value: list[bool], rows: list[tuple[Shape, _Gathered]]
    ) -> None:
        words, outline = _split(topic, payload)
        places = _places(payload, lines, has_value)
        if places is None:
            return
        order: list[int] = []
        groups = []
        for shape, group in rows:
            first, middle = len(order), len(order) + len(group.lines)
            order += [places[line][0] for line in group.lines]
            order += [at for line in group.lines for at in places[line][1:]]
            times = slice(middle, len(order)) if len(order) > middle else None
            groups.append(_Group(shape, struct.Struct(f"{len(group.lines)}d").pack, slice(first, middle), times))
        varying = {at for of_line in places for at in of_line}
        order += sorted(varying.difference(order))
        if not order:
            return
        pick_words = self._picker([at for at in range(len(words)) if at not in varying])
        text = b" ".join(pick_words(words))
        clocks = {places[at][0] for at, line in enumerate(lines) if has_value[at] and self._may_be_clock(topic, line)}
        doubtful = [(at, is_epoch(float(words[word]))) for at, word in enumerate(order) if word in clocks]
        plan = _Plan(self._picker(order), len(order), groups, has_value.count(False), doubtful)
        self._cache.put(topic, True, len(topic))
        self._cache.put(outline, pick_words, len(topic) + len(words[0]))
        self._cache.put((outline, pick_words, self._shared(text, len(text))), plan, _PLAN_BYTES * (1 + len(groups)))

    def _may_be_clock(self, topic: str, line: Reading | RejectedError) -> bool:
        if isinstance(line, RejectedError) or not line[2]:
            return False
        layout = self._layouts.cache.entries.get((topic, line[0], line[1], tuple(line[2])))
        return layout is None or bool(layout.columns.doubtful)

    def _picker(self, places: list[int]) -> _Pick:
        """Senders with the same lines share one, which then also stands for those places in a key."""
        key = "pick", tuple(places)
        if key not in self.known:
            pick = itemgetter(*places) if len(places) > 1 else itemgetter(slice(places[0], places[0] + 1))
            self._cache.put(key, pick, 4 * _WORD_BYTES * len(places))
        picker: _Pick = self.known[key]
        return picker

    def _shared(self, value: Any, size: int) -> Any:
        if (key := ("shared", value)) not in self.known:
            self._cache.put(key, value, size)
        return self.known[key]


def _split(topic: str, payload: bytes) -> tuple[list[bytes], tuple[str, bytes, int, int]]:
    """The words, of which a line's first begins with its newline; and what tells a topic's kinds of message apart."""
    if 0x0D in payload:
        payload = payload.replace(b"\r\n", b"\n")
    spaced = payload.replace(b"\n", b" \n")
    words = spaced.split(b" ")
    return words, (topic, words[0], len(words), len(spaced) - len(payload))


def _gather(rows: Iterator[tuple[int, Row]]) -> list[_Gathered]:
    """The values of each series stay in their order."""
    groups: list[_Gathered] = []
    open_at: dict[tuple[object, ...], int] = {}
    latest: dict[tuple[str, str], int] = {}
    for line, (shape, time, value) in rows:
        key, series = (shape.entity, shape.labels, None if math.isnan(time) else time), (shape.entity, shape.names[0])
        if open_at.get(key, -1) <= latest.get(series, -1):
            open_at[key] = len(groups)
            groups.append(_Gathered(time=time))
        latest[series] = open_at[key]
        group = groups[open_at[key]]
        group.shapes.append(shape)
        group.values.append(value)
        group.lines.append(line)
    return groups


def _places(payload: bytes, lines: Lines, has_value: list[bool]) -> list[list[int]] | None:
    """For each line, which words are its value and its time, as far as it has them. None if that is in doubt."""
    places, end = [], 0
    readings = zip(lines, has_value, strict=True)
    for line in payload.split(b"\n"):
        words = line.split(b" ")
        end += len(words)
        if is_sample(line):
            reading, is_number = next(readings, (None, False))
            if not isinstance(reading, tuple) or b"#" in words:  # an exemplar ends in numbers too
                return None
            _, _, fields, time = reading
            numbers = [*(fields.values() if is_number else ()), *(() if math.isnan(time) else (time,))]
            try:
                if len(words) <= len(numbers) or list(map(float, words[len(words) - len(numbers) :])) != numbers:
                    return None
            except ValueError:
                return None
            places.append(list(range(end - len(numbers), end)))
    return places
