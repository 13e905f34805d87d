import json
import queue
import signal
import subprocess
from contextlib import contextmanager
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from typer.testing import CliRunner

from sentinel.cli import build_app
from sentinel.common.errors import UserError
from sentinel.common.samples import Batch, Shape
from sentinel.config import Settings
from sentinel.ingest.decode.decoder import Decoder
from sentinel.ingest.decode.rejections import Rejections
from sentinel.ingest.mqtt.embedded_broker import embedded_broker
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.mqtt.publisher import Publisher
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.ingest.tables.history import FileHistory
from sentinel.ingest.tables.options import ReadOptions
from sentinel.ingest.tables.source import refuse
from sentinel.publish.payload import messages, topic_of
from sentinel.replay.run import Job, replay
from tests.support.daemon import Daemon
from tests.support.histories import START, spiky_rows, write_table
from tests.support.programs import SENTINEL, Mosquitto, free_port, wait_for


def publish(*arguments):
    return CliRunner().invoke(build_app(), ["publish", *map(str, arguments)], catch_exceptions=False)


@contextmanager
def listener(broker):
    heard, client = queue.Queue(), Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _, __, message: heard.put(message)
    client.on_subscribe = lambda *_: heard.put(None)
    client.connect("127.0.0.1", broker.port)
    client.subscribe("#", qos=1)
    client.loop_start()
    heard.get(timeout=10)
    try:
        yield lambda: heard.get(timeout=20)
    finally:
        client.disconnect()
        client.loop_stop()


def decoded(batch):
    sent = [Message(topic, payload) for topic, payload, _ in messages(batch, refuse)]
    return Decoder(Settings().ingest, ZoneInfo("UTC"), Rejections()).decode(sent, START)


def test_a_published_history_gives_exactly_the_alerts_of_replay(tmp_path, mosquitto):
    rows = [[host, *row, 1e9 * (row[0] % 7 == 0)] for seed, host in enumerate("ab") for row in spiky_rows(seed)]
    for row in rows[::11]:
        row[3] = ""
    file = write_table(tmp_path / "fleet.csv", ["host", "timestamp", "time", "memory", "uptime"], rows)
    result = replay(Job(FileHistory(file, "fleet"), Settings(), START + 1e7))
    (alerts,) = result.alerts.values()
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        assert publish(file, "--broker", mosquitto.url).exit_code == 0
        wait_for(lambda: daemon.metric("sentinel_points_total") == sum(result.fates.values()))
        live = {alert["id"]: alert for alert in daemon.alerts()}
    assert len(alerts) >= 4
    assert live.keys() == alerts.keys()
    for key, alert in alerts.items():
        assert json.loads(msgspec.json.encode(alert)).items() <= live[key].items()


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.floats(2e8, 4e9))
def test_floats_survive_bit_for_bit(values, time):
    batch = Batch(0.0)
    batch.add_table(Shape("web", ("a.b",)), time + np.arange(len(values)), np.array(values))
    heard = decoded(batch)
    assert (heard.times, heard.values, heard.shapes) == (batch.times, batch.values, batch.shapes)


def test_no_column_is_taken_for_the_time_on_its_way(tmp_path):
    names = ["time", "Time", "timestamp", "Timestamp", "@timestamp", "ts", "datetime", "last_seen", "host", "value"]
    file = write_table(tmp_path / "web.csv", ["when", *names], [["2026-01-05", *range(len(names))]])
    (indexed,) = FileHistory(file, "web", ReadOptions(series_columns=tuple(names))).batches(ZoneInfo("UTC"), START)
    assert decoded(indexed.batch) == indexed.batch
    assert len(indexed.batch.shapes[0].names) == len(names)


