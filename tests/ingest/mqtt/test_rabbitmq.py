"""One daemon behind the MQTT plugin of a real RabbitMQ."""

import json
import secrets
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from msgspec.structs import replace

from sentinel.common.secret import Secret
from sentinel.ingest.decode.topic_rules import TopicRule
from sentinel.ingest.mqtt import subscriber as subscribing
from sentinel.ingest.mqtt.losses import Losses
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.ingest.mqtt.stamps import Stamp
from sentinel.ingest.mqtt.subscriber import Session, Subscriber
from sentinel.ingest.settings import IngestSettings
from tests.support import traffic
from tests.support.daemon import Daemon
from tests.support.listening import (
    poll_until,
    publish,
    receive,
    receive_backlog,
    receive_topics,
    until_subscribed,
    until_told,
)
from tests.support.programs import find_program, run_sentinel, wait_for
from tests.support.rabbitmq import PUBLISHER, PUBLISHER_PASSWORD, RabbitMq

pytestmark = pytest.mark.cluster

VERSIONS = pytest.mark.parametrize("version", ["5", "3.1.1"])
NUMBERS = [b"%d" % number for number in range(2000)]
COLLECTD = b"1790000000.250:1\0"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with RabbitMq(tmp_path_factory.mktemp("rabbitmq"), 1) as broker:
        [node] = broker.nodes
        node.control("add_user", "limited", PUBLISHER_PASSWORD)
        node.control("set_permissions", "limited", ".*", ".*", ".*")
        node.control("set_topic_permissions", "limited", "amq.topic", "^metrics", r"^metrics\.|^collectd\.\*\.")
        yield node


@pytest.fixture
def settings(node):
    url = f"mqtt://127.0.0.1:{node.mqtt_port}"
    return BrokerSettings(broker=url, username=PUBLISHER, password=Secret(PUBLISHER_PASSWORD))


@pytest.fixture
def session():
    return Session(secrets.token_hex(8), ())


@pytest.fixture
def config(settings, tmp_path):
    text = f'[mqtt]\nbroker = "{settings.broker}"\nusername = "{PUBLISHER}"\npassword = "{PUBLISHER_PASSWORD}"\n'
    (tmp_path / "sentinel.toml").write_text(text)
    return tmp_path / "sentinel.toml"


def mosquitto_pub(settings, *arguments):
    login = ["-p", str(settings.address[1]), "-u", PUBLISHER, "-P", PUBLISHER_PASSWORD]
    return [find_program("mosquitto_pub"), "-h", "127.0.0.1", *login, *arguments]


@contextmanager
def sending_steadily(settings, topic):
    arguments = f"-t {topic} -m 1 -q 1 --repeat 1000000 --repeat-delay 0.002"
    with subprocess.Popen(mosquitto_pub(settings, *arguments.split())) as sender:
        try:
            yield sender
        finally:
            sender.kill()


def test_a_daemon_tells_hosts_with_dots_apart_and_follows_a_new_rule(settings, config, tmp_path):
    with Daemon(tmp_path, "--config", config) as daemon:

        def entities():
            return {name for topic in json.loads(daemon.get("/api/inputs"))["topics"] for name in topic["entities"]}

        for host in ("web1", "web2"):
            publish(settings, [COLLECTD], f"collectd/{host}.example.org/memory/memory-used")
        wait_for(lambda: daemon.metric("sentinel_points_total") == 2)
        assert entities() == {"web1.example.org", "web2.example.org"}
        config.write_text(config.read_text() + '[[ingest.rules]]\ntopic = "plant/+/+"\nentity = "{2}"\n')
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: publish(settings, [b"1"], "plant/pump.north/rpm") or "pump.north" in entities())


def test_inspect_shows_the_entities_that_a_daemon_would_have(settings, config):
    with sending_steadily(settings, "metrics/db.example.org/cpu"):
        assert "entity db.example.org\n" in run_sentinel("inspect", "--config", config, "--seconds", "1").stdout


@VERSIONS
def test_filters_match_as_on_any_broker(settings, session, version):
    topics = ("collectd/+/load/load", "plant/+/rpm", "v1.0/#")
    ingest = IngestSettings(rules=(TopicRule("plant/+/+", entity="{2}"),))
    with closing(Subscriber(replace(settings, version=version, topics=topics), session, ingest=ingest)) as subscriber:
        until_subscribed(subscriber)
        publish(settings, [COLLECTD], "collectd/web1.example.org/memory/memory-used")
        publish(settings, [COLLECTD], "collectd/web1.example.org/load/load")
        publish(settings, [COLLECTD], "collectd/web2/load/load")
        publish(settings, [b"1"], "plant/pump.north/rpm")
        publish(settings, [b"1"], "v1.0/a")
        assert receive_topics(subscriber, 4) == [
            "collectd/web1.example.org/load/load",
            "collectd/web2/load/load",
            "plant/pump.north/rpm",
            "v1/0/a",
        ]


def test_a_widened_filter_leaves_the_session_with_its_topic(node, settings, session):
    for topic in ("tele/+/SENSOR", "t"):
        held = Session(session.client_id, ("tele/+/SENSOR", topic))
        with closing(Subscriber(replace(settings, topics=(topic,)), held)) as subscriber:
            until_subscribed(subscriber)
    bindings = json.loads(node.control("list_bindings", "--formatter=json"))
    own = [each for each in bindings if each["source_name"] and session.client_id in each["destination_name"]]
    assert [each["routing_key"] for each in own] == ["t"]


