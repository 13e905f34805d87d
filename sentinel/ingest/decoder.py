"""Turns MQTT messages into one batch of samples."""

from collections.abc import Iterable
from functools import partial
from zoneinfo import ZoneInfo

from sentinel.ingest.cache import BoundedCache
from sentinel.ingest.formats import limits
from sentinel.ingest.formats.detect import read_payload
from sentinel.ingest.layouts import Layouts
from sentinel.ingest.message import Message
from sentinel.ingest.own_payload import OwnPayload
from sentinel.ingest.rejections import RejectedError, Rejections
from sentinel.ingest.rows import Rows
from sentinel.ingest.settings import IngestSettings
from sentinel.ingest.survey import Survey
from sentinel.ingest.times import Clock
from sentinel.ingest.topics import IGNORED, OWN_OUTPUT, Family, Route, Router, family_of
from sentinel.samples import Batch

# Routine on a healthy broker: counted, but not worth a line in the log.
ROUTINE_REASONS = ("ignored", "retained", "skipped_value")
REASONS = (
    "malformed",
    "no_values",
    "too_large",
    "too_deep",
    "too_many_fields",
    "name_too_long",
    "rule_mismatch",
    *ROUTINE_REASONS,
)

_ROUTE_CACHE_BYTES = 16 << 20


class Decoder:
    """A message gives the same samples whatever came before it."""

    def __init__(self, settings: IngestSettings, zone: ZoneInfo, rejections: Rejections) -> None:
        self._max_bytes = settings.max_message_bytes
        self._zone = zone
        self._rejections = rejections
        self._router = Router(settings)
        self._routes = BoundedCache(_ROUTE_CACHE_BYTES)
        self._layouts = Layouts(settings)
        self._own = OwnPayload(self._layouts)

    def decode(self, messages: Iterable[Message], arrived: float, survey: Survey | None = None) -> Batch:
        """Never raises: a bad message is counted, and the others go on. A survey is told of each, which is slower."""

        def refuse(reason: str, topic: str, detail: str, count: int = 1) -> None:
            # Text among the values is routine too, except in Sentinel's own payload.
            if reason not in ROUTINE_REASONS or (reason == "skipped_value" and family_of(topic) is Family.OWN):
                self._rejections.record(reason, topic, detail, count)
            else:
                self._rejections.counts[reason] += count
            if survey:
                survey.refused(topic, reason, detail, count)

        clock = Clock(self._zone, arrived)
        rows = Rows(self._layouts, clock, partial(refuse, "skipped_value"), survey)
        routes, read_own = self._routes.entries, self._own.read
        small = min(self._max_bytes, limits.MAX_READINGS)  # too small to break any limit on a message
        for message in survey.counting(messages) if survey else messages:
            topic, payload = message.topic, message.payload
            route = routes.get(topic) or self._add_route(topic)
            try:
                if route is OWN_OUTPUT:
                    continue
                if route is IGNORED or message.retained or not 0 < len(payload) <= small:
                    self._check(message, route)
                if not (route.is_plain_own and survey is None and read_own(topic, payload, rows.packed)):
                    rows.add(topic, route, read_payload(payload, route, clock))
            except RejectedError as error:
                refuse(error.reason, topic, str(error))
        return rows.batch()

    def _add_route(self, topic: str) -> Route:
        route = self._router.route(topic)
        self._routes.put(topic, route, len(topic))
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
        # Separators are counted before anything is parsed, so that a refusal is quick.
        limits.check_count(payload.count(b","), limits.MAX_MESSAGE_FIELDS, "fields in a message")
        limits.check_count(payload.count(b"\n"), limits.MAX_MESSAGE_FIELDS, "lines in a message")
        limits.check_count(payload.count(b"["), limits.MAX_MESSAGE_FIELDS, "arrays in a message")
        limits.check_count(payload.count(b"{"), limits.MAX_MESSAGE_FIELDS, "objects in a message")
