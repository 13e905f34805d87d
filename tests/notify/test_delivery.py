import json
import logging
import re
import socket
import ssl
import subprocess
import threading
import time
from base64 import b64encode
from contextlib import suppress
from datetime import datetime
from types import SimpleNamespace

import pytest

from sentinel.common.errors import UserError
from sentinel.config import Settings, load_settings
from sentinel.engine.alerts.alert import Alert
from sentinel.engine.commands import Mute
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.ingest.mqtt.subscriber import Subscriber
from sentinel.notify import alertmanager, delivery_worker
from sentinel.notify.settings import NotifySettings
from sentinel.runtime.pipeline import Pipeline
from tests.support.daemon import Daemon
from tests.support.listening import publish, receive, until_subscribed
from tests.support.notifying import metric, report
from tests.support.programs import Mosquitto, find_program, free_port, wait_for
from tests.support.prometheus import promtool
from tests.support.receivers import Alertmanager, Hook, shipped_routes
from tests.support.source import AWKWARD_NAMES
from tests.support.stream import WARM, lately, minutes, opened

TITLE = "A taught model alerts on oven since 00:16 UTC"


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(delivery_worker, "_POLL", 0.01)
    monkeypatch.setattr(delivery_worker, "_FIRST_RETRY", 0.01)


def webhook(url, more=""):
    return f'[[notify.webhook]]\nurl = "{url}"\n{more}\n'


def test_a_webhook_gets_pages_only_with_the_explanation_and_a_link(notifying, hook):
    text = '[notify]\nbase_url = "https://ops.example/sentinel/"\n' + webhook(hook.url + "/in?key=1", 'token = "t0k"')
    with notifying(text) as (pipeline, notifier):
        report(pipeline, "minor", pages=False)
        report(pipeline, "oven")
        report(pipeline, "oven", "")
        assert hook.changes(2) == [("opened", "oven"), ("resolved", "oven")]
        wait_for(lambda: metric(notifier, "notifications_waiting") == 0)
        assert metric(notifier, "notifications_sent_total") == 2
        promtool("check", "metrics", text="".join(notifier.families()))
    opening, resolution = hook.accepted
    assert (opening["page"], opening["title"], opening["explanation"]) == (True, TITLE, "too hot")
    assert opening["link"] == f"https://ops.example/sentinel/#/alert/{opening['alert']['id']}"
    assert (resolution["page"], resolution["alert"]["active"]) == (False, False)
    assert (hook.requests[0][0], hook.requests[0][1]["Authorization"]) == ("/in?key=1", "Bearer t0k")


def test_failures_are_retried_in_order_and_show_no_secret(notifying, hook, caplog, tmp_path):
    caplog.set_level(logging.DEBUG)
    url = hook.url.replace("//", "//me:hush1@") + "/hush2?key=hush3"
    (tmp_path / "url").write_text(url + "\n")
    nowhere = webhook(f"http://127.0.0.1:{free_port()}/hush4", 'token = "hush5"')
    hook.statuses, hook.headers = [503, 401, 307], {"Location": f"{hook.url}/elsewhere"}
    text = f'[[notify.webhook]]\nurl_file = "url"\n{nowhere}'
    with opened(tmp_path / "state") as (pipeline, _), notifying(text, pipeline) as (_, notifier):
        report(pipeline, "a")
        report(pipeline, "b")
        assert hook.changes(2) == [("opened", "a"), ("opened", "b")]
        wait_for(lambda: "cannot notify webhook-2, and will try again: Connection refused" in caplog.text)
        wait_for(lambda: metric(notifier, "notification_healthy") == 1)
        assert metric(notifier, "notification_failures_total") == 3
        pipeline.checkpoint()
        shown = caplog.text + "".join(notifier.families()) + repr(load_settings(tmp_path / "sentinel.toml"))
    assert "it answered 503 Service Unavailable" in shown
    assert "hush" not in shown
    assert not any(b"hush" in file.read_bytes() for file in (tmp_path / "state").iterdir())
    login = "Basic " + b64encode(b"me:hush1").decode()
    assert {(path, headers["Authorization"]) for path, headers in hook.requests} == {("/hush2?key=hush3", login)}


def test_retries_back_off_and_heed_the_receiver(notifying, hook):
    hook.statuses = [503] * 6
    with notifying(webhook(hook.url)) as (pipeline, _):
        started = time.monotonic()
        report(pipeline, "a")
        hook.changes(1)
        assert time.monotonic() - started >= 0.8 * 0.01 * (2**6 - 1)
        hook.statuses, hook.headers, started = [429], {"Retry-After": "1"}, time.monotonic()
        report(pipeline, "b")
        hook.changes(2)
        assert time.monotonic() - started >= 1


