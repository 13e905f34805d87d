import contextlib
import random
import tracemalloc

import pytest
from paho.mqtt.properties import VariableByteIntegers

from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.mqtt.packets import MalformedError, Packets

PINGRESP = b"\xd0\x00"


def head(topic, size, number=None, retained=False, properties=None):
    """Of a message whose payload has this size."""
    body = len(topic.encode()).to_bytes(2) + topic.encode() + (number.to_bytes(2) if number else b"")
    if properties is not None:
        body += VariableByteIntegers.encode(len(properties)) + properties
    return bytes([0x30 | 2 * bool(number) | retained]) + VariableByteIntegers.encode(len(body) + size) + body


@pytest.mark.parametrize("mqtt5", [False, True])
def test_packets_come_out_whole_however_the_bytes_arrive(mqtt5):
    chance, data, messages, numbers = random.Random(0), b"", [], []
    for number in range(1, 300):
        payload = chance.randbytes(chance.choice([0, 1, 120, 130, 17_000]))
        message, number = Message(f"é/{number}", payload, chance.random() < 0.5), chance.choice([None, number])
        properties = chance.randbytes(chance.choice([0, 5, 200])) if mqtt5 else None
        packet = bytearray(head(message.topic, len(payload), number, message.retained, properties))
        if number:
            message.packet_id, message.redelivered = number.to_bytes(2), chance.random() < 0.5
            packet[0] |= 8 * message.redelivered
        data += packet + payload + PINGRESP
        messages.append(message)
        numbers += [number] * bool(number)
    for largest in (3, 500, len(data)):
        packets, at = Packets(mqtt5, 20_000), 0
        while at < len(data):
            packets.feed(data[at : (at := at + chance.randint(1, largest))])
        assert list(packets.take_messages()) == messages
        assert packets.acknowledgements.tobytes() == b"".join(b"\x40\x02" + number.to_bytes(2) for number in numbers)
        assert packets.others == [PINGRESP] * len(messages)


@pytest.mark.parametrize("piece", [b"1" * 50_000, b"1" * 400_000], ids=len)
def test_a_giant_message_is_not_held_but_is_still_too_large(piece):
    packets = Packets(False, 1000)
    tracemalloc.start()
    packets.feed(head("giant", 200_000_000, number=1))
    for _ in range(200_000_000 // len(piece) - 1):
        packets.feed(piece)
    packets.feed(piece + head("next", 1) + b"2")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    giant, following = packets.take_messages()
    assert peak < 3_000_000
    assert (giant.topic, len(giant.payload) > 1000, len(packets.acknowledgements)) == ("giant", True, 1)
    assert following == Message("next", b"2")


def test_noise_is_malformed_at_worst():
    chance, outcomes = random.Random(0), set()
    for _ in range(20_000):
        packets = Packets(chance.random() < 0.5, 10)
        with contextlib.suppress(MalformedError):
            packets.feed(bytes(chance.choices([0, 0, 1, 2, 3, 5, 0x30, 0x32, 0x80, 0xFF], k=chance.randint(1, 12))))
            outcomes.add(bool(packets.take_messages()))
    assert outcomes == {False, True}
