"""Three weeks of a made-up shop's servers through `sentinel replay`: ordinary life, and failures planted in it."""

import datetime
import tempfile
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from evaluation.report import in_parallel
from sentinel.common.annotations import Annotate, Annotation
from sentinel.common.units import DAY, HOUR, MINUTE
from sentinel.config import Settings
from sentinel.engine.engine import Engine
from sentinel.engine.settings import DetectionSettings
from sentinel.ingest.tables.history import FileHistory
from sentinel.replay.run import Job, replay

START, DAYS = 1_772_409_600, 21  # a Monday
WEB = [f"web{number:02}" for number in range(1, 21)]
_LATE = 45 * MINUTE  # a page that comes later has not caught the failure


@dataclass
class Failure:
    name: str
    entities: str  # a pattern
    start: float
    end: float

    def explains(self, entity, time):
        return self.start <= time - START <= self.end + 15 * MINUTE and fnmatchcase(entity, self.entities)


class Shop:
    """Twenty web hosts of two sizes, six more in busy hours, and two databases."""

    def __init__(self, seed):
        self.random, self.t = np.random.default_rng(seed), np.arange(0, DAYS * DAY, MINUTE)
        self.failures, self.events, self.holiday = [], [], int(self.random.choice([9, 10, 11, 14, 18]))
        self.hosts, self.present = {}, {}
        self._build(fresh_names=seed % 2)
        self._live()
        self._fail()

    def during(self, start, seconds):
        return (self.t >= start) & (self.t < start + seconds)

    def _noise(self, share):
        return np.exp(share * self.random.standard_normal(len(self.t)))

    def _build(self, fresh_names):
        day, hours = self.t // DAY, np.arange(0, DAYS * DAY + HOUR, HOUR)
        load = 1 - 0.6 * np.cos(2 * np.pi * (self.t / DAY - 0.08))
        load *= np.where((day % 7 >= 5) | (day == self.holiday), self.random.uniform(0.4, 0.7), 1)
        load *= 1 + np.interp(self.t, hours, self.random.normal(0, 0.03, len(hours)))
        self.present = dict.fromkeys(WEB, self.t >= 0)
        for number in range(6):
            is_needed = np.convolve(load > 1.15 + 0.06 * number, np.ones(20), "full")[: len(load)] > 0
            names = [f"web{100 + 10 * one + number}" for one in range(DAYS)] if fresh_names else [f"web{21 + number}"]
            for one, name in enumerate(names):
                self.present[name] = is_needed & ((day == one) | (not fresh_names))
        share = load * len(WEB) / sum(self.present.values())
        for host in [*self.present, "web-canary"]:
            size = 2 if host in WEB[:6] else 1
            self.hosts[host] = {
                "rps": 400 * size * share * self._noise(0.05),
                "latency_ms": (70 + 20 * share) * self._noise(0.12),
                "errors_per_minute": self.random.poisson(0.4 * share).astype(float),
                "cpu_percent": 8 + 28 * share * self._noise(0.06),
                "memory_percent": self.random.uniform(50, 58) + 2 * share * self._noise(0.1),
            }
        for host in ("db1", "db2"):
            self.present[host] = self.t >= 0
            self.hosts[host] = {
                "disk_latency_ms": (2 + load) * self._noise(0.15),
                "connections": np.round(40 + 80 * load * self._noise(0.05)),
                "cpu_percent": 10 + 25 * load * self._noise(0.08),
                "disk_used_percent": 55 + 0.1 * self.t / DAY + 0.02 * self._noise(0.3),
            }

    def _scale(self, hosts, span, **factors):
        for host in hosts:
            for name, factor in factors.items():
                self.hosts[host][name] *= np.where(span, factor, 1)

    def _deploy(self, start, text):
        self.events.append(Annotation(START + start, "web*", text=text, seconds=len(WEB) * MINUTE))
        for turn, host in enumerate(WEB):
            self._scale([host], self.during(start + turn * MINUTE, 7 * MINUTE), latency_ms=2.5, cpu_percent=1.6)

    def _live(self):
        """What nobody wants a page for."""
        for day in (1, 3, 8, 10, 15, 17):
            self._deploy(day * DAY + self.random.uniform(10, 16) * HOUR, f"v{day}")
        backups = (self.t % (7 * DAY) >= 6 * DAY + 2 * HOUR) & (self.t % (7 * DAY) < 6 * DAY + 3.5 * HOUR)
        self._scale(["db2"], backups, disk_latency_ms=4, cpu_percent=3)
        reboot = self.random.uniform(4, 5) * DAY
        self.events.append(Annotation(START + reboot, "web05", "reboot"))
        self.present["web05"] = ~self.during(reboot, 7 * MINUTE)
        self._scale(["web05"], self.during(reboot, 12 * MINUTE), latency_ms=3, memory_percent=0.5)

    def _fail(self):
        days = iter(self.random.permutation(np.setdiff1d(range(7, DAYS), [8, 10, 15, 17])))

        def plant(name, entities, seconds):
            start = next(days) * DAY + self.random.uniform(5, 20) * HOUR
            self.failures.append(Failure(name, entities, start, start + seconds))
            return start, self.during(start, seconds)

        _, self.present["web-canary"] = plant("a bad canary", "web-canary", 2 * HOUR)
        self.hosts["web-canary"]["errors_per_minute"] += self.random.poisson(25, len(self.t))
        start, span = plant("a cascade", "*", 50 * MINUTE)
        self._scale(["db1"], span, disk_latency_ms=12)
        self._scale(["db1"], span & (self.t > start + 4 * MINUTE), connections=4)
        web = [host for host in self.hosts if host.startswith("web")]
        self._scale(web, span & (self.t > start + 9 * MINUTE), latency_ms=10, errors_per_minute=40)
        start, span = plant("a deploy that slows the site", "web*", 90 * MINUTE)
        self._deploy(start, "the slow one")
        self._scale(web, span, latency_ms=2.5)
        self.present["web12"] = ~plant("a host that dies", "web12", 3 * HOUR)[1]
        self._scale(web, plant("traffic that stops", "web*", 30 * MINUTE)[1], rps=0.02, cpu_percent=0.3)
        self._scale(["web17"], plant("a slow host", "web17", HOUR)[1], latency_ms=5)
        start, span = plant("a disk that fills", "db2", 3 * HOUR)
        self.hosts["db2"]["disk_used_percent"] += span * 14 * (self.t - start) / HOUR

    def write(self, path):
        tables = [
            pa.table({"time": START + self.t, "host": pa.repeat(host, len(self.t)), **series}).filter(
                self.present[host]
            )
            for host, series in self.hosts.items()
        ]
        pyarrow.csv.write_csv(pa.concat_tables(tables, promote_options="default").sort_by("time"), path)


