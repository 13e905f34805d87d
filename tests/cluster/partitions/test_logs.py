"""From an inlet's chunks to a partition's state, with the logs in memory, so that any order of events can be tried."""

import json
import random
from functools import partial

import pytest
from rstream import AMQPMessage

from sentinel.cluster import keyring as keyring_module
from sentinel.cluster.keyring import Keyring
from sentinel.cluster.partitions.replica import Replica
from sentinel.cluster.rabbitmq import checkpoints
from sentinel.cluster.rabbitmq.frames import Chunk
from sentinel.cluster.rabbitmq.offsets import Position
from sentinel.cluster.ratchet import Key
from sentinel.cluster.routing import records
from sentinel.cluster.routing.partitioner import Partitioner
from sentinel.cluster.routing.spans import HEARTBEAT, SpanCutter
from sentinel.cluster.settings import ClusterSettings
from sentinel.config import Settings
from sentinel.ingest.decode.rejections import Rejections
from sentinel.ingest.mqtt.message import Message
from sentinel.queries.entities import GetEntity
from sentinel.runtime.pipeline import Pipeline
from sentinel.supervised.spec import declare
from sentinel.visitors.details import evidence_of
from tests.support import traffic
from tests.support.stream import START, WARM, learned, minutes, points

NOW = START + 10 * 86400.0


class Log(list):
    def write(self, time, messages):
        offset = self[-1].offset + self[-1].count if self else 0
        self.append(Chunk(offset, len(messages), time, b"".join(len(m).to_bytes(4) + m for m in messages)))


def envelope(message):
    key = message.topic.replace("/", ".")
    return bytes(AMQPMessage(body=message.payload, message_annotations={"x-routing-key": key}))


def settings_of(inlets=1, partitions=1):
    return Settings(cluster=ClusterSettings(inlets=inlets, partitions=partitions))


def read(chunks, replica=None, inlets=1, number=0, keyring=None):
    replica = replica or Replica.empty(number, settings_of(inlets), declare(()))
    replica.read(chunks, keyring or Keyring(), Rejections(), news_from=0)
    return replica


def saved(replica):
    replica.save()
    replica.is_saved = True
    return replica


def knows(replica, entity):
    with replica.reading() as engine:
        return entity in engine.entity_names


def alerts(replica):
    with replica.reading() as engine:
        return [(alert.kind, alert.entity) for alert in engine.alerts.active() + engine.alerts.closed]


@pytest.mark.parametrize("seed", range(5))
def test_owners_that_overlap_die_halfway_and_batch_differently_have_each_sample_learned_once(seed, monkeypatch):
    monkeypatch.setattr(records, "FRAGMENT_BYTES", 300)
    monkeypatch.setattr(checkpoints, "FRAGMENT_BYTES", 1000)
    rng, hosts = random.Random(seed), [f"web{number}" for number in range(6)]
    stream, inlet, time = minutes(WARM + 30, hosts, broken=range(WARM, WARM + 20)), Log(), NOW
    waiting = list(stream)
    while waiting:
        size, time = rng.randint(1, 20), time + rng.random() / 10
        inlet.write(time, [*map(envelope, waiting[:size]), *[HEARTBEAT] * (rng.random() < 0.1)])
        del waiting[:size]
    inlet.write(time, [HEARTBEAT])

    def owner(writer, start):
        """Yields after each write: how far it has surely come."""
        cutter, partitioner = SpanCutter(start), Partitioner(settings_of(partitions=3))
        chunks = [chunk for chunk in inlet if chunk.offset >= start.offset - 30]  # a replica may start early
        while chunks:
            size = rng.randint(1, 40)
            spans, chunks = cutter.cut(chunks[:size]), chunks[size:]
            for log, messages in zip(logs, partitioner.route(0, writer, spans), strict=True):
                for message in messages:
                    log.write(time, [message])
                    yield start
            start = spans[-1].end if spans else start

    logs, noted = [Log(), Log(), Log()], Position()
    owners = [owner(0, noted)]
    for step in range(1, 10**6):
        if rng.random() < 0.01:
            owners = [*owners[-1:], owner(step, noted)]
        if (reached := next(rng.choice(owners), None)) is None:
            break
        noted = reached if rng.random() < 0.1 else noted

    daemon = Pipeline(Settings())
    daemon.take(stream, NOW)
    replicas = []
    for log in logs:
        middle = rng.randrange(len(log))
        moved = read(log[max(0, middle - 5) :], Replica.restore(0, read(log[:middle]).save()[0]))
        assert learned(moved) == learned(read(log))
        assert (moved.reader.lost, len(moved.reader.unfinished) <= 1) == (0, True)
        replicas.append(moved)
    assert len(owners) > 1
    assert sum(map(points, replicas)) == points(daemon) == 2 * len(stream)
    for host in hosts:
        assert [GetEntity(host).answer(replica) for replica in replicas if knows(replica, host)] == [
            GetEntity(host).answer(daemon)
        ]
    assert [alert for replica in replicas for alert in alerts(replica)] == alerts(daemon) != []


def two_inlets(seconds, stalled=range(0), dead_from=10**6):
    """A partition's log. Each inlet has a host that reports every 5 s, without a time; the second may stall or die."""
    partitioner, log, inlets, cutters, done = Partitioner(settings_of(2)), Log(), (Log(), Log()), {}, [0, 0]
    for second in range(seconds):
        for number, inlet in enumerate(inlets):
            reading = Message(f"metrics/host{number}", json.dumps({"sent": 100 * second}).encode())
            reports = second % 5 == 0 and (number == 0 or second < dead_from)
            inlet.write(NOW + second, [*[envelope(reading)] * reports, HEARTBEAT])
            if number == 0 or second not in stalled:
                chunks = inlet[done[number] : done[number] + 4]
                done[number] += len(chunks)
                spans = cutters.setdefault(number, SpanCutter(Position())).cut(chunks)
                log.write(NOW + second, partitioner.route(number, number, spans)[0])
    return log


