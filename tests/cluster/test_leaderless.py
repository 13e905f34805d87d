"""What a node leaves behind that dies while a stream is made or deleted."""

import asyncio
import json
from collections import deque
from contextlib import closing

import pytest

from sentinel.cluster.rabbitmq import topology
from sentinel.cluster.rabbitmq.checkpoints import Checkpoints
from sentinel.cluster.rabbitmq.streams import Streams
from sentinel.config import load_settings
from sentinel.ingest.mqtt.message import Message
from tests.support.programs import wait_for
from tests.support.rabbitmq import RabbitMq
from tests.support.stream import START
from tests.support.workers import Sender, Workers

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with RabbitMq(tmp_path_factory.mktemp("rabbitmq"), 1) as broker:
        yield broker


def with_streams(workers, broker, work):
    async def run():
        with closing(Streams(load_settings(workers.config, cluster=broker.url).cluster)) as streams:
            return await work(streams)

    return asyncio.run(run())


def send(broker, name, times):
    with Sender(broker.nodes) as sender:
        payloads = (json.dumps({"time": START + at, "v": 1}) for at in times)
        sender.send([Message(f"{name}/a", payload.encode()) for payload in payloads])


def test_the_log_stands_in_for_a_leaderless_checkpoint_which_is_then_replaced(broker, tmp_path):
    more, slots = 'mqtt.topics = ["orphan/#"]', [f"sentinel-orphan.checkpoint-0-{slot}" for slot in "ab"]
    with Workers(tmp_path, broker, more, name="sentinel-orphan", partitions=1, inlets=1) as workers:
        worker = workers.add()
        send(broker, "orphan", range(5))
        workers.settle()
        worker.stop()
        broker.nodes[0].orphan(slots[0])
        workers.configure(f"{more}\nstate.checkpoint_seconds = 1")
        worker = workers.add()
        workers.settle()
        assert (worker.metric("sentinel_points_total"), worker.metric("sentinel_partition_lost_total")) == (5, 0)
        wait_for(lambda: worker.metric("sentinel_checkpoints_total") >= 2)
        worker.stop()
        stored, leaderless = with_streams(workers, broker, lambda streams: Checkpoints(streams, slots).stored())
        assert (sorted(slot for slot, _ in stored), leaderless) == (slots, [])


def test_a_worker_waits_for_a_leaderless_checkpoint_that_the_log_cannot_stand_in_for(broker, tmp_path):
    limits = {"partitions": 1, "inlets": 1, "retention_bytes": 1 << 20}
    with Workers(tmp_path, broker, 'mqtt.topics = ["none/#"]', name="sentinel-waits", **limits) as workers:
        topology.declare(load_settings(workers.config, cluster=broker.url).cluster, [])

        async def outrun_retention(streams):
            await Checkpoints(streams, topology.Names(streams.settings).checkpoints(0)).write(deque([b"all"]), 1)
            while True:
                await streams.append("sentinel-waits.partition-0", [bytes(100_000)])
                if not await streams.reaches_back("sentinel-waits.partition-0", 0):
                    return

        with_streams(workers, broker, outrun_retention)
        broker.nodes[0].orphan("sentinel-waits.checkpoint-0-a")
        worker = workers.add(ready=False)
        wait_for(lambda: "no leader for sentinel-waits.checkpoint-0-a" in worker.log)
        assert worker.status("/readyz") == 503


def test_work_that_is_cancelled_as_its_node_dies_stays_cancelled(broker, tmp_path):
    async def ask(streams):
        await streams.recall("sentinel-none", "number")
        asking = asyncio.create_task(streams.recall("sentinel-none", "number"))
        await asyncio.sleep(0)
        streams.close()
        asking.cancel()
        await asyncio.wait([asking])
        return asking.cancelled()

    assert with_streams(Workers(tmp_path, broker), broker, ask)
