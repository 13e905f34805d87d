import subprocess

from paho.mqtt import publish

from sentinel.ingest.mqtt.message import Message
from tests.support.daemon import Daemon
from tests.support.payloads import CASES, case_messages, decode
from tests.support.programs import find_program, wait_for


def test_every_format_on_one_broker_leaves_a_valid_scrape(mosquitto, tmp_path):
    cases = [message for folder in CASES for message in case_messages(folder) if not message.topic.startswith("$")]
    messages = [*cases, Message("metrics/last", b'{"a\\nb": 1}')]
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        publish.multiple([(m.topic, m.payload, 1, False) for m in messages], hostname="127.0.0.1", port=mosquitto.port)
        wait_for(lambda: 'entity="last"' in daemon.get("/metrics"), timeout=20)
        scrape = daemon.get("/metrics")
        assert daemon.metric("sentinel_rejected_total", reason="malformed") == decode(*messages)[1]["malformed"]
    assert "w\ufffdxff" in scrape
    subprocess.run([find_program("promtool"), "check", "metrics"], input=scrape.encode(), check=True)
