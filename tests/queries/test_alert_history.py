"""Closed alerts are kept for 90 days, and every filter and page gives what a plain search of them all would."""

import random
from urllib.parse import urlencode

import msgspec
import pytest

from sentinel.engine.alerts import archive, store
from sentinel.engine.alerts.store import AlertStore
from sentinel.engine.commands import Judge, Mute, Tick
from sentinel.queries.alerts import ListAlerts
from sentinel.store import strict_msgpack
from tests.support.source import EngineSource
from tests.support.world import DAY, HOUR, NOW

TEAMS = [{"entity": f"h{n}*", "labels": {"team": f"t{n % 3}", "env": "prod"}} for n in range(10)]


def lived(count, seed=0):
    """A source with an alert an hour, the last few still open; and the last state of each."""
    source, chance = EngineSource(), random.Random(seed)
    source.configure(detection={"rule": TEAMS})
    alerts = source.engine.alerts
    for number in range(count):
        time, entity = NOW + HOUR * number, f"h{chance.randrange(40)}"
        alerts.advance(time)
        alerts.close(entity, "model", time)
        alert = alerts.fire(entity, "model", time, 1000, summary="too hot")
        if chance.random() < 0.2:
            alerts.escalate(alert, time)
        if number < count - 5:
            alerts.close(entity, "model", time + chance.choice([60, 60, 3 * HOUR]))
    return source, list({event.alert.id: event.alert for event in alerts.take_events()}.values())


@pytest.fixture(scope="module")
def history():
    return lived(2000)


def all_pages(source, **query):
    ids, following = [], "?" + urlencode(query)
    while following:
        response = source.client.get("/api/alerts" + following)
        assert len(response.json) <= query.get("limit", 1005)
        ids += [alert["id"] for alert in response.json]
        following = response.headers.get("Link", "").partition(">")[0][1:]
    return ids


@pytest.mark.parametrize("seed", range(12))
def test_filters_and_pages_find_exactly_what_matches(history, seed):
    (source, alerts), chance = history, random.Random(seed)
    time = NOW + chance.uniform(0, 2000) * HOUR
    filters = {
        "since": (time - 20 * DAY, lambda alert: alert.active or alert.end >= time - 20 * DAY),
        "until": (time, lambda alert: alert.start <= time),
        "paged": ("true", lambda alert: alert.paged_at),
        "severity": ("critical", lambda alert: alert.severity == "critical"),
        "entity": ("h12", lambda alert: alert.entity == "h12"),
        "label": ("team=t1,env=prod", lambda alert: alert.labels["team"] == "t1"),
        "limit": (chance.choice([97, 400]), lambda _: True),
    }
    chosen = {name: filters[name] for name in chance.sample(sorted(filters), seed % 4)}
    wanted = [alert for alert in alerts if all(holds(alert) for _, holds in chosen.values())]
    wanted.sort(key=lambda alert: (not alert.active, alert.start if alert.active else -alert.end, alert.id))
    assert wanted
    assert all_pages(source, **{name: value for name, (value, _) in chosen.items()}) == [alert.id for alert in wanted]


@pytest.mark.parametrize("query", ["label=team", "since=nan", "since=yesterday", "after=x", "limit=0", "severity=high"])
def test_a_bad_filter_is_named(history, query):
    response = history[0].client.get(f"/api/alerts?{query}")
    assert (response.status_code, query.partition("=")[0] in response.json["error"]) == (400, True)


def test_pages_of_partitions_merge_into_one_order():
    sources = [lived(300, seed)[0] for seed in (1, 2)]
    query, seen = ListAlerts(limit=70), []
    while page := query.merge([query.answer(source) for source in sources]):
        seen += page
        query = ListAlerts(limit=70, after=query.next_after(page) or "2_0_0")
    whole = ListAlerts()
    assert [alert.id for alert in seen] == [alert.id for alert in whole.merge(list(map(whole.answer, sources)))]


def test_an_old_alert_takes_feedback_survives_a_checkpoint_and_goes_after_90_days():
    source, (oldest, *_) = lived(1500)
    assert oldest not in source.engine.alerts.closed
    source.submit(Judge(oldest.id, "real"))
    restored = strict_msgpack.decode(msgspec.msgpack.encode(source.engine.alerts), AlertStore)
    assert restored.by_id(oldest.id).feedback == "real"
    source.submit(Tick(oldest.end + 90 * DAY, 1))
    assert source.client.get(f"/api/alerts/{oldest.id}").status_code == 200
    source.submit(Tick(NOW + 1500 * HOUR + 90 * DAY, 1))
    assert source.client.get(f"/api/alerts/{oldest.id}").status_code == 404
    assert source.engine.alerts.archive == archive.Archive()


def test_the_oldest_go_at_the_limit(monkeypatch):
    monkeypatch.setattr(archive, "MOST_KEPT", 2 * archive.BLOCK)
    source, alerts = lived(1805)
    assert sorted(all_pages(source)) == sorted(alert.id for alert in alerts[-store.HISTORY - 2 * archive.BLOCK - 5 :])


def test_a_large_incident_lists_and_mutes_all_its_members():
    source, hosts = EngineSource(), [f"web{n}" for n in range(1500)]
    alerts = source.engine.alerts
    for host in hosts:
        alerts.fire(host, "model", NOW, len(hosts), summary="too hot")
    [incident] = alerts.incidents
    for host in hosts:
        alerts.close(host, "model", NOW + 60)
    assert sorted(alert["entity"] for alert in source.client.get(f"/api/alerts?incident={incident}").json) == sorted(
        hosts
    )
    source.submit(Mute(incident, NOW + HOUR, NOW))
    assert alerts.excuses.muted_incidents[incident].entities == set(hosts)