def test_a_message_that_is_always_refused_makes_way(notifying, hook):
    hook.statuses = [400] * delivery_worker._MOST_REFUSALS
    with notifying(webhook(hook.url)) as (pipeline, notifier):
        report(pipeline, "a")
        report(pipeline, "b")
        assert hook.changes(1) == [("opened", "b")]
        assert metric(notifier, "notifications_dropped_total") == 1


def test_a_frozen_receiver_holds_up_neither_detection_nor_others_nor_a_reload(notifying, settings_of, hook):
    with Hook() as frozen:
        frozen.awake.clear()
        with notifying(webhook(frozen.url, "timeout_seconds = 600") + webhook(hook.url)) as (pipeline, notifier):
            report(pipeline, "a")
            wait_for(lambda: frozen.requests)
            report(pipeline, "b")
            assert hook.changes(2) == [("opened", "a"), ("opened", "b")]
            settings = settings_of(webhook(frozen.url + "/new") + webhook(hook.url))
            notifier.configure(settings.notify, settings.mqtt, settings.http.listen)
            frozen.awake.set()
            assert frozen.changes(2) == [("opened", "a"), ("opened", "b")]
    assert [path for path, _ in frozen.requests] == ["/", "/new"]


@pytest.mark.parametrize(
    ("start", "drop"), [(b"HTTP/1.1 200 OK\r\nX-Slow: ", b"a"), (b"", b"HTTP/1.1 102 Processing\r\n\r\n")]
)
def test_an_answer_that_trickles_is_a_failure(notifying, caplog, start, drop):
    def trickle():
        with suppress(OSError), listener.accept()[0] as peer:
            peer.sendall(start)
            while True:
                peer.sendall(drop)
                time.sleep(0.02)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with notifying(webhook(url, "timeout_seconds = 0.5")) as (pipeline, notifier):
            report(pipeline, "a")
            wait_for(lambda: "no answer within 0.5 s" in caplog.text, timeout=15)
            assert metric(notifier, "notification_healthy") == 0


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([("/a", "old")], [("/a", "new")]),
        ([("/a", None)], [("/a", "named")]),
        ([("/a", "one"), ("/b", "two")], [("/a", "two"), ("/b", "one")]),
        ([("/gone", None), ("/a", None), ("/b", None)], [("/a", None), ("/b", None)]),
        ([("/mistyped", "old")], [("/a", "new")]),
    ],
)
def test_what_waits_follows_a_destination_that_is_renamed(
    notifying, settings_of, hook, tmp_path, before, after, restart
):
    def text(destinations):
        return "".join(webhook(hook.url + path, f'name = "{name}"' if name else "") for path, name in destinations)

    def senders():
        return [thread for thread in threading.enumerate() if thread.name.startswith("notify") and thread not in others]

    def check():
        hook.changes(2 * len(after))
        heard = sorted(zip(hook.paths, hook.changes(0), strict=True))
        assert heard == [(path, (change, "brief")) for path, _ in after for change in ("opened", "resolved")]

    hook.status, others = 503, threading.enumerate()
    with opened(tmp_path / "state") as (pipeline, _), notifying(text(before), pipeline) as (_, notifier):
        report(pipeline, "brief")
        report(pipeline, "brief", "")
        if not restart:
            settings = settings_of(text(after))
            notifier.configure(settings.notify, settings.mqtt, settings.http.listen)
            wait_for(lambda: len(senders()) == len(after))  # the earlier ones have had their last answer
            hook.status = 200
            check()
            return
    hook.status = 200
    with opened(tmp_path / "state") as (pipeline, _), notifying(text(after), pipeline):
        check()


def test_one_notifier_serves_states_that_come_and_go(notifying, hook):
    with notifying(webhook(hook.url)) as (first, notifier):
        second = Pipeline(Settings())
        report(second, "open before")
        notifier.attach(second)
        assert hook.changes(1) == [("opened", "open before")]
        notifier.detach(first)
        report(first, "while away")
        report(second, "open before", "")
        assert hook.changes(2)[1:] == [("resolved", "open before")]
        notifier.attach(first)
        assert hook.changes(3)[2:] == [("opened", "while away")]


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_restart_neither_loses_nor_repeats(notifying, hook, tmp_path, checkpoint):
    with opened(tmp_path / "state") as (pipeline, _), notifying(webhook(hook.url), pipeline):
        report(pipeline, "heard")
        hook.changes(1)
        hook.status = 503
        report(pipeline, "brief")
        if checkpoint:
            pipeline.checkpoint()
        report(pipeline, "brief", "")
    hook.status = 200
    with opened(tmp_path / "state") as (pipeline, _), notifying(webhook(hook.url), pipeline):
        report(pipeline, "heard", "")
        changes = hook.changes(4)
    assert changes == [("opened", "heard"), ("opened", "brief"), ("resolved", "brief"), ("resolved", "heard")]


