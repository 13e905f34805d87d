"""The main job, from end to end, with real programs."""

import json
import random
import re
import signal
import socket

import msgspec
import numpy as np
import pytest
from paho.mqtt.publish import multiple

from sentinel.engine.alerts.alert import Alert, Event
from tests.support.daemon import Daemon
from tests.support.histories import START, write_table
from tests.support.programs import free_port, run_sentinel, wait_for
from tests.support.prometheus import CONFIG, GOLDEN, Prometheus, promtool
from tests.support.source import AWKWARD_NAMES


def publish(broker, messages):
    """At QoS 0, as most agents do."""
    encoded = [(topic, body if isinstance(body, bytes) else json.dumps(body)) for topic, body in messages]
    multiple(encoded, "127.0.0.1", broker.port)


def history(minutes, broken_from=None, series="cpu"):
    noise = random.Random(minutes.start)
    for minute in minutes:
        cpu = 40 + noise.uniform(-1, 1) + 500 * (broken_from is not None and minute >= broken_from)
        yield {"time": START + 60 * minute, series: cpu, "memory": 60 + noise.uniform(-1, 1)}


def test_an_anomaly_published_to_mosquitto_is_read_back_from_prometheus(mosquitto, tmp_path):
    promtool("check", "config", CONFIG)
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon, Prometheus(tmp_path, daemon) as prometheus:
        publish(mosquitto, [("metrics/web1", b"{broken"), ("home/shed/temperature", b"21.5")])
        publish(mosquitto, [("metrics/odd", dict.fromkeys(AWKWARD_NAMES, 1))])
        publish(mosquitto, [("metrics/web1", reading) for reading in history(range(400), broken_from=397)])
        wait_for(lambda: prometheus.query(f"sentinel_points_total == {801 + len(AWKWARD_NAMES)}"))

        [(labels, value)] = prometheus.query("sentinel_alert_active")
        assert (labels["job"], labels["entity"], labels["kind"], value) == ("sentinel", "web1", "anomaly", 1)
        assert [labels["series"] for labels, _ in prometheus.query("sentinel_alert_blame_rank == 1")] == ["cpu"]
        assert prometheus.query("sum(sentinel_rejected_total)") == [({}, 1)]
        assert prometheus.query('sum(sentinel_series_value{entity="home/shed"})') == [({}, 21.5)]
        assert len(prometheus.query('sentinel_series_value{entity="odd"}')) == len(AWKWARD_NAMES)
        scrape, families = daemon.get("/metrics"), re.compile(r"^# TYPE sentinel_.*", re.M)
        promtool("check", "metrics", text=scrape)
        assert families.findall(scrape) == families.findall(GOLDEN.read_text())

        publish(mosquitto, [("metrics/web1", list(history(range(400, 600))))])
        wait_for(lambda: not prometheus.query("sentinel_alert_active"))
        assert prometheus.query('sum(sentinel_alerts_total{kind="anomaly"})') == [({}, 1)]
        assert daemon.stop() == 0
    assert "anomaly on web1 opened" in daemon.log
    assert "anomaly on web1 closed" in daemon.log


def test_a_servers_history_gives_the_same_alerts_published_as_replayed(mosquitto, tmp_path):
    noise, times = np.random.default_rng(2), START + 60 * np.arange(6000)
    traffic = 100 + 40 * np.sin(2 * np.pi * times / 86_400) + noise.normal(0, 3, len(times))
    table = traffic[:, None] * noise.uniform(0, 1, 20) + noise.standard_t(4, (len(times), 20))
    for row, columns in ((2500, [0]), (4000, [3, 4, 5]), (5990, [19])):
        table[row : row + 30, columns] += 2000
    table[:, 1] = np.cumsum(traffic)
    rows = np.column_stack([times, table]).tolist()
    file = write_table(tmp_path / "server.csv", ["time", *(f"metric_{number}" for number in range(20))], rows)
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        run_sentinel("publish", file, "--broker", mosquitto.url, check=True)
        wait_for(lambda: daemon.metric("sentinel_points_total") == table.size)
        alerts = sorted(msgspec.convert(daemon.alerts(), list[Alert]), key=lambda alert: alert.start)
    replayed = run_sentinel("replay", file, check=True).stdout.splitlines()
    assert [str(Event("opened" if alert.active else "closed", alert)) for alert in alerts] == replayed
    assert len(replayed) >= 3


