import re
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sentinel.engine.commands import Tick
from tests.support.source import AWKWARD_NAMES, EngineSource

DAYS = 10 * 24 * 6  # of samples, ten minutes apart: old enough to page on any day of the week


@pytest.fixture
def source():
    return EngineSource()


def get(source, path, **query):
    response = source.client.get(f"/api/{path}", query_string=query)
    assert response.status_code == 200, response.text
    return response.json


def post(source, path, **body):
    response = source.client.post(f"/api/{path}", json=body)
    assert response.status_code == 200, response.text
    return response.json


def test_the_manual_lists_exactly_the_routes(source):
    manual = "".join((Path(__file__).parents[2] / "docs" / name).read_text() for name in ("api.md", "page.md"))
    served = {
        (method, re.sub(r"<.*?>", "ID", rule.rule))
        for rule in source.client.application.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
        if rule.endpoint != "static"
    }
    assert set(re.findall(r"^\| `([A-Z]+) (\S+)`", manual, re.M)) == served


def test_alerts_are_listed_filtered_and_found_by_id(source):
    over, going_on = source.break_down("db"), source.break_down("web")
    source.feed("db", cpu=30)
    assert [(alert["id"], alert["active"]) for alert in get(source, "alerts")] == [
        (going_on.id, True),
        (over.id, False),
    ]
    assert get(source, "alerts", active="true") == [get(source, f"alerts/{going_on.id}")]
    assert (
        get(source, "alerts", active="false")
        == get(source, "alerts", entity="db")
        == [get(source, f"alerts/{over.id}")]
    )


@pytest.mark.parametrize("word", ["normal", "real"])
@pytest.mark.parametrize("closed", [False, True])
def test_feedback_is_kept_with_the_alert(source, word, closed):
    alert = source.break_down("web")
    if closed:
        source.feed("web", cpu=30)
    assert post(source, f"alerts/{alert.id}/feedback", feedback=word)["feedback"] == word
    assert get(source, f"alerts/{alert.id}")["feedback"] == word


def test_entities_are_listed_worst_first(source):
    assert get(source, "entities") == {"total": 0, "learning": 0, "entities": []}
    source.feed("web-new", 3, cpu=30)
    source.feed("web-calm", cpu=30, memory=60)
    alert = source.break_down("db")
    broken, calm, new = get(source, "entities")["entities"]
    assert (broken["entity"], broken["alerts"], broken["score"] > 1) == ("db", [alert.id], True)
    assert (calm["entity"], calm["alerts"], calm["progress"], calm["series_count"]) == ("web-calm", [], 1, 2)
    assert (new["entity"], new["score"], new["mode"], 0 < new["progress"] < 1) == ("web-new", None, None, True)
    assert get(source, "entities", match="web-*", limit=1) == {"total": 2, "learning": 1, "entities": [calm]}
    assert get(source, "entities", match="nobody") == {"total": 0, "learning": 0, "entities": []}


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_any_name_can_be_shown_muted_and_forgotten(source, name):
    source.feed("bystander", cpu=30)
    alert = source.break_down(name)
    [series] = get(source, "entity", entity=name)["series"]
    assert series["low"] < series["expected"] < series["high"] < series["value"]
    until = post(source, "mute", entity=name, seconds=60)["until"]
    assert get(source, "entity", entity=name)["muted_until"] == until == pytest.approx(time.time() + 60, abs=10)
    post(source, "forget", entity=name)
    assert [entity["entity"] for entity in get(source, "entities")["entities"]] == ["bystander"]
    assert not get(source, f"alerts/{alert.id}")["active"]
    source.feed(name, 3, cpu=30)
    assert get(source, "entity", entity=name)["score"] is None


def test_a_muted_entity_alerts_and_does_not_page(source):
    for name in ("muted", "unmuted"):
        source.feed(name, DAYS, step=600, cpu=30)
        post(source, "mute", entity=name, seconds=30 * 86400)
    post(source, "mute", entity="unmuted", seconds=0)
    for name in ("muted", "unmuted"):
        source.feed(name, 30, step=60, cpu=900)
    severities = {alert["entity"]: alert["severity"] for alert in get(source, "alerts", active="true")}
    assert severities == {"muted": "warning", "unmuted": "critical"}


def test_a_fleet_alert_can_be_muted(source):
    for number in range(6):
        source.break_down(f"web-{number}")
    [fleet] = [alert for alert in get(source, "alerts") if alert["kind"] == "fleet"]
    for name in (fleet["entity"], fleet["id"]):
        assert post(source, "mute", entity=name, seconds=60)["entity"] == "(fleet)"
        assert get(source, f"alerts/{fleet['id']}/charts")["muted_until"] > time.time()
        post(source, "mute", entity=name, seconds=0)
        assert get(source, f"alerts/{fleet['id']}/charts")["muted_until"] is None


