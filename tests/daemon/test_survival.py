"""A real daemon behind a real Mosquitto, and what may befall it."""

import http.client
import json
import os
import random
import resource
import signal
import socket
import subprocess
import sys
import threading
import time

import msgspec
import psutil
import pytest

from sentinel.config import Settings
from sentinel.ingest.mqtt.publisher import Publisher
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.runtime.pipeline import Pipeline
from sentinel.store import manifest
from tests.support.daemon import Daemon
from tests.support.programs import SENTINEL, Mosquitto, free_port, run_sentinel, wait_for
from tests.support.stream import WARM, minutes, opened

BROKEN = minutes(WARM + 5, broken=range(WARM, WARM + 5))


def send(broker, messages, pause=0):
    with Publisher(BrokerSettings(broker=broker.url)) as publisher:
        for message in messages:
            publisher.send(message.topic, message.payload)
            time.sleep(pause)


def kill(daemon):
    daemon.process.kill()
    daemon.process.wait()


def has_points(daemon, count):
    wait_for(lambda: daemon.metric("sentinel_points_total") >= count)
    return daemon.metric("sentinel_points_total") == count


def with_prelude(code):
    """The command of a daemon that first runs this code."""
    return (sys.executable, "-c", f"{code}\nfrom sentinel.cli import main\nmain()", "run")


def test_kills_under_load_lose_nothing_and_change_no_verdict(tmp_path, monkeypatch):
    monkeypatch.setenv("SENTINEL_STATE_MAX_JOURNAL_BYTES", "3000")  # so that kills strike checkpoints too
    hosts = [f"web{number}" for number in range(6)]
    stream = minutes(WARM + 200, hosts, broken=(*range(WARM, WARM + 10), *range(WARM + 190, WARM + 200)))
    unbroken, chance, third = Pipeline(Settings()), random.Random(0), len(stream) // 3
    unbroken.take(stream, time.time())
    with (
        Mosquitto.as_shipped(tmp_path) as broker,
        Daemon(tmp_path, "--broker", broker.url, "--state", tmp_path / "state") as daemon,
    ):
        for first in range(0, len(stream), third):
            sender = threading.Thread(target=send, args=(broker, stream[first : first + third], 0.0005))
            sender.start()
            time.sleep(chance.uniform(0.2, 0.6))
            kill(daemon)
            sender.join()
            daemon.start()
        assert has_points(daemon, 2 * len(stream))
        alerts = daemon.alerts()
        assert daemon.stop() == 0
    with opened(tmp_path / "state") as (pipeline, _), pipeline.reading() as ours, unbroken.reading() as theirs:
        assert alerts == json.loads(msgspec.json.encode(theirs.alerts.active() + theirs.alerts.closed[::-1]))
        assert {alert["active"] for alert in alerts} == {True, False}
        for field in ("samples", "expected", "band"):
            assert ours.registry.series[field][:12].tolist() == theirs.registry.series[field][:12].tolist()


def test_a_power_cut_takes_no_message_that_was_acknowledged(tmp_path):
    """All that follows the last sync is cut off. The broker sends again only what it has no acknowledgement for."""
    stream, state = minutes(300, [f"web{number}" for number in range(6)]), tmp_path / "state"
    with Mosquitto.as_shipped(tmp_path) as broker, Daemon(tmp_path, "--broker", broker.url, "--state", state) as daemon:
        sender = threading.Thread(target=send, args=(broker, stream, 0.001))
        sender.start()
        wait_for(lambda: daemon.metric("sentinel_points_total") > len(stream))
        kill(daemon)
        synced = manifest.read_manifest(state / manifest.NAME)[0].size
        os.truncate(state / "journal-0000000000", synced)
        sender.join()
        daemon.start()
        assert has_points(daemon, 2 * len(stream))


def test_a_burst_without_times_after_a_restart_is_learned_but_raises_nothing(tmp_path, mosquitto):
    def without_time(message):
        return msgspec.structs.replace(message, payload=message.payload.replace(b'"time"', b'"uptime"'))

    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        send(mosquitto, BROKEN[: 2 * WARM])
        assert has_points(daemon, 4 * WARM)
        second = run_sentinel("run", "--broker", mosquitto.url, "--listen", f"127.0.0.1:{free_port()}")
        assert (second.returncode, second.stderr.count("\n")) == (1, 1)
        assert "another Sentinel is using" in second.stderr
        assert daemon.stop() == 0
        send(mosquitto, map(without_time, BROKEN[2 * WARM :]))
        daemon.start()
        assert has_points(daemon, 2 * len(BROKEN))
        assert daemon.alerts() == []


def test_with_a_full_disk_alerts_go_on_loudly_and_the_state_mends(tmp_path, mosquitto):
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        process, unlimited = psutil.Process(daemon.process.pid), resource.RLIM_INFINITY
        process.rlimit(resource.RLIMIT_FSIZE, (4000, unlimited))  # room for the log, but not for the state
        send(mosquitto, BROKEN)
        assert has_points(daemon, 2 * len(BROKEN))
        [alert] = daemon.alerts()
        assert (daemon.metric("sentinel_state_healthy"), daemon.status("/readyz")) == (0, 200)
        assert "ERROR cannot write the journal" in daemon.log
        process.rlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
        wait_for(lambda: daemon.metric("sentinel_state_healthy"))
        kill(daemon)
        daemon.start()
        assert (daemon.alerts(), daemon.metric("sentinel_points_total")) == ([alert], 2 * len(BROKEN))


