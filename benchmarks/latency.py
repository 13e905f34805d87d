"""From publishing an anomaly to seeing its alert, while each subject carries half of its own full load."""

import json
import multiprocessing
import time

import numpy as np

from benchmarks.end_to_end import HOSTS, Load
from benchmarks.figure import Figure
from benchmarks.subjects import RiverScript, Sentinel
from benchmarks.workload import WARM, WIDTH, Sender, messages_of, times_of

_BURSTS_A_SECOND = 200


def measure(quick):
    probes, seconds = (100, 4) if quick else (400, 12)
    our_rate, ours = _delays(Sentinel, 400_000, probes, seconds)
    their_rate, theirs = _delays(RiverScript, 50_000, probes, seconds)
    yield Figure("Half of full load: messages a second", our_rate, their_rate)
    yield Figure("From publish to a visible alert: median ms", np.median(ours), np.median(theirs))
    yield Figure("The same, at the 99th percentile", np.percentile(ours, 99), np.percentile(theirs, 99), "under 100")


def _delays(kind, points_for_full_load, probes, seconds):
    with kind() as subject:
        load = Load(subject)
        rate = load.speed(points_for_full_load) / WIDTH / 2
        subject.sender.send(messages_of(range(probes), 0, 2 * WARM, width=1, prefix="probe"))
        subject.settle(load.points + probes * 2 * WARM)
        messages = load.take(1, int(rate * seconds) // len(HOSTS))
        context = multiprocessing.get_context("fork")
        background = context.Process(target=_publish_steadily, args=(subject.broker.port, messages, rate), daemon=True)
        background.start()
        began, delays = time.monotonic() + 0.5, []
        for probe in range(probes):
            time.sleep(max(0, began + probe * (seconds - 1) / probes - time.monotonic()))
            if background.is_alive():
                delays.append(_probe(subject, f"probe-{probe}"))
        background.join()
        return len(messages) / (time.monotonic() - began + 0.5), 1000 * np.array([d for d in delays if d is not None])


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


def _publish_steadily(port, messages, rate):
    sender, began, burst = Sender(port), time.monotonic(), max(1, int(rate / _BURSTS_A_SECOND))
    for first in range(0, len(messages), burst):
        time.sleep(max(0, began + first / rate - time.monotonic()))
        sender.send(messages[first : first + burst])