def test_awkward_entities_all_arrive_and_stay_apart(tmp_path, mosquitto):
    kept = ["rack/7", "café 1", "100%", "$SYS"]
    hosts = [*kept, "a+b", "a%2Bb", "#", "x\ty", "x\uffffy", "plug/LWT", "/".join("a" * 300)]
    file = write_table(tmp_path / "fleet.csv", ["time", "host", "v"], [[START, host, 1] for host in hosts])
    with listener(mosquitto) as hear:
        publish(file, "--broker", mosquitto.url)
        heard = [hear() for _ in hosts]
    batch = Decoder(Settings().ingest, ZoneInfo("UTC"), Rejections()).decode(
        [Message(message.topic, message.payload) for message in heard], START
    )
    entities = [shape.entity for shape in batch.shapes]
    assert (entities[: len(kept)], len(set(entities))) == (kept, len(hosts))
    assert {message.qos for message in heard} == {1}
    assert topic_of("a+b") == "metrics/a%2Bb"


def test_what_cannot_be_sent_is_reported_and_the_rest_goes_out(tmp_path, mosquitto):
    file = write_table(tmp_path / "web.csv", ["time", "v"], [[START, 1], [0, 2], [START + 1, "x"], [START + 2, 4]])
    with listener(mosquitto) as hear:
        result = publish(tmp_path / "absent.csv", file, "--broker", mosquitto.url)
        assert json.loads(hear().payload) == [{"time": START, "v": 1}, {"time": START + 2, "v": 4}]
    assert result.exit_code == 1
    for sign in ("absent.csv", "line 4, column 'v'", "the time 0 of 'web'", "published 2 rows"):
        assert sign in result.stderr


def test_a_broker_that_is_not_there_is_one_sentence(tmp_path):
    file = write_table(tmp_path / "web.csv", ["time", "v"], [[START, 1]])
    with pytest.raises(UserError, match="cannot reach the broker"):
        publish(file, "--broker", f"mqtt://127.0.0.1:{free_port()}")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_this_host_is_published_until_a_signal(mosquitto, stop):
    command = [*SENTINEL, "publish", "--broker", mosquitto.url, "--entity", "me", "--interval", "0.05"]
    with listener(mosquitto) as hear, subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            first, second = hear(), hear()
        finally:
            process.send_signal(stop)
        assert "Traceback" not in process.communicate(timeout=20)[1]
    assert (process.returncode, first.topic) == (0, "metrics/me")
    assert 0 < json.loads(first.payload)["memory_used_percent"] < 100
    assert json.loads(second.payload)["time"] > json.loads(first.payload)["time"]


@pytest.mark.parametrize("of_host", [False, True])
@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("acl_file {}", "refused a message: Not authorized"),
        ("max_packet_size 100", "up to 100 bytes"),
        ("max_qos 0", "only QoS 0"),
    ],
)
def test_what_the_broker_will_not_take_is_an_error(tmp_path, line, words, of_host):
    (tmp_path / "acl").write_text("topic read #\n")
    file = write_table(tmp_path / "web.csv", ["time", "cpu", "memory"], spiky_rows()[:10])
    with (
        Mosquitto(tmp_path, f"allow_anonymous true\n{line.format(tmp_path / 'acl')}") as broker,
        pytest.raises(UserError, match=words),
    ):
        publish(*(["--count", 1, "--interval", 0.01] if of_host else [file]), "--broker", broker.url)


def test_history_that_nobody_hears_is_pointed_out(tmp_path, mosquitto):
    file = write_table(tmp_path / "web.csv", ["time", "v"], [[START, 1]])
    assert "nobody is subscribed" in publish(file, "--broker", mosquitto.url).stderr
    with listener(mosquitto):
        assert publish(file, "--broker", mosquitto.url).stderr == "published 1 row\n"


def test_a_broker_without_mqtt5_is_still_published_to(tmp_path):
    file, address = write_table(tmp_path / "web.csv", ["time", "v"], [[START, 1]]), f"127.0.0.1:{free_port()}"
    with embedded_broker(address):
        assert publish(file, "--broker", f"mqtt://{address}").stderr == "published 1 row\n"


def test_a_publisher_that_sits_out_an_outage_says_so(mosquitto, caplog):
    with Publisher(BrokerSettings(broker=mosquitto.url), patience=None) as publisher:
        mosquitto.stop()
        wait_for(lambda: "has hung up; trying again" in caplog.text)
        publisher.send("t", b"1")
        mosquitto.start()
    assert (publisher.unheard, caplog.text.count("trying again")) == (1, 1)
