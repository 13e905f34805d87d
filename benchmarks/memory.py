"""Large fleets in the real daemon: memory, the time of a scrape, and what a scrape does to ingest."""

import json
import statistics
import threading
import time

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from benchmarks.figure import Figure
from benchmarks.subjects import RiverScript, Sentinel
from benchmarks.workload import WARM, WIDTH, messages_of

_POINTS_AT_ONCE, _MESSAGES_AT_ONCE = 20_000_000, 250_000  # that may wait in the broker
_GOAL = "4,096 or less"


class Fleet:
    """Grows inside a subject. Memory counts from when the subject was ready and empty."""

    def __init__(self, subject, width):
        self.subject, self.width, self.hosts, self.points = subject, width, 0, 0
        self._empty = subject.memory()

    def grow(self, series, samples):
        """Returns the CPU-seconds that each new series took, its samples included."""
        hosts = range(self.hosts, series // self.width)
        step, began = min(_POINTS_AT_ONCE // (samples * self.width), _MESSAGES_AT_ONCE), self.subject.cpu_seconds()
        for first in range(0, len(hosts), step):
            some = hosts[first : first + step]
            self.subject.sender.send(messages_of(some, 0, samples, self.width))
            self.points += len(some) * samples * self.width
            ended = self.subject.settle(self.points)
        self.hosts = hosts.stop
        return (ended - began) / (len(hosts) * self.width)

    def bytes_a_series(self):
        return (self.subject.memory() - self._empty) / (self.hosts * self.width)


def measure(quick):
    small, large = (8000, 40_000) if quick else (80_000, 1_000_000)
    with RiverScript() as script:
        fleet = Fleet(script, WIDTH)
        river_cost, river_bytes = fleet.grow(small, 1), fleet.bytes_a_series()
    # A million messages of history would take minutes, and a row is as large on its first sample as when warm.
    for width, later_samples in ((WIDTH, WARM), (1, 1)):
        with Sentinel() as sentinel:
            fleet = Fleet(sentinel, width)
            for series, samples in ((small, WARM), (large, later_samples)):
                cost = fleet.grow(series, samples)
                case = f"{series:,} series, {width} an entity, {'warm' if samples == WARM else f'{small:,} warm'}"
                scrape = statistics.median(_seconds(sentinel.daemon.get, "/metrics") for _ in range(3))
                is_small = series == small
                yield Figure(
                    f"Bytes a series: {case}", fleet.bytes_a_series(), river_bytes if is_small else None, _GOAL
                )
                yield Figure(f"Seconds a scrape: {case}", scrape, _gauge_scrape(small) if is_small else None, "under 1")
            yield Figure(f"Idle, percent of a core: {case}", sentinel.idle_percent(1 if quick else 6), goal="under 1")
            delay = _longest_delay_during_scrapes(sentinel)
            yield Figure(f"Longest ms from publish to API during scrapes: {case}", 1000 * delay)
    yield Figure("CPU-µs for a new one-series entity (baseline: a new series)", 1e6 * cost, 1e6 * river_cost)


def _seconds(work, *arguments):
    began = time.monotonic()
    work(*arguments)
    return time.monotonic() - began


def _gauge_scrape(series):
    """The baseline's scrape would be one prometheus-client gauge for each series."""
    registry = CollectorRegistry()
    gauge = Gauge("score", "The score.", ["entity", "series"], registry=registry)
    for number in range(series):
        gauge.labels(f"host-{number // WIDTH}", f"field_{number % WIDTH}").set(number / 7)
    return _seconds(generate_latest, registry)


def _longest_delay_during_scrapes(sentinel):
    def publish_and_see(value):
        sentinel.sender.send([("metrics/host-0", json.dumps({"probe": value}))])
        while json.loads(sentinel.daemon.get("/api/entity?entity=host-0"))["series"][-1]["value"] != value:
            time.sleep(0.002)

    scraper = threading.Thread(target=lambda: [sentinel.daemon.get("/metrics") for _ in range(5)])
    scraper.start()
    delays = []
    while scraper.is_alive() or not delays:
        delays.append(_seconds(publish_and_see, -len(delays)))  # falling, so that it is not taken for a counter
    return max(delays)
