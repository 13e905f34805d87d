import json
import socket
import subprocess
import threading

import pytest
from paho.mqtt import publish

from sentinel.ingest.decode.inspection import describe_survey
from sentinel.ingest.decode.survey import Survey
from sentinel.ingest.mqtt.message import Message
from tests.support.payloads import ARRIVED, new_decoder
from tests.support.programs import find_program, free_port, run_sentinel

TRAFFIC = [
    ("telegraf/web7/net", b"net,host=web7,interface=eth0 bytes_recv=1i,speed=2\nsystem,host=web7 uptime=1", 0, False),
    ("metrics/web8", b'{"\\u001b[2J": 1, "note": "n/a"}', 0, False),
    ("camera", b"\xff\xd8", 0, False),
    ("zigbee2mqtt/bridge/state", b"online", 0, False),
]


def surveyed(messages, survey):
    new_decoder()[0].decode(messages, ARRIVED, survey)
    return list(describe_survey(survey))


def test_the_report_tells_what_became_of_each_topic():
    assert surveyed([Message(topic, payload) for topic, payload, *_ in TRAFFIC * 2], Survey()) == [
        "camera  (2 messages)",
        r"  rejected 2 (malformed): not in any known format: '\udcff\udcd8'",
        "metrics/web8  (json, 2 messages)",
        "  entity web8",
        r"    gauge   '\x1b[2J'",
        "  rejected 2 (skipped_value): not a number: note",
        "telegraf/web7/net  (line_protocol, 2 messages)",
        "  entity web7",
        "    counter net.bytes_recv{interface=eth0}",
        "    gauge   net.speed{interface=eth0}",
        "    ignored system.uptime  (in ignore_series)",
        "zigbee2mqtt/bridge/state  (2 messages)",
        "  rejected 2 (ignored): the topic is in ignore_topics",
        "",
        "Topics: 4. Entities: 2. Series: 3.",
        "To learn what is ignored, name it in keep_series under [ingest], or in keep in a topic rule.",
    ]


def test_a_survey_is_bounded_and_says_so():
    lines = surveyed([Message(f"a/{n}", b'{"x": 1, "y": 2}') for n in range(9)], Survey(max_topics=3, max_series=3))
    assert lines[-2] == "Topics: 3. Entities: 2. Series: 3."
    assert "more than can be listed" in lines[-1]


def test_inspect_listens_to_a_real_broker(mosquitto):
    publish.single("home/door", b"ON", qos=1, retain=True, hostname="127.0.0.1", port=mosquitto.port)
    done = threading.Event()

    def send():
        while not done.wait(0.1):
            publish.multiple(TRAFFIC, hostname="127.0.0.1", port=mosquitto.port)

    sender = threading.Thread(target=send)
    sender.start()
    result = run_sentinel("inspect", "--broker", mosquitto.url, "--seconds", 1)
    done.set()
    sender.join()
    assert result.returncode == 0
    for expected in ("counter net.bytes_recv{interface=eth0}", "(malformed)", "rejected 1 (retained)"):
        assert expected in result.stdout


def test_inspect_says_when_the_broker_is_not_there():
    result = run_sentinel("inspect", "--broker", f"mqtt://127.0.0.1:{free_port()}")
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith("sentinel: cannot reach the broker")


def test_inspect_says_when_the_broker_does_not_answer():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        result = run_sentinel("inspect", "--broker", f"mqtt://127.0.0.1:{mute.getsockname()[1]}")
    assert "did not answer the login" in result.stderr


@pytest.fixture
def collectd(mosquitto, tmp_path):
    plugins = "".join(f"LoadPlugin {name}\n" for name in ("mqtt", "cpu", "load", "memory", "interface", "uptime"))
    (tmp_path / "collectd.conf").write_text(
        f'Hostname "web7.example.org"\nFQDNLookup false\nInterval 0.3\nBaseDir "{tmp_path}"\n{plugins}'
        f'<Plugin mqtt>\n<Publish "test">\nHost "127.0.0.1"\nPort "{mosquitto.port}"\n</Publish>\n</Plugin>\n'
    )
    with subprocess.Popen([find_program("collectd"), "-f", "-C", tmp_path / "collectd.conf"]) as process:
        yield
        process.terminate()


def test_real_collectd_becomes_one_entity_of_gauges(mosquitto, collectd):
    result = run_sentinel("inspect", "--broker", mosquitto.url, "--seconds", 2, "--json")
    topics = json.loads(result.stdout)["topics"]
    assert {name for topic in topics for name in topic["formats"]} == {"collectd"}
    assert {entity for topic in topics for entity in topic["entities"]} == {"web7.example.org"}
    assert {reason for topic in topics for reason in topic["refusals"]} <= {"skipped_value"}  # a rate's first is nan
    kinds = {name: kind for topic in topics for found in topic["entities"].values() for name, kind in found.items()}
    for name in ("load.load.shortterm", "memory.memory-used", "cpu-0.cpu-idle"):
        assert kinds[name] == "gauge"
    assert kinds["uptime.uptime"] == kinds["interface-lo.if_octets.rx"] == "ignored"
