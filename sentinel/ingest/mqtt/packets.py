"""Splits the bytes from a broker into messages and other packets.

paho reads a packet in three system calls, and under MQTT 5 builds a costly object of its properties. Messages are
nearly all of the traffic, so they are taken apart here, and only the rest goes to paho.
"""

from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.ingest.mqtt.messages import QOS, SPAN, Messages

LARGEST_PACKET = (1 << 28) + 4
_PUBLISH, _PUBACK = 3, 0x40
_HEADERS = 1 << 18  # room for a topic, which may be 64 KB long, and properties
_AT_ONCE = 2048  # messages
_UNFINISHED, _MALFORMED = -1, -2


class MalformedError(Exception):
    """What came is not MQTT."""


class Packets:
    """Of a message far over `max_bytes`, only enough is kept for the decoder to see that it is too large."""

    def __init__(self, mqtt5: bool, max_bytes: int) -> None:
        self.count = 0  # of the messages that are yet to be taken
        self.acknowledgements = array("I")  # a packet of four bytes for each message of QoS 1
        self.others: list[bytes] = []
        self.bytes_fed = 0  # since messages were last taken
        self._mqtt5, self._longest = mqtt5, max_bytes + _HEADERS
        self._data, self._spans = bytearray(), bytearray()
        self._at = 0  # where the next packet begins; past the data while the rest of a giant is skipped
        self._new_spans, self._new_acknowledgements = np.empty(_AT_ONCE, SPAN), np.empty((_AT_ONCE, 4), np.uint8)
        self.feed(b"")  # loads the kernel before a broker is kept waiting

    def take_messages(self) -> Messages:
        used = min(self._at, len(self._data))
        messages = Messages(bytes(memoryview(self._data)[:used]), np.frombuffer(self._spans, SPAN))
        self._data, self._spans = self._data[used:] if used else self._data, bytearray()
        self._at, self.count, self.bytes_fed = self._at - used, 0, 0
        return messages

    def feed(self, data: bytes) -> None:
        self.bytes_fed += len(data)
        skipped = min(max(self._at - len(self._data), 0), len(data))
        self._at -= skipped
        self._data += data[skipped:]
        spans, acknowledgements = self._new_spans, self._new_acknowledgements
        while True:
            self._at, count, owed, other = _split(
                np.frombuffer(self._data, np.uint8), self._at, self._mqtt5, self._longest, spans, acknowledgements
            )
            self.count += count
            self._spans += spans[:count].tobytes()
            self.acknowledgements.frombytes(acknowledgements[:owed].tobytes())
            if other == _MALFORMED:
                raise MalformedError
            if other >= 0:
                self.others.append(bytes(self._data[other : self._at]))
            elif count < _AT_ONCE:
                return


@kernel
def _split(
    data: NDArray[np.uint8], at: int, mqtt5: bool, longest: int, spans: NDArray[Any], acknowledgements: NDArray[Any]
) -> tuple[int, int, int, int]:
    """Takes whole packets, up to one that is no message. Gives where they end, how many spans and acknowledgements it
    has filled, and where that other packet begins."""
    count = owed = 0
    while count < len(spans):
        length, start = _variable_integer(data, at + 1)
        end = start + min(length, longest)
        if length < 0 or end > len(data):
            return at, count, owed, min(length, _UNFINISHED)
        flags = data[at]
        if flags >> 4 != _PUBLISH:
            return start + length, count, owed, at
        if length < 2:
            return at, count, owed, _MALFORMED
        topic_end = start + 2 + 256 * data[start] + data[start + 1]
        payload = topic_end + (2 if flags & QOS else 0)
        if mqtt5:
            properties, payload = _variable_integer(data, payload)
            payload += properties if properties >= 0 else length
        if payload > start + length:
            return at, count, owed, _MALFORMED
        span = spans[count]
        span.flags, span.topic, span.topic_end, span.end = flags, start + 2, topic_end, end
        # Properties may be so long that too little is left of a cut payload; then any bytes stand in for it.
        span.payload = payload if length <= longest else start
        if flags & QOS:
            acknowledgements[owed, 0], acknowledgements[owed, 1] = _PUBACK, 2
            acknowledgements[owed, 2], acknowledgements[owed, 3] = data[topic_end], data[topic_end + 1]
            owed += 1
        at, count = start + length, count + 1
    return at, count, owed, _UNFINISHED


@kernel
def _variable_integer(data: NDArray[Any], at: int) -> tuple[int, int]:
    """The number, or what is wrong with it, and where it ends."""
    number = shift = 0
    while shift < 28 and at < len(data):
        number += (data[at] & 127) << shift
        shift, at = shift + 7, at + 1
        if data[at - 1] < 128:
            return number, at
    return _MALFORMED if shift == 28 else _UNFINISHED, at