@pytest.mark.parametrize("field", ["entity", "id"])
def test_an_incident_and_a_broker_alert_can_be_unmuted_after_they_have_closed(source, field):
    for number in range(6):
        source.break_down(f"web-{number}")
    source.engine.apply(Tick(time.time(), 100, listening=False))
    muted = [alert for alert in get(source, "alerts") if alert["kind"] in ("fleet", "broker")]
    for alert in muted:
        post(source, "mute", entity=alert[field], seconds=600)
    source.engine.apply(Tick(time.time(), 1))
    for number in range(6):
        post(source, "forget", entity=f"web-{number}")
    assert (len(muted), get(source, "alerts", active="true")) == (2, [])
    assert len(get(source, "alerts", incident=muted[0]["id"])) == 6
    for alert in muted:
        assert get(source, f"alerts/{alert['id']}/charts")["muted_until"]
        post(source, "mute", entity=alert[field], seconds=0)
        assert not get(source, f"alerts/{alert['id']}/charts")["muted_until"]


def test_maintenance_covers_the_entities_that_match_until_it_is_ended(source):
    names = ("web-1", "web-2", "db")
    for name in names:
        source.feed(name, cpu=30)
    window = post(source, "maintenance", match="web-*", seconds=7200)
    assert (window["matched"], get(source, "entity", entity="web-1")["maintenance_until"]) == (2, window["until"])
    post(source, "maintenance", match="web-2", seconds=0)
    for name in names:
        source.feed(name, 5, cpu=900)
    assert {alert["entity"] for alert in get(source, "alerts")} == {"web-2", "db"}


@pytest.mark.parametrize(
    ("request_line", "body", "status", "cause"),
    [
        ("GET alerts/0123", None, 404, "0123"),
        ("GET alerts?active=perhaps", None, 400, "active"),
        ("GET entity", None, 400, "entity"),
        ("GET entity?entity=nobody", None, 404, "nobody"),
        ("GET entities?limit=0", None, 400, "limit"),
        ("GET entities?mach=x", None, 400, "mach"),
        ("GET nothing", None, 404, "not found"),
        ("GET forget", None, 405, "not allowed"),
        ("POST alerts/0123/feedback", '{"feedback": "real"}', 404, "0123"),
        ("POST alerts/0123/feedback", '{"feedback": "dull"}', 400, "dull"),
        ("POST forget", '{"entity": "nobody"}', 404, "nobody"),
        ("POST forget", '{"entity": "web*"}', 404, "web*"),
        ("POST forget", '{"entity": "web"', 400, "truncated"),
        ("POST forget", '{"entity": "\\ud800"}', 400, "bad body"),
        ("POST forget", b'{"entity": "\xff"}', 400, "bad body"),
        ("POST forget", "[" * 60_000, 400, "array"),
        ("POST forget", " " * 70_000, 413, "bytes"),
        ("POST mute", '{"entity": "nobody", "seconds": 1}', 404, "nobody"),
        ("POST mute", '{"entity": "web"}', 400, "seconds"),
        ("POST mute", '{"entity": "web", "seconds": -1}', 400, "seconds"),
        ("POST mute", '{"entity": "web", "seconds": 1e300}', 400, "seconds"),
        ("POST maintenance", '{"match": "db*", "seconds": 1}', 404, "db*"),
        ("POST maintenance", '{"match": "*", "seconds": 1, "start": 5}', 400, "start"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_why_and_changes_nothing(source, request_line, body, status, cause):
    source.feed("web", 3, cpu=30)
    before, (method, path) = get(source, "entities"), request_line.split()
    response = source.client.open(f"/api/{path}", method=method, data=body, content_type="application/json")
    assert (response.status_code, cause in response.json["error"]) == (status, True), response.text
    assert get(source, "entities") == before


def test_a_form_cannot_change_anything(source):
    source.feed("web", 3, cpu=30)
    assert source.client.post("/api/forget", data='{"entity": "web"}', content_type="text/plain").status_code == 415
    assert get(source, "entities")["total"] == 1


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text("ab*?[]!-^\\(", max_size=8))
def test_maintenance_counts_exactly_the_entities_that_it_covers(pattern):
    source = EngineSource()
    for name in ("a", "b", "ab", "[a]", "\\", "a-b"):
        source.feed(name, 1, cpu=30)
    answer = source.client.post("/api/maintenance", json={"match": pattern, "seconds": 60})
    covered = [entity for entity in get(source, "entities")["entities"] if entity["maintenance_until"]]
    assert (answer.status_code, answer.json.get("matched", 0)) == (200 if covered else 404, len(covered))
