"""Turns MQTT messages into one batch of samples."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from sentinel.common.annotations import Annotate
from sentinel.common.requests import TOPIC_PREFIX
from sentinel.common.samples import Batch, Renaming
from sentinel.ingest.decode import events
from sentinel.ingest.decode.cache import BoundedCache
from sentinel.ingest.decode.id_history import IdHistories
from sentinel.ingest.decode.layouts import Layouts
from sentinel.ingest.decode.rejections import ROUTINE_REASONS, RejectedError, Rejections
from sentinel.ingest.decode.rows import RowArrays, Rows
from sentinel.ingest.decode.scrapes import Scrapes
from sentinel.ingest.decode.skeletons import scan
from sentinel.ingest.decode.survey import Survey
from sentinel.ingest.decode.templates import Templates
from sentinel.ingest.decode.topic_rules import filters_pattern
from sentinel.ingest.decode.topics import IGNORED, OWN_OUTPUT, Family, Route, Router, is_fault
from sentinel.ingest.formats import limits
from sentinel.ingest.formats.detect import read_payload
from sentinel.ingest.formats.names import valid_name
from sentinel.ingest.formats.reading import Lines
from sentinel.ingest.formats.times import Clock
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.mqtt.messages import Messages
from sentinel.ingest.settings import IngestSettings

REASONS = (
    "malformed",
    "no_values",
    "too_large",
    "too_deep",
    "too_many_fields",
    "name_too_long",
    "rule_mismatch",
    "unknown_alias",
    *ROUTINE_REASONS,
)

_ROUTE_CACHE_BYTES = 16 << 20
_VISITORS = Route()
_SPARKPLUG = Family.SPARKPLUG


class Decoder:
    """A message gives the same samples whatever came before it, unless it has an id that `IdHistories` must judge."""

    def __init__(self, settings: IngestSettings, zone: ZoneInfo, rejections: Rejections) -> None:
        self._max_bytes = settings.max_message_bytes
        self._zone = zone
        self._rejections = rejections
        self._router = Router(settings)
        # In the default list, this filter only says that requests are no metrics.
        ignored = [pattern for pattern in settings.ignore_topics if pattern != f"{TOPIC_PREFIX}#"]
        self._ignored_sites = filters_pattern([*ignored, *settings.also_ignore_topics])
        self._routes = BoundedCache(_ROUTE_CACHE_BYTES)
        self._layouts = Layouts(settings, lambda renaming: self.renamings.append(renaming))
        self._ids = IdHistories()
        self._scrapes = Scrapes(self._layouts)
        self._templates = Templates(self._layouts, self._scrapes)
        # Good until the next call: the messages that are an access decoder's to read, and the first of each topic.
        self.of_visitors: list[Message] = []
        self.of_sparkplug: list[Message] = []  # they can be read only with the births before them
        self.newcomers: list[Message] = []
        self.renamings: list[Renaming] = []
        self.withdrawals: list[Renaming] = []  # of the series that have turned out to mix devices
        self.events: list[Annotate] = []

    def decode(self, messages: Sequence[Message], arrived: float, survey: Survey | None = None) -> Batch:
        """Never raises: a bad message is counted, and the others go on. A survey is told of each, which is slower."""

        def refuse(reason: str, topic: str, detail: str, count: int, payload: bytes) -> None:
            note = self._rejections.record if is_fault(reason, topic) else self._rejections.count
            note(reason, topic, detail, count, payload)
            if survey:
                survey.refused(topic, reason, detail, count, payload)

        clock = Clock(self._zone, arrived)
        if survey:
            places = np.arange(len(messages))
            return self._read(messages, places, clock, survey, refuse, self._ids.observe)[0].batch(arrived)
        packed = Messages.of(messages)
        found = scan(packed, self._max_bytes)
        usual, left = self._templates.read(packed, found, clock, refuse)
        others, newly_named = self._read(packed.at(left), left, clock, None, refuse, self._ids.observe)
        if newly_named:
            for topic in self._templates.learn(found, newly_named):
                self._routes.entries.pop(topic, None)
            others = self._templates.with_picks(others)
        return usual.merged(others).batch(arrived)

    def look_again(self, messages: Sequence[Message], arrived: float, survey: Survey) -> None:
        """Tell the survey what was understood of messages whose refusals have been counted already."""
        clock = Clock(self._zone, arrived)
        with self._routes.unchanged(), self._layouts.cache.unchanged():  # a topic with a template needs neither
            self._read(messages, np.arange(len(messages)), clock, survey, lambda *_: None, self._ids.recall)

    def _read(
        self,
        messages: Sequence[Message],
        places: NDArray[np.intp],
        clock: Clock,
        survey: Survey | None,
        refuse: Callable[..., None],
        judge_id: Callable[..., bool],
    ) -> tuple[RowArrays, dict[int, tuple[str, Route]]]:
        """The general path. With the rows come the topic and route of each message that may leave a template."""
        self.of_visitors, self.of_sparkplug, self.newcomers, self.renamings, self.events = [], [], [], [], []
        self.withdrawals, found = [], self._ids.found
        rows = Rows(self._layouts, clock, lambda *skipped: refuse("skipped_value", *skipped, payload), survey)
        routes, scraped, layouts = self._routes.entries, self._scrapes.known, self._layouts.cache
        newly_named, ends = {}, [0]
        small = min(self._max_bytes, limits.MAX_READINGS)  # too small to break any limit on a message
        for message, place in zip(survey.counting(messages) if survey else messages, places.tolist(), strict=True):
            topic, payload, named = message.topic, message.payload, layouts.bytes_written
            route = routes.get(topic) or self._add_route(message)
            try:
                if route is OWN_OUTPUT:
                    if topic == events.TOPIC:
                        self._read_event(message, route, clock.arrived, survey)
                    continue
                if route is IGNORED or message.retained or not 0 < len(payload) <= small:
                    self._check(message, route)
                if route.family is _SPARKPLUG:
                    self.of_sparkplug.append(message)
                    if survey:
                        survey.read_as(topic, "sparkplug")
                    continue
                if route is not _VISITORS:
                    if topic in scraped and survey is None and self._scrapes.read(topic, payload, rows):
                        continue
                    witness = partial(judge_id, topic) if route.senders else None
                    if isinstance(readings := read_payload(payload, route, clock, witness), Lines):
                        self._scrapes.add(topic, route, payload, readings, rows)
                    else:
                        rows.add(topic, route, readings)
                    if layouts.bytes_written > named or isinstance(readings, Lines):
                        newly_named[place] = topic, route
                    continue
                self.of_visitors.append(message)
                if survey:
                    survey.read_as(topic, "requests of visitors")
            except RejectedError as error:
                refuse(error.reason, topic, str(error), 1, b"" if route is _VISITORS else payload)  # those are personal
            finally:
                ends.append(len(rows.packed))
                if found:
                    self._withdraw(message, route, clock)
        return rows.arrays(places.repeat(np.diff(ends))), newly_named

    def _withdraw(self, message: Message, route: Route, clock: Clock) -> None:
        """What the message would have gone to until now gets no more samples, and must not be missed."""

        def series_by(judge_id: Callable[..., bool]) -> set[tuple[str, str]]:
            rows = Rows(self._layouts, clock, lambda *_: None, None)
            with suppress(RejectedError):
                rows.add(topic, route, read_payload(message.payload, route, clock, partial(judge_id, topic)))
            return {(shape.entity, name) for shape, _, _ in rows.packed for name in shape.names}

        topic = message.topic
        mixed = sorted(series_by(self._ids.recall_before) - series_by(self._ids.recall))
        self.withdrawals += [Renaming(entity, "", {name: ""}, is_withdrawal=True) for entity, name in mixed]
        self._ids.found.clear()

    def _read_event(self, message: Message, route: Route, arrived: float, survey: Survey | None) -> None:
        self._check(message, route)
        try:
            self.events.append(Annotate(events.read_event(message.payload, arrived)))
        except ValueError as error:
            raise RejectedError("malformed", f"not an event: {error}") from None
        if survey:
            survey.read_as(message.topic, "events")

    def _add_route(self, message: Message) -> Route:
        topic = message.topic
        route = self._router.route(topic)
        if topic.startswith(TOPIC_PREFIX) and route.rule is None and not self._ignored_sites.fullmatch(topic):
            route = _VISITORS
        if route is IGNORED:  # it may not always have been
            self.renamings.append(Renaming(valid_name(topic), "", {}))
        self._routes.put(topic, route, len(topic))
        self.newcomers.append(message)
        return route

    def _check(self, message: Message, route: Route) -> None:
        payload = message.payload
        if route is IGNORED:
            raise RejectedError("ignored", "the topic is in ignore_topics")
        if message.retained:
            raise RejectedError("retained", "a stored message, which says nothing of the present")
        if not payload:
            raise RejectedError("no_values", "an empty message")
        if len(payload) > self._max_bytes:
            raise RejectedError("too_large", f"over {self._max_bytes:,} bytes")
        if route is _VISITORS or route.family is _SPARKPLUG:
            return
        # Separators are counted before anything is parsed, so that a refusal is quick.
        limits.check_count(payload.count(b","), limits.MAX_MESSAGE_FIELDS, "fields in a message")
        limits.check_count(payload.count(b"\n"), limits.MAX_MESSAGE_FIELDS, "lines in a message")
        limits.check_count(payload.count(b"["), limits.MAX_MESSAGE_FIELDS, "arrays in a message")
        limits.check_count(payload.count(b"{"), limits.MAX_MESSAGE_FIELDS, "objects in a message")
