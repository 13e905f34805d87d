"""at half of each one's own full load, beside the river script"""

import json
import time

import numpy as np

from benchmarks.figure import Figure, at_most
from benchmarks.load import Load
from benchmarks.subjects import RiverScript, Sentinel
from benchmarks.workload import WARM, WIDTH, messages_of, packets_of, times_of
from tests.support.programs import wait_for


def measure(quick):
    probes, seconds = (100, 3) if quick else (300, 6)
    our_rate, ours = _delays(Sentinel, 100_000, probes, seconds)
    their_rate, theirs = _delays(RiverScript, 3000, probes, seconds)
    yield Figure("That load, as it was offered: messages a second", our_rate, their_rate)
    ours, theirs = (np.percentile(delays, [50, 99]) for delays in (ours, theirs))
    yield Figure("From publish to a visible alert: median / 99th percentile, ms", ours, theirs, at_most(100))


def _delays(kind, burst, probes, seconds):
    with kind() as subject:
        load = Load(subject)
        rate = _full_load(load, burst) / 2
        subject.sender.send(messages_of(range(probes), 0, 2 * WARM, width=1, prefix="probe"))
        subject.settle(load.points + probes * 2 * WARM)
        before, delays = load.points, []
        with load.steadily(rate, seconds) as publisher:
            began = time.monotonic()
            for probe in range(probes):
                time.sleep(max(0, began + 0.5 + probe * (seconds - 1) / probes - time.monotonic()))
                if publisher.is_alive():
                    delays.append(_probe(subject, f"probe-{probe}"))
        offered = (load.points - before) / WIDTH / (time.monotonic() - began)
        delays = [1000 * delay for delay in delays if delay is not None]
        subject.settle(load.points + probes * 2 * WARM + len(delays))
        return offered, delays


def _full_load(load, messages):
    """Messages a second by the clock, since the broker shares the machine and may be the slower of the two."""
    packets = packets_of(load.take(1, messages // len(load.hosts)))
    began = time.monotonic()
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
