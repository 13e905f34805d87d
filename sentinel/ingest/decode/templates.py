"""The short path, for a message that differs only in its values from one that its topic has brought before.

A template says which shape such a message has, and where each of its slots goes. It is made from what the general
path did with the first of them, so it knows no format. Whatever does not fit one is left to the general path.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sentinel.common.samples import UNPICKED, Picked, Shape
from sentinel.ingest.decode.cache import BoundedCache
from sentinel.ingest.decode.layouts import Columns, Layouts
from sentinel.ingest.decode.probe import Meaning, Pins, meaning_of, pins_of
from sentinel.ingest.decode.rows import RowArrays, Target
from sentinel.ingest.decode.scrapes import Scrapes
from sentinel.ingest.decode.skeletons import Scan, Slots
from sentinel.ingest.decode.template_table import OUTLINE, STEP, TEMPLATE, TemplateTable
from sentinel.ingest.decode.topics import Route
from sentinel.ingest.formats.identifiers import FIRST_EPOCH
from sentinel.ingest.formats.times import Clock
from sentinel.ingest.mqtt.messages import Messages

_LEAST_LEADING_TIME = 1e9  # only so many digits tell collectd's time from a time of day
_MOST_BYTES = 128 << 20  # about half a million topics; then it starts afresh
_TEMPLATE_BYTES, _PLAN_BYTES, _NAME_BYTES = 200, 500, 150
_MEANINGS_BYTES = 2 << 20
_MOST_ALIKE = 8  # templates for one shape of one topic, whose text may differ in every message

Step = tuple[float, float, int, bool]
OnSkip = Callable[[str, str, str, int, bytes], None]  # takes a reason, the topic, a detail, a count and the payload


class _Text(NamedTuple):
    """What compiled code cannot do for a template's messages. The fields are those of `Meaning`."""

    topic: str
    time_in_words: tuple[int, bool] | None
    skipped: tuple[str, int] | None


class _Candidate(NamedTuple):
    at: int  # among the skeletons
    topic: str
    route: Route
    pins: Pins
    scraped: tuple[Shape, list[int]] | None


