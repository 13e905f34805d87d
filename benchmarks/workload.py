"""Noisy metrics with a daily pattern, at times that advance, and a way to publish them."""

import select

import msgspec
import numpy as np
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

WIDTH = 20  # fields in a reading
WARM = 110  # samples after which every series has a verdict
_START, _STEP = 1_767_571_200, 60
_DISTINCT_HOSTS = 100  # the others repeat their payloads, so that making them is not what takes the time


def times_of(first, count):
    return _START + _STEP * np.arange(first, first + count, dtype=np.float64)


def names_of(width):
    return tuple(f"field_{number}" for number in range(width))


def values_of(times, hosts, width=WIDTH):
    """By host, time and field. Half of the fields follow the host's own load, and a tenth have a heavy tail."""
    random = np.random.default_rng(int(times[0]))
    load = np.sin(2 * np.pi * times / 86_400) + 0.1 * random.standard_normal((hosts, len(times)))
    noise = random.standard_normal((hosts, len(times), width))
    noise[..., 9::10] = np.exp(noise[..., 9::10] / 2)
    return (50 + 10 * load[..., None] * (np.arange(width) % 2) + noise).round(3)


def messages_of(hosts, first, count, width=WIDTH, prefix="host"):
    """One for each of a range of hosts, holding `count` readings from sample number `first` on."""
    times, keys = times_of(first, count), ("time", *names_of(width))
    payloads = []
    for table in values_of(times, min(len(hosts), _DISTINCT_HOSTS), width).tolist():
        readings = [dict(zip(keys, (int(time), *row), strict=True)) for time, row in zip(times, table, strict=True)]
        payloads.append(msgspec.json.encode(readings if count > 1 else readings[0]))
    return [(f"metrics/{prefix}-{host}", payloads[host % len(payloads)]) for host in hosts]


def packets_of(messages):
    """MQTT 3.1.1 PUBLISH packets at QoS 0, since paho cannot publish as fast as Sentinel reads."""
    packets = bytearray()
    for topic, payload in messages:
        body = len(topic).to_bytes(2) + topic.encode() + (payload.encode() if isinstance(payload, str) else payload)
        packets.append(0x30)
        length = len(body)
        while length > 127:
            packets.append(0x80 | length & 127)
            length >>= 7
        packets.append(length)
        packets += body
    return packets


class Sender:
    """paho with no thread of its own, which is its fastest way to publish."""

    def __init__(self, port, username=None, password=None):
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.username_pw_set(username, password)
        self._client.max_inflight_messages_set(0)
        self._client.connect("127.0.0.1", port, keepalive=600)
        while not self._client.is_connected():
            self._client.loop()

    def send_packets(self, packets):
        connection = self._client.socket()
        connection.setblocking(True)
        connection.sendall(packets)
        connection.setblocking(False)

    def send(self, messages, qos=0):
        """Returns when all are written, and at QoS 1 acknowledged."""
        client = self._client
        for first in range(0, len(messages), 1000):
            if qos == 0:
                self.send_packets(packets_of(messages[first : first + 1000]))
                continue
            for topic, payload in messages[first : first + 1000]:
                last = client.publish(topic, payload, qos)
                while client.want_write():
                    select.select([], [client.socket()], [])
                    client.loop_write()
            while not last.is_published():
                client.loop()
