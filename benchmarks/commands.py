"""seconds by the clock / CPU-seconds for small commands and the first start, beside another checkout"""

import os
import subprocess
import tempfile
import time
from itertools import islice
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

from benchmarks import replay, visitors
from benchmarks.figure import Figure, at_most, share
from benchmarks.stopwatch import cost_of
from tests.support.daemon import Daemon
from tests.support.programs import SENTINEL, Mosquitto, wait_for


def measure(quick, other=None):
    """The two take turns, so that both meet the same machine."""
    programs = [SENTINEL, *([[other / ".venv/bin/sentinel"]] if other else [])]
    with tempfile.TemporaryDirectory(prefix="sentinel-benchmark-") as scratch:
        folder = Path(scratch)
        # Both have bytecode, as an installed package has.
        with mock.patch.dict(os.environ, PYTHONPYCACHEPREFIX=str(folder / "bytecode"), PYTHONDONTWRITEBYTECODE=""):
            for name, arguments, goal in _commands(folder):
                for program in programs:
                    subprocess.run([*program, *arguments], capture_output=True, check=True)
                costs = [[cost_of(*program, *arguments)[:2] for program in programs] for _ in range(3 if quick else 7)]
                yield Figure(name, *np.median(costs, axis=0), goal=other and goal)
            with Mosquitto(folder) as broker:
                yield from _first_starts(programs, folder, broker, 1 if quick else 3)


def _commands(folder):
    [table], log, model = (
        replay.write(folder / "in.csv", replay.wide(2000, 20)),
        folder / "access.log",
        folder / "model",
    )
    visitors.write(log, visitors.combined, islice(visitors.browsing(), 10_000))
    examples = folder / "examples.csv"
    examples.write_text("a,b,y\n" + "".join(f"{row % 97},{row % 89},{row % 2}\n" for row in range(100)))
    yield "`--help`", ["--help"], None
    yield "`replay` of 100 rows", ["replay", table], share(0.5)
    yield "`visitors` on 10,000 lines", ["visitors", log], share(0.5)
    yield "`fit knn` on 100 rows", ["fit", "knn", examples, "--out", model], None
    yield "`predict` for them", ["predict", model, examples], None


def _first_starts(programs, folder, broker, repeats):
    def start(program, kernels):
        state = tempfile.mkdtemp(dir=folder)
        with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=kernels):
            return _start(Daemon(folder, "--broker", broker.url, "--state", state, command=[*program, "run"]))

    costs = []
    for program in programs * repeats:
        kernels = tempfile.mkdtemp(dir=folder)
        cold, warm = start(program, kernels), start(program, kernels)
        costs.append([*cold, *np.subtract(cold, warm)[1:]])
    medians = np.median(np.reshape(costs, (repeats, len(programs), -1)), axis=0)
    yield Figure("The first start: seconds until `/healthz` answers", *medians[:, 0], goal=at_most(2))
    yield Figure("Until it is ready", *medians[:, 1:3])
    yield Figure("Of that, compiling", *medians[:, 3:], goal=share(0.5) if len(programs) > 1 else None)


def _start(daemon):
    """Seconds until it is alive and until it is ready, and CPU-seconds until then."""
    began = time.monotonic()
    daemon.launch()
    try:
        wait_for(lambda: daemon.status("/healthz") == 200, timeout=200)
        alive = time.monotonic() - began
        while daemon.status("/readyz") != 200:
            time.sleep(0.1)  # each answer takes time from the compiler
        return alive, time.monotonic() - began, sum(psutil.Process(daemon.process.pid).cpu_times()[:2])
    finally:
        daemon.__exit__()
