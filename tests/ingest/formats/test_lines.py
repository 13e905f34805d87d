"""Prometheus text and Graphite: their names, and the short path for a message that repeats its words."""

import random

import pytest

from sentinel.config import Settings
from sentinel.ingest.decode.survey import Survey
from sentinel.ingest.decode.topic_rules import TopicRule
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.settings import IngestSettings
from tests.support.payloads import ARRIVED, decode, new_decoder


@pytest.mark.parametrize(
    ("topic", "path", "entity", "series"),
    [
        ("graphite", "prod.web7.cpu0.cpu.usage_idle", "web7", "cpu.usage_idle{cpu=cpu0}"),
        ("graphite", "prod.alpha.myapp.queue", "alpha", "myapp.queue"),
        ("graphite", "prod.web7.load", "web7", "load"),
        ("graphite/prod", "prod.eu-west-1.alpha.mem.used", "alpha", "mem.used"),
        ("graphite", "acme.shop.web7.eth0.net.bytes_recv", "web7", "net.bytes_recv{interface=eth0}"),
        ("graphite", "acme.db_example_com.mem.used", "db_example_com", "mem.used"),
        ("acme/alpha/myapp", "acme.alpha.myapp.queue", "alpha", "myapp.queue"),
        ("telegraf/db.example.com/mem", "acme.db_example_com.mem.used", "db.example.com", "mem.used"),
        ("graphite", "prod.mem.used;host=web7", "web7", "mem.used"),
        ("graphite", "jvm.mem.used;host=web7", "web7", "jvm.mem.used"),
        ("graphite", "alpha.eth0.net.bytes_recv", "alpha", "net.bytes_recv{interface=eth0}"),
        ("graphite", "web7.infra.eth0.net.bytes_recv", "web7", "infra.eth0.net.bytes_recv"),
        ("graphite", "test.mem.used", "test", "mem.used"),
        ("graphite", "test.pump.rpm", "test", "pump.rpm"),
        ("graphite", "rack1.pdu.outlet.watts", "rack1", "pdu.outlet.watts"),
        ("graphite", "boiler.pump1.motor.rpm", "boiler", "pump1.motor.rpm"),
        ("ruled", "acme.alpha.myapp.queue", "alpha", "myapp.queue"),
        ("ruled", "prod.web7.load", "prod", "web7.load"),
    ],
)
def test_the_host_of_a_graphite_path(topic, path, entity, series):
    settings = Settings(ingest=IngestSettings(rules=(TopicRule("ruled", prefix="acme"),)))
    (sample,), _ = decode(Message(topic, f"{path} 1 1790000000".encode()), settings=settings)
    assert (sample.entity, sample.series) == (entity, series)


def test_telegraf_gives_one_name_in_each_format():
    payloads = [
        b"disk,device=sda1,fstype=ext4,host=web7,mode=rw,path=/var/log used=5i 1790000000000000000",
        b'{"name": "disk", "fields": {"used": 5}, "timestamp": 1790000000, "tags": '
        b'{"device": "sda1", "fstype": "ext4", "host": "web7", "mode": "rw", "path": "/var/log"}}',
        b"prod.web7.sda1.ext4.rw.-var-log.disk.used 5 1790000000",
        b"prod.disk.used;device=sda1;fstype=ext4;host=web7;mode=rw;path=-var-log 5 1790000000",
    ]
    samples, _ = decode(*(Message("shared", payload) for payload in payloads))
    assert samples == [samples[0]] * 4


def test_a_quoted_name_keeps_its_type():
    text = (
        '# TYPE "é. \\"a" counter\n{"é. \\"a",x="1"} 1\n# TYPE "b.c" summary\n{x="1","b.c_count"} 2\n{"b.c_created"} 3'
    )
    samples, _ = decode(Message("prometheus/web7", text.encode()))
    assert [(one.series, one.is_counter) for one in samples] == [('é. "a{x=1}', True), ("b.c_count{x=1}", True)]


def test_a_scrape_is_one_row_and_a_series_keeps_its_order():
    decoder, _ = new_decoder()
    scrape = decoder.decode([Message("prometheus/web7", b"# TYPE a gauge\na 1\nb 2\nc 3\n")], ARRIVED)
    assert [shape.names for shape in scrape.shapes] == [("a", "b", "c")]
    samples, _ = decode(Message("graphite", b"h.a 1 1790000009\nh.b 2 1790000001\nh.b 3 1790000009"))
    assert [sample.value for sample in samples if sample.series == "b"] == [2, 3]


HEADS = {
    "prometheus": ["a", "b_total", 'c{x="1 2"}', 'c{x="1  2"}', 'a{instance="db"}', "go_x", "b_created", "last_seen"],
    "graphite": ["web7.a", "web7.b", "prod.web7.a", "db.a", "a;host=web7", "web7.uptime", "web7.last_seen"],
}
ODD = [
    "NaN",
    "+Inf",
    "on",
    "1,2",
    "1_0",
    "",
    "1e999",
    "-0",
    ".5",
    "1 ",
    "1\r",
    "\t1",
    "1\n2",
    '1 # {a="b"} 1',
    "1790000000",
]


@pytest.mark.parametrize("seed", range(40))
def test_a_message_gives_the_same_rows_whatever_came_before(seed):
    chance = random.Random(seed)
    kind = chance.choice(sorted(HEADS))
    heads, is_timed = chance.choices(HEADS[kind], k=chance.randint(1, 5)), chance.random() < 0.7
    decoder, counts = new_decoder()
    for _ in range(25):
        lines = ["# TYPE b counter"] * (kind == "prometheus")
        for head in heads:
            head = chance.choice(HEADS[kind]) if chance.random() < 0.03 else head
            value = chance.choice(ODD) if chance.random() < 0.08 else chance.randrange(9)
            time = f" {1790000000 + (chance.random() < 0.1)}" * (is_timed != (chance.random() < 0.05))
            lines.append(f"{head} {value}{time}")
        messages, (fresh, fresh_counts) = [Message(f"{kind}/web7", "\n".join(lines).encode())], new_decoder()
        counts.clear()
        found, expected = decoder.decode(messages, ARRIVED), fresh.decode(messages, ARRIVED)
        assert (found.shapes, found.rows, found.times, counts) == (
            expected.shapes,
            expected.rows,
            expected.times,
            fresh_counts,
        )
        assert memoryview(found.values).cast("d").tolist() == memoryview(expected.values).cast("d").tolist()


def test_a_survey_shows_the_names_that_are_learned():
    survey, (decoder, _) = Survey(), new_decoder()
    text = b'load{job="a",hall="2"} 1\nup{job="a",hall="2"} 1\nup{job="b",hall="2"} 1'
    decoder.decode([Message("prometheus/web7", text)], ARRIVED, survey)
    assert list(survey.reports()[0].entities["web7"]) == ["load", "up{job=a}", "up{job=b}"]


def test_a_line_is_a_clock_only_while_it_looks_like_one():
    values = (0, 0, 1790000000, 1790000000, 5)
    samples, _ = decode(*(Message("prometheus/web7", f"last_run_time {value}\nx 1".encode()) for value in values))
    assert [sample.value for sample in samples if sample.series != "x"] == [0, 0, 5]