def test_300_series_in_30_messages_at_different_rates_are_one_entity(mosquitto, tmp_path):
    noise = random.Random(3)

    def messages(seconds, broken=None):
        for second in seconds:
            for group in range(30):
                if (second // 10 + group) % (1, 2, 3, 6)[group % 4] == 0:
                    fields = {f"group{group}_{n}": round(10 * n + noise.uniform(-1, 1), 3) for n in range(10)}
                    fields |= {broken: 5000} if broken in fields else {}
                    yield "metrics/big", {"time": START + second + group / 10, **fields}

    healthy = list(messages(range(0, 12_000, 10)))
    broken = list(messages(range(12_000, 12_300, 10), broken="group27_4"))  # one of the slowest
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        publish(mosquitto, healthy + broken)
        wait_for(lambda: daemon.metric("sentinel_points_total") == 10 * len(healthy + broken))
        assert (daemon.metric("sentinel_entities"), daemon.metric("sentinel_series")) == (1, 300)
        assert daemon.metric("sentinel_rejected_total") == 0
        [alert] = daemon.alerts()  # the faster messages between its readings neither close it nor open another
    assert (alert["active"], alert["blame"][0]["series"]) == (True, "group27_4")
    assert 12_000 <= alert["start"] - START < 12_130


def test_it_waits_for_the_broker_and_subscribes_again_after_losing_it(mosquitto, tmp_path):
    mosquitto.stop()
    with Daemon(tmp_path, "--broker", mosquitto.url, "--topic", "metrics/#", ready=False) as daemon:
        for minutes in (range(300), range(300, 400)):
            wait_for(lambda: daemon.metric("sentinel_mqtt_connected") == 0)
            assert (daemon.status("/healthz"), daemon.status("/readyz")) == (200, 503)
            mosquitto.start()
            wait_for(lambda: daemon.status("/readyz") == 200)
            publish(mosquitto, [("elsewhere/x", b"1"), ("metrics/web1", list(history(minutes, broken_from=397)))])
            wait_for(lambda points=2 * minutes.stop: daemon.metric("sentinel_points_total") == points)
            mosquitto.stop()
        assert [(alert["entity"], alert["kind"]) for alert in daemon.alerts()] == [("web1", "anomaly")]
        daemon.process.send_signal(signal.SIGINT)
        assert daemon.process.wait(30) == 0
    assert "Traceback" not in daemon.log


def test_with_no_broker_it_watches_this_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("SENTINEL_MQTT_EMBEDDED_LISTEN", f"127.0.0.1:{free_port()}")
    with Daemon(tmp_path) as daemon:
        assert 0 < wait_for(lambda: daemon.metric("sentinel_series_value", series="memory_used_percent")) < 100
        assert daemon.stop() == 0
        assert "Traceback" not in daemon.log


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run --broker mqtt://{free} --listen {busy}", "cannot serve HTTP on {busy}"),
        ("run --listen {free}", "embedded broker on {busy}"),
        ("demo --listen {busy}", "cannot serve HTTP on {busy}"),
        ("run --broker http://{free}", "mqtt://"),
        ("run --broker mqtt://no..host --listen {free}", "no..host"),
        ("run --listen 9464", "HOST:PORT"),
        ("run --epsilon 2", "epsilon"),
        ("run --config {config}", "did you mean detection.epsilon?"),
    ],
)
def test_a_mistake_gets_one_sentence(arguments, cause, tmp_path, monkeypatch):
    config = tmp_path / "sentinel.toml"
    config.write_text("[detection]\nepsilom = 1e-4\n")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        words = {"busy": f"127.0.0.1:{taken.getsockname()[1]}", "free": f"127.0.0.1:{free_port()}", "config": config}
        monkeypatch.setenv("SENTINEL_MQTT_EMBEDDED_LISTEN", words["busy"])
        result = run_sentinel(*(word.format(**words) for word in arguments.split()))
    [sentence] = result.stderr.splitlines()
    assert result.returncode == 1
    assert cause.format(**words) in sentence
