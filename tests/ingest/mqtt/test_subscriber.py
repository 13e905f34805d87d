import json
import logging
import select
import signal
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
from msgspec.structs import replace

from sentinel.ingest.mqtt import subscriber as subscribing
from sentinel.ingest.mqtt.embedded_broker import embedded_broker
from sentinel.ingest.mqtt.losses import Losses
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.ingest.mqtt.stamps import Stamp
from sentinel.ingest.mqtt.subscriber import Session, Subscriber
from tests.support.listening import (
    poll_until,
    publish,
    receive,
    receive_backlog,
    receive_topics,
    until_subscribed,
    until_told,
)
from tests.support.programs import Mosquitto, find_program, free_port

SESSION = Session("sentinel-test", ("#",))
NUMBERS = [b"%d" % number for number in range(10_000)]


def leave_a_session(settings, session=SESSION):
    with closing(Subscriber(settings, session)) as subscriber:
        until_subscribed(subscriber)


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_session_keeps_what_came_meanwhile_and_marks_all_of_it(mosquitto, version):
    settings = BrokerSettings(broker=mosquitto.url, version=version)
    leave_a_session(settings)
    publish(settings, NUMBERS)
    with closing(Subscriber(settings, SESSION)) as subscriber:
        receive_backlog(subscriber, NUMBERS)
        publish(settings, [b"live"])
        assert (receive(subscriber, 1), subscriber.catching_up) == ([b"live"], False)


def test_each_return_to_a_session_is_told_once(mosquitto):
    settings = BrokerSettings(broker=mosquitto.url)
    leave_a_session(settings)
    with closing(Subscriber(settings, SESSION)) as subscriber:
        for _ in range(2):
            poll_until(subscriber, lambda _: subscriber.resumed)
            subscriber.poll(0)
            assert not subscriber.resumed
            leave_a_session(settings)  # takes it over


def test_only_what_was_not_acknowledged_comes_again(mosquitto):
    settings = BrokerSettings(broker=mosquitto.url)
    with closing(Subscriber(settings, SESSION)) as subscriber:
        until_subscribed(subscriber)
        for payload in (b"safe", b"in doubt"):
            publish(settings, [payload])
            receive(subscriber, 1)
        assert subscriber.owes_acknowledgements
    with closing(Subscriber(settings, SESSION)) as subscriber:
        assert receive(subscriber, 1) == [b"in doubt"]


def test_messages_that_waited_for_a_suspended_process_are_marked(mosquitto, monkeypatch):
    monkeypatch.setattr(subscribing, "_AWAY", 0.1)
    settings = BrokerSettings(broker=mosquitto.url)
    with closing(Subscriber(settings, SESSION)) as subscriber:
        until_subscribed(subscriber)
        publish(settings, [b"1"])
        time.sleep(0.3)
        assert (receive(subscriber, 1), subscriber.catching_up) == ([b"1"], True)


def test_a_topic_that_is_no_longer_wanted_leaves_the_session(mosquitto):
    settings = BrokerSettings(broker=mosquitto.url, topics=("new",))
    leave_a_session(replace(settings, topics=("old",)))
    with closing(Subscriber(settings, Session(SESSION.client_id, ("old", "new")))) as subscriber:
        until_subscribed(subscriber)
        publish(settings, [b"old"], "old")
        publish(settings, [b"new"], "new")
        assert receive(subscriber, 1) == [b"new"]


def test_a_listener_with_the_daemons_settings_leaves_its_session_alone(mosquitto):
    settings = BrokerSettings(broker=mosquitto.url, client_id=SESSION.client_id)
    leave_a_session(settings)
    publish(settings, [b"1"])
    with closing(Subscriber(settings)) as listener:
        assert until_subscribed(listener) == []
    with closing(Subscriber(settings, SESSION)) as subscriber:
        assert receive(subscriber, 1) == [b"1"]


def test_a_broker_that_is_absent_at_first_and_then_restarts(tmp_path):
    broker = Mosquitto.as_shipped(tmp_path)
    settings = BrokerSettings(broker=broker.url)
    with closing(Subscriber(settings, SESSION)) as subscriber:
        until_told(subscriber, "cannot reach the broker")
        with broker:
            until_subscribed(subscriber)
            publish(settings, NUMBERS[:100])
        before = until_told(subscriber, "broker")
        with broker:
            publish(settings, NUMBERS[100:200])
            after = poll_until(subscriber, lambda payloads: NUMBERS[199] in payloads)
    assert list(dict.fromkeys(before + after)) == NUMBERS[:200]