@VERSIONS
@pytest.mark.parametrize("qos", ["0", "1"])
def test_a_session_keeps_what_came_meanwhile_and_marks_all_of_it(node, settings, session, version, qos):
    settings = replace(settings, version=version)
    with closing(Subscriber(settings, session)) as subscriber:
        until_subscribed(subscriber)
    subprocess.run(mosquitto_pub(settings, "-t", "t", "-l", "-q", qos), input=b"\n".join(NUMBERS) + b"\n", check=True)
    wait_for(lambda: f"{session.client_id}qos1\t{len(NUMBERS)}" in node.control("list_queues", "name", "messages"))
    with closing(Subscriber(settings, session)) as subscriber:
        receive_backlog(subscriber, NUMBERS)
        publish(settings, [b"live"])
        assert (receive(subscriber, 1), subscriber.catching_up) == ([b"live"], False)


def test_steady_traffic_does_not_pass_for_a_queue(settings, session):
    with closing(Subscriber(settings, session)) as subscriber:
        until_subscribed(subscriber)
    with sending_steadily(settings, "t") as sender, closing(Subscriber(settings, session)) as subscriber:
        poll_until(subscriber, lambda payloads: len(payloads) > 50 and not subscriber.catching_up)
        assert sender.poll() is None


@VERSIONS
def test_a_user_with_topic_permissions_stays_connected(settings, session, version, caplog, monkeypatch):
    monkeypatch.setattr(subscribing, "_RENEWAL", 0.1)
    settings = replace(settings, username="limited", topics=("metrics/#",), version=version)
    with closing(Subscriber(settings, session, losses=Losses())) as subscriber:
        until_subscribed(subscriber)
        renewed = time.monotonic() + 0.5
        poll_until(subscriber, lambda _: time.monotonic() > renewed)
        publish(settings, [b"1"], "metrics/web1/cpu")
        assert receive(subscriber, 1) == [b"1"]
    assert "trying again" not in caplog.text


def test_twins_that_were_on_their_way_to_a_killed_daemon_count(settings, config, tmp_path):
    ten = [str(traffic.Hit(time.time(), "203.0.113.9")).encode()] * 10
    with Daemon(tmp_path, "--config", config, "--topic", "visitors/#") as daemon:
        publish(settings, ten, "visitors/shop")
        wait_for(lambda: daemon.metric("sentinel_visitor_requests_total") == 10)
        wait_for(lambda: any(b"settled" in journal.read_bytes()[-200:] for journal in tmp_path.rglob("journal-*")))
        daemon.process.send_signal(signal.SIGSTOP)
        publish(settings, ten, "visitors/shop")
        daemon.process.kill()
        daemon.process.wait()
        daemon.start()
        wait_for(lambda: daemon.metric("sentinel_visitor_requests_total") == 20, timeout=10)


def test_a_daemon_that_may_not_confirm_says_so_and_reads_on(settings, session, caplog):
    with closing(Subscriber(replace(settings, username="limited", topics=("metrics/#",)), session)) as subscriber:

        def confirm(_):
            subscriber.confirm([Stamp(16 * "0", "00000000/00000000")])
            return "lets this daemon publish to sentinel/confirmed/#" in caplog.text

        poll_until(subscriber, confirm)
        poll_until(subscriber, lambda _: confirm(_) and subscriber.problem is None)
        publish(settings, [b"1"], "metrics/web1/cpu")
        assert poll_until(subscriber, lambda payloads: confirm(payloads) and payloads) == [b"1"]
        assert subscriber.problem is None


def test_what_a_full_queue_puts_off_is_sent_again(node, settings, session):
    limit = '{"max-length": 10, "overflow": "reject-publish"}'
    node.control("set_policy", "short", session.client_id, limit, "--apply-to", "queues")
    settings = replace(settings, topics=("short",))
    with closing(Subscriber(settings, session)) as subscriber, ThreadPoolExecutor() as pool:
        until_subscribed(subscriber)
        sent = pool.submit(publish, settings, NUMBERS[:40], "short")
        time.sleep(0.5)
        assert not sent.done()
        assert sorted(receive(subscriber, 40), key=int) == NUMBERS[:40]
        sent.result()


def test_a_filter_that_may_not_be_widened_is_served_as_it_is(settings, session):
    limited = replace(settings, username="limited", topics=("collectd/+/load/load",))
    with closing(Subscriber(limited, session)) as subscriber:
        until_subscribed(subscriber)
        publish(settings, [COLLECTD], "collectd/web1/load/load")
        assert receive(subscriber, 1) == [COLLECTD]


@VERSIONS
def test_a_forbidden_filter_is_blamed_and_the_others_are_read(settings, session, version, caplog, monkeypatch):
    monkeypatch.setattr(subscribing, "_RENEWAL", 0.2)
    monkeypatch.setattr(subscribing, "_LAST_RETRY", 0.25)
    settings = replace(settings, username="limited", topics=("#", "metrics/#"), version=version)
    with closing(Subscriber(settings, session, losses=Losses())) as subscriber:
        until_told(subscriber, "refused the subscription to #:")
        for _ in range(4):
            poll_until(subscriber, lambda _: subscriber.resumed)
            subscriber.poll(0)
        poll_until(subscriber, lambda payloads: payloads or publish(settings, [b"1"], "metrics/web1/cpu"))
        assert "--topic" in subscriber.problem
    assert caplog.text.count("trying again") == 1


@VERSIONS
@pytest.mark.parametrize(("asked", "warnings"), [(259_200, 1), (3600, 0)])
def test_a_shorter_session_than_was_asked_for_is_told(settings, session, version, caplog, asked, warnings):
    with closing(Subscriber(replace(settings, version=version, session_expiry_seconds=asked), session)) as subscriber:
        until_subscribed(subscriber)
    assert len(caplog.records) == caplog.text.count("away for 86400 s, not the 259200 s") == warnings
