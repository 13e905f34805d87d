"""Three nodes and two workers, under load: a worker dies, one joins, and a node dies."""

import json
import math
import random
import threading
import time
from collections import ChainMap
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from sentinel.config import Settings
from sentinel.ingest.mqtt.message import Message
from sentinel.queries.entities import GetEntity
from sentinel.runtime.pipeline import Pipeline
from tests.support.programs import wait_for
from tests.support.rabbitmq import RabbitMq
from tests.support.stream import START, WARM, points
from tests.support.workers import Sender, Workers, as_json

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(600)]

HOSTS = [f"web{number}.example.com" for number in range(12)]
GOAL = 15  # seconds


def minute_of(minute):
    """After the warm-up, one host or another is always broken. Half of them are named by topic, half by payload."""
    noise, messages = random.Random(minute), []
    for number, host in enumerate(HOSTS):
        broken = minute >= WARM and (minute // 20) % len(HOSTS) == number
        cpu, when = noise.uniform(39, 41) + 500 * broken, START + 60 * minute
        if number % 2:
            messages.append(Message(f"metrics/{host}", json.dumps({"time": when, "cpu": cpu, "disk": 7}).encode()))
        else:
            messages.append(Message(f"telegraf/{host}/cpu", f"cpu,host={host} used={cpu},idle=7 {when}".encode()))
    return messages


class Load(ThreadPoolExecutor):
    def __init__(self, nodes):
        super().__init__(1)
        self.acknowledged, self._stopping = 0, threading.Event()  # in minutes
        self._sending = self.submit(self._send, nodes)

    def _send(self, nodes):
        with Sender(nodes, patience=4) as sender:
            while not self._stopping.wait(0.03 * (self.acknowledged > WARM)):
                sender.send(minute_of(self.acknowledged))
                self.acknowledged += 1

    def wait(self, minutes):
        goal = self.acknowledged + minutes
        wait_for(lambda: self._sending.done() or self.acknowledged >= goal, timeout=200)

    def __exit__(self, *_):
        self._stopping.set()
        self.shutdown()
        self._sending.result()


def node_of(worker, broker):
    """The one whose death cuts the worker off from its streams."""
    ports = {each.raddr.port for each in psutil.Process(worker.process.pid).net_connections() if each.raddr}
    return next(node for node in broker.nodes if node.stream_port in ports)


def oldest_checkpoint(worker):
    return min(worker.by_label("partition", "sentinel_checkpoint_time_seconds")[0].values(), default=math.inf)


def points_learned(workers):
    """None while a partition is on the move."""
    found = ChainMap(*(worker.by_label("partition", "sentinel_points_total")[0] for worker in workers.alive))
    return sum(found.values()) if len(found) == 4 else None


def incidents(alerts):
    return sorted(alerts, key=lambda alert: alert["id"])


def test_nothing_is_lost_or_learned_twice_when_workers_and_a_node_die(tmp_path):
    with RabbitMq(tmp_path) as broker, Workers(tmp_path, broker, "state.checkpoint_seconds = 5") as workers:
        with ThreadPoolExecutor() as pool:  # both declare at once
            first, second = pool.map(workers.add, [True, True])
        workers.settle()
        doomed, survivor = sorted((first, second), key=lambda worker: -len(worker.partitions()))
        doomed_node, took = node_of(survivor, broker), {}
        with Load(sorted(broker.nodes, key=lambda node: node is not doomed_node)) as load:
            load.wait(WARM + 50)
            wait_for(lambda: doomed.metric("sentinel_checkpoints_total"))

            doomed.kill()
            took["a worker died"] = workers.settle()
            load.wait(50)

            newcomer = workers.add(ready=False)
            wait_for(lambda: "joined the cluster" in newcomer.log)
            joined = time.time()
            workers.settle(among=(survivor, newcomer))
            took["a worker joined"] = time.time() - joined
            load.wait(50)

            doomed_node.kill()
            took["a node died"] = workers.settle()
            load.wait(50)
        workers.settle()

        undisturbed = Pipeline(Settings())
        undisturbed.take([message for minute in range(load.acknowledged) for message in minute_of(minute)], time.time())
        assert points(undisturbed) == load.acknowledged * len(HOSTS) * 2
        assert wait_for(lambda: points_learned(workers)) == points(undisturbed)
        for host in HOSTS:
            assert newcomer.api(f"entity?entity={host}") == as_json(GetEntity(host).answer(undisturbed))
        with undisturbed.reading() as engine:
            expected = as_json(engine.alerts.active() + engine.alerts.closed)
        assert len(expected) >= 8
        assert incidents(survivor.alerts()) == incidents(expected)
        assert workers.total("sentinel_partition_lost_total") == 0
        assert "Traceback" not in workers.logs

        # Checkpoints can be written with two nodes of three.
        since = time.time()
        wait_for(lambda: all(oldest_checkpoint(worker) > since for worker in workers.alive))
        print(took, [len(worker.partitions()) for worker in workers.alive])
        assert max(took.values()) < GOAL, took
