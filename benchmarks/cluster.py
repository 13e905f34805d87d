"""one worker on three RabbitMQ nodes, beside the daemon on Mosquitto"""

import signal
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.figure import Figure, at_most, times
from benchmarks.load import Load
from benchmarks.subjects import Sentinel
from benchmarks.workload import WIDTH, Sender, messages_of
from tests.support.programs import find_program, wait_for
from tests.support.rabbitmq import PUBLISHER, PUBLISHER_PASSWORD, RabbitMq
from tests.support.workers import Workers

_CASES = ((1, 0), (1, 1), (50, 1))  # readings a message, QoS


class Worker(Sentinel):
    """One worker with the default inlets and partitions, so it does all the routing and all the learning."""

    def __init__(self, workers, broker):
        super().__init__()
        self._broker = broker
        self.daemon = workers.add()
        self.process = psutil.Process(self.daemon.process.pid)
        self.sender = Sender(broker.nodes[0].mqtt_port, PUBLISHER, PUBLISHER_PASSWORD)

    def _wait_until_idle(self):
        """Its beats never stop."""
        return super()._wait_until_idle(cpu=0.045, within=1.5)

    def settle(self, points):
        """It may be idle only because it waits for the broker, and answering costs, so it is asked seldom."""
        for _ in range(100):
            cpu = self._wait_until_idle()
            if self.points() == points:
                return cpu
        raise RuntimeError(f"the worker took {self.points():,.0f} points of {points:,}")

    def broker_seconds(self):
        return sum(node.cpu_seconds() for node in self._broker.nodes)


def measure(quick):
    find_program("rabbitmq-server")
    scale = 1 if quick else 2
    sizes = [(400_000 if readings == 1 else 2_000_000) * scale for readings, _ in _CASES]
    with Sentinel() as daemon:
        load = Load(daemon)
        baseline = [load.speed(size, *case) for size, case in zip(sizes, _CASES, strict=True)]
    with tempfile.TemporaryDirectory(prefix="sentinel-benchmark-") as name, RabbitMq(Path(name)) as broker:
        with Workers(Path(name), broker, partitions=12, inlets=4) as workers:
            yield from _speeds(Worker(workers, broker), sizes, baseline)
        yield from _takeover(Path(name), broker, 20_000 if quick else 100_000)


def _speeds(worker, sizes, baseline):
    load, of_nodes = Load(worker), []
    for size, (readings, qos), daemon in zip(sizes, _CASES, baseline, strict=True):
        case, before, spent = f"{readings} a message, QoS {qos}", load.points, worker.broker_seconds()
        yield Figure(f"Points a CPU-second, {case}", load.speed(size, readings, qos), daemon, times(0.5))
        of_nodes.append((load.points - before) / (worker.broker_seconds() - spent))
    yield Figure("Points a CPU-second of the three nodes together, in those three cases", of_nodes)

    # Above, as for the daemon, messages queued while it was held. Here it takes them as they come.
    before, spent = load.points, worker.cpu_seconds()
    worker.sender.send(load.take(1, sizes[0] // load.series), 1)
    spent = worker.settle(load.points) - spent
    yield Figure("Points a CPU-second while it keeps up, 1 a message, QoS 1", (load.points - before) / spent)

    spent, seconds = worker.broker_seconds(), 5
    idle = [worker.idle_percent(seconds), 100 * (worker.broker_seconds() - spent) / seconds]
    yield Figure("Idle worker / nodes: percent of a core", idle)


def _takeover(folder, broker, series):
    hosts = range(series // WIDTH)
    with Workers(folder, broker, name="sentinel-large", partitions=1, inlets=1) as workers:
        first, sender = workers.add(), Sender(broker.nodes[0].mqtt_port, PUBLISHER, PUBLISHER_PASSWORD)
        for sample in range(3):
            sender.send(messages_of(hosts, sample, 1), 1)
        workers.settle()
        first.stop()  # which writes a checkpoint
        owner = workers.add()
        workers.settle()
        heir = workers.add()
        sender.send(messages_of(hosts, 3, 1), 1)
        workers.settle()

        began = time.time()
        owner.kill()
        yield Figure(f"Takeover of {series:,} series: seconds", workers.settle(began), goal=at_most(15))
        assert heir.metric("sentinel_points_total") == 4 * series
        yield Figure("The heir's memory: MB", psutil.Process(heir.process.pid).memory_info().rss / 1e6)

        workers.configure("state.checkpoint_seconds = 1")
        heir.process.send_signal(signal.SIGHUP)
        wait_for(lambda: time.sleep(0.5) or heir.metric("sentinel_checkpoints_total"))
        size, *seconds = (
            heir.metric(f"sentinel_checkpoint_{name}") for name in ("bytes", "duration_seconds", "pause_seconds")
        )
        yield Figure("Its checkpoint: MB / seconds / seconds of pause", [size / 1e6, *seconds])