class Templates:
    def __init__(self, layouts: Layouts, scrapes: Scrapes) -> None:
        self._layouts, self._scrapes = layouts, scrapes
        self._probed = BoundedCache(_MEANINGS_BYTES)
        self._clear()

    def _clear(self) -> None:
        self._table = TemplateTable()
        self._alike = bytearray(len(self._table.records))
        self._shapes: list[Shape] = []
        self._has_text, self._texts = bytearray(), dict[int, _Text]()  # by a shape's pick
        self._bytes = self._adopted_from = 0
        self._plans: dict[tuple[object, ...], int | None] = {}  # under their steps, and under what those were made from

    def read(
        self, messages: Messages, found: Scan, clock: Clock, on_skip: OnSkip
    ) -> tuple[RowArrays, NDArray[np.intp]]:
        """The rows of the messages that fit, and the places of the other messages."""
        if self._bytes > _MOST_BYTES:
            self._clear()
        self._adopted_from, is_left = len(self._shapes), np.ones(len(messages), np.bool_)
        sources, picks, widths, times, values = self._table.fill(found, is_left)
        origins = found.skeletons["message"][sources].astype(np.intp)
        if self._texts and len(rows := np.flatnonzero(np.frombuffer(self._has_text, np.bool_)[picks])):
            texts = list(map(self._texts.__getitem__, picks[rows].tolist()))
            if any(text.time_in_words for text in texts):
                read = _times_in_words(found, sources[rows], texts, clock, times[rows])
                if None in read:  # the general path counts those among the values
                    undated = origins[rows][[time is None for time in read]]
                    others = found.skeletons[~np.isin(found.skeletons["message"], undated)]
                    return self.read(messages, found._replace(skeletons=others), clock, on_skip)
                times[rows] = read
            _tell_of_skips(messages, origins[rows], texts, on_skip)
        return RowArrays(origins, Picked.out_of(self._shapes, picks), widths, times, values), np.flatnonzero(is_left)

    def learn(self, found: Scan, topics: Mapping[int, tuple[str, Route]]) -> list[str]:
        """From the messages at some places, once the general path has read them. It takes over their layouts.

        Returns the topics that have gained a template.
        """
        candidates = self._candidates(found, topics)
        is_new = self._table.lacks(np.array(list(candidates), np.uint64))
        new, taken, gainers, layouts = [], [], [], self._layouts.cache.entries
        for key, (at, topic, route, pins, scraped) in itertools.compress(candidates.items(), is_new):
            skeleton, meaning = found.skeletons[at], None
            plan: int | None
            if scraped:
                shape, plan = scraped[0], self._plan(_to(scraped[1]))
            else:
                meaning = self._meaning(found.slots_of(at), skeleton["hash"], pins, route)
                layout = meaning and layouts.get(name := (topic, meaning.kind, meaning.head, meaning.keys))
                if not (meaning and layout and layout.columns.is_sound):
                    continue
                shape, plan = layout.shape, self._plan_of_reading(meaning, layout.columns, route)
            if plan is None or not self._admit(topic, shape, meaning):
                continue
            new.append((key, len(self._shapes) - 1, plan))
            if pins:
                new.append((skeleton["key"], OUTLINE, self._outline(pins, int(skeleton["slots"]))))
            if scraped:
                self._bytes += int(skeleton["end"] - skeleton["start"])  # for its names
            else:
                taken.append(name)
                gainers.append(topic)
        for name in taken:
            layouts.pop(name, None)
        self._table.enter(np.array(new, TEMPLATE))
        if len(self._alike) < len(self._table.records):
            self._alike = bytearray(len(self._table.records))
        return gainers

    def with_picks(self, rows: RowArrays) -> RowArrays:
        """Rows of the general path, with the picks of the shapes that have just been learned."""
        new = dict(zip(map(id, self._shapes[self._adopted_from :]), itertools.count(self._adopted_from)))
        picks = np.array([new.get(id(shape), UNPICKED) for shape in rows.shapes], np.intp)
        return rows._replace(shapes=Picked(rows.shapes, self._shapes, picks))

    def _candidates(self, found: Scan, topics: Mapping[int, tuple[str, Route]]) -> dict[int, _Candidate]:
        """Under the keys that their templates would have."""
        candidates, places = {}, np.flatnonzero(np.isin(found.skeletons["message"], list(topics)))
        for at, (hashed, key, message, start, end, _, count, is_item) in zip(
            places.tolist(), found.skeletons[places].tolist(), strict=True
        ):
            topic, route = topics[message]
            pins: Pins | None
            if key in candidates or (is_item and not route.is_plain_own):
                continue
            if scraped := self._scrapes.one_row(topic, found.slots_of(at)) if topic in self._scrapes.known else None:
                pins = tuple(slot for slot, target in enumerate(scraped[1]) if target == Target.NAME)
            elif (route, hashed) in self._probed.entries:
                pins = self._probed.entries[route, hashed]
            else:
                pins = pins_of(found.slots_of(at), route)
                self._probed.put((route, hashed), pins, _PLAN_BYTES + end - start)
            if pins is not None:
                final = self._table.key_of(found, at, self._outline(pins, count)) if pins else key
                candidates[final] = _Candidate(at, topic, route, pins, scraped)
        return candidates

    def _meaning(self, slots: Slots, hashed: int, pins: Pins, route: Route) -> Meaning | None:
        name = (route, hashed, *map(slots.spelling, pins), pins)
        meaning: Meaning | None = self._probed.entries.get(name)
        if name not in self._probed.entries:
            meaning = meaning_of(slots, pins, route)
            self._probed.put(name, meaning, _PLAN_BYTES + 2 * len(slots.payload) + _NAME_BYTES * len(slots.values))
        return meaning

    def _admit(self, topic: str, shape: Shape, meaning: Meaning | None) -> bool:
        place = hash((topic, shape)) % len(self._alike)
        if self._alike[place] == _MOST_ALIKE:
            return False
        self._alike[place] += 1
        if meaning and (meaning.time_in_words or meaning.skipped):
            self._texts[len(self._shapes)] = _Text(topic, meaning.time_in_words, meaning.skipped)
            self._bytes += _PLAN_BYTES + len(topic)
        self._has_text.append(len(self._shapes) in self._texts)
        self._shapes.append(shape)
        self._bytes += _TEMPLATE_BYTES + len(shape.entity) + len(repr(shape.labels))
        return True

    def _plan_of_reading(self, meaning: Meaning, columns: Columns, route: Route) -> int | None:
        """None if some column has no slot."""
        may_be_item = route.is_plain_own and meaning.may_be_item
        name = (meaning.kind, meaning.roles, meaning.time, columns.pack, may_be_item)
        if name not in self._plans:
            kept = np.frombuffer(columns.pack(*range(len(columns.keys)))).astype(int).tolist()
            targets: dict[str | None, int] = {columns.keys[key]: column for column, key in enumerate(kept)}
            doubtful, earliest = (
                set(columns.doubtful),
                _LEAST_LEADING_TIME if meaning.kind.name == "collectd" else -math.inf,
            )
            steps = [
                (-math.inf, FIRST_EPOCH if key in doubtful else math.inf, targets.get(key, Target.NOWHERE), may_be_item)
                for key in meaning.roles
            ]
            if meaning.time is not None:
                steps[meaning.time] = earliest, math.inf, Target.TIME, may_be_item
            self._bytes += _PLAN_BYTES + sum(map(len, columns.keys + columns.outcomes)) + _NAME_BYTES * len(steps)
            self._plans[name] = self._plan(tuple(steps)) if targets.keys() <= set(meaning.roles) else None
        return self._plans[name]

    def _outline(self, pins: Pins, count: int) -> int:
        if (plan := self._plans.get((pins, count))) is None:
            targets = np.full(count, Target.NOWHERE.value)
            targets[list(pins)] = Target.NAME
            plan = self._plans[pins, count] = self._plan(_to(targets.tolist()))
        return plan

    def _plan(self, steps: tuple[Step, ...]) -> int:
        if (plan := self._plans.get(steps)) is None:
            plan = self._plans[steps] = self._table.add_plan(np.array(list(steps), STEP))
            self._bytes += _NAME_BYTES * len(steps)
        return plan


def _to(targets: Iterable[int]) -> tuple[Step, ...]:
    return tuple((-math.inf, math.inf, target, False) for target in targets)


def _times_in_words(
    found: Scan, sources: NDArray[np.intp], texts: list[_Text], clock: Clock, times: NDArray[np.float64]
) -> list[float | None]:
    """For each of these skeletons, or else what `times` has."""
    slots = found.skeletons["first"][sources] + [text.time_in_words[0] if text.time_in_words else 0 for text in texts]
    data, read = found.data.data, cache(clock.read)
    return [
        read(str(data[start:end], "ascii"), text.time_in_words[1]) if text.time_in_words else time
        for text, (start, end), time in zip(texts, found.bounds[slots].tolist(), times.tolist(), strict=True)
    ]


def _tell_of_skips(messages: Messages, places: NDArray[np.intp], texts: list[_Text], on_skip: OnSkip) -> None:
    payload, latest = b"", -1
    for (topic, _, skipped), (start, end) in zip(
        texts, messages.spans[["payload", "end"]][places].tolist(), strict=True
    ):
        if skipped:
            payload, latest = payload if start == latest else messages.data[start:end], start  # once for all its items
            on_skip("skipped_value", topic, *skipped, payload)
