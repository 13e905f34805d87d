"""the daemon as its fleet grows"""

import json
import threading
import time
from statistics import harmonic_mean

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from benchmarks.figure import Figure, at_most, times
from benchmarks.load import Load
from benchmarks.stopwatch import seconds
from benchmarks.subjects import RiverScript, Sentinel
from benchmarks.workload import WIDTH

_ROUNDS = 10  # of one series an entity, since the broker queues only a million messages
_MEMORY = at_most(4096)


def measure(quick):
    small, large = (8000, 40_000) if quick else (80_000, 1_000_000)
    points, sizes = 400_000 if quick else 6_000_000, f"{small:,} / {large:,} series"
    with RiverScript() as script:
        load = Load(script, 0)
        river_new = small / 8 / load.grow(small // 8, 1)
        river_bytes = script.added_memory() / load.series

    with Sentinel() as sentinel:
        load, speeds, memory, scrapes = Load(sentinel), {}, [], []
        first = load.speed(points)
        for series in (small, large):
            load.grow(series)
            memory.append(sentinel.added_memory() / series)
            scrapes.append(seconds(sentinel.daemon.get, "/metrics", repeats=3))
            speeds[series] = load.speed(points) if quick else _speed_between_checkpoints(load, points)
        measure = f"Points a CPU-second at {sizes}, checkpoints included, beside 1,000"
        yield Figure(measure, list(speeds.values()), first, times(0.6))
        yield Figure(f"Bytes a series at {sizes}, 20 an entity, beside the river script", memory, river_bytes, _MEMORY)
        yield Figure(f"Seconds a scrape at {sizes}", scrapes, goal=at_most(1))
        yield Figure(f"Seconds a scrape at {small:,}, beside a gauge for each series", scrapes[0], _gauge_scrape(small))
        yield Figure(f"Longest ms from publish to API during scrapes at {large:,}", _longest_delay(sentinel))
        yield Figure(f"Idle at {large:,}: percent of a core", sentinel.idle_percent(2 if quick else 5), goal=at_most(1))

    for width, most in ((2000, large), (1, large // 4)):
        with Sentinel() as sentinel:
            load = Load(sentinel, small, width)
            memory = [sentinel.added_memory() / small]
            speed = load.speed(points if width > 1 else _ROUNDS * small)
            # Warming them all would take minutes, and a series is as large on its first sample as when warm.
            new = (most - small) / load.grow(most, 1)
            memory.append(sentinel.added_memory() / most)
        measure = f"{width:,} series an entity: points a CPU-second at {small:,}, beside 20"
        yield Figure(measure, speed, speeds[small], times(0.1))
        yield Figure(f"The same: bytes a series at {small:,} / {most:,}", memory, goal=_MEMORY)
        yield Figure("The same: ever-new series a CPU-second, beside the river script", new, river_new)


def _speed_between_checkpoints(load, points):
    """From the end of one to the end of the next, so that exactly one is included."""
    for _ in range(2):
        written, speeds = load.subject.daemon.metric("sentinel_checkpoints_total"), []
        while load.subject.daemon.metric("sentinel_checkpoints_total") == written:
            speeds.append(load.speed(points))
    return harmonic_mean(speeds)


def _gauge_scrape(series):
    registry = CollectorRegistry()
    gauge = Gauge("score", "The score.", ["entity", "series"], registry=registry)
    for number in range(series):
        gauge.labels(f"host-{number // WIDTH}", f"field_{number % WIDTH}").set(number / 7)
    return seconds(generate_latest, registry)


def _longest_delay(sentinel):
    def publish_and_see(value):
        sentinel.sender.send([("metrics/host-0", json.dumps({"probe": value}))])
        while json.loads(sentinel.daemon.get("/api/entity?entity=host-0"))["series"][-1]["value"] != value:
            time.sleep(0.002)

    scraper = threading.Thread(target=lambda: [sentinel.daemon.get("/metrics") for _ in range(5)])
    scraper.start()
    delays = []
    while scraper.is_alive() or not delays:
        delays.append(seconds(publish_and_see, -len(delays)))  # falling, so that it is not taken for a counter
    return 1000 * max(delays)
