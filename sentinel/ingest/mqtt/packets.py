"""Splits the bytes from a broker into messages and other packets.

paho reads a packet in three system calls, and under MQTT 5 builds a costly object of its properties. Messages are
nearly all of the traffic, so they are taken apart here, and only the rest goes to paho.
"""

from sentinel.ingest.mqtt.message import Message

LARGEST_PACKET = (1 << 28) + 4
_PUBLISH, _DUP, _QOS, _RETAIN = 3, 0b1000, 0b110, 1
_PUBACK = b"\x40\x02"
_HEADERS = 1 << 18  # room for a topic, which may be 64 KB long, and properties


class MalformedError(Exception):
    """What came is not MQTT."""


class Packets:
    """Of a message far over `max_bytes`, only enough is kept for the decoder to see that it is too large."""

    def __init__(self, mqtt5: bool, max_bytes: int) -> None:
        self.messages: list[Message] = []
        self.acknowledgements: list[bytes] = []  # a packet for each message of QoS 1
        self.others: list[bytes] = []
        self.bytes_fed = 0  # since messages were last taken
        self._mqtt5, self._longest = mqtt5, max_bytes + _HEADERS
        self._begun = bytearray()  # a packet that is not whole yet
        self._wanted = 0  # the length at which it will be
        self._to_skip = 0

    def take_messages(self) -> list[Message]:
        messages, self.messages, self.bytes_fed = self.messages, [], 0
        return messages

    def feed(self, data: bytes) -> None:
        self.bytes_fed += len(data)
        if self._to_skip:
            data, self._to_skip = data[self._to_skip :], max(0, self._to_skip - len(data))
        if self._begun:
            self._begun += data
            if len(self._begun) < self._wanted:
                return
            data = bytes(self._begun)
        used = self._split(data)
        self._begun = bytearray(data[used:])

    def _split(self, data: bytes) -> int:
        """Take the whole packets, and return where they end."""
        at, size, self._wanted = 0, len(data), 0
        mqtt5, longest, keep = self._mqtt5, self._longest, self.messages.append
        while at + 2 <= size:
            flags, length, start = data[at], data[at + 1], at + 2
            if length > 127:
                length, start = _variable_integer(data, at + 1)
                if length < 0:
                    break
            end = start + (length if length < longest else longest)
            if end > size:
                self._wanted = end - at
                break
            if flags >> 4 != _PUBLISH:
                self.others.append(data[at:end])
            elif length < 2:
                raise MalformedError
            else:
                body = topic_end = start + 2 + (data[start] << 8 | data[start + 1])
                if flags & _QOS:
                    body += 2
                if mqtt5:
                    if body < end and data[body]:
                        properties, body = _variable_integer(data, body)
                        body += properties if properties >= 0 else length
                    else:
                        body += 1
                if body > start + length:
                    raise MalformedError
                topic = data[start + 2 : topic_end].decode("utf-8", "backslashreplace")
                # Properties may be so long that too little is left of a cut payload; then any bytes stand in for it.
                payload = data[body:end] if length <= longest else data[start:end]
                packet_id = data[topic_end : topic_end + 2] if flags & _QOS else b""
                keep(Message(topic, payload, flags & _RETAIN == _RETAIN, packet_id, flags & _DUP == _DUP))
                if packet_id:
                    self.acknowledgements.append(_PUBACK + packet_id)
            at = start + length
        self._to_skip = max(self._to_skip, at - size)
        return at


def _variable_integer(data: bytes, at: int) -> tuple[int, int]:
    """The number and where it ends; -1 if the data ends first."""
    number = shift = 0
    for byte in data[at : at + 4]:
        number |= (byte & 127) << shift
        shift, at = shift + 7, at + 1
        if byte < 128:
            return number, at
    if shift == 28:
        raise MalformedError
    return -1, at
