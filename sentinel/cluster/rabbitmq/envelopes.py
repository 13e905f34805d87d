"""Takes MQTT messages out of the AMQP 1.0 envelopes in which RabbitMQ stores them."""

from rstream import amqp_decoder

from sentinel.cluster.rabbitmq.frames import Chunk
from sentinel.config import Settings
from sentinel.ingest.decode.cache import BoundedCache
from sentinel.ingest.formats.names import to_text
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.mqtt.routing_keys import UNWANTED, TopicCandidates, TopicResolver

_CACHE_BYTES = 48 << 20
_ANNOTATIONS, _DATA = 0x72, 0x75  # kinds of section
_SHORT, _LONG = (0xA0, 0xC0, 0xC1), (0xB0, 0xD0, 0xD1)  # values whose size takes one byte, and four
_NO_DATA = b"\x00Su\xa0\x00"
_BODY = b"\x00Su"
_NO_TOPIC = TopicCandidates(UNWANTED, UNWANTED, UNWANTED)


class Envelopes:
    def __init__(self, settings: Settings) -> None:
        self._resolver = TopicResolver(settings.ingest, settings.mqtt.topics)
        # By the annotations, which hold the routing key; and by all that precedes the body, if nothing else does.
        self._topics = BoundedCache(_CACHE_BYTES)

    def open(self, chunks: list[Chunk]) -> list[Message]:
        """An envelope that holds no MQTT message is passed over."""
        known, messages = self._topics.entries.get, []
        for chunk in chunks:
            for envelope in chunk.messages():
                head, _, body = envelope.partition(_BODY)
                if candidates := known(head):
                    payload = body[2:] if body[0] == _SHORT[0] else body[5:]
                else:
                    candidates, payload = self._open_with_care(envelope, head)
                if topic := candidates.of(payload):
                    messages.append(Message(topic, payload))
        return messages

    def _open_with_care(self, envelope: bytes, head: bytes) -> tuple[TopicCandidates, bytes]:
        try:
            annotations, payload = _sections(envelope)
        except IndexError:
            annotations = b""
        if not annotations:
            return _NO_TOPIC, b""
        candidates = self._topics.entries.get(annotations) or self._learn(annotations)
        if head.endswith(annotations):
            self._topics.put(head, candidates, len(head))
        return candidates, payload

    def _learn(self, annotations: bytes) -> TopicCandidates:
        found = amqp_decoder(annotations + _NO_DATA).message_annotations or {}
        key = to_text(found.get(b"x-routing-key", b""))
        candidates = self._resolver.candidates(key)
        self._topics.put(annotations, candidates, len(annotations) + 3 * len(key) + 250)
        return candidates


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
