"""A real Alertmanager routes by team, whether Sentinel tells it or Prometheus does."""

import json
import tomllib
from contextlib import closing
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from sentinel.config import load_settings
from sentinel.engine.commands import ModelAlert
from sentinel.notify import delivery_worker
from sentinel.notify.notifier import Notifier
from sentinel.runtime.pipeline import Pipeline
from tests.support.programs import wait_for
from tests.support.receivers import Alertmanager, Hook
from tests.support.source import EngineSource
from tests.support.world import NOW

WEB = [f"web{n}" for n in range(8)]
RULES = """
[[detection.rule]]
labels = { team = "web", env = "prod", "k8s.zone" = "a", severity = "none" }
[[detection.rule]]
entity = "web[0-4]"
labels = { rack = "r1" }
[[detection.rule]]
entity = "db*"
labels = { team = "db" }
runbook = "https://wiki.example/db"
"""
SHARED = {"env": "prod", "k8s_zone": "a", "exported_severity": "none"}


def by_team(hook):
    teams = [{"matchers": ['severity="critical"', f'team="{team}"'], "receiver": team} for team in ("db", "web")]
    route = {"receiver": "nobody", "group_by": ["alertname", "entity", "alert_id"], "routes": teams}
    receivers = [{"name": team, "webhook_configs": [{"url": hook.url}]} for team in ("db", "web")]
    return json.dumps(
        {"route": route | {"group_wait": "0s", "group_interval": "1s"}, "receivers": [*receivers, {"name": "nobody"}]}
    )


def fail(target, hosts, time):
    for pages in (False, True):
        for host in hosts:
            target.submit(ModelAlert(host, time, "too hot", pages=pages))


def test_each_team_is_paged_once_and_the_first_page_is_not_resolved_as_it_grows(tmp_path, monkeypatch):
    monkeypatch.setattr(delivery_worker, "_POLL", 0.01)
    with (
        Hook() as pager,
        Hook() as hook,
        Alertmanager(tmp_path, by_team(pager)) as manager,
        closing(Notifier()) as notifier,
    ):
        destinations = f'[[notify.alertmanager]]\nurl = "{manager.url}"\n[[notify.webhook]]\nurl = "{hook.url}"'
        (tmp_path / "sentinel.toml").write_text(RULES + destinations)
        pipeline = Pipeline(settings := load_settings(tmp_path / "sentinel.toml"))
        notifier.configure(settings.notify, settings.mqtt, settings.http.listen)
        notifier.attach(pipeline)

        def told():
            return [(page["receiver"], page["status"]) for page in pager.accepted]

        fail(pipeline, ["db1"], NOW)
        wait_for(told)
        fail(pipeline, WEB, NOW + 600)
        wait_for(lambda: len(told()) == 2)
        db, web = sorted(
            (one for one in manager.alerts() if one["labels"]["severity"] == "critical"),
            key=lambda one: one["labels"]["team"],
        )
        assert db["labels"] == pager.accepted[0]["alerts"][0]["labels"]
        assert web["labels"].items() >= (SHARED | {"entity": "(fleet)", "team": "web"}).items()
        assert "rack" not in web["labels"]
        for alert in (db, web):
            assert alert["annotations"]["summary"].endswith("8 of 8 web hosts since 08:10 UTC; db1 went wrong first")
            assert alert["annotations"]["runbook_url"] == "https://wiki.example/db"
        for host in ("db1", *WEB):
            pipeline.submit(ModelAlert(host, NOW + 900))
        wait_for(lambda: len(told()) == 4 and not manager.alerts())
        assert (told()[:2], sorted(told()[2:])) == (
            [("db", "firing"), ("web", "firing")],
            [("db", "resolved"), ("web", "resolved")],
        )
        assert hook.changes(3) == [("opened", "db1"), ("updated", "db1"), ("resolved", "db1")]
        assert len({body["alert"]["id"] for body in hook.accepted}) == 1
        assert (hook.accepted[0]["labels"]["team"], hook.accepted[0]["runbook"]) == ("db", "https://wiki.example/db")


@pytest.mark.parametrize(("databases", "is_silenced_before"), [(1, True), (1, False), (5, True)])
def test_a_silence_on_a_page_does_not_cover_what_it_grows_into(tmp_path, monkeypatch, databases, is_silenced_before):
    first = [f"db{number}" for number in range(databases)]
    monkeypatch.setattr(delivery_worker, "_POLL", 0.01)
    with Alertmanager(tmp_path) as manager, closing(Notifier()) as notifier:
        rule = '[[detection.rule]]\nentity = "db*"\nlabels = { role = "db" }\n'
        destination = f'[[notify.alertmanager]]\nurl = "{manager.url}"\nresend_seconds = 1'
        (tmp_path / "sentinel.toml").write_text(rule + destination)
        pipeline = Pipeline(settings := load_settings(tmp_path / "sentinel.toml"))
        notifier.configure(settings.notify, settings.mqtt, settings.http.listen)
        notifier.attach(pipeline)

        def silence():
            now, matchers = datetime.now(UTC), [{"name": "role", "value": "db", "isRegex": False}]
            span = {"startsAt": now.isoformat(), "endsAt": (now + timedelta(hours=1)).isoformat()}
            body = {"matchers": matchers, "createdBy": "test", "comment": "known", **span}
            httpx.post(f"{manager.url}/api/v2/silences", json=body, trust_env=False).raise_for_status()

        def pages():
            return [one for one in manager.alerts() if one["labels"]["severity"] == "critical"]

        fail(pipeline, first, NOW)
        wait_for(pages)
        if is_silenced_before:
            silence()
        fail(pipeline, WEB, NOW + 1000)
        wait_for(lambda: pages()[0]["annotations"]["summary"].endswith("first"))
        assert len(pages()) == 1 + is_silenced_before
        silence()
        sent = max(one["updatedAt"] for one in pages())
        wait_for(lambda: min(one["updatedAt"] for one in pages()) > sent)  # a reminder
        ringing = [one["labels"]["entity"] for one in pages() if one["status"]["state"] == "active"]
        assert ringing == ["(fleet)"] * is_silenced_before
        for host in (*first, *WEB):
            pipeline.submit(ModelAlert(host, NOW + 1200))
        wait_for(lambda: not manager.alerts())


def test_so_the_first_page_keeps_its_sample_for_prometheus_and_the_other_team_gets_one():
    source = EngineSource()
    source.configure(**tomllib.loads(RULES))

    def samples(name, holding):
        return [
            line
            for line in source.client.get("/metrics").text.splitlines()
            if line.startswith(name) and holding in line
        ]

    fail(source, ["db1"], NOW)
    [before] = samples("sentinel_alert_active", 'severity="critical"')
    fail(source, WEB, NOW + 600)
    db, web = samples("sentinel_alert_active", 'severity="critical"')
    assert (db, 'team="db"' in db, 'team="web"' in web, 'kind="fleet"' in web) == (before, True, True, True)
    [words] = samples("sentinel_alert_info", 'entity="db1"')
    assert "db1 went wrong first" in words and 'runbook_url="https://wiki.example/db"' in words
    info = samples("sentinel_alert_info", "")
    assert len(info) == len({line.partition(",title")[0] for line in info})
