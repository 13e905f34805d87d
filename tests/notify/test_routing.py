"""A real Alertmanager routes by team, whether Sentinel tells it or Prometheus does."""

import json
import threading
import tomllib
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from werkzeug.serving import make_server

from sentinel.config import load_settings
from sentinel.engine.commands import ModelAlert
from sentinel.notify import delivery_worker
from sentinel.notify.notifier import Notifier
from sentinel.runtime.pipeline import Pipeline
from tests.support.programs import wait_for
from tests.support.prometheus import watching
from tests.support.receivers import Alertmanager, Hook, shipped_routes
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


@contextmanager
def paging(folder, pager, through_prometheus):
    """Something to submit commands to, and an Alertmanager with the shipped routes that hears of it."""
    rule = '[[detection.rule]]\nentity = "db*"\nlabels = { role = "db" }\n'
    with ExitStack() as stack:
        if through_prometheus:
            (source := EngineSource()).configure(**tomllib.loads(rule))
            server = make_server("127.0.0.1", 0, source.client.application)
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            stack.callback(server.shutdown)
            manager, prometheus = watching(folder, [server], pager)
            stack.enter_context(manager), stack.enter_context(prometheus)
        else:
            manager = stack.enter_context(Alertmanager(folder, shipped_routes(pager)))
            (folder / "sentinel.toml").write_text(f'{rule}[[notify.alertmanager]]\nurl = "{manager.url}"')
            source, notifier = Pipeline(settings := load_settings(folder / "sentinel.toml")), Notifier()
            stack.enter_context(closing(notifier)).configure(settings.notify, settings.mqtt, settings.http.listen)
            notifier.attach(source)
        yield source, manager


def silence(manager, labels):
    now, matchers = datetime.now(UTC), [{"name": key, "value": labels[key], "isRegex": False} for key in labels]
    span = {"startsAt": now.isoformat(), "endsAt": (now + timedelta(hours=1)).isoformat()}
    body = {"matchers": matchers, "createdBy": "test", "comment": "known", **span}
    httpx.post(f"{manager.url}/api/v2/silences", json=body, trust_env=False).raise_for_status()


@pytest.mark.parametrize(
    ("through_prometheus", "databases", "silenced_by"),
    [(True, 1, "entity"), (False, 1, "alert_id"), (False, 1, "role"), (False, 5, "role"), (False, 1, None)],
)
def test_what_a_page_grows_into_reaches_the_pager_at_once_even_past_a_silence(
    tmp_path, monkeypatch, through_prometheus, databases, silenced_by
):
    monkeypatch.setattr(delivery_worker, "_POLL", 0.01)
    with Hook() as pager, paging(tmp_path, pager, through_prometheus) as (source, manager):

        def told_of(words):
            return [one for page in pager.accepted for one in page["alerts"] if words in one["annotations"]["summary"]]

        fail(source, [f"db{number}" for number in range(databases)], NOW)
        [first, *_] = wait_for(lambda: told_of("db"))
        if silenced_by:
            silence(manager, {silenced_by: first["labels"][silenced_by]})
        fail(source, WEB, NOW + 1000)
        [grown, *_] = wait_for(lambda: [one for one in told_of("8 of 8 web") if one["labels"] != first["labels"]])
        assert grown["labels"]["entity"] == "(fleet)"
        silence(manager, grown["labels"])
        fail(source, ["mail"], NOW + 1030)
        wait_for(lambda: any("mail: too hot" in one["annotations"]["description"] for one in told_of("web")))
        assert len({page["groupKey"] for page in pager.accepted}) == 1
        assert {one["status"] for page in pager.accepted for one in page["alerts"]} == {"firing"}
        if not through_prometheus:  # which keeps them firing for two minutes
            for host in (*(f"db{number}" for number in range(databases)), *WEB, "mail"):
                source.submit(ModelAlert(host, NOW + 1200))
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
