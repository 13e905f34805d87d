import json
import random
import subprocess

from sentinel.ingest.broker_settings import BrokerSettings
from sentinel.ingest.publisher import Publisher
from tests.support.daemon import Daemon
from tests.support.programs import find_program, free_port, wait_for


def test_an_anomaly_published_over_mqtt_becomes_an_alert(mosquitto, tmp_path):
    noise = random.Random(1)
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        with Publisher(BrokerSettings(broker=mosquitto.url)) as publisher:
            publisher.send("metrics/web1", b"{broken")
            for minute in range(400):
                cpu = noise.gauss(40, 1) + 50 * (minute >= 397)
                reading = {"time": 1_767_571_200 + 60 * minute, "cpu": cpu, "memory": noise.gauss(60, 1)}
                publisher.send("metrics/web1", json.dumps(reading).encode())
        wait_for(lambda: daemon.metric("sentinel_points_total") == 800)
        [alert] = [alert for alert in daemon.alerts() if alert["active"]]
        assert (alert["entity"], alert["kind"], alert["blame"][0]["series"]) == ("web1", "anomaly", "cpu")
        assert daemon.metric("sentinel_alert_active", entity="web1") == 1
        assert daemon.metric("sentinel_rejected_total") == 1
        subprocess.run(
            [find_program("promtool"), "check", "metrics"], input=daemon.get("/metrics").encode(), check=True
        )
        assert daemon.stop() == 0
        assert "anomaly on web1 opened" in daemon.log


def test_with_no_broker_it_watches_this_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("SENTINEL_MQTT_EMBEDDED_LISTEN", f"127.0.0.1:{free_port()}")
    with Daemon(tmp_path) as daemon:
        assert 0 < wait_for(lambda: daemon.metric("sentinel_series_value", series="memory_used_percent")) < 100
        assert daemon.stop() == 0
        assert "Traceback" not in daemon.log
