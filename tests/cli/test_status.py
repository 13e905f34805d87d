import json
import threading
import time
from dataclasses import replace

import pytest
from typer.testing import CliRunner
from werkzeug.serving import make_server

from sentinel.cli import build_app
from sentinel.common.errors import UserError
from sentinel.common.secret import Secret
from sentinel.engine.commands import NameCause
from sentinel.serve.source import ClusterHealth
from sentinel.store.store import Status
from tests.support.programs import free_port
from tests.support.source import AWKWARD_NAMES, HEALTHY, EngineSource


@pytest.fixture
def source(monkeypatch):
    source = EngineSource(token=Secret("sésame: open"))
    server = make_server("127.0.0.1", 0, source.client.application)
    monkeypatch.setenv("SENTINEL_LISTEN", f"127.0.0.1:{server.port}")
    monkeypatch.setenv("SENTINEL_HTTP_TOKEN", "sésame: open")
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield source
    server.shutdown()


def status(*arguments):
    return CliRunner().invoke(build_app(), ["status", *arguments], catch_exceptions=False)


def test_it_gives_the_figures_and_the_alerts(source):
    assert "none open" in status().stdout
    source.feed("new", 3, cpu=1, memory=1)
    alert = source.break_down(AWKWARD_NAMES[2])
    result = status()
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert result.exit_code == 0 and lines[0].endswith("is healthy") and "".join(lines).isprintable()
    assert lines[1:6] == [
        "Entities 2 (1 still learning), with 3 series",
        "Messages 7",
        f"Values {HEALTHY + 5 + 6}",
        "Rejected 1 malformed",
        "Alerts 1 open, 0 paging",
    ]
    assert lines[-1].startswith(alert.id) and lines[-1].endswith(alert.summary)


def test_an_alert_carries_its_cause(source):
    source.submit(NameCause(source.break_down("web").id, "backup"))
    assert status().stdout.endswith("(cause: backup)\n")


def test_an_incident_is_one_line(source):
    for number in range(6):
        source.break_down(f"web-{number}")
    assert "1 open" in status().stdout and " 6 entities " in status().stdout.splitlines()[-1]
    assert len(json.loads(status("--json").stdout)["alerts"]) == 7


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"problem": "no connection to the broker"}, "no connection to the broker"),
        ({"stores": {None: Status(problem="the disk is full")}}, "cannot be written"),
        ({"reloaded": False}, "reload failed"),
        ({"delivering": False}, "cannot be delivered"),
    ],
)
def test_trouble_is_named_and_sets_the_exit_status(source, change, words):
    health = replace(source.health(), **change)
    source.health = lambda: health
    result = status()
    assert result.exit_code == 1 and words in result.stdout.splitlines()[0]
    assert not json.loads(status("--json").stdout)["healthy"]


@pytest.mark.parametrize("in_a_cluster", [False, True])
@pytest.mark.parametrize(("age", "exit_code"), [(60, 1), (4000, 0)])
def test_drops_are_always_shown_and_are_trouble_for_an_hour(source, in_a_cluster, age, exit_code):
    health, then = source.health(), time.time() - age
    if in_a_cluster:
        cluster = ClusterHealth({}, {}, {}, {}, lost={0: 0, 1: 1500}, loss_times={0: float("nan"), 1: then})
        health = replace(health, broker=None, cluster=cluster)
    else:
        health.broker.suspected, health.broker.drop_time = 1500, then
    source.health = lambda: health
    result = status()
    assert result.exit_code == exit_code and "  Dropped   1,500 by the broker" in result.stdout


def test_a_missing_daemon_is_an_error():
    with pytest.raises(UserError, match="cannot reach Sentinel"):
        status("--daemon", f"127.0.0.1:{free_port()}")
