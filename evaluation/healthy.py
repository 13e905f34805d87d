"""How often healthy entities alert and page. Their generator is none of those that the verdict is trained on."""

from collections import Counter
from functools import partial

import numpy as np

from evaluation.report import in_parallel
from sentinel.common.samples import Batch, Shape
from sentinel.engine.engine import Engine
from sentinel.engine.settings import DetectionSettings

START, HOUR, DAY, WEEK = 1_700_000_000, 3600, 86_400, 604_800
EPSILONS = [10.0**-power for power in (2, 3, 4, 6, 9, 12)]


class HealthyHost:
    """Its series take turns at being seasonal, spiky, flat and counting; a host of one series is of any kind."""

    def __init__(self, width, step, seed, weekends=True):
        self.random = random = np.random.default_rng(seed)
        self.step, self.kinds = step, (np.arange(width) + seed) % 4
        self.shape = Shape(f"host{seed}", tuple(f"m{n}" for n in range(width)))
        self.level, self.swing = 10 ** random.uniform(0, 6, width), random.uniform(0.1, 0.7, width)
        self.noise, self.tail = random.uniform(0.01, 0.1, width), random.uniform(0.3, 1.0, width)
        self.rare = np.where(random.random(width) < 0.5, 0, random.uniform(0.001, 0.05, width))
        self.weekend, self.peak_at = max(random.uniform(0.4, 1), not weekends), random.random()
        self.totals = np.zeros(width)
        # A load that all seasonal series share, and that follows no clock.
        self.load = random.normal(0, 0.04, 400 * 24)
        self.start = START + random.integers(WEEK)

    def batch(self, first_row, rows):
        random, kinds = self.random, self.kinds
        times = self.start + self.step * np.arange(first_row, first_row + rows, dtype=float)
        load = 1 + np.interp((times - self.start) / HOUR, np.arange(len(self.load)), self.load)
        load *= np.where((times // DAY + 3) % 7 >= 5, self.weekend, 1)
        daily = 1 + self.swing * np.cos(2 * np.pi * (times / DAY - self.peak_at))[:, None]
        normal = random.standard_normal((rows, len(kinds)))
        values = self.level * (load[:, None] * daily + self.noise * normal)
        spiky, flat, counting = kinds == 1, kinds == 2, kinds == 3
        values[:, spiky] = self.level[spiky] * np.exp(self.tail[spiky] * normal[:, spiky])
        values[:, flat] = np.round(self.level[flat]) * (self.rare[flat] == 0)
        values[:, flat] += random.poisson(self.rare[flat], (rows, flat.sum()))
        values[:, counting] = self.totals[counting] + np.cumsum(np.maximum(values[:, counting], 0) * self.step, axis=0)
        self.totals = values[-1].copy()
        batch = Batch(2e9)
        batch.add_table(self.shape, times, values)
        return batch


def count_changes(host, days, epsilons, from_day=0):
    engines = [Engine(DetectionSettings(epsilon=epsilon)) for epsilon in epsilons]
    counts = [Counter() for _ in epsilons]
    rows, chunk = int(days * DAY / host.step), max(1, 500_000 // len(host.kinds))
    for first_row in range(0, rows, chunk):
        batch = host.batch(first_row, min(chunk, rows - first_row))
        for engine, count in zip(engines, counts, strict=True):
            events = engine.feed(batch).events
            count.update(event.change for event in events if event.alert.start >= host.start + from_day * DAY)
    return counts


def epsilons():
    print("| Series | Every | Judged entity-weeks | " + " | ".join(f"{epsilon:.0e}" for epsilon in EPSILONS) + " |")
    print("| ---: " * (3 + len(EPSILONS)) + "|")
    # Series, seconds between samples, hosts, days of learning, days in all.
    for width, step, hosts, learning, days in (
        (1, 1, 8, 14, 28),
        (1, 60, 64, 14, 70),
        (1, HOUR, 128, 14, 154),
        (500, 1, 1, 1.5, 4),
        (500, 60, 2, 14, 42),
        (500, HOUR, 8, 14, 154),
    ):
        fleet = [HealthyHost(width, step, seed, weekends=learning >= 14) for seed in range(hosts)]
        runs = in_parallel(partial(count_changes, days=days, epsilons=EPSILONS, from_day=learning), fleet)
        weeks = hosts * (days - learning) / 7
        rates = [sum(run[column]["opened"] for run in runs) / weeks for column in range(len(EPSILONS))]
        print(
            f"| {width} | {step} s | {weeks:,.1f} | " + " | ".join(f"{rate:.2g}" for rate in rates) + " |", flush=True
        )


def pages(hosts=8, days=90):
    for seed, count in enumerate(in_parallel(partial(_wide_host, days), range(hosts))):
        print(f"host {seed}: {count['escalated']} pages in {days} days, {7 * count['opened'] / days:.1f} alerts a week")


def _wide_host(days, seed):
    return count_changes(HealthyHost(300, 10, seed), days, [DetectionSettings().epsilon])[0]
