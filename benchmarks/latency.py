"""From publishing an anomaly to seeing its alert, while each subject carries half of its own full load."""

import json
import multiprocessing
import time

import numpy as np

from benchmarks.end_to_end import HOSTS, Load
from benchmarks.figure import Figure
from benchmarks.subjects import RiverScript, Sentinel
from benchmarks.workload import WARM, WIDTH, Sender, messages_of, times_of
from tests.support.programs import wait_for

_BURSTS_A_SECOND = 200


def measure(quick):
    probes, seconds = (100, 4) if quick else (400, 8)
    our_rate, our_offer, ours = _delays(Sentinel, 100_000, probes, seconds)
    their_rate, their_offer, theirs = _delays(RiverScript, 8000, probes, seconds)
    yield Figure("Half of full load: messages a second", our_rate, their_rate)
    yield Figure("The same, as it was really offered", our_offer, their_offer)
    yield Figure("From publish to a visible alert: median ms", np.median(ours), np.median(theirs))
    yield Figure("The same, at the 99th percentile", np.percentile(ours, 99), np.percentile(theirs, 99), "under 100")


def _delays(kind, burst, probes, seconds):
    with kind() as subject:
        load = Load(subject)
        rate = _full_load(load, burst) / 2
        subject.sender.send(messages_of(range(probes), 0, 2 * WARM, width=1, prefix="probe"))
        subject.settle(load.points + probes * 2 * WARM)
        before, bursts = load.points, _bursts(load, rate, seconds)
        context = multiprocessing.get_context("fork")
        background = context.Process(target=_publish_steadily, args=(subject.broker.port, bursts, seconds), daemon=True)
        background.start()
        began, delays = time.monotonic() + 0.5, []
        for probe in range(probes):
            time.sleep(max(0, began + probe * (seconds - 1) / probes - time.monotonic()))
            if background.is_alive():
                delays.append(_probe(subject, f"probe-{probe}"))
        background.join()
        offered = (load.points - before) / WIDTH / (time.monotonic() - began + 0.5)
        delays = [1000 * delay for delay in delays if delay is not None]
        subject.settle(load.points + probes * 2 * WARM + len(delays))
        return rate, offered, delays


def _full_load(load, messages):
    """Messages a second by the clock, since the broker shares the machine and may be the slower of the two."""
    packets, began = b"".join(_bursts(load, messages, 1)), time.monotonic()
    load.subject.sender.send_packets(packets)
    wait_for(lambda: load.subject.points() == load.points)
    return messages / (time.monotonic() - began)


def _probe(subject, entity):
    """None for an entity that chance has made alert already."""
    if subject.has_alerted(entity):
        return None
    began = time.monotonic()
    subject.sender.send([(f"metrics/{entity}", json.dumps({"time": times_of(2 * WARM, 1)[0], "field_0": 5000}))])
    while not subject.has_alerted(entity):
        if time.monotonic() - began > 30:
            raise RuntimeError(f"{entity} raised no alert")
        time.sleep(0.004)
    return time.monotonic() - began


def _bursts(load, rate, seconds):
    """Ready-made packets, since paho cannot publish as fast as Sentinel reads."""
    rounds = max(1, round(rate / _BURSTS_A_SECOND / len(HOSTS)))
    count = int(rate * seconds / (rounds * len(HOSTS)))
    return [b"".join(_packet(*message) for message in load.take(1, rounds)) for _ in range(count)]


def _packet(topic, payload):
    """An MQTT 3.1.1 PUBLISH at QoS 0, for a body of 128 to 16,383 bytes."""
    body = len(topic).to_bytes(2) + topic.encode() + payload
    return bytes([0x30, 0x80 | len(body) % 128, len(body) // 128]) + body


def _publish_steadily(port, bursts, seconds):
    sender, began = Sender(port), time.monotonic()
    for number, burst in enumerate(bursts):
        time.sleep(max(0, began + number * seconds / len(bursts) - time.monotonic()))
        sender.send_packets(burst)