read_both = partial(read, inlets=2)


def test_a_stalled_inlet_raises_no_silence_and_its_samples_keep_their_times():
    log = two_inlets(900, stalled=range(200, 500))
    assert alerts(read_both(log)) == [("broker", "(sentinel)")]
    assert alerts(read_both(log, number=1)) == [], "one partition speaks for all"
    replica = read_both(log[:800])
    [series] = GetEntity("host1").answer(replica).series
    assert replica.reader.complete_until < replica.reader.position.time - 10
    assert series.value == pytest.approx(100), "its rate, by when the broker took each message"


def test_a_host_that_stops_is_silent():
    assert alerts(read_both(two_inlets(300, dead_from=200))) == [("silence", "host1")]


def test_a_log_that_was_cut_past_the_checkpoint_is_reported(caplog):
    log = two_inlets(100)
    replica = saved(read_both(log[:50]))
    assert not replica.checkpoint_is_due(settings_of(), 0)
    read(log[80:], replica)
    assert (replica.reader.lost, replica.reader.loss_time) == (29, log[80].time)
    assert "partition 0 has lost 29 records" in caplog.text
    assert replica.checkpoint_is_due(settings_of(), 0)


def test_streams_that_start_again_are_not_taken_for_repeats(monkeypatch):
    replica = read_both(two_inlets(100))
    before = points(replica)
    monkeypatch.setitem(globals(), "NOW", NOW + 200)
    read(two_inlets(50), replica)
    assert (points(replica), replica.reader.lost > 0) == (before + 20, True)


def test_a_partition_has_come_no_further_than_the_visitors_streams():
    inlet, log, partitioner, cutter = Log(), Log(), Partitioner(settings_of()), SpanCutter(Position())
    replica = read([])
    for second, (said, known) in enumerate([(NOW - 500, NOW - 500), (0.0, NOW - 500), (NOW + 9, NOW + 2)]):
        inlet.write(NOW + second, [HEARTBEAT])
        log.write(NOW + second, partitioner.route(0, 1, cutter.cut(inlet[-1:]), said)[0])
        assert read(log, replica).reader.complete_until == known


def test_paths_and_agents_can_be_read_from_the_log_only_while_a_worker_has_their_key(monkeypatch):
    hits = traffic.people(30) + traffic.scanner("192.0.2.9", traffic.START + 8000, 30)
    inlet, log, partitioner = Log(), Log(), Partitioner(settings_of())
    key = Key.random(NOW)
    partitioner.keyring.ask_broker = lambda *_: key
    inlet.write(NOW, [envelope(Message("visitors/shop", traffic.log_of(hits)))])
    inlet.write(NOW + 1, [HEARTBEAT])
    log.write(NOW, partitioner.route(0, 1, SpanCutter(Position()).cut(inlet))[0])
    assert not any(text in log[0].data for text in (b"/products", b"/admin", b"Firefox", b"192.0.2.9"))

    def evidence():
        keyring = Keyring()
        keyring.ask_broker = lambda *_: key
        keyring.ask_others = lambda: [{}, partitioner.keyring.keys()]
        with read(log, keyring=keyring).visitors() as tracker:
            return evidence_of(tracker, "shop", "192.0.2.9")

    fresh = evidence()
    assert fresh.paths[0][0].startswith("/admin") and fresh.agents == [(traffic.BROWSER, fresh.requests)]
    monkeypatch.setattr(keyring_module, "_KEPT", 0)
    late = evidence()
    assert (late.paths, late.agents, late.statuses, late.timeline) == ([], [], fresh.statuses, fresh.timeline)
    assert partitioner.keyring.keys() == {}


@pytest.mark.parametrize("seed", range(3))
def test_keys_are_erased_only_once_both_checkpoints_can_do_without_them(seed):
    rng, inlet, log, stored = random.Random(seed), Log(), Log(), [Key.random(NOW)]
    partitioner, cutter, slots = Partitioner(settings_of()), SpanCutter(Position()), []
    keyring, replica = partitioner.keyring, read([])
    keyring.ask_broker = lambda *_: stored[-1]
    for second in range(1, 200):
        inlet.write(NOW + second, [envelope(Message("visitors/shop", b'{"visitor": "ann"}')), HEARTBEAT])
        if rng.random() < 0.2 or second == 199:  # the inlet lags
            log.write(NOW + second, partitioner.route(0, 1, cutter.cut(inlet))[0])
            read(log, replica, keyring=keyring)
        if rng.random() < 0.1:
            slots, replica.is_saved = [*slots[-1:], replica.save()[0]], True
            replica.checkpoint_is_due(settings_of(), 0)
            stored.append(stored[-1].at(replica.needs_keys_from))
    assert stored[-1].start > NOW + 100
    for slot in slots:
        with read(log, Replica.restore(0, slot), keyring=keyring).visitors() as tracker:
            assert tracker.turn == 199
    assert read(log, keyring=keyring).reader.lost > 90


def test_a_checkpoint_is_due_long_before_retention_reaches_it():
    short = Settings(cluster=ClusterSettings(retention_seconds=200))
    log = two_inlets(80)
    replica = saved(read_both(log[:2]))
    assert not read(log[:80], replica).checkpoint_is_due(short, 1)
    assert read(log, replica).checkpoint_is_due(short, 1)
