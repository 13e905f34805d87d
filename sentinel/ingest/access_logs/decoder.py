"""Turns the MQTT messages on `visitors/SITE` into a batch of requests for each site."""

import logging
import re
from collections.abc import Iterable
from datetime import tzinfo

import msgspec

from sentinel.common.requests import TOPIC_PREFIX, Requests
from sentinel.common.throttle import Throttle
from sentinel.ingest.access_logs.files import NO_STATUS, lacks_statuses
from sentinel.ingest.access_logs.parser import AccessParser
from sentinel.ingest.access_logs.repeats import Repeats, Restored, receipt_for
from sentinel.ingest.decode.rejections import Rejections
from sentinel.ingest.formats.limits import MAX_READINGS
from sentinel.ingest.formats.names import valid_name
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.mqtt.stamps import Stamp, split_stamp
from sentinel.visitors.settings import VisitorSettings

log = logging.getLogger(__name__)

MAX_SITE_CHARS = 255

_ONE_DOCUMENT = re.compile(rb"\s*(?:\[\s*\{|\{\s*\n)")  # an array of events, or one event over several lines
_decode_events = msgspec.json.Decoder(list[msgspec.Raw]).decode


class AccessDecoder:
    def __init__(self, settings: VisitorSettings, zone: tzinfo, rejections: Rejections, max_bytes: int) -> None:
        self._parser = AccessParser(settings, zone)
        self._rejections = rejections
        self._max_bytes = max_bytes
        self._status_warnings = Throttle(86400.0)
        self._key = settings.hash_key or ""
        # After a reconnection, a broker sends again whatever it has no acknowledgement of, learned or not.
        self.repeats, self.restored = Repeats(), Restored()
        self.stamps: list[Stamp] = []  # of the latest call's messages, read or refused

    def decode(self, messages: Iterable[Message], arrived: float, catching_up: bool = False) -> list[Requests]:
        """Messages on other topics are passed over. Never raises: what is bad is counted, and the rest goes on."""
        # By topic and id. A stamped message stays by itself, since only the tracker knows whether it is new.
        groups: dict[tuple[str, str], list[tuple[bytes, bytes]]] = {}
        self.stamps = []
        for message in messages:
            if not message.topic.startswith(TOPIC_PREFIX):
                continue
            stamp, payload = split_stamp(message.payload)
            self.stamps += [stamp] if stamp else []
            if not self._is_acceptable(message):
                continue
            if stamp:
                groups[message.topic, stamp.id] = [(_as_lines(payload), b"")]
                continue
            lines, receipt = _as_lines(payload), receipt_for(message, self._key)
            is_repeat = (
                self.repeats.claim(message, receipt) if receipt else catching_up and self.restored.claim(message)
            )
            if is_repeat and self._is_timed(lines, arrived):
                self._rejections.count("repeated_requests", message.topic, "delivered again, and learned already")
            else:
                groups.setdefault((message.topic, ""), []).append((lines, receipt))
        batches = []
        for (topic, id), group in groups.items():
            site, (payloads, receipts) = valid_name(topic.removeprefix(TOPIC_PREFIX)), zip(*group, strict=True)
            requests, unreadable = self._parser.parse(site, b"\n".join(payloads), arrived)
            if unreadable:
                # Never the line itself, which would put an address in Sentinel's own log.
                detail = "neither a line of an access log nor a JSON event with a visitor"
                self._rejections.record("unreadable_request", topic, detail, len(unreadable))
            if requests:
                if lacks_statuses(requests) and self._status_warnings.allows():
                    log.warning("%.200r: %s", topic, NO_STATUS)
                requests.digests, requests.message_id = b"".join(receipts), bytes.fromhex(id)
                batches.append(requests)
        return batches

    def _is_timed(self, lines: bytes, arrived: float) -> bool:
        """Without times, the same text can well come again under an identifier that is used anew."""
        return bool((self._parser.parse("", lines, arrived)[0].columns["time"] != arrived).all())

    def _is_acceptable(self, message: Message) -> bool:
        topic, payload = message.topic, message.payload
        if message.retained:
            self._rejections.count("retained", topic, "a stored message, which says nothing of the present")
        elif not 0 < len(topic) - len(TOPIC_PREFIX) <= MAX_SITE_CHARS:
            self._rejections.record("name_too_long", topic, f"a site's name has 1 to {MAX_SITE_CHARS} characters")
        elif len(payload) > self._max_bytes:
            self._rejections.record("too_large", topic, f"over {self._max_bytes:,} bytes")
        elif max(payload.count(b"\n"), payload.count(b"\r"), payload.count(b"{") // 8) > MAX_READINGS:
            self._rejections.record("too_large", topic, f"over {MAX_READINGS:,} lines or events")
        else:
            return True
        return False


def _as_lines(payload: bytes) -> bytes:
    if not _ONE_DOCUMENT.match(payload):
        return payload
    try:
        events = _decode_events(payload if payload.lstrip().startswith(b"[") else b"[%b]" % payload)
    except (ValueError, RecursionError):
        return payload
    return b"\n".join(bytes(event).translate(None, b"\r\n") for event in events[: 8 * MAX_READINGS])