def alerts_of(shop):
    holiday = datetime.datetime.fromtimestamp(START + shop.holiday * DAY, datetime.UTC).date()
    settings = Settings(detection=DetectionSettings(holidays=(str(holiday),)))
    engine = Engine(settings.detection)
    for event in shop.events:
        engine.apply(Annotate(event))
    with tempfile.TemporaryDirectory() as folder:
        shop.write(path := Path(folder, "shop.csv"))
        result = replay(Job(FileHistory(path, "shop"), settings, START + DAYS * DAY), engine=engine)
    return list(result.alerts[settings.detection.epsilon].values())


def judge(seed):
    """The number of pages, those that were not wanted, and the failures that were missed."""
    shop = Shop(seed)
    alerts = alerts_of(shop)
    pages = sorted((alert for alert in alerts if alert.paged_at is not None), key=lambda alert: alert.paged_at)
    missed, unwanted = list(shop.failures), []
    for page in pages:
        names = [page.entity, *(alert.entity for alert in alerts if alert.part_of == page.id)]
        # Only the first page for a failure is wanted.
        caught = [one for one in missed if any(one.explains(name, page.paged_at) for name in names)]
        if caught and page.paged_at - START - caught[0].start <= max(_LATE, (caught[0].end - caught[0].start) / 2):
            missed.remove(caught[0])
        else:
            unwanted.append(page)
    return len(pages), unwanted, missed


def report(seeds):
    results = in_parallel(judge, seeds)
    for seed, (pages, unwanted, missed) in zip(seeds, results, strict=True):
        print(f"seed {seed}: {pages - len(unwanted)} of {pages} pages wanted, {len(missed)} failures missed")
        for failure in missed:
            print(f"  missed on day {failure.start / DAY:.2f}: {failure.name}")
        for page in unwanted:
            print(f"  unwanted on day {(page.paged_at - START) / DAY:.2f}: {page.entity}: {page.summary}")
    pages, unwanted = sum(result[0] for result in results), sum(len(result[1]) for result in results)
    print(f"in all, {1 - unwanted / pages:.0%} of {pages} pages wanted")
