"""The subscriber behind the MQTT listener of a real NATS server."""

import subprocess
from contextlib import closing

import pytest

from sentinel.ingest.mqtt.losses import Losses
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.ingest.mqtt.subscriber import Session, Subscriber
from tests.support.listening import publish, receive, receive_backlog, until_subscribed
from tests.support.programs import find_program, free_port, listening, wait_for

SESSION = Session("sentinel-test", ("#",))
NUMBERS = [b"%d" % number for number in range(3000)]


@pytest.fixture
def nats(tmp_path):
    port, config = free_port(), tmp_path / "nats.conf"
    config.write_text(
        f'server_name: test\nlisten: "127.0.0.1:{free_port()}"\n'
        f'jetstream {{ store_dir: "{tmp_path}" }}\nmqtt {{ listen: "127.0.0.1:{port}" }}\n'
    )
    with subprocess.Popen([find_program("nats-server"), "-c", config]) as server:
        try:
            wait_for(lambda: listening(port))
            yield BrokerSettings(broker=f"mqtt://127.0.0.1:{port}")
        finally:
            server.terminate()


def test_the_servers_own_traffic_is_not_taken_for_metrics(nats):
    losses = Losses()
    with closing(Subscriber(nats, SESSION, losses=losses)) as subscriber:
        until_subscribed(subscriber)
        publish(nats, NUMBERS)
        assert receive(subscriber, len(NUMBERS)) == NUMBERS
    assert losses.at_qos0 == 0


def test_a_session_keeps_what_came_meanwhile_and_marks_all_of_it(nats):
    with closing(Subscriber(nats, SESSION)) as subscriber:
        until_subscribed(subscriber)
    publish(nats, NUMBERS)
    with closing(Subscriber(nats, SESSION)) as subscriber:
        receive_backlog(subscriber, NUMBERS)
