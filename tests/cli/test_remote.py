"""The commands that talk to a daemon, over a real socket."""

import json
import threading

import pytest
from typer.testing import CliRunner
from werkzeug.serving import make_server

from sentinel.cli import build_app
from sentinel.common.errors import UserError
from sentinel.common.secret import Secret
from tests.support.programs import free_port
from tests.support.source import AWKWARD_NAMES, EngineSource

TOKEN = "sésame: open, now="
APP = build_app()


@pytest.fixture
def source(monkeypatch):
    source = EngineSource(token=Secret(TOKEN))
    source.server = make_server("127.0.0.1", 0, source.client.application)
    monkeypatch.setenv("SENTINEL_LISTEN", f"127.0.0.1:{source.server.port}")
    monkeypatch.setenv("SENTINEL_HTTP_TOKEN", TOKEN)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    threading.Thread(target=source.server.serve_forever, args=[0.01]).start()
    yield source
    source.server.shutdown()


def sentinel(*arguments):
    result = CliRunner().invoke(APP, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_an_alert_is_found_and_answered(source):
    assert sentinel("alerts") == "no open alerts\n"
    alert = source.break_down("web")
    _, line = sentinel("alerts").splitlines()
    assert line.endswith(alert.summary)
    assert sentinel("feedback", line.split()[0], "real") == "marked the anomaly alert on 'web' as real\n"
    sentinel("forget", "web")
    assert sentinel("alerts") == "no open alerts\n"
    [closed] = json.loads(sentinel("alerts", "--all", "--json"))
    assert (closed["id"], closed["feedback"]) == (alert.id, "real")


def test_mutes_and_windows_show_in_the_list_until_they_are_ended(source):
    source.feed("web-1", cpu=30, memory=60)
    source.feed("db", 3, cpu=30)
    assert sentinel("maintenance", "web-*", "--for", "2h").startswith("1 entity in maintenance until 2")
    sentinel("mute", "db")
    _, web, db, count = (line.split() for line in sentinel("entities").splitlines())
    assert (web[0], web[2:]) == ("web-1", ["100%", "2", "in", "maintenance"])
    assert (db[:2], db[-1], count) == (["db", "-"], "muted", ["2", "of", "2", "entities"])
    [entity] = json.loads(sentinel("entities", "web*", "--json"))["entities"]
    assert entity["maintenance_until"] - entity["last_sample"] == pytest.approx(7200, abs=60)
    sentinel("maintenance", "*", "--for", "0s")
    sentinel("mute", "db", "--for", "0s")
    assert not {"muted", "maintenance"} & set(sentinel("entities").split())


def test_any_name_gets_through_and_none_steers_the_terminal(source):
    for name in AWKWARD_NAMES:
        source.break_down(name, series=name)
    printed = sentinel("entities") + sentinel("alerts") + "".join(sentinel("forget", name) for name in AWKWARD_NAMES)
    assert printed.replace("\n", "").isprintable()
    assert sentinel("entities") == "0 of 0 entities\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("forget", "nobody"), "no entity is named 'nobody'"),
        (("forget", "\udcff"), "bad body"),
        (("feedback", "0123", "normal"), "no open or recent alert has the id '0123'"),
        (("feedback", "../forget?", "normal"), "not an alert's id"),
        (("feedback", "", "normal"), "not an alert's id"),
        (("maintenance", "db*", "--for", "1h"), "no entity matches"),
        (("mute", "web", "--for", "2"), "--for takes a duration"),
        (("alerts", "--daemon", "9464"), "HOST:PORT"),
    ],
)
def test_a_mistake_names_its_cause(source, arguments, cause):
    with pytest.raises(UserError, match=cause):
        sentinel(*arguments)


def test_a_missing_token_and_a_missing_daemon_are_told_apart(source, monkeypatch):
    monkeypatch.delenv("SENTINEL_HTTP_TOKEN")
    with pytest.raises(UserError, match="wants its token"):
        sentinel("alerts")
    with pytest.raises(UserError, match="cannot reach Sentinel"):
        sentinel("alerts", "--daemon", f"http://127.0.0.1:{free_port()}/")


def test_another_program_on_the_port_is_named_as_such(source, mosquitto):
    with pytest.raises(UserError, match="is not Sentinel's API"):
        sentinel("alerts", "--daemon", f"127.0.0.1:{mosquitto.port}")


def test_an_event_is_recorded_listed_and_deleted(source):
    assert sentinel("events") == "no events\n"
    source.break_down("web")
    assert sentinel("event", "w*", "v2", "--at", "1m", "--for", "20m").endswith("for 1 entity\n")
    assert "no entity" in sentinel("event", "*", "--kind", "reboot", "--label", "rack=7")
    _, reboot, deploy = sentinel("events").splitlines()
    assert reboot.endswith("reboot  * rack=7") and deploy.split()[3:] == ["20", "min", "deploy", "w*", "v2"]
    assert "deploy v2" in sentinel("alerts")
    assert sentinel("events", "--delete", deploy.split()[0]).startswith("deleted deploy v2")
    assert json.loads(sentinel("events", "web", "--json")) == []


def test_alerts_are_found_by_time_and_label_and_changes_are_ranked(source):
    source.configure(detection={"rule": [{"entity": "web", "labels": {"team": "a"}}]})
    source.feed("calm", cpu=30)
    alert = source.break_down("web")
    sentinel("forget", "calm")
    assert sentinel("alerts", "--since", "2h", "--label", "team=a").splitlines()[1].startswith(alert.id)
    for narrowed in (["--label", "team=b"], ["--paged"], ["--until", "1h"], ["--severity", "critical"]):
        assert sentinel("alerts", "--since", "2h", *narrowed) == "no alerts\n"
    _, line = sentinel("changes", "--until", str(int(alert.start) + 60)).splitlines()
    assert line.split()[3:7] == ["web", "cpu", "rose", "to"]
    assert sentinel("changes", "db*").startswith("nothing stands out among 0 series from 2")
