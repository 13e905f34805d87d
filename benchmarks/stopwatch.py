"""Timing a call, and a whole command."""

import statistics
import subprocess
import sys
import time
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a small go-between starts the command.
_GO_BETWEEN = """
import resource, subprocess, sys, time
began = time.monotonic()
done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.monotonic() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(done.returncode and done.stderr)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def seconds(work, *arguments, repeats=1):
    """The median, by the clock."""
    taken = []
    for _ in range(repeats):
        began = time.monotonic()
        work(*arguments)
        taken.append(time.monotonic() - began)
    return statistics.median(taken)


def cost_of(*command):
    return Cost(*map(float, subprocess.check_output([sys.executable, "-c", _GO_BETWEEN, *command]).split()))
