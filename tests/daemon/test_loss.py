"""Nothing is lost or counted twice on its way into a real daemon and onto its disk, unless it is said."""

import json
import resource
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from sentinel.common.errors import UserError
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.mqtt.publisher import Publisher
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.ingest.mqtt.subscriber import Session, Subscriber
from tests.daemon.test_survival import BROKEN, has_points, kill, send
from tests.support import traffic
from tests.support.daemon import Daemon
from tests.support.listening import publish, until_subscribed
from tests.support.programs import Mosquitto, find_program, following, free_port, listening, run_sentinel, wait_for


def has_requests(daemon, count):
    wait_for(lambda: (daemon.metric("sentinel_visitor_requests_total") or 0) >= count)
    return daemon.metric("sentinel_visitor_requests_total") == count


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_equal_lines_all_count_across_a_stop_and_a_crash(tmp_path, mosquitto, monkeypatch, version):
    monkeypatch.setenv("SENTINEL_MQTT_VERSION", version)
    ten = [Message("visitors/shop", str(traffic.Hit(time.time(), "203.0.113.9")).encode())] * 10
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        send(mosquitto, ten)
        assert has_requests(daemon, 10)
        assert daemon.stop() == 0
        send(mosquitto, ten)
        daemon.start()
        assert has_requests(daemon, 20)
        daemon.process.send_signal(signal.SIGSTOP)  # so that the next ten are sent to it, and come again as DUP
        send(mosquitto, ten)
        kill(daemon)
        daemon.start()
        assert has_requests(daemon, 30)


def test_a_log_that_is_followed_before_the_first_run_waits_even_through_a_stop_and_a_rotation(
    tmp_path, mosquitto, monkeypatch
):
    monkeypatch.setenv("SENTINEL_MQTT_VERSION", "3.1.1")
    log, hits = tmp_path / "shop.log", traffic.scanner("203.0.113.9", time.time() - 60, 30)
    log.write_bytes(traffic.log_of(hits[:20]))
    with closing(Subscriber(BrokerSettings(broker=mosquitto.url))) as onlooker:
        until_subscribed(onlooker)
        with following(log, "--broker", mosquitto.url) as publisher:
            wait_for(lambda: "no daemon has answered on visitors/shop" in publisher.said())
    log.rename(tmp_path / "shop.log.1")
    log.write_bytes(traffic.log_of(hits[20:]))
    with following(log, "--broker", mosquitto.url), Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        assert has_requests(daemon, 30)
        assert json.loads(daemon.get("/api/status"))["rejected"] == {}


def test_a_long_log_arrives_under_the_shipped_rights_and_a_small_limit_on_messages(tmp_path, monkeypatch):
    log, hits, passwords = (
        tmp_path / "shop.log",
        traffic.scanner("203.0.113.9", time.time() - 600, 900),
        tmp_path / "pw",
    )
    log.write_bytes(traffic.log_of(hits))
    assert log.stat().st_size > 3 * 20_000
    passwords.touch(0o600)
    for user in ("sentinel", "logs"):
        subprocess.run([find_program("mosquitto_passwd"), "-b", passwords, user, "secret"], check=True)
        (tmp_path / f"{user}.toml").write_text(f'mqtt.username = "{user}"\ningest.max_message_bytes = 20000')
    monkeypatch.setenv("SENTINEL_MQTT_PASSWORD", "secret")
    rights = Path(__file__).parents[2] / "deploy/mosquitto.acl"
    with (
        Mosquitto(tmp_path, f"password_file {passwords}\nacl_file {rights}\nmax_packet_size 20000") as broker,
        Daemon(tmp_path, "--broker", broker.url, "--config", tmp_path / "sentinel.toml") as daemon,
        following(log, "--broker", broker.url, "--config", tmp_path / "logs.toml"),
    ):
        assert has_requests(daemon, len(hits))


def test_equal_followed_lines_count_once_each_whoever_crashes(tmp_path, mosquitto):
    log, line = tmp_path / "shop.log", traffic.log_of([traffic.Hit(time.time(), "203.0.113.9")])

    def write_ten():
        with log.open("ab") as file:
            file.write(10 * line)

    def is_under_way():
        return any(b"owed" in file.read_bytes() for file in tmp_path.rglob("bookmarks/*.json"))

    write_ten()
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        with following(log, "--broker", mosquitto.url, status=-signal.SIGKILL) as publisher:
            assert has_requests(daemon, 10)
            wait_for(lambda: not is_under_way())
            daemon.process.send_signal(signal.SIGSTOP)
            write_ten()
            wait_for(is_under_way)
            time.sleep(0.2)
            publisher.kill()  # before it hears that these were learned
        daemon.process.send_signal(signal.SIGCONT)
        assert has_requests(daemon, 20)
        write_ten()
        with following(log, "--broker", mosquitto.url) as publisher:
            assert has_requests(daemon, 30)
            assert daemon.stop() == 0
            write_ten()
            wait_for(is_under_way)
            time.sleep(0.2)
            mosquitto.stop()  # and forgets the session, with the lines that it has acknowledged
            mosquitto.start()
            daemon.start()
            assert has_requests(daemon, 40)
            mosquitto.stop()
            write_ten()
            wait_for(is_under_way)  # one SIGTERM ends it all the same
        mosquitto.start()
        with following(log, "--broker", mosquitto.url):
            assert has_requests(daemon, 50)


