"""What real RabbitMQ nodes keep of visitors' addresses, on their disks."""

import asyncio
import json
import random
import re
import signal
import sys
import time
from contextlib import closing, suppress

import pytest

from sentinel.cluster.keyring import Sealed
from sentinel.cluster.rabbitmq import amqp, topology
from sentinel.cluster.rabbitmq.key_stream import KeyStream
from sentinel.cluster.rabbitmq.streams import Streams
from sentinel.cluster.ratchet import Key
from sentinel.config import load_settings
from sentinel.ingest.mqtt.message import Message
from tests.support import traffic
from tests.support import workers as support
from tests.support.programs import following, wait_for
from tests.support.rabbitmq import PUBLISHER, PUBLISHER_PASSWORD, RabbitMq
from tests.support.stream import START
from tests.support.workers import Sender, Workers

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(600)]

NETWORK = "203.0.113."
SITES = [f"shop{number}.example.com" for number in range(6)]
HASHED = 'visitors.hash_key = "correct horse battery"'
HURRIED = """
from sentinel.__main__ import main
from sentinel.cluster.routing import visitor_streams
visitor_streams._TURN_SECONDS = 0.1
main()
"""


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with RabbitMq(tmp_path_factory.mktemp("rabbitmq"), 1) as broker:
        yield broker


@pytest.fixture
def hurry(monkeypatch):
    monkeypatch.setitem(support.Worker.__init__.__kwdefaults__, "command", (sys.executable, "-c", HURRIED, "run"))


def requests(number):
    line = f'{NETWORK}{number % 250} - - [01/Jan/2026:00:00:00 +0000] "GET /{number} HTTP/1.1" 200 5 "-" "-"'
    return [Message(f"visitors/{site}", line.encode()) for site in SITES]


def files(broker, name):
    for file in (file for node in broker.nodes for file in node.folder.glob(f"data/*/stream/*{name}*/*")):
        with suppress(FileNotFoundError):
            yield file.parent.name, file.read_bytes()


def on_disk(broker, name, text=NETWORK):
    return [stream for stream, content in files(broker, name) if text.encode() in content]


def opened(broker, name):
    """All that is sealed in any file, and that a key in any file opens."""
    content = b"".join(content for _, content in files(broker, name))
    keys = {Key(int.from_bytes(at), key) for at, key in re.findall(rb"(?s)\x92\xce(.{4})\xc4 (.{32})", content)}
    texts = []
    for found in re.finditer(rb"(?s)\x94\xa6sealed\xce(.{4})\xc4\x0c(.{12})(?:\xc4(.)|\xc5(..))", content):
        end = found.end() + int.from_bytes(found[3] or found[4])
        sealed = Sealed(int.from_bytes(found[1]), found[2], content[found.end() : end])
        texts += [sealed.open(key.at(sealed.key).secret) or b"" for key in keys]
    return b"".join(texts).decode(errors="replace")


def counted(worker):
    return {site["site"]: site["requests"] for site in worker.api("visitors")["sites"]}


def steps(settings):
    async def recall():
        with closing(Streams(settings)) as streams:
            positions = topology.Names(settings).positions
            return [await streams.recall(positions, f"step-{n}") or 0 for n in range(settings.inlets)]

    return asyncio.run(recall())


def test_requests_wait_for_a_worker_and_are_then_taken_off_the_disk(broker, tmp_path):
    with Workers(tmp_path, broker, HASHED, name="sentinel-erased") as workers, Sender(broker.nodes) as sender:
        topology.declare(load_settings(workers.config, cluster=broker.url).cluster, ["#"])
        sender.send(requests(1))
        assert on_disk(broker, "sentinel-erased")
        worker = workers.add()
        workers.settle()
        assert counted(worker) == dict.fromkeys(SITES, 1)
        wait_for(lambda: not on_disk(broker, "sentinel-erased"), timeout=120)


def test_evidence_crosses_between_workers_and_no_partition_log_shows_it(broker, tmp_path):
    with Workers(tmp_path, broker, name="sentinel-sealed", inlets=1) as workers, Sender(broker.nodes) as sender:
        worker, _ = workers.add(), workers.add()
        workers.settle()
        log = traffic.log_of(traffic.scanner(f"{NETWORK}9", time.time() - 200, 300))
        sender.send([Message(f"visitors/{site}", log) for site in SITES])
        wait_for(lambda: counted(worker) == dict.fromkeys(SITES, 300))
        for site in SITES:
            assert worker.api(f"visitor?site={site}&visitor={NETWORK}9")["evidence"]["agents"][0][0] == traffic.BROWSER
        assert on_disk(broker, "sentinel-sealed?partition", "sealed")
        assert not any(on_disk(broker, "sentinel-sealed?partition", text) for text in ("/admin", "Firefox", NETWORK))


