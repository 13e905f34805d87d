"""churning series, kills and broker restarts, with every point counted"""

import os
import random
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import psutil

from benchmarks.figure import Figure, Goal, at_most
from benchmarks.workload import WIDTH, messages_of
from sentinel.ingest.mqtt.publisher import Publisher
from sentinel.ingest.mqtt.settings import BrokerSettings
from tests.support.daemon import Daemon
from tests.support.programs import Mosquitto

STEADY, PASSING = 400, 100  # hosts; the passing ones get new names every few rounds
_ROUNDS_A_NAME = 10
_ROUND_SECONDS = 0.5


class Fleet(threading.Thread):
    """Publishes at QoS 1 until told to stop. A point counts as sent once the broker has acknowledged it."""

    def __init__(self, broker):
        super().__init__(daemon=True)
        self.points, self.stopping, self._settings = 0, threading.Event(), BrokerSettings(broker=broker.url)

    def run(self):
        with Publisher(self._settings, patience=None) as publisher:
            sample, due = 0, time.monotonic()
            while not self.stopping.wait(max(0, due - time.monotonic())):
                minute = sample / 32  # a series outlives three of its own intervals, so keep them short
                messages = messages_of(range(STEADY), minute, 1)
                messages += messages_of(range(PASSING), minute, 1, prefix=f"pod-{sample // _ROUNDS_A_NAME}")
                for topic, payload in messages:
                    publisher.send(topic, payload)
                publisher.flush()
                self.points += WIDTH * len(messages)
                sample, due = sample + 1, max(due + _ROUND_SECONDS, time.monotonic())


def disturb(daemon, broker, chance):
    if chance.random() < 0.35:
        broker.stop()
        time.sleep(chance.uniform(0, 2))
        broker.start()
        return "broker restart"
    daemon.process.kill()
    daemon.process.wait()
    time.sleep(chance.uniform(0, 2))
    daemon.start()
    return "kill"


def observe(daemon, folder):
    disk = sum(entry.stat().st_size for entry in os.scandir(folder) if entry.name != "checkpoint-draft")
    return psutil.Process(daemon.process.pid).memory_info().rss / 1e6, disk / 1e6, daemon.metric("sentinel_series")


def soak(daemon, broker, folder, seconds):
    """The last third is undisturbed, since a kill would hide a leak."""
    chance, faults, began, calm = random.Random(0), Counter(), time.monotonic(), []
    while (elapsed := time.monotonic() - began) < seconds:
        time.sleep(chance.uniform(0.5, 1.5) * min(20, seconds / 15))
        memory, disk, series = observe(daemon, folder)
        if elapsed < 2 * seconds / 3:
            faults[fault := disturb(daemon, broker, chance)] += 1
        else:
            calm.append((elapsed / 60, memory))
            fault = ""
        print(f"{elapsed:4.0f} s, {memory:.0f} MB, {disk:.0f} on disk, {series:,.0f} series {fault}", file=sys.stderr)
    yield Figure(f"Kills / broker restarts in {seconds // 60} minutes", [faults["kill"], faults["broker restart"]])
    slope = statistics.linear_regression(*zip(*calm[1:], strict=True)).slope
    yield Figure("Memory at the end: MB", calm[-1][1])
    yield Figure("Its growth in the undisturbed last third: MB a minute", slope, goal=at_most(1))


def learned_in_the_end(daemon):
    before, now = None, daemon.metric("sentinel_points_total")
    while now != before:
        time.sleep(5)
        before, now = now, daemon.metric("sentinel_points_total")
    return now


def measure(quick):
    seconds = 120 if quick else 900
    # Days are pressed into minutes, so that expiry and checkpoints come round many times.
    os.environ |= {"SENTINEL_DETECTION_EXPIRE_AFTER_SECONDS": "30", "SENTINEL_STATE_CHECKPOINT_SECONDS": "10"}
    with tempfile.TemporaryDirectory(prefix="sentinel-soak-") as scratch:
        folder = Path(scratch)
        with (
            Mosquitto.as_shipped(folder) as broker,
            Daemon(folder, "--broker", broker.url, "--state", folder / "state") as daemon,
        ):
            fleet = Fleet(broker)
            fleet.start()
            yield from soak(daemon, broker, folder / "state", seconds)
            fleet.stopping.set()
            fleet.join()
            learned = learned_in_the_end(daemon)
    yield Figure("Points sent / learned", [fleet.points, learned])
    yield Figure("Points lost or learned twice", abs(fleet.points - learned), goal=Goal("none", most=0))
