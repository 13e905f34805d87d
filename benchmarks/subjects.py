"""The programs that are measured, each in a process of its own behind a Mosquitto of its own."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from benchmarks.workload import Sender
from tests.support.daemon import Daemon
from tests.support.programs import Mosquitto


class Subject(ExitStack):
    def __enter__(self):
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sentinel-benchmark-")))
            self.broker = stack.enter_context(Mosquitto(self.folder, "allow_anonymous true\nset_tcp_nodelay true"))
            began = time.monotonic()
            self.process = psutil.Process(self.start(stack))
            self.seconds_to_ready = time.monotonic() - began
            self.sender, self._empty = Sender(self.broker.port), self.process.memory_info().rss
            self.push(stack.pop_all())
        return self

    def cpu_seconds(self):
        """Its own and its children's, those that have ended included."""
        while True:
            with suppress(psutil.NoSuchProcess):  # a checkpoint's writer has just ended
                family = (*self.process.children(recursive=True), self.process)
                return sum(sum(each.cpu_times()[:4]) for each in family)
            if not self.process.is_running():
                raise RuntimeError(f"{type(self).__name__} has ended")

    def idle_percent(self, seconds):
        before = self.cpu_seconds()
        time.sleep(seconds)
        return 100 * (self.cpu_seconds() - before) / seconds

    def added_memory(self):
        """Resident bytes, since it was ready and empty."""
        return self.process.memory_info().rss - self._empty

    def settle(self, points):
        """Wait until it has taken this many points in all. It is asked only when idle, since answering costs."""
        taken = None
        while taken != points:
            cpu, before = self._wait_until_idle(), taken
            taken = self.points()
            if taken == before:
                raise RuntimeError(f"{type(self).__name__} took {taken:,.0f} points of {points:,}")
        return cpu

    def speed(self, messages, points, qos=0):
        """Points a CPU-second. It is held while the broker's queue fills, so it never waits for a message."""
        before = self.points()
        self.process.suspend()
        try:
            began = self.cpu_seconds()
            self.sender.send(messages, qos)
        finally:
            self.process.resume()
        return points / (self.settle(before + points) - began)

    def _wait_until_idle(self, cpu=0.015, within=0.25):
        before, now = -1, self.cpu_seconds()
        while now - before > cpu:
            time.sleep(within)
            before, now = now, self.cpu_seconds()
        return now


class Sentinel(Subject):
    """`sentinel run` with its default settings, the journal included."""

    def start(self, stack):
        self.daemon = stack.enter_context(
            Daemon(self.folder, "--broker", self.broker.url, "--state", self.folder / "state")
        )
        return self.daemon.process.pid

    def points(self):
        return self.daemon.metric("sentinel_points_total")

    def has_alerted(self, entity):
        return bool(json.loads(self.daemon.get(f"/api/alerts?active=true&entity={entity}")))


class RiverScript(Subject):
    flags = ()

    def start(self, stack):
        command = [sys.executable, Path(__file__).with_name("baseline.py"), str(self.broker.port), *self.flags]
        self._script = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        )
        stack.callback(self._script.kill)
        self.points()
        return self._script.pid

    def points(self):
        return self._ask("")

    def has_alerted(self, entity):
        return bool(self._ask(entity))

    def _ask(self, question):
        print(question, file=self._script.stdin, flush=True)
        return int(self._script.stdout.readline())


class DecodingAlone(RiverScript):
    flags = ("--decode-only",)


class ReceivingAlone(RiverScript):
    flags = ("--count-only",)
