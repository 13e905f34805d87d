"""a checkpoint under ingest, and restarts"""

import itertools
import logging
import math
import multiprocessing
import os
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil

from benchmarks.figure import Figure, at_most
from benchmarks.workload import WIDTH, messages_of
from sentinel.ingest.mqtt.message import Message
from tests.support.daemon import Daemon
from tests.support.programs import Mosquitto
from tests.support.stream import opened

_MESSAGES_A_BATCH = 500
_CADENCE = 10  # seconds
_WARM = 20  # samples, which fill a series' fine chart


def memory():
    """Of this process and its children, with shared pages counted once."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children()):
        try:
            total += process.memory_full_info().pss
        except psutil.NoSuchProcess:
            continue
    return total


def batches(hosts, sample):
    messages = [Message(*message) for message in messages_of(hosts, sample, 1)]
    return [messages[first : first + _MESSAGES_A_BATCH] for first in range(0, len(messages), _MESSAGES_A_BATCH)]


def fill_and_checkpoint(folder, series):
    """Every series reports at once after the fork, which copies the most, and then every ten seconds.

    It ends as the worst crash does: with a base, changes to it, and the next checkpoint all but finished.
    """
    logging.disable(logging.WARNING)  # the alerts that chance opens
    hosts, peaks, waits = range(series // WIDTH), [], []
    coming = (batch for sample in itertools.count() for batch in batches(hosts, sample))
    a_round = math.ceil(len(hosts) / _MESSAGES_A_BATCH)
    with opened(folder) as (pipeline, store):

        def take(count):
            for batch in itertools.islice(coming, count):
                began = time.monotonic()
                pipeline.take(batch, time.time())
                pipeline.sync()
                waits.append(time.monotonic() - began)

        def watch_memory():
            while not store.status.checkpoints:
                peaks.append(memory())
                time.sleep(0.5)

        def take_until_due():
            while not store.checkpoint_is_due():
                take(1)

        def checkpoint():
            before, spent = store.status.checkpoints, sum(os.times()[2:4])
            pipeline.checkpoint(background=True)
            take(a_round)
            while not (store.checkpoint_is_due() or store.status.checkpoints > before):
                take(1)
                time.sleep(max(0, _CADENCE / a_round - waits[-1]))
            status = store.status
            return [status.checkpoint_bytes / 1e6, status.checkpoint_seconds, sum(os.times()[2:4]) - spent]

        take(_WARM * a_round)
        before = memory()
        threading.Thread(target=watch_memory, daemon=True).start()
        whole = checkpoint()
        checkpoint()  # there are two bases
        take_until_due()
        changes = checkpoint()
        take_until_due()
        take(math.ceil(a_round * whole[1] / _CADENCE))
    return whole, changes, store.status.pause_seconds, max(peaks) / before


def measure(quick):
    series = 100_000 if quick else 1_000_000
    with tempfile.TemporaryDirectory(prefix="sentinel-benchmark-") as scratch:
        folder = Path(scratch)
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as apart:  # which frees the memory again
            whole, changes, pause, peak = apart.submit(fill_and_checkpoint, folder / "state", series).result()
        yield Figure(f"A whole checkpoint of {series:,} series: MB / seconds / its writer's CPU-seconds", whole)
        yield Figure("The same for one of changes", changes)
        yield Figure("Seconds for which it paused ingest", pause, goal=at_most(1))
        yield Figure("Peak memory meanwhile, as a multiple of the usual", peak, goal=at_most(2))
        with Mosquitto(folder) as broker:
            restarts = [restart(folder, broker, series) for _ in range(2)]
        yield Figure("Seconds until ready after the worst crash / a clean stop", restarts, goal=at_most(15))


def restart(folder, broker, series):
    began = time.monotonic()
    with Daemon(folder, "--broker", broker.url, "--state", folder / "state") as daemon:
        seconds = time.monotonic() - began
        assert daemon.metric("sentinel_series") == series
        daemon.process.terminate()
        daemon.process.wait()
    return seconds