def test_the_connection_outlasts_a_caller_that_is_busy(mosquitto, caplog):
    settings = BrokerSettings(broker=mosquitto.url, keep_alive_seconds=2)
    with closing(Subscriber(settings)) as subscriber:  # without a session, a new connection would find nothing
        until_subscribed(subscriber)
        time.sleep(9)  # Mosquitto looks for idle clients every five seconds
        publish(settings, [b"1"])
        poll_until(subscriber, lambda payloads: payloads or subscriber.problem)
        assert subscriber.problem is None and "lost the broker" not in caplog.text


def test_a_frozen_broker_is_noticed(mosquitto):
    settings = BrokerSettings(broker=mosquitto.url, keep_alive_seconds=1)
    with closing(Subscriber(settings, SESSION)) as subscriber:
        until_subscribed(subscriber)
        mosquitto.process.send_signal(signal.SIGSTOP)
        until_told(subscriber, "Keep alive timeout")
        until_told(subscriber, "did not answer")
        mosquitto.process.send_signal(signal.SIGCONT)
        until_subscribed(subscriber)
        publish(settings, [b"1"])
        assert receive(subscriber, 1) == [b"1"]


@pytest.mark.parametrize("version", ["5", "3.1.1"])
@pytest.mark.parametrize(("topic", "ending"), [("a/#", "to a/#"), ("#", "as in --topic 'metrics/#'")])
def test_a_refused_subscription_is_named(tmp_path, version, topic, ending):
    plugin = next(Path("/usr/lib").glob("**/mosquitto_dynamic_security.so"), None)
    plugin = plugin or find_program("mosquitto_dynamic_security.so")
    (tmp_path / "rules.json").write_text(json.dumps({"defaultACLAccess": {"subscribe": False}}))
    config = f"allow_anonymous true\nplugin {plugin}\nplugin_opt_config_file {tmp_path}/rules.json"
    with Mosquitto(tmp_path, config) as broker:
        settings = BrokerSettings(broker=broker.url, topics=(topic,), version=version)
        with closing(Subscriber(settings, SESSION, losses=Losses())) as subscriber:
            until_told(subscriber, "refused the subscription")
            assert subscriber.problem.endswith(ending)