def test_https_needs_a_trusted_certificate(notifying, tmp_path, caplog):
    command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=hook"
    command += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([find_program("openssl"), *command.split()], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with Hook(tls) as hook, notifying(webhook(hook.url) + webhook(hook.url, 'ca_file = "cert"')) as (pipeline, _):
        report(pipeline, "a")
        wait_for(lambda: "cannot notify webhook, and will try again: its certificate is not trusted" in caplog.text)
        assert hook.changes(1) == [("opened", "a")]


def test_alertmanager_follows_an_alert_and_is_reminded_after_its_own_restart(notifying, tmp_path):
    text = '[[notify.alertmanager]]\nurl = "{}/"\nresend_seconds = 1'
    with Alertmanager(tmp_path) as manager, notifying(text.format(manager.url)) as (pipeline, notifier):
        report(pipeline, "oven", pages=False)
        [alert] = wait_for(manager.alerts)
        assert alert["annotations"] == {"summary": TITLE, "description": "too hot"}
        assert alert["generatorURL"] == f"http://127.0.0.1:9464/#/alert/{alert['labels']['alert_id']}"
        assert (alert["labels"]["alertname"], alert["labels"]["severity"]) == ("SentinelModel", "warning")
        report(pipeline, "oven")
        wait_for(lambda: manager.firing() == [("oven", "critical")], timeout=10)  # well before the lease ends
        manager.stop()
        manager.start()
        wait_for(lambda: manager.firing() == [("oven", "critical")])
        pipeline.submit(Mute("oven", 1e12))
        wait_for(lambda: manager.firing() == [("oven", "warning")], timeout=10)
        report(pipeline, "oven", "")
        wait_for(lambda: not manager.alerts(), timeout=10)
        for number, name in enumerate(AWKWARD_NAMES):  # with clocks that are far off, both ways
            report(pipeline, name, at=(number - 3) * 1e12)
        wait_for(lambda: manager.firing() == sorted((name, "critical") for name in AWKWARD_NAMES))
        assert metric(notifier, "notifications_dropped_total") == 0


@pytest.mark.parametrize("ahead", [0.02, 1.5, 1200, 86400, -0.02, -1200, -86400])
def test_alertmanager_fires_and_resolves_whatever_the_two_clocks_say(notifying, tmp_path, monkeypatch, ahead):
    monkeypatch.setattr(alertmanager, "time", SimpleNamespace(time=lambda: time.time() + ahead))
    text = '[[notify.alertmanager]]\nurl = "{}"'
    with Alertmanager(tmp_path) as manager, notifying(text.format(manager.url)) as (pipeline, notifier):
        began = time.time()
        report(pipeline, "oven", pages=False, at=began + ahead)
        wait_for(lambda: metric(notifier, "notifications_sent_total"))
        [alert] = wait_for(manager.alerts, timeout=10)
        starts, ends = (datetime.fromisoformat(alert[key]).timestamp() for key in ("startsAt", "endsAt"))
        assert starts <= time.time() and ends >= began + 15 * 60 - 1
        report(pipeline, "oven", at=began + ahead)
        wait_for(lambda: manager.firing() == [("oven", "critical")], timeout=10)
        report(pipeline, "oven", "", at=began + ahead)
        wait_for(lambda: not manager.alerts(), timeout=10)


def test_alertmanager_gets_one_request_for_a_post_while_the_clocks_agree(settings_of, hook):
    [settings] = settings_of(f'[[notify.alertmanager]]\nurl = "{hook.url}"').notify.alertmanager
    alertmanager.Alertmanager(settings, "").remind([Alert(id="1", entity="oven", kind="model", start=0)])
    assert hook.paths == ["/api/v2/alerts"]


def test_the_shipped_routes_page_once_for_an_incident(notifying, hook, tmp_path):
    hosts = [f"web{number}" for number in range(30)]
    text = '[[notify.alertmanager]]\nurl = "{}"'
    with Alertmanager(tmp_path, shipped_routes(hook)) as manager, notifying(text.format(manager.url)) as (pipeline, _):
        for pages in (False, True):
            for host in hosts:
                report(pipeline, host, pages=pages)
        wait_for(lambda: hook.accepted)
        for host in hosts:
            report(pipeline, host, "")
        wait_for(lambda: hook.accepted[-1]["status"] == "resolved")
    told = [(page["receiver"], page["status"], page["commonLabels"]["alertname"]) for page in hook.accepted]
    assert told == [("pager", "firing", "SentinelFleet"), ("pager", "resolved", "SentinelFleet")]


def test_a_broker_that_throws_the_message_away_has_not_delivered_it(notifying, tmp_path, caplog):
    (tmp_path / "acl").write_text("topic read #\n")
    with (
        Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {tmp_path / 'acl'}") as broker,
        notifying(f'[mqtt]\nbroker = "{broker.url}"\n[[notify.mqtt]]') as (pipeline, notifier),
    ):
        report(pipeline, "a")
        wait_for(lambda: "refused a message: Not authorized" in caplog.text)
        assert metric(notifier, "notifications_waiting") == 2  # opened, escalated


def test_the_daemon_outlives_a_kill_and_never_reads_its_own_topic(mosquitto, hook, tmp_path):
    (tmp_path / "sentinel.toml").write_text("[[notify.mqtt]]\n" + webhook(hook.url, 'min_severity = "warning"'))
    broker, hook.status = BrokerSettings(broker=mosquitto.url, topics=("sentinel/alerts",)), 503
    listener = Subscriber(broker, None, 1 << 20, None)
    until_subscribed(listener)
    stream = minutes(WARM + 100, ["web1"], broken=range(WARM, WARM + 10), start=lately())
    arguments = ("--broker", mosquitto.url, "--config", tmp_path / "sentinel.toml", "--state", tmp_path / "state")
    with Daemon(tmp_path, *arguments) as daemon:
        publish(broker, [message.payload for message in stream], "metrics/web1")
        published = [json.loads(payload) for payload in receive(listener, 2)]
        wait_for(lambda: daemon.metric("sentinel_messages_total") == len(stream) + 2)
        assert (daemon.metric("sentinel_entities"), daemon.metric("sentinel_rejected_total")) == (1, 0)
        wait_for(lambda: daemon.metric("sentinel_notification_healthy", destination="webhook") == 0)
        daemon.process.kill()
        daemon.process.wait()
        hook.status = 200
        daemon.start()
        assert hook.changes(2) == [("opened", "web1"), ("resolved", "web1")]
        assert daemon.stop() == 0
    listener.close(acknowledge=True)
    assert hook.accepted == published
    assert published[0]["explanation"].startswith("cpu is 5")
    assert published[0]["link"].startswith(f"{daemon.url}/#/alert/")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (webhook("ftp://hush"), "notify.webhook[0]: url must be a URL"),
        (webhook("http://me:hush@host:port/"), "url must be a URL"),
        (webhook("http://[hush"), "url must be a URL"),
        (webhook("http://host/hush now"), "url must be a URL"),
        (webhook("http://host", 'token = "hush\\nX: y"'), "token must be ASCII"),
        (webhook("http://me:hush@host", 'token = "hush"'), "keep one"),
        (webhook("http://host/hush", 'url_file = "url"'), "keep one"),
        (webhook("http://host", 'ca_file = "absent"'), "cannot read ca_file"),
        (webhook("http://host", 'severity = "warning"'), "did you mean notify.webhook.min_severity"),
        (webhook("http://host", 'name = "mqtt"') + "[[notify.mqtt]]", "same name"),
        ('[[notify.webhook]]\nurl_file = "http://host/hush"', "notify.webhook.url_file names"),
        ("[[notify.alertmanager]]", "needs a url"),
        ('[notify.webhook]\nurl = "http://host/hush"', "[[notify.webhook]]"),
        ('[[notify.mqtt]]\ntopic = "alerts"', "must begin with sentinel/"),
        ('[[notify.mqtt]]\ntopic = "sentinel/#"', "without + or #"),
        ('[notify]\nbase_url = "http://me:hush@host"', "no login"),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(settings_of, text, words):
    with pytest.raises(UserError, match=re.escape(words)) as caught:
        settings_of(text)
    assert "hush" not in str(caught.value)


def test_a_variable_lists_urls(monkeypatch):
    assert load_settings().notify.destinations == {}
    monkeypatch.setenv("SENTINEL_NOTIFY_ALERTMANAGER", "http://a:9093, http://b:9093")
    monkeypatch.setenv("SENTINEL_NOTIFY_MQTT", "sentinel/out")
    first, second, mqtt = load_settings().notify.destinations.values()
    assert (first.url.reveal(), second.url.reveal(), mqtt.topic) == ("http://a:9093", "http://b:9093", "sentinel/out")


def test_links_never_point_at_the_wildcard_address():
    assert NotifySettings().page_url("[::1]:80") == "http://[::1]:80"
    assert "0.0.0.0" not in NotifySettings().page_url("0.0.0.0:80")