def test_two_logs_of_one_name_do_not_become_one_site_in_silence(tmp_path, mosquitto):
    shop, blog = (tmp_path / site / "access.log" for site in ("shop", "blog"))
    for log in (shop, blog):
        log.parent.mkdir()
        log.touch()
    with Daemon(tmp_path, "--broker", mosquitto.url), following(shop, "--broker", mosquitto.url) as first:
        refused = run_sentinel("publish", "--follow", blog, "--broker", mosquitto.url)
        assert refused.returncode and f"{shop} is already sent as the site 'access'" in refused.stderr
        with following(blog, "--broker", mosquitto.url, "--state", tmp_path / "elsewhere"):
            wait_for(lambda: "another log is sent to visitors/access too" in first.said())


def test_lines_that_reach_the_embedded_broker_before_its_daemon_listens_arrive(tmp_path, monkeypatch):
    monkeypatch.setenv("SENTINEL_MQTT_EMBEDDED_LISTEN", f"127.0.0.1:{(port := free_port())}")
    lines = traffic.at_qos1(traffic.scanner("203.0.113.9", time.time() - 60, 10))

    def send_at_once():
        wait_for(lambda: listening(port))
        with Publisher(BrokerSettings(embedded_listen=f"127.0.0.1:{port}")) as publisher:
            for line in lines:
                publisher.send(line.topic, line.payload)

    with ThreadPoolExecutor() as pool:
        sent = pool.submit(send_at_once)
        with Daemon(tmp_path) as daemon:
            sent.result()
            assert has_requests(daemon, 10)


def test_respelling_the_broker_repeats_nothing(tmp_path, mosquitto):
    log, hits = tmp_path / "shop.log", traffic.scanner("203.0.113.9", time.time() - 60, 30)
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        for end, host in ((10, "127.0.0.1"), (20, "localhost"), (30, "127.0.0.1")):
            with log.open("ab") as file:
                file.write(traffic.log_of(hits[end - 10 : end]))
            with following(log, "--broker", f"mqtt://{host}:{mosquitto.port}"):
                assert has_requests(daemon, end)


@pytest.mark.parametrize("signals", [[signal.SIGTERM], [signal.SIGTERM, signal.SIGINT]], ids=["once", "twice"])
def test_a_stop_on_a_full_disk_fails_and_names_the_loss(tmp_path, mosquitto, signals):
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        psutil.Process(daemon.process.pid).rlimit(resource.RLIMIT_FSIZE, (4000, resource.RLIM_INFINITY))
        send(mosquitto, BROKEN)
        assert has_points(daemon, 2 * len(BROKEN))
        for number in signals:
            daemon.process.send_signal(number)
        assert daemon.process.wait(30) == 1
        last = daemon.log.splitlines()[-1]
        assert last.startswith("sentinel: what was learned since 20") and last.endswith("File too large")
        assert "stopped" not in daemon.log


def test_status_tells_only_of_what_the_broker_dropped_while_the_daemon_was_away(tmp_path):
    def status_once_counted(drops):
        wait_for(lambda: (daemon.metric("sentinel_broker_dropped_messages_total") or 0) >= drops)
        return run_sentinel("status", "--daemon", f"127.0.0.1:{daemon.port}")

    with Mosquitto(tmp_path, "allow_anonymous true\nmax_queued_messages 100\nsys_interval 1") as broker:
        with closing(Subscriber(BrokerSettings(broker=broker.url, topics=("other",)), Session("other", ()))) as other:
            until_subscribed(other)
        send(broker, [Message("other", b"1")] * 150)
        with Daemon(tmp_path, "--broker", broker.url, "--topic", "metrics/#") as daemon:
            send(broker, [Message("other", b"1")] * 50)
            result = status_once_counted(100)
            assert result.returncode == 0 and "Dropped" not in result.stdout
            assert daemon.stop() == 0
            send(broker, BROKEN[:300])
            daemon.start()
            result = status_once_counted(300)
    assert result.returncode == 1 and "the broker has dropped messages" in result.stdout
    assert "  Dropped   200 " in result.stdout


def test_the_embedded_broker_acknowledges_nothing_that_a_stopping_daemon_does_not_take(tmp_path, monkeypatch):
    monkeypatch.setenv("SENTINEL_MQTT_EMBEDDED_LISTEN", address := f"127.0.0.1:{free_port()}")
    settings, line = BrokerSettings(embedded_listen=address), str(traffic.Hit(time.time(), "203.0.113.9")).encode()
    with Daemon(tmp_path) as daemon:
        publish(settings, [line], "visitors/shop")
        assert has_requests(daemon, 1)
        acknowledged = 1
        with pytest.raises(UserError, match="stopped acknowledging"), Publisher(settings, patience=1) as publisher:
            while acknowledged < 10_000:
                publisher.send("visitors/shop", line)
                publisher.flush()
                if (acknowledged := acknowledged + 1) == 100:
                    daemon.process.terminate()
        assert daemon.process.wait(30) == 0
        daemon.start()
        assert daemon.metric("sentinel_visitor_requests_total") == acknowledged


def test_a_backup_of_a_young_daemon_is_current_even_on_a_full_disk(tmp_path, mosquitto):
    copy = tmp_path / "backups/today"
    with Daemon(tmp_path, "--broker", mosquitto.url) as daemon:
        for first, end in ((0, 100), (100, len(BROKEN))):
            send(mosquitto, BROKEN[first:end])
            assert has_points(daemon, 2 * end)
            result = run_sentinel("backup", copy, "--daemon", f"127.0.0.1:{daemon.port}")
            assert (result.returncode, result.stderr) == (0, "")
            psutil.Process(daemon.process.pid).rlimit(resource.RLIMIT_FSIZE, (4000, resource.RLIM_INFINITY))
        [alert] = daemon.alerts()
        assert psutil.Process(daemon.process.pid).children() == []
    with Daemon(tmp_path, "--broker", mosquitto.url, "--state", copy) as restored:
        assert (restored.alerts(), restored.metric("sentinel_points_total")) == ([alert], 2 * len(BROKEN))
