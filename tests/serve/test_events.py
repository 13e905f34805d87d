"""Events by the API and by MQTT, and where they show."""

import json
import time

import pytest

from sentinel.ingest.mqtt.message import Message
from tests.serve.metrics.test_scrape import samples, scrape
from tests.support.browser import MARKUP
from tests.support.source import EngineSource
from tests.support.stream import opened

TOPIC = "sentinel/events"


@pytest.fixture
def source():
    source = EngineSource()
    source.configure(detection={"rule": [{"entity": "web1", "labels": {"team": "shop"}}]})
    for name in ("web1", "web2", "db"):
        source.feed(name, cpu=30)
    return source


def record(source, **body):
    return source.client.post("/api/events", json=body)


def listed(source, **query):
    return [event["text"] for event in source.client.get("/api/events", query_string=query).json]


def test_events_are_recorded_once_listed_by_entity_and_time_and_deleted(source):
    now = time.time()
    by_name = record(source, match="web*", text="a", time=now - 100).json
    by_label = record(source, labels={"team": "shop"}, text="b").json
    assert (by_name["matched"], by_label["matched"], record(source, match="new", text="c").json["matched"]) == (2, 1, 0)
    assert record(source, match="web*", text="a", time=now - 100).json == by_name
    assert [listed(source, entity=name) for name in ("web1", "web2", "db", "new")] == [["b", "a"], ["a"], [], ["c"]]
    assert (listed(source, until=now - 50), listed(source, since=now - 50, limit=1)) == (["a"], ["c"])
    delete = {"id": by_name["event"]["id"]}
    assert source.client.post("/api/events/delete", json=delete).json == by_name["event"]
    assert source.client.post("/api/events/delete", json=delete).status_code == 404
    assert listed(source) == ["c", "b"]


def test_a_time_may_be_written_as_senders_do(source):
    now = int(time.time())
    for written in (now, now * 1000, str(now), time.strftime("%Y-%m-%dT%H:%M:%S+02:00", time.gmtime(now + 7200))):
        assert record(source, match="*", time=written).json["event"]["time"] == now
    assert listed(source) == [""]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"text": "v2"}, "which entities"),
        ({"match": "*", "host": "web1"}, "unknown field `host`"),
        ({"match": "*", "time": "2027-01-01 10:00"}, "with a zone"),
        ({"match": "*", "time": "nan"}, "epoch number"),
        ({"match": "*", "time": 12}, "last 90 days"),
        ({"match": "*", "seconds": 1e6}, "seconds"),
        ({"match": "*", "kind": "<b>"}, "kind"),
        ({"match": "*", "text": "x" * 201}, "text"),
        ([], "object"),
    ],
)
def test_a_bad_event_is_refused_with_its_cause_by_either_way(body, cause):
    source = EngineSource()
    answer = source.client.post("/api/events", json=body)
    assert answer.status_code == 400 and cause in answer.json["error"]
    source.publish(TOPIC, json.dumps(body).encode(), b'{"match": "*", "text": "good"}')
    [topic] = source.dispatcher.inputs().topics
    assert cause in topic.refusals["malformed"].detail
    assert listed(source) == ["good"]


def test_an_event_from_mqtt_outlasts_a_crash_and_a_checkpoint_and_a_retained_one_is_not_read(tmp_path):
    with opened(tmp_path) as (pipeline, _):
        stored = Message(TOPIC, b'{"match": "old"}', retained=True)
        pipeline.take([Message(TOPIC, b'{"match": "web*"}'), stored, Message(TOPIC, b"\xff")], time.time())
        pipeline.sync()
    for _ in range(2):
        with opened(tmp_path) as (pipeline, _):
            with pipeline.reading() as engine:
                assert [event.match for event in engine.alerts.aftermath.log.about("web1", {}, 0, 1e12)] == ["web*"]
                assert len(engine.alerts.aftermath.log.kept) == 1
            pipeline.checkpoint()


def test_it_shows_in_the_alert_on_charts_and_in_the_scrape_without_markup(source):
    source.feed("web1", 5, cpu=900)
    event = record(source, match="web1", text=MARKUP, time=time.time() - 60).json["event"]
    record(source, match="db", text="long ago", time=time.time() - 7200)
    [alert] = source.client.get("/api/alerts").json
    assert alert["event"] | {"id": event["id"]} == event
    for path in ("/api/entity/charts?entity=web1", f"/api/alerts/{alert['id']}/charts"):
        assert source.client.get(path).json["charts"][0]["events"] == [alert["event"]]
    assert source.client.get("/api/entity/charts?entity=web2").json["charts"][0]["events"] == []
    [whole], [own] = (samples(scrape(source), name) for name in ("event_time_seconds", "entity_event_time_seconds"))
    assert (whole.value, own.value, own.labels["entity"]) == (event["time"], event["time"], "web1")
    assert "onerror" in own.labels["text"] and "<" not in own.labels["text"] + whole.labels["text"]