def test_a_forgotten_visitor_leaves_the_disk_and_a_crash_of_all_workers_loses_no_request(broker, tmp_path, hurry):
    name, address = "sentinel-forgets", {"site": SITES[0], "visitor": f"{NETWORK}1"}
    with Workers(tmp_path, broker, name=name, inlets=1, partitions=1) as workers, Sender(broker.nodes) as sender:
        worker = workers.add()
        workers.settle()
        sender.send(requests(1)[:1] + requests(2)[:1])
        wait_for(lambda: counted(worker) == {SITES[0]: 2})
        assert address["visitor"] in opened(broker, name)
        worker.api("visitor/known", address)
        worker.api("visitor/forget", address)
        wait_for(lambda: time.sleep(0.5) or address["visitor"] not in opened(broker, name), timeout=60)
        wait_for(lambda: not on_disk(broker, name, address["visitor"]))

        sender.send(requests(3)[:1])
        wait_for(lambda: counted(worker) == {SITES[0]: 3} and not on_disk(broker, name, f"{NETWORK}3"))
        worker.kill()  # so that only the log has it, sealed
        worker = workers.add()
        workers.settle()
        assert counted(worker) == {SITES[0]: 3} and workers.total("sentinel_partition_lost_total") == 0


def test_an_owner_that_slept_until_a_key_was_erased_goes_on_from_the_checkpoint(broker, tmp_path):
    name, address = "sentinel-slept", {"site": SITES[0], "visitor": f"{NETWORK}1"}
    with Workers(tmp_path, broker, name=name, inlets=1, partitions=1) as workers, Sender(broker.nodes) as sender:
        sleeper = workers.add()
        workers.settle()
        sleeper.process.send_signal(signal.SIGSTOP)
        other = workers.add(ready=False)
        workers.settle(among=[other])
        sender.send(requests(1)[:1] + requests(2)[:1])
        wait_for(lambda: counted(other) == {SITES[0]: 2})
        other.api("visitor/forget", address)
        wait_for(lambda: time.sleep(0.5) or address["visitor"] not in opened(broker, name + "?[kp]"))
        assert other.stop() == 0
        sleeper.process.send_signal(signal.SIGCONT)
        workers.settle()
        assert counted(sleeper) == {SITES[0]: 2} and workers.total("sentinel_partition_lost_total") == 0


def test_workers_that_begin_at_once_agree_on_a_key_and_the_stream_never_lacks_it(broker, tmp_path):
    async def agree(settings):
        with closing(Streams(settings)) as streams:
            stream = KeyStream(streams, 0)
            [first] = set(await asyncio.gather(*(stream.read(START + 5 * n) for n in range(6))))
            for later in range(START + 100, START + 1000, 100):
                _, *meanwhile = await asyncio.gather(stream.erase_before(later), stream.read(0), stream.read(0))
                assert {key.at(later) for key in meanwhile} == {first.at(later)}
            return first

    with Workers(tmp_path, broker, name="sentinel-agreed") as workers:
        first = asyncio.run(agree(load_settings(workers.config, cluster=broker.url).cluster))

    def is_kept(time):
        return any(first.at(time).secret in content for _, content in files(broker, "sentinel-agreed"))

    wait_for(lambda: not any(map(is_kept, range(START, START + 900, 100))))
    assert is_kept(START + 900)


def test_a_followed_log_waits_for_a_cluster_and_is_confirmed(broker, tmp_path):
    log, line = tmp_path / "shop.example.com.log", requests(1)[0].payload + b"\n"
    log.write_bytes(10 * line)
    (config := tmp_path / "publisher.toml").write_text(
        f'[mqtt]\nbroker = "mqtt://127.0.0.1:{broker.nodes[0].mqtt_port}"\n'
        f'username = "{PUBLISHER}"\npassword = "{PUBLISHER_PASSWORD}"\n'
    )
    with (
        following(log, "--config", config),
        Workers(tmp_path, broker, name="sentinel-followed", inlets=1, partitions=1) as workers,
    ):
        worker = workers.add()
        workers.settle()
        wait_for(lambda: counted(worker) == {"shop.example.com": 10})
        with log.open("ab") as file:
            file.write(10 * line)
        wait_for(lambda: counted(worker) == {"shop.example.com": 20})


