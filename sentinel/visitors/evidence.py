"""What suspicious visitors asked for, and when. It is bounded, and has no part in a score."""

import heapq
from collections import Counter
from operator import itemgetter
from typing import TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from sentinel.common.records import Rows
from sentinel.common.requests import Requests

K = TypeVar("K")

MOST_TRAILS = 2000
MOST_STEPS = 60  # of a timeline
_MOST_PATHS, _MOST_AGENTS, _MOST_STATUSES = 40, 8, 16
_STEPS = (1, 5, 15, 60, 300, 900, 3600, 6 * 3600, 86400)  # seconds; each divides the next


class Trail(msgspec.Struct):
    """A visitor's requests since it became suspicious."""

    since: float
    score: float = 0.0
    last: float = 0.0
    requests: int = 0
    step: int = 1
    timeline: dict[int, int] = {}  # by the number of the step since the epoch
    paths: dict[bytes, int] = {}
    agents: dict[str, int] = {}
    statuses: dict[int, int] = {}

    def coarsen(self) -> None:
        while max(self.timeline) - min(self.timeline) >= MOST_STEPS:
            step, joined = next((one for one in _STEPS if one > self.step), 2 * self.step), Counter[int]()
            for number, count in self.timeline.items():
                joined[number * self.step // step] += count
            self.step, self.timeline = step, dict(joined)


class Evidence(msgspec.Struct):
    trails: dict[int, Trail] = {}  # by the visitor's row

    def note(self, requests: Requests, first: int, rows: NDArray[np.intp], outcomes: Rows) -> list[int]:
        """Take the suspicious ones among the requests from `first` on, and return their places."""
        chosen = np.flatnonzero(outcomes["suspicion"])
        places, columns = (first + chosen).tolist(), requests.columns[first + chosen]
        parts = rows[chosen], outcomes["time"][chosen], outcomes["suspicion"][chosen], columns["status"]
        for place, row, time, score, status, agent in zip(
            places, *map(np.ndarray.tolist, parts), columns["crawler"].tolist(), strict=True
        ):
            trail = self.trails.get(row) or self._begin(row, time)
            trail.score, trail.last, trail.requests = score, time, trail.requests + 1
            _count(trail.paths, requests.paths[place], _MOST_PATHS)
            _count(trail.agents, requests.agents[agent], _MOST_AGENTS)
            _count(trail.statuses, status, _MOST_STATUSES)
            number = int(time // trail.step)
            count = trail.timeline[number] = trail.timeline.get(number, 0) + 1
            if count == 1:
                trail.coarsen()
        return places

    def _begin(self, row: int, time: float) -> Trail:
        """At the limit, the unflagged make room first, and then those who were last seen longest ago."""
        trails = self.trails
        if len(trails) >= MOST_TRAILS:
            for idle in heapq.nsmallest(MOST_TRAILS // 8, trails, lambda at: (trails[at].score > 1, trails[at].last)):
                del trails[idle]
        trails[row] = Trail(time)
        return trails[row]


def most_common(counts: dict[K, int], limit: int) -> list[tuple[K, int]]:
    return sorted(counts.items(), key=itemgetter(1), reverse=True)[:limit]


def _count(counts: dict[K, int], key: K, most: int) -> None:
    """When there are too many, the rarer half goes. So a count may be too low, and is never too high."""
    if key not in counts and len(counts) >= most:
        kept = most_common(counts, most // 2)
        counts.clear()
        counts.update(kept)
    counts[key] = counts.get(key, 0) + 1