@contextmanager
def hanging_up_on(words, broker):
    """The URL of a relay that ends a connection, without an answer, when the client sends these words."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", broker.port)) as upstream, suppress(OSError):
                other = {self.request: upstream, upstream: self.request}
                while True:
                    for source in select.select(list(other), [], [])[0]:
                        if not (data := source.recv(1 << 16)) or words in data:
                            return
                        other[source].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"mqtt://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def test_a_broker_that_hangs_up_on_its_own_topics_is_read_without_them(mosquitto, caplog):
    with caplog.at_level(logging.INFO), hanging_up_on(b"$SYS", mosquitto) as url:
        settings = BrokerSettings(broker=url)
        with closing(Subscriber(settings, SESSION, losses=Losses())) as subscriber:
            poll_until(subscriber, lambda _: "its drops are not counted" in caplog.text)
            until_subscribed(subscriber)
            publish(settings, [b"1"])
            assert (receive(subscriber, 1), subscriber.problem) == ([b"1"], None)
    assert "client_id" not in caplog.text


def test_a_filter_that_costs_the_connection_is_named_and_the_others_are_read(mosquitto, caplog):
    with hanging_up_on(b"forbidden", mosquitto) as url:
        settings = BrokerSettings(broker=url, topics=("forbidden", "t"))
        with closing(Subscriber(settings, SESSION)) as subscriber:
            until_told(subscriber, "refused the subscription to forbidden")
            poll_until(subscriber, lambda payloads: payloads or publish(settings, [b"1"]))
            assert subscriber.problem == "the broker refused the subscription to forbidden"
    assert "client_id" not in caplog.text


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_broker_that_keeps_dots_has_its_topics_left_alone(tmp_path, version):
    with Mosquitto(tmp_path, "allow_anonymous true\nmax_qos 1") as broker:  # in this it is like RabbitMQ
        settings = BrokerSettings(broker=broker.url, version=version)
        with closing(Subscriber(settings, SESSION)) as subscriber:
            until_subscribed(subscriber)
            publish(settings, [b"{}"], "metrics/rack/7")
            assert receive_topics(subscriber, 1) == ["metrics/rack/7"]


def test_asking_for_the_terms_spares_a_session_that_is_named_after_its_user(tmp_path):
    with Mosquitto(tmp_path, "allow_anonymous true\nuse_username_as_clientid true") as broker:
        settings = BrokerSettings(broker=broker.url, version="3.1.1", username="sentinel")
        with closing(Subscriber(settings, SESSION)) as subscriber:
            until_subscribed(subscriber)
        publish(replace(settings, username="other"), NUMBERS[:100])
        with closing(Subscriber(settings, SESSION)) as subscriber:
            assert set(poll_until(subscriber, lambda payloads: NUMBERS[99] in payloads)) == set(NUMBERS[:100])


def test_two_daemons_with_one_client_id_both_say_so_until_one_leaves(mosquitto, monkeypatch):
    monkeypatch.setattr(subscribing, "_RENEWAL", 1.5)
    monkeypatch.setattr(subscribing, "_LAST_RETRY", 0.25)
    settings = BrokerSettings(broker=mosquitto.url)
    with closing(Subscriber(settings, SESSION)) as one:
        with closing(Subscriber(settings, SESSION)) as other:

            def both_know(_):
                other.poll(0.05)
                return all("another client uses the id" in (each.problem or "") for each in (one, other))

            poll_until(one, both_know)
        until_subscribed(one)


@pytest.mark.parametrize("qos", [0, 1])
def test_what_a_flood_makes_the_broker_shed_is_counted(tmp_path, monkeypatch, qos):
    monkeypatch.setattr(subscribing, "_RENEWAL", 0.5)
    with Mosquitto(tmp_path, "allow_anonymous true\nmax_queued_messages 100\nsys_interval 1") as broker:
        losses, sent = Losses(), 20_000
        with closing(Subscriber(BrokerSettings(broker=broker.url), SESSION, losses=losses)) as subscriber:
            until_subscribed(subscriber)
            flood = [find_program("mosquitto_pub"), "-p", str(broker.port), "-t", "t", "-l", "-q", str(qos)]
            subprocess.run(flood, input=(b"1" * 1000 + b"\n") * sent, check=True)
            received = poll_until(subscriber, lambda payloads: len(payloads) + losses.dropped >= sent)
    assert losses.suspected == losses.dropped > 0
    assert losses.at_qos0 == (0 if qos else len(received))


def test_many_confirmations_at_once_all_go_out_and_do_not_come_back(mosquitto, caplog):
    settings, stamps = BrokerSettings(broker=mosquitto.url), [Stamp(f"{n:016}", f"site/{n}") for n in range(50)]
    with closing(Subscriber(settings, SESSION)) as subscriber, closing(Subscriber(settings)) as listener:
        until_subscribed(subscriber)
        until_subscribed(listener)
        subscriber.confirm(stamps)
        heard = poll_until(listener, lambda payloads: subscriber.poll(0.01) or len(payloads) == 50, timeout=10)
    assert heard == [stamp.id.encode() for stamp in stamps] and "lost the broker" not in caplog.text


def test_a_giant_message_is_cut_and_the_next_one_is_whole(mosquitto):
    settings = BrokerSettings(broker=mosquitto.url)
    with closing(Subscriber(settings, SESSION, max_bytes=1000)) as subscriber:
        until_subscribed(subscriber)
        publish(settings, [b"1" * 20_000_000, b"2"])
        giant, following = receive(subscriber, 2)
    assert (1000 < len(giant) < 300_000, following) == (True, b"2")


def test_a_broker_without_mqtt_5_is_spoken_to_in_3_1_1(caplog, monkeypatch):
    monkeypatch.setattr(subscribing, "_MQTT5_PATIENCE", 0.3)
    listen = f"127.0.0.1:{free_port()}"
    settings = BrokerSettings(broker=f"mqtt://{listen}", keep_alive_seconds=600)
    with embedded_broker(listen), closing(Subscriber(settings, SESSION)) as subscriber:
        until_subscribed(subscriber)
        publish(settings, [b"1"])
        assert receive(subscriber, 1) == [b"1"]
    assert "trying again" not in caplog.text
