import re

import pytest

from sentinel.config import load_settings
from sentinel.ingest.decode.topic_rules import TopicRule
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.mqtt.routing_keys import TopicResolver
from sentinel.ingest.settings import IngestSettings
from tests.support.payloads import CASES, case_messages, decode

JSON, BARE, COLLECTD = b'{"a": 1}', b"21.5", b"1790000000.250:1\0"
HOSTS = ["web1", "web1.example.com", "10.0.0.7", "db.redis-1.example.com", "a-b.c-d.net", "x.disk.co.uk"]


def restored(topic, payload, settings=None):
    return TopicResolver(settings or IngestSettings()).candidates(topic.replace("/", ".")).of(payload)


@pytest.mark.parametrize(
    ("layout", "payload"),
    [
        ("metrics/{}", JSON),
        ("metrics/{}/cpu", BARE),
        ("visitors/{}", b'203.0.113.9 - - [05/Jan/2026:00:00:00 +0000] "GET / HTTP/1.1" 200 5'),
        ("telegraf/{}/cpu", b"cpu used=1"),
        ("telegraf/{}/net/bytes_sent", BARE),
        ("prometheus/{}", b"node_load1 0.5\n"),
        ("influx/{}", b"cpu used=1"),
        ("graphite/{}", b"a.b 1 1790000000"),
        ("tele/{}/SENSOR", JSON),
        ("collectd/{}/load/load", COLLECTD),
        ("collectd/{}/cpu-0/cpu-idle", COLLECTD),
        ("collectd/{}/interface-eth0/if_octets", COLLECTD),
        ("collectd/{}/df-root/df_complex-free", COLLECTD),
        ("collectd/{}/thermal-zone0/temperature", COLLECTD),
        ("collectd/{}/vmem/vmpage_io-swap", COLLECTD),
        ("site/collectd/{}/memory/memory-used", COLLECTD),
        ("other/{}/memory/memory-used", COLLECTD),
        ("collectd/{}/interface-eth0.100/if_octets", COLLECTD),
        ("collectd/{}/statsd/gauge-app.requests.open", COLLECTD),
        ("collectd/{}/ping/ping-8.8.8.8", COLLECTD),
        ("collectd/{}/ping/ping-example.org", COLLECTD),
        ("collectd/{}/ping/ping_droprate-example.org", COLLECTD),
        ("collectd/{}/df-srv-example.org/df_complex-free", COLLECTD),
    ],
)
def test_a_known_layout_gets_its_dots_back(layout, payload):
    topics = [layout.format(host) for host in HOSTS]
    assert [restored(topic, payload) for topic in topics] == topics


@pytest.mark.parametrize(
    ("topic", "payload", "becomes"),
    [
        ("metrics/rack/7", JSON, "metrics/rack.7"),
        ("metrics/web1/disk/used", BARE, "metrics/web1.disk/used"),
        ("telegraf/web1/net/eth0/bytes_sent", BARE, "telegraf/web1.net/eth0/bytes_sent"),
        ("site/a/web1/load/load", COLLECTD, "site/a.web1/load/load"),
        ("plant/pump.north/rpm", BARE, "plant/pump/north/rpm"),
    ],
)
def test_what_cannot_be_recovered_is_as_documented(topic, payload, becomes):
    assert restored(topic, payload) == becomes


@pytest.mark.parametrize(
    ("rule", "topics"),
    [
        (TopicRule("plant/+/+", entity="{2}"), ["plant/pump/rpm", "plant/pump.north/rpm"]),
        (TopicRule("plant/+/+", entity="{-1}"), ["plant/rpm/pump.north"]),
        (TopicRule("metrics/+/#", entity="{2}"), ["metrics/web1/disk/used", "metrics/web1"]),
        (TopicRule("v1.0/+/t*", entity="{2}"), ["v1.0/a.b/temperature"]),
        (TopicRule("metrics/#", counters=("sent",)), ["metrics/web1.example.com/sent"]),
        (TopicRule("metrics/+/+", counters=("sent",)), ["metrics/web1.example.com/sent"]),
        (TopicRule("#", format="bare"), ["metrics/web1.example.com/sent", "a/b/c"]),
    ],
)
def test_a_topic_rule_is_a_layout(rule, topics):
    assert [restored(topic, BARE, IngestSettings(rules=(rule,))) for topic in topics] == topics


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_the_other_topics_read_as_in_the_daemon(folder):
    file = folder / "sentinel.toml"
    settings = load_settings(file if file.exists() else None)
    for message in case_messages(folder):
        if not re.match(r".*\.|metrics/.*/|telegraf/.*/.*/.*/", message.topic):  # not deeper than its layout
            through = Message(restored(message.topic, message.payload, settings.ingest), message.payload)
            assert decode(through, settings=settings) == decode(message, settings=settings), message.topic
