"""Starting, and doing nothing."""

import statistics
import time

from benchmarks.end_to_end import Load
from benchmarks.figure import Figure
from benchmarks.subjects import RiverScript, Sentinel
from tests.support.programs import run_sentinel


def measure(quick):
    repeats, idle_seconds = (1, 3) if quick else (3, 10)
    ours, theirs = (_idle_percent(kind, idle_seconds) for kind in (Sentinel, RiverScript))
    yield Figure("Idle with 1,000 series: percent of a core", ours, theirs, "under 1")
    ours, theirs = (statistics.median(_ready(kind) for _ in range(repeats)) for kind in (Sentinel, RiverScript))
    yield Figure("Seconds until ready, with the kernels cached", ours, theirs, "3 or less")
    yield Figure("Seconds for `sentinel --help`", statistics.median(_help() for _ in range(5)), goal="0.5 or less")


def _idle_percent(kind, seconds):
    with kind() as subject:
        Load(subject)
        return subject.idle_percent(seconds)


def _ready(kind):
    with kind() as subject:
        return subject.seconds_to_ready


def _help():
    began = time.monotonic()
    run_sentinel("--help", check=True)
    return time.monotonic() - began
