"""Who takes part in the demo, and the times at which they report."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from sentinel.common.units import DAY, HOUR, MINUTE, WEEK
from sentinel.demo.hosts import BatchWorker, Database, WebServer
from sentinel.demo.incidents import BATCH, DATABASES, WEB, Floats, Schedule

INTERVAL = 2.0  # seconds between live readings
PAST = 3 * WEEK
# How long ago each stretch of the past begins, and its step. As in any archive, what is older is coarser.
_STRETCHES = ((PAST, 30 * MINUTE), (3 * DAY, 5 * MINUTE), (6 * HOUR, 30.0), (HOUR, INTERVAL))


class Actor(Protocol):
    """Anything that publishes in the demo."""

    def messages(self, times: Floats) -> Iterator[tuple[str, bytes]]:
        """The topics and payloads for these times, which go on from those of the previous call."""


def make_fleet(schedule: Schedule, seed: int = 0) -> list[Actor]:
    random = np.random.default_rng(seed)
    kinds = ((WebServer, WEB), (Database, DATABASES), (BatchWorker, BATCH))
    return [kind(name, schedule, random) for kind, names in kinds for name in names]


def past_times(end: float) -> Floats:
    """Up to and including `end`."""
    ends = [ago for ago, _ in _STRETCHES[1:]] + [-INTERVAL]
    return end - np.concatenate([np.arange(ago, to, -step) for (ago, step), to in zip(_STRETCHES, ends, strict=True)])


def messages_of(fleet: list[Actor], times: Floats) -> list[tuple[str, bytes]]:
    return [message for actor in fleet for message in actor.messages(times)]
