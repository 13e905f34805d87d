"""A checkpoint under ingest, and a restart after it: python -m benchmarks.checkpoint [--series N]"""

import argparse
import itertools
import math
import os
import tempfile
import threading
import time
from pathlib import Path

import psutil

from benchmarks.workload import WIDTH, messages_of
from sentinel.ingest.message import Message
from tests.support.daemon import Daemon
from tests.support.programs import Mosquitto
from tests.support.stream import opened

_MESSAGES_A_BATCH = 500
_CADENCE = 10  # seconds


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

    It ends as the worst crash does: just before the next checkpoint would have been finished.
    """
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

        take(2 * a_round)
        before = memory()
        waits.clear()
        pipeline.checkpoint(background=True)
        threading.Thread(target=watch_memory, daemon=True).start()
        take(a_round)
        while not (store.checkpoint_is_due() or store.status.checkpoints):
            take(1)
            time.sleep(max(0, _CADENCE / a_round - waits[-1]))
        while not store.checkpoint_is_due():
            take(1)
        take(math.ceil(a_round * store.status.checkpoint_seconds / _CADENCE))
    status = store.status
    print(f"checkpoint: {status.checkpoint_bytes / 1e6:,.0f} MB in {status.checkpoint_seconds:.1f} s")
    print(f"ingest paused for {status.pause_seconds:.3f} s (goal: under 1); slowest batch {max(waits):.3f} s")
    print(f"memory: {before / 1e6:,.0f} MB, and {max(peaks) / before:.2f} times that at the peak (goal: under 2)")
    print(f"journal left to replay: {status.journal_bytes / 1e6:,.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition(":")[0])
    parser.add_argument("--series", type=int, default=1_000_000)
    series = parser.parse_args().series
    with tempfile.TemporaryDirectory(prefix="sentinel-benchmark-") as scratch:
        folder = Path(scratch)
        if not (child := os.fork()):  # so that its memory is free again for the restart
            fill_and_checkpoint(folder / "state", series)
            os._exit(0)
        os.waitpid(child, 0)
        with Mosquitto(folder) as broker:
            for after in ("a crash", "a clean stop"):
                began = time.monotonic()
                with Daemon(folder, "--broker", broker.url, "--state", folder / "state") as daemon:
                    seconds, cpu = time.monotonic() - began, sum(psutil.Process(daemon.process.pid).cpu_times()[:2])
                    found = daemon.metric("sentinel_series")
                    print(
                        f"{found:,.0f} series ready after {after}: {seconds:.1f} s, {cpu:.1f} of CPU (goal: under 15)"
                    )
                    daemon.process.terminate()
                    daemon.process.wait()


if __name__ == "__main__":
    main()
