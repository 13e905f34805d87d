"""The short path, for a message that differs only in its numbers from one that its topic has brought before.

A template says which shape such a message has, and where each of its numbers goes. It is made from what the general
path did with the first of them, so it knows no format. Whatever does not fit one is left to the general path.
"""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.common.samples import NO_TIME, UNPICKED, Picked, Shape
from sentinel.ingest.decode.cache import BoundedCache
from sentinel.ingest.decode.layouts import Columns, Layouts
from sentinel.ingest.decode.probe import Meaning, meaning_of
from sentinel.ingest.decode.rows import RowArrays, Target
from sentinel.ingest.decode.scrapes import Scrapes
from sentinel.ingest.decode.skeletons import Scan
from sentinel.ingest.decode.topics import Route
from sentinel.ingest.formats.identifiers import FIRST_EPOCH
from sentinel.ingest.formats.times import Clock
from sentinel.ingest.mqtt.messages import Messages

# A hash table with open addressing. Topics that are read alike share a plan, which is a run of steps.
_TEMPLATE = np.dtype([("key", "u8"), ("shape", "i4"), ("plan", "i4")])
_STEP = np.dtype([("least", "f8"), ("below", "f8"), ("target", "i4"), ("may_be_item", "?")], align=True)
_LEAST_LEADING_TIME = 1e9  # only so many digits tell collectd's time from a time of day
_FIRST_SIZE, _FULLEST = 1 << 10, 0.7
_MOST_BYTES = 128 << 20  # about half a million topics; then it starts afresh
_TEMPLATE_BYTES, _PLAN_BYTES, _NAME_BYTES = 200, 500, 150
_MEANINGS_BYTES = 2 << 20
_MOST_ALIKE = 8  # templates for one shape of one topic, whose text may differ in every message


class Templates:
    def __init__(self, layouts: Layouts, scrapes: Scrapes) -> None:
        self._layouts, self._scrapes = layouts, scrapes
        self._meanings = BoundedCache(_MEANINGS_BYTES)
        self._clear()

    def _clear(self) -> None:
        self._table, self._alike = np.zeros(_FIRST_SIZE, _TEMPLATE), bytearray(_FIRST_SIZE)
        self._shapes: list[Shape] = []
        self._steps, self._bytes, self._adopted_from = bytearray(), 0, 0
        self._plans: dict[tuple[object, ...], int] = {}  # under their steps, and under what those were made from

    def read(self, found: Scan, messages: int) -> tuple[RowArrays, NDArray[np.intp]]:
        """The rows of the messages that fit, and the places of the other messages."""
        if self._bytes > _MOST_BYTES:
            self._clear()
        self._adopted_from = len(self._shapes)
        most, is_left = len(found.skeletons), np.ones(messages, np.bool_)
        origins, picks, widths = np.empty((3, most), np.intp)
        times, values, steps = np.empty(most), np.empty(len(found.numbers)), np.frombuffer(self._steps, _STEP)
        rows, filled = _fill(*found[:2], self._table, steps, is_left, origins, picks, widths, times, values)
        shapes = Picked.out_of(self._shapes, picks[:rows])
        return RowArrays(origins[:rows], shapes, widths[:rows], times[:rows], values[:filled]), np.flatnonzero(is_left)

    def learn(
        self, messages: Messages, found: Scan, topics: Mapping[int, tuple[str, Route]], clock: Clock
    ) -> list[str]:
        """From the messages at some places, once the general path has read them. It takes over their layouts.

        Returns the topics that have gained a template.
        """
        skeletons = found.skeletons[np.isin(found.skeletons["message"], list(topics))]
        skeletons = skeletons[np.unique(skeletons["key"], return_index=True)[1]]
        skeletons = skeletons[self._table["key"][self._slots(skeletons["key"])] == 0]
        new, taken, gainers, layouts = [], [], [], self._layouts.cache.entries
        for hashed, key, message, start, end, first, count, is_item in skeletons.tolist():
            topic, route = topics[message]
            if is_item and not route.is_plain_own:
                continue
            payload, starts = messages.data[start:end], found.starts[first : first + count] - start
            if topic in self._scrapes.known and (row := self._scrapes.one_row(topic, payload, starts)):
                if self._admit(topic, row[0]):
                    steps = tuple((-math.inf, math.inf, target, False) for target in row[1])
                    new.append((key, len(self._shapes) - 1, self._plan(steps)))
                    self._bytes += len(payload)  # for its names
                continue
            if (meaning := self._meanings.entries.get((route, hashed), False)) is False:
                meaning = meaning_of(payload, starts.tolist(), route, clock)
                self._meanings.put((route, hashed), meaning, _PLAN_BYTES + end - start + _NAME_BYTES * count)
            layout = meaning and layouts.get(name := (topic, meaning.kind, meaning.head, meaning.keys))
            if layout and layout.columns.is_sound and self._admit(topic, layout.shape):
                new.append((key, len(self._shapes) - 1, self._plan_of_reading(meaning, layout.columns, route)))
                taken.append(name)
                gainers.append(topic)
        for name in taken:
            layouts.pop(name, None)
        self._enter(np.array(new, _TEMPLATE))
        return gainers

    def with_picks(self, rows: RowArrays) -> RowArrays:
        """Rows of the general path, with the picks of the shapes that have just been learned."""
        new = dict(zip(map(id, self._shapes[self._adopted_from :]), itertools.count(self._adopted_from)))
        picks = np.array([new.get(id(shape), UNPICKED) for shape in rows.shapes], np.intp)
        return rows._replace(shapes=Picked(rows.shapes, self._shapes, picks))

    def _admit(self, topic: str, shape: Shape) -> bool:
        place = hash((topic, shape)) % len(self._alike)
        if self._alike[place] == _MOST_ALIKE:
            return False
        self._alike[place] += 1
        self._shapes.append(shape)
        self._bytes += _TEMPLATE_BYTES + len(shape.entity) + len(repr(shape.labels))
        return True

    def _plan_of_reading(self, meaning: Meaning, columns: Columns, route: Route) -> int:
        may_be_item = route.is_plain_own and meaning.kind.name == "json"
        name = (meaning.kind, meaning.roles, columns.pack, may_be_item)
        if name not in self._plans:
            kept = np.frombuffer(columns.pack(*range(len(columns.keys)))).astype(int).tolist()
            targets, doubtful = {columns.keys[key]: column for column, key in enumerate(kept)}, set(columns.doubtful)
            earliest = _LEAST_LEADING_TIME if meaning.kind.name == "collectd" else -math.inf
            steps = [
                (earliest, math.inf, Target.TIME, may_be_item)
                if key is None
                else (
                    -math.inf,
                    FIRST_EPOCH if key in doubtful else math.inf,
                    targets.get(key, Target.NOWHERE),
                    may_be_item,
                )
                for key in meaning.roles
            ]
            self._bytes += _PLAN_BYTES + sum(map(len, columns.keys + columns.outcomes)) + _NAME_BYTES * len(steps)
            self._plans[name] = self._plan(tuple(steps))
        return self._plans[name]

    def _plan(self, steps: tuple[tuple[float, float, int, bool], ...]) -> int:
        if steps not in self._plans:
            self._plans[steps] = len(self._steps) // _STEP.itemsize
            self._steps += np.array(list(steps), _STEP).tobytes()
            self._bytes += _NAME_BYTES * len(steps)
        return self._plans[steps]

    def _enter(self, new: NDArray[Any]) -> None:
        if len(self._shapes) > _FULLEST * len(self._table):
            size = 1 << int(len(self._shapes) / _FULLEST).bit_length()
            new = np.concatenate([self._table[self._table["key"] != 0], new])
            self._table, self._alike = np.zeros(size, _TEMPLATE), bytearray(size)
        while len(new):  # of those that want one slot, one gets it
            self._table[slots := self._slots(new["key"])] = new
            new = new[self._table["key"][slots] != new["key"]]

    def _slots(self, keys: NDArray[np.uint64]) -> NDArray[np.intp]:
        slots = np.empty(len(keys), np.intp)
        _find_all(self._table, keys.copy(), slots)
        return slots


