"""What goes wrong in the demo, where, and when."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from sentinel.common.units import MINUTE

Floats = NDArray[np.float64]

WEB = tuple(f"web-{number}" for number in range(1, 7))
DATABASES = ("db-1", "db-2")
BATCH = ("batch-1", "batch-2")


class Fault(Enum):
    """Each value tells the story to whoever watches."""

    RUNAWAY_PROCESS = "a runaway process burns CPU, though traffic is as usual"
    LOST_INDEX = "an index is lost, and queries crawl"
    POWER_CUT = "the power is cut, and nothing more is heard"
    RUNAWAY_LOG = "a debug log starts to fill the disk"
    BAD_RELEASE = "a bad release makes a fifth of the requests fail"
    MEMORY_LEAK = "a job leaks memory"
    LOST_TRAFFIC = "the load balancer fails, and traffic collapses everywhere at once"


@dataclass(frozen=True)
class Incident:
    fault: Fault
    after: float  # seconds into each round
    lasts: float
    candidates: tuple[str, ...]  # they take turns, so that no host learns it as a habit
    strikes_all: bool = False

    def victims(self, round_number: int) -> tuple[str, ...]:
        return self.candidates if self.strikes_all else (self.candidates[round_number % len(self.candidates)],)


ROUND = 40 * MINUTE
INCIDENTS = (
    Incident(Fault.RUNAWAY_PROCESS, 8, 15 * MINUTE, WEB),  # long enough to page
    Incident(Fault.LOST_INDEX, MINUTE, 2 * MINUTE, DATABASES),
    Incident(Fault.POWER_CUT, 3 * MINUTE, 3 * MINUTE, BATCH),
    Incident(Fault.RUNAWAY_LOG, 6 * MINUTE, 25 * MINUTE, DATABASES[::-1]),
    Incident(Fault.BAD_RELEASE, 10 * MINUTE, 2 * MINUTE, WEB[::-1]),
    Incident(Fault.MEMORY_LEAK, 17 * MINUTE, 4 * MINUTE, BATCH[::-1]),
    Incident(Fault.LOST_TRAFFIC, 26 * MINUTE, 4 * MINUTE, WEB, strikes_all=True),
)


@dataclass(frozen=True)
class Schedule:
    start: float  # of the first round; nothing goes wrong before it

    def suffered(self, entity: str, fault: Fault, times: Floats) -> Floats:
        """For how many seconds the entity has had this fault at each time; 0 while it has not."""
        rounds, into_round = np.divmod(times - self.start, ROUND)
        seconds = np.zeros(len(times))
        for incident in INCIDENTS:
            if incident.fault is fault:
                since = into_round - incident.after
                for row in np.flatnonzero((rounds >= 0) & (since > 0) & (since <= incident.lasts)):
                    if entity in incident.victims(int(rounds[row])):
                        seconds[row] = since[row]
        return seconds

    def stories(self, since: float, until: float) -> Iterator[str]:
        """A sentence for each incident that begins between two times."""
        for round_number in range(max(0, int((since - self.start) // ROUND)), int((until - self.start) // ROUND) + 1):
            for incident in INCIDENTS:
                if since <= self.start + round_number * ROUND + incident.after < until:
                    victims = ", ".join(incident.victims(round_number))
                    yield f"on {victims}, for {incident.lasts / MINUTE:.0f} minutes, {incident.fault.value}"
