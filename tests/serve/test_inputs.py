"""What /api/inputs says of a busy broker."""

import json
import time

import pytest

from sentinel.ingest.mqtt.message import Message
from tests.support.source import EngineSource


def inputs_of(source, **query):
    return source.client.get("/api/inputs", query_string=query).json


def send_collectd(source, hosts, value=b"nan"):
    topics = [f"collectd/host{host}/cpu-{cpu}/cpu-user" for host in range(hosts) for cpu in range(60)]
    for entry in source.dispatcher.decode([Message(topic, b"N:" + value) for topic in topics], time.time()):
        source.submit(entry)


@pytest.mark.parametrize("hosts", [20, 100])
def test_many_topics_of_one_kind_hide_neither_the_others_nor_a_fault(hosts):
    source = EngineSource()
    send_collectd(source, hosts)
    source.publish("zigbee2mqtt/Küche", b'{"temperature": 21}')
    source.publish("metrics/web1", b'{"cpu": 1,, "memory": 2}')
    found = inputs_of(source, limit=3)
    groups = [(one["pattern"], one["total"], one["faulty"], one["partial"]) for one in found["patterns"]]
    assert groups == [
        ("metrics/+", 1, 1, False),
        ("collectd/+/+/+", min(60 * hosts, 2000), 0, hosts > 33),
        ("zigbee2mqtt/+", 1, 0, False),
    ]
    broken, healthy, *_, kitchen = found["topics"]
    assert broken["refusals"]["malformed"]["text"] == '{"cpu": 1,, "memory": 2}'
    first_nan = healthy["refusals"]["skipped_value"]
    assert (first_nan["is_fault"], first_nan["detail"]) == (False, "not a number: value")
    assert (len(found["topics"]), kitchen["entities"]) == (5, {"Küche": {"temperature": "gauge"}})
    assert [topic["topic"] for topic in inputs_of(source, search="kuche")["topics"]] == ["zigbee2mqtt/Küche"]


def test_the_text_is_from_where_a_long_message_breaks_and_never_a_visitors():
    source = EngineSource()
    source.publish("metrics/web", b"{" + b'"a": 1, ' * 500 + b"oops \xff" + b'"b": 1, ' * 500 + b"}")
    source.publish("visitors/shop", b"203.0.113.7 " * 2_000_000)
    texts = [refusal["text"] for topic in inputs_of(source)["topics"] for refusal in topic["refusals"].values()]
    assert "oops" in texts[0] and len(texts[0]) < 220 and texts[1:] == [""]


def test_late_values_are_shown_by_entity():
    source, now = EngineSource(), time.time() // 1
    for at in (0, -100, -90, 0):
        source.publish("metrics/web", json.dumps({"time": now + at, "cpu": 1, "memory": 2}).encode())
    found = inputs_of(source)
    assert found["refused_values"] == {"duplicate": 2, "late": 4}
    [web] = found["untimely"]
    assert (web["entity"], web["values"], web["reason"], web["latest_taken"]) == ("web", 4, "late", now)
    assert now - 100 <= web["time"] <= now - 90


def test_a_retired_host_leaves_until_it_reports_again():
    source = EngineSource()
    send_collectd(source, 2)
    source.publish("collectd/host0/load/load", b"N:1:2:3")
    source.publish("telegraf", b"cpu,host=host0 idle=1\ncpu,host=host1 idle=1")
    source.client.post("/api/forget", json={"entity": "host0"})
    assert "host0" not in json.dumps(inputs_of(source)) and len(inputs_of(source)["topics"]) == 61
    source.publish("collectd/host0/load/load", b"N:1:2:3")
    assert len(inputs_of(source)["topics"]) == 122