@kernel
def _find(table: NDArray[Any], key: Any) -> Any:
    """The slot that has the key, or else the one that it would get."""
    # The keys of numbered topics rise in even steps, and would crowd together unless they were stirred.
    slot = np.int64((key ^ (key >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & (len(table) - 1)
    while table[slot].key != key and table[slot].key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def _find_all(table: NDArray[Any], keys: NDArray[Any], slots: NDArray[Any]) -> None:
    for at in range(len(keys)):
        slots[at] = _find(table, keys[at])


@kernel
def _fill(
    skeletons: NDArray[Any],
    numbers: NDArray[Any],
    table: NDArray[Any],
    steps: NDArray[Any],
    is_left: NDArray[Any],
    origins: NDArray[Any],
    picks: NDArray[Any],
    widths: NDArray[Any],
    times: NDArray[Any],
    values: NDArray[Any],
) -> tuple[int, int]:
    """Returns how many rows and values it has filled. A message gives all of its rows or none."""
    rows = filled = 0
    message, before = -1, (0, 0)
    for at in range(len(skeletons)):
        skeleton = skeletons[at]
        if skeleton.message != message:
            message, before = skeleton.message, (rows, filled)
        elif is_left[message]:
            continue
        template = table[_find(table, skeleton.key)]
        fits = template.key != 0 and (steps[template.plan].may_be_item or not skeleton.is_item)
        width, times[rows] = 0, NO_TIME
        for place in range(skeleton.numbers if fits else 0):
            step, number = steps[template.plan + place], numbers[skeleton.first + place]
            fits &= step.least <= number < step.below
            if step.target >= 0:
                values[filled + step.target] = number
                width += 1
            elif step.target == Target.TIME.value:
                fits &= math.isnan(times[rows]) or times[rows] == number  # each line of a scrape repeats it
                times[rows] = number
        origins[rows], picks[rows], widths[rows], is_left[message] = message, template.shape, width, not fits
        rows, filled = (rows + 1, filled + width) if fits else before
    return rows, filled