def test_sighup_takes_good_settings_and_keeps_the_old_ones_over_bad(tmp_path, mosquitto):
    config = tmp_path / "sentinel.toml"

    def reload(text, words):
        before = daemon.log.count(words)
        config.write_text(text)
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: daemon.log.count(words) > before)

    config.write_text("mqtt.topics = ['metrics/web1']")
    with Daemon(tmp_path, "--broker", mosquitto.url, "--config", config) as daemon:
        send(mosquitto, BROKEN[:10])
        assert has_points(daemon, 10)
        reload("mqtt.topics = ['metrics/web2']\ndetection.epsilon = 0.001\nhttp.token = 'hush'", "subscribed to")
        send(mosquitto, BROKEN[10:30])
        assert has_points(daemon, 30)
        assert (daemon.status("/api/alerts"), daemon.metric("sentinel_config_reload_successful")) == (401, 1)
        for bad, words in (("detection.epsilon = 2", "detection.epsilon"), ("state.enabled = false", "a restart")):
            reload(bad, words)
            assert (daemon.metric("sentinel_epsilon"), daemon.metric("sentinel_config_reload_successful")) == (0.001, 0)
        assert (daemon.status("/api/alerts"), daemon.status("/readyz")) == (401, 200)
        assert "hush" not in daemon.log + daemon.get("/metrics")


def test_a_refused_login_fails_readiness_but_not_liveness(tmp_path):
    with (
        Mosquitto(tmp_path, "allow_anonymous false") as broker,
        Daemon(tmp_path, "--broker", broker.url, ready=False) as daemon,
    ):
        wait_for(lambda: "refused the login" in daemon.log)
        assert (daemon.status("/readyz"), daemon.status("/healthz")) == (503, 200)


def test_hung_scrapers_and_oversized_requests_hold_up_nobody(tmp_path, mosquitto):
    many = minutes(1, [f"host-{number:0100}" for number in range(1000)])
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        send(mosquitto, many)
        assert has_points(daemon, 2000)
        hung = [socket.socket() for _ in range(16)]
        for number, client in enumerate(hung):
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            client.connect(("127.0.0.1", daemon.port))
            client.sendall(b"GET /metrics HTTP/1.1\r\n\r\n" * 3 if number % 2 else b"GET /met")
        send(mosquitto, BROKEN)
        assert has_points(daemon, 2000 + 2 * len(BROKEN))
        for headers, refusal in (({"Content-Length": str(1 << 30)}, 413), ({"Cookie": "a" * 65_600}, 431)):
            connection = http.client.HTTPConnection("127.0.0.1", daemon.port, timeout=30)
            connection.request("POST", "/api/mute", headers=headers)
            assert connection.getresponse().status == refusal
            connection.close()
        assert daemon.stop() == 0
        for client in hung:
            client.close()


def test_a_jump_of_the_clock_raises_nothing_and_stops_nothing(tmp_path, mosquitto):
    jumping = """
import signal, time
true_time, jumps, offset = time.time, [-400 * 86400, 800 * 86400], [0]
time.time = lambda: true_time() + offset[0]
signal.signal(signal.SIGUSR1, lambda *_: offset.insert(0, jumps.pop()))
"""
    stream = minutes(WARM + 25, broken=range(WARM + 20, WARM + 25))
    with Daemon(tmp_path, "--broker", mosquitto.url, command=with_prelude(jumping)) as daemon:
        send(mosquitto, stream[: 2 * WARM])
        for jump in (1, 2):
            daemon.process.send_signal(signal.SIGUSR1)
            wait_for(lambda jump=jump: daemon.log.count("the clock jumped") == jump)
            send(mosquitto, stream[2 * WARM + 20 * (jump - 1) : 2 * WARM + 20 * jump])
            assert has_points(daemon, 4 * WARM + 40 * jump)
            assert (daemon.alerts(), daemon.status("/readyz"), daemon.metric("sentinel_series")) == ([], 200, 4)
        send(mosquitto, stream[-10:])
        assert [alert["kind"] for alert in wait_for(daemon.alerts)] == ["anomaly"]


def test_when_a_thread_dies_the_process_fails(tmp_path, mosquitto):
    dying = "import signal, threading\nsignal.signal(signal.SIGUSR1, lambda *_: threading.Timer(0, [].pop).start())"
    with Daemon(tmp_path, "--broker", mosquitto.url, command=with_prelude(dying)) as daemon:
        daemon.process.send_signal(signal.SIGUSR1)
        assert daemon.process.wait(30) == 1
        assert "thread has died" in daemon.log


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_start_up_ends_it_quietly(tmp_path, mosquitto, number):
    command = [*SENTINEL, "run", "--broker", mosquitto.url, "--listen", f"127.0.0.1:{free_port()}"]
    for library in ("_ssl", "llvmlite"):
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            maps = psutil.Process(process.pid).memory_maps
            wait_for(lambda library=library, maps=maps: any(library in each.path for each in maps()))
            process.send_signal(number)
            assert "Traceback" not in process.communicate(timeout=60)[1]
