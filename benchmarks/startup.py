"""starting and doing nothing, beside the river script"""

import statistics

from benchmarks.figure import Figure, at_most
from benchmarks.load import Load
from benchmarks.subjects import RiverScript, Sentinel


def measure(quick):
    kinds = (Sentinel, RiverScript)
    idle = [_idle_percent(kind, 3 if quick else 5) for kind in kinds]
    yield Figure("Idle with 1,000 series: percent of a core", idle[0], idle[1] or None, at_most(1))
    ready = [statistics.median(_ready(kind) for _ in range(1 if quick else 3)) for kind in kinds]
    yield Figure("Seconds until ready", *ready, at_most(3))


def _idle_percent(kind, seconds):
    with kind() as subject:
        Load(subject)
        return subject.idle_percent(seconds)


def _ready(kind):
    with kind() as subject:
        return subject.seconds_to_ready
