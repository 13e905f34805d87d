"""Takes MQTT messages out of the AMQP 1.0 envelopes in which RabbitMQ stores them."""

from rstream import amqp_decoder

from sentinel.config import Settings
from sentinel.ingest.cache import BoundedCache
from sentinel.ingest.dotted import Restorer, Spellings
from sentinel.ingest.formats.names import to_text
from sentinel.ingest.message import Message
from sentinel.ingest.rules import filters_pattern

_CACHE_BYTES = 32 << 20
_ANNOTATIONS, _DATA = 0x72, 0x75  # kinds of section
_SHORT, _LONG = (0xA0, 0xC0, 0xC1), (0xB0, 0xD0, 0xD1)  # values whose size takes one byte, and four
_NO_DATA = b"\x00Su\xa0\x00"
_UNWANTED = ""


class Envelopes:
    def __init__(self, settings: Settings) -> None:
        self._restorer = Restorer(settings.ingest)
        self._wanted = filters_pattern(settings.mqtt.topics).fullmatch
        self._topics = BoundedCache(_CACHE_BYTES)  # by the annotations, which hold the routing key

    def open(self, envelopes: list[bytes]) -> list[Message]:
        """One that holds no MQTT message is passed over."""
        topics, messages = self._topics.entries, []
        for envelope in envelopes:
            try:
                annotations, payload = _sections(envelope)
            except IndexError:
                continue
            spellings: Spellings = topics.get(annotations) or self._learn(annotations)
            if topic := spellings.usual if payload[:1] in b"{[" else spellings.of(payload):
                messages.append(Message(topic, payload))
        return messages

    def _learn(self, annotations: bytes) -> Spellings:
        found = amqp_decoder(annotations + _NO_DATA).message_annotations or {}
        key = to_text(found.get(b"x-routing-key", b""))
        # A filter that was written for more levels than the layout has is served as it was written.
        fallback = slashed if self._wanted(slashed := key.replace(".", "/")) else _UNWANTED
        spellings = Spellings(*(topic if self._wanted(topic) else fallback for topic in self._restorer.spellings(key)))
        self._topics.put(annotations, spellings, len(annotations) + 3 * len(key) + 250)
        return spellings


def _sections(envelope: bytes) -> tuple[bytes, bytes]:
    """The whole section of annotations, and the body. A section is 00 53, its kind, and a value with its size."""
    annotations, at = b"", 0
    while True:
        kind, form = envelope[at + 2], envelope[at + 3]
        if form in _SHORT:
            start, end = at + 5, at + 5 + envelope[at + 4]
        elif form in _LONG:
            start, end = at + 8, at + 8 + int.from_bytes(envelope[at + 4 : at + 8])
        else:
            start = end = at + 4
        if kind == _DATA:
            return annotations, envelope[start:end]
        if kind == _ANNOTATIONS:
            annotations = envelope[at:end]
        at = end
