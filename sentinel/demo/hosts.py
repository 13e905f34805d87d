"""Simulated hosts. Each turns times into readings, and shows its faults the way a real one would."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import msgspec
import numpy as np

from sentinel.common.units import DAY, HOUR, MINUTE, WEEK
from sentinel.demo.incidents import Fault, Floats, Schedule

_MONDAY = 4 * DAY  # the first one of 1970
_READINGS_A_MESSAGE = 2000


def demand(times: Floats) -> Floats:
    """How busy the site is, around 1: highest in the afternoon, and lower at the weekend."""
    day = 2 * np.pi * (times - 14 * HOUR) / DAY
    from_mid_weekend = np.abs((times - _MONDAY - 6 * DAY + WEEK / 2) % WEEK - WEEK / 2)
    weekend = _ramp((DAY - from_mid_weekend) / (8 * HOUR) + 0.5)
    return (1 + 0.45 * np.cos(day) + 0.06 * np.cos(2 * day + 1)) * (1 - 0.2 * weekend)


def _ramp(share: Floats) -> Floats:
    """From 0 to 1 without a corner."""
    cosine: Floats = np.cos(np.pi * np.clip(share, 0, 1))
    return (1 - cosine) / 2


class Host(ABC):
    def __init__(self, name: str, schedule: Schedule, random: np.random.Generator) -> None:
        self.name, self._schedule, self._random = name, schedule, random
        self._size = random.uniform(0.8, 1.2)
        self._totals: dict[str, tuple[float, float]] = {}  # each counter's latest time and value

    @abstractmethod
    def readings(self, times: Floats) -> dict[str, Floats]:
        """Each series at these times, which go on from those of the previous call."""

    def messages(self, times: Floats) -> Iterator[tuple[str, bytes]]:
        columns = {"time": times} | self.readings(times)
        table = np.column_stack(list(columns.values()))[self._suffered(Fault.POWER_CUT, times) == 0]
        rows = [dict(zip(columns, row, strict=True)) for row in table.round(3).tolist()]
        for first in range(0, len(rows), _READINGS_A_MESSAGE):
            yield f"metrics/{self.name}", msgspec.json.encode(rows[first : first + _READINGS_A_MESSAGE])

    def _suffered(self, fault: Fault, times: Floats) -> Floats:
        return self._schedule.suffered(self.name, fault, times)

    def _has(self, fault: Fault, times: Floats) -> Floats:
        return np.sign(self._suffered(fault, times))

    def _noisy(self, level: Floats, deviation: float | Floats) -> Floats:
        return np.maximum(level + deviation * self._random.standard_normal(len(level)), 0)

    def _percent(self, level: Floats, deviation: float) -> Floats:
        return np.minimum(self._noisy(level, deviation), 100)

    def _counter(self, name: str, rates: Floats, times: Floats) -> dict[str, Floats]:
        since, total = self._totals.get(name, (times[0], 0.0))
        totals = total + np.cumsum(rates * np.diff(times, prepend=since))
        self._totals[name] = times[-1], totals[-1]
        return {name: totals.round()}


class WebServer(Host):
    def readings(self, times: Floats) -> dict[str, Floats]:
        usual = 200 * self._size * demand(times) * (1 - 0.9 * self._has(Fault.LOST_TRAFFIC, times))
        requests = self._noisy(usual, 8)
        runaway = self._has(Fault.RUNAWAY_PROCESS, times)
        return {
            "requests_per_second": requests,
            "cpu_percent": self._percent(4 + 0.11 * requests + 55 * runaway, 0.7),
            "latency_ms": self._noisy(42 + 0.03 * requests + 8 * runaway, 2),
            "errors_percent": self._percent(0.5 + 20 * self._has(Fault.BAD_RELEASE, times), 0.1),
            "memory_used_percent": self._percent(40 * self._size + 0.01 * requests, 0.4),
            **self._counter("sent_bytes_total", self._noisy(24_000 * requests, 100_000), times),
        }


class Database(Host):
    def readings(self, times: Floats) -> dict[str, Floats]:
        queries = self._noisy(1500 * self._size * demand(times), 50)
        crawling = self._has(Fault.LOST_INDEX, times)
        days_of_growth = (times - self._schedule.start + 30 * DAY) % (60 * DAY) / DAY
        logged = self._suffered(Fault.RUNAWAY_LOG, times) / MINUTE
        return {
            "queries_per_second": queries,
            "cpu_percent": self._percent(6 + 0.015 * queries + 30 * crawling, 0.9),
            "query_time_ms": self._noisy(3 + 45 * crawling, 0.2 + 4 * crawling),
            "connections": self._noisy(20 + 0.03 * queries + 120 * crawling, 2).round(),
            "memory_used_percent": self._percent(np.full(len(times), 72.0), 0.3),
            "disk_used_percent": self._percent(30 * self._size + 0.8 * days_of_growth + 1.2 * logged, 0.03),
            **self._counter("commits_total", self._noisy(0.2 * queries, 6), times),
        }


class BatchWorker(Host):
    """Nearly idle, but for a job in the small hours."""

    def readings(self, times: Floats) -> dict[str, Floats]:
        from_mid_job = np.abs((times - 3 * HOUR + DAY / 2) % DAY - DAY / 2)
        working = _ramp((3 * HOUR - from_mid_job) / (2 * HOUR))
        leaked = np.minimum(0.4 * self._suffered(Fault.MEMORY_LEAK, times), 50)
        return {
            "records_per_second": self._noisy(100 + 800 * self._size * working, 20),
            "cpu_percent": self._percent(8 + 62 * self._size * working, 1.5),
            "memory_used_percent": self._percent(18 + 25 * working + leaked, 0.7),
            **self._counter("written_bytes_total", self._noisy(2e6 + 15e6 * working, 4e5), times),
        }
