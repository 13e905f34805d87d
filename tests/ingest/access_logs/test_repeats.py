import random

import pytest

from sentinel.config import Settings
from sentinel.ingest.mqtt.message import Message
from sentinel.runtime.pipeline import Pipeline
from tests.support import traffic

LINES = [str(hit).encode() for hit in traffic.scanner("203.0.113.9", traffic.START, 3)]


def delivered(line, number, again=False):
    return Message("visitors/shop", line, packet_id=number.to_bytes(2), redelivered=again)


def counted(pipeline):
    with pipeline.visitors() as tracker:
        return tracker.turn


@pytest.mark.parametrize("seed", range(10))
def test_twins_count_once_each_wherever_connections_break(seed):
    chance, pipeline = random.Random(seed), Pipeline(Settings())
    queue = [chance.choice(LINES) for _ in range(200)]
    acknowledged = sent = 0
    while acknowledged < len(queue):
        taken = min(acknowledged + chance.randint(1, 20), len(queue))
        pipeline.note_reconnection()
        window = [delivered(queue[at], at + 1, again=at < sent) for at in range(acknowledged, taken)]
        pipeline.take(window, traffic.NOW, catching_up=True)
        acknowledged, sent = chance.randint(acknowledged, taken), max(sent, taken + chance.randint(0, 5))
    assert counted(pipeline) == len(queue)


@pytest.mark.parametrize(
    ("numbers", "again", "expected"),
    [((0, 0), True, 4), ((0, 0), False, 6), ((1, 2), False, 4), ((5, 6), True, 6)],
    ids=["renumbered repeats", "renumbered twins", "from a broker's older snapshot", "twins that were under way"],
)
def test_the_brokers_numbering_tells_repeats_from_twins(numbers, again, expected):
    """RabbitMQ's messages reach the pipeline with the number 0."""
    pipeline = Pipeline(Settings())
    pipeline.take([delivered(LINES[0], number) for number in (1, 2, 3, 4)], traffic.NOW)
    pipeline.note_reconnection()
    pipeline.take([delivered(LINES[0], number, again) for number in numbers], traffic.NOW, catching_up=True)
    assert counted(pipeline) == expected


def test_a_repeat_that_comes_after_the_backlog_counts_once():
    pipeline = Pipeline(Settings())
    for message in (delivered(LINES[0], 2), delivered(LINES[0], 3), delivered(LINES[0], 2, again=True)):
        pipeline.take([message], traffic.NOW)
    assert counted(pipeline) == 2


@pytest.mark.parametrize(("had_waited", "expected"), [(True, 11), (False, 21)])
def test_a_queue_at_qos0_that_a_crashed_broker_restores_counts_once(had_waited, expected):
    pipeline, ten = Pipeline(Settings()), [Message("visitors/shop", LINES[0])] * 10
    pipeline.take(ten, traffic.NOW, catching_up=had_waited)
    pipeline.note_reconnection()
    pipeline.take([*ten, ten[0]], traffic.NOW, catching_up=True)
    assert counted(pipeline) == expected
    pipeline.take(ten, traffic.NOW)
    assert counted(pipeline) == expected + 10


def test_what_a_crashed_rabbitmq_had_settled_counts_once():
    pipeline = Pipeline(Settings())
    pipeline.take([delivered(LINES[0], 0)], traffic.NOW)
    pipeline.note_settled()
    pipeline.note_reconnection()
    pipeline.take([delivered(LINES[0], 0, again=True)], traffic.NOW, catching_up=True)
    assert counted(pipeline) == 1