def test_each_request_counts_once_while_streams_take_turns_and_owners_die(broker, tmp_path, hurry):
    chance, sent = random.Random(1), 0
    with Workers(tmp_path, broker, HASHED, name="sentinel-turns") as workers, Sender(broker.nodes) as sender:
        settings = load_settings(workers.config, cluster=broker.url).cluster
        workers.add()
        for goal in (3, 6, 9):  # so that owners die in steps of both kinds
            doomed, _ = workers.alive[0], workers.add()
            while min(steps(settings)) < goal:
                for _ in range(20):
                    sender.send(requests(sent := sent + 1))
                    time.sleep(chance.uniform(0, 0.02))
            doomed.kill()
        workers.settle()
        assert counted(workers.alive[0]) == dict.fromkeys(SITES, sent)
        assert workers.total("sentinel_partition_lost_total") == 0
        wait_for(lambda: not on_disk(broker, "sentinel-turns"))
        assert "Traceback" not in workers.logs


def test_requests_go_on_when_a_node_has_left_their_next_stream_half_made(broker, tmp_path, hurry):
    with Workers(tmp_path, broker, name="sentinel-half", partitions=1, inlets=1) as workers:
        settings = load_settings(workers.config, cluster=broker.url).cluster
        topology.declare(settings, ["#"])
        with closing(amqp.connect(settings)) as connection:
            topology.prepare_visitors(connection, settings, 0, turn=1)
        broker.nodes[0].orphan(topology.Names(settings).visitor_stream(0, 1))
        worker = workers.add()
        wait_for(lambda: steps(settings)[0] >= 2)
        with Sender(broker.nodes) as sender:
            sender.send(requests(1))
        wait_for(lambda: counted(worker) == dict.fromkeys(SITES, 1))


def test_publishers_are_served_through_the_turns_while_a_node_is_down(tmp_path, hurry):
    with RabbitMq(tmp_path) as broker, Workers(tmp_path, broker, HASHED, inlets=1, partitions=1) as workers:
        settings = load_settings(workers.config, cluster=broker.url).cluster
        worker, sent = workers.add(), 0
        broker.nodes.pop().kill()
        workers.settle()
        with Sender(broker.nodes) as sender:
            goal = steps(settings)[0] + 6
            while steps(settings)[0] < goal:
                for _ in range(10):
                    sender.send(requests(sent := sent + 1))
                    time.sleep(0.02)
        workers.settle()
        assert counted(worker) == dict.fromkeys(SITES, sent)
        assert sender.failures == 0
        wait_for(lambda: not on_disk(broker, "visitors"))


def test_a_cluster_of_the_first_version_loses_and_repeats_nothing(broker, tmp_path):
    def publish(number):
        samples = json.dumps({"time": START + 60 * number, "cpu": 1}).encode()
        sender.send([*requests(number), *(Message(f"metrics/web{host}", samples) for host in range(8))])

    with Workers(tmp_path, broker, name="sentinel-first") as workers, Sender(broker.nodes) as sender:
        connection = amqp.connect(load_settings(workers.config, cluster=broker.url).cluster)
        channel = connection.channel()
        channel.exchange_declare("sentinel-first.topics", "x-consistent-hash", durable=True, internal=True)
        for inlet in ("sentinel-first.inlet-0", "sentinel-first.inlet-1"):
            channel.queue_declare(inlet, durable=True, arguments={"x-queue-type": "stream"})
            channel.queue_bind(inlet, "sentinel-first.topics", "1")
        for key in ("#", "visitors.#"):  # the second is no longer in the settings
            channel.exchange_bind("sentinel-first.topics", "amq.topic", key)
        connection.abort()
        publish(0)
        worker, sent = workers.add(ready=False), 1
        while "took over partition" not in worker.log:
            publish(sent)
            sent += 1
        workers.settle()
        assert counted(worker) == dict.fromkeys(SITES, sent)
        assert worker.metric("sentinel_points_total") >= 8 * sent  # the sites' rates may come on top
        assert worker.metric("sentinel_rejected_total") == 0
