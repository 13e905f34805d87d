"""Taught models, causes, visitors and inputs, through the API and the state behind it."""

import json
import time

import numpy as np
import pytest

from sentinel.config import Settings, load_settings
from sentinel.engine.commands import Forget, Mute, Pause, Tick
from sentinel.ingest.mqtt.message import Message
from sentinel.visitors import views
from tests.support import traffic
from tests.support.programs import run_sentinel
from tests.support.source import AWKWARD_NAMES, EngineSource
from tests.support.stream import minutes, opened

LOAD = {"name": "load", "kind": "linear", "inputs": ["requests"], "target": "cpu", "alert": True}


def get(source, path, **query):
    return source.client.get(f"/api/{path}", query_string=query)


def model_alert(source, entity="web"):
    return source.engine.alerts.find(entity, "model")


@pytest.fixture
def source():
    source = EngineSource()
    source.configure(model=[LOAD, LOAD | {"name": "heap", "target": "memory"}])
    source.feed("web", requests=100, cpu=20, memory=50)
    return source


def test_an_entitys_models_share_one_alert_until_the_last_is_calm(source):
    source.feed("web", 1, requests=100, cpu=90, memory=90)
    first = model_alert(source)
    assert [blamed.series for blamed in first.blame] == ["cpu", "memory"]
    source.feed("web", 3, requests=100, cpu=20, memory=90)
    assert (model_alert(source).id, model_alert(source).summary[:22]) == (first.id, "model heap: memory was")
    source.feed("web", 3, requests=100, cpu=20, memory=50)
    assert model_alert(source) is None


def test_a_model_pages_once_its_alert_has_lasted_and_no_mute_holds(source):
    source.feed("web", 1, requests=100, cpu=90, memory=50)
    start = model_alert(source).start
    source.submit(Tick(start + 299, 1))
    assert model_alert(source).severity == "warning"
    source.submit(Mute("web", start + 400))
    source.submit(Tick(start + 399, 1))
    assert model_alert(source).severity == "warning"
    assert [event.change for event in source.submit(Tick(start + 400, 1))] == ["escalated"]


def test_maintenance_holds_a_model_still_and_forgetting_drops_it(source):
    before = get(source, "models").json
    source.submit(Pause("web", 0, time.time() + 3600))
    source.feed("web", 10, requests=100, cpu=90, memory=50)
    assert (get(source, "models").json, model_alert(source)) == (before, None)
    source.submit(Forget("web", time.time()))
    assert [model["total"] for model in get(source, "models").json["models"]] == [0, 0]


def test_models_are_listed_with_the_alerting_entities_first(source):
    source.feed("late", requests=100, cpu=20)
    source.feed("late", 1, requests=100, cpu=90)
    [model] = get(source, "models", model="load", limit=1).json["models"]
    [entity] = model["entities"]
    assert (model["total"], entity["entity"], entity["alerting"]) == (2, "late", True)
    assert entity["error"] == pytest.approx(70, abs=2)
    assert [cell["row"] for cell in entity["coefficients"]] == ["intercept", "requests"]
    assert get(source, "models", model="other").status_code == 404


def test_a_cause_reaches_open_and_later_alerts_and_can_be_withdrawn():
    source = EngineSource()
    first, second = source.break_down("a"), source.break_down("b")

    def say(**body):
        return source.client.post(f"/api/alerts/{first.id}/feedback", json=body)

    assert [say(**bad).status_code for bad in ({}, {"feedback": "real", "cause": "x" * 201})] == [400, 400]
    assert get(source, f"alerts/{first.id}").json["feedback"] is None
    assert say(cause=" runaway  job ").json["cause"] == "runaway job"
    assert get(source, f"alerts/{second.id}").json["likely_cause"] == "runaway job"
    assert source.break_down("c", "memory").likely_cause is None
    assert get(source, "models").json["causes"] == [{"cause": "runaway job", "alerts": 1}]
    assert say(cause="").json["cause"] is None
    assert get(source, f"alerts/{second.id}").json["likely_cause"] is None


def test_a_fitted_file_is_checked_and_then_kept_in_the_state(tmp_path):
    (tmp_path / "t.csv").write_text("cpu,memory\n" + "".join(f"{n},{2 * n}\n" for n in range(20)))
    config, file = tmp_path / "sentinel.toml", tmp_path / "m.model"
    config.write_text('[[model]]\nname = "m"\nfile = "m.model"\nlearn = false')
    assert f"model 'm': cannot read {file}" in run_sentinel("check-config", config).stderr
    assert run_sentinel("fit", "linear", tmp_path / "t.csv", "--out", file).returncode == 0
    with opened(tmp_path / "state", load_settings(config)) as (pipeline, _):
        pipeline.take(minutes(5), time.time())
        with pipeline.taught() as taught:
            assert [view.prediction for view in taught.models.views()] == pytest.approx([80, 80], abs=2)
    file.unlink()
    with opened(tmp_path / "state") as (pipeline, _), pipeline.taught() as taught:
        assert taught.models.views() == []


def test_visitors_by_site_and_by_name():
    source = EngineSource()
    source.configure(ingest={"also_ignore_topics": ["visitors/private"]})
    events = [json.dumps({"visitor": name, "posts": 1}).encode() for name in AWKWARD_NAMES * 2]
    for site in ("a/b", "other", "private"):
        source.publish(f"visitors/{site}", *events)
    assert [site["site"] for site in get(source, "visitors").json["sites"]] == ["a/b", "other"]
    assert get(source, "visitor", site="a/b", visitor=AWKWARD_NAMES[0]).json["requests"] == 2
    source.submit(Forget("a/b", time.time()))
    assert get(source, "visitor", site="a/b", visitor=AWKWARD_NAMES[0]).status_code == 404
    assert get(source, "visitors", site="a/b").status_code == 404


def test_requests_that_are_delivered_again_count_once_unless_they_have_no_time(tmp_path):
    hits = traffic.at_qos1(traffic.flood("203.0.113.9", time.time(), 6))
    untimed = traffic.at_qos1(['{"visitor": "ann", "posts": 1}'], first_id=50)
    with opened(tmp_path) as (pipeline, _):
        pipeline.take(hits[:4] + untimed, time.time())
    with opened(tmp_path) as (pipeline, _):
        pipeline.take(hits + untimed, time.time(), catching_up=True)
        pipeline.take(hits[:1], time.time())
        with pipeline.visitors() as tracker:
            assert [views.find(tracker, "shop", name).requests for name in ("203.0.113.9", "ann")] == [7, 2]


def test_a_stop_leaves_no_forgotten_visitor_on_disk(tmp_path):
    with opened(tmp_path, Settings()) as (pipeline, _):
        pipeline.take([Message("visitors/app", b'{"visitor": "annabel", "posts": 1}')], time.time())
        pipeline.checkpoint()
        pipeline.submit(Tick(time.time() + 8 * 86400, 60))
        pipeline.leave()
    assert not [file for file in tmp_path.iterdir() if b"annabel" in file.read_bytes()]


def test_inputs_count_every_refusal_and_stay_bounded():
    source = EngineSource()
    source.publish("metrics/web", b'{"cpu": 1}', *[b"{"] * 500)
    for number in range(2500):
        source.publish(f"metrics/{number}", b'{"cpu": 1}')
    source.publish("metrics/last", b"{")
    inputs = get(source, "inputs").json
    last, web = inputs["topics"][:2]
    assert (inputs["messages"], inputs["rejected"], inputs["partial"]) == (3002, {"malformed": 501}, True)
    assert (web["entities"], web["refusals"]["malformed"]["count"]) == ({"web": {"cpu": "gauge"}}, 500)
    assert last["topic"] == "metrics/last"
    assert len(inputs["topics"]) <= 2001


def test_a_mistyped_series_is_named_with_the_one_most_like_it():
    source = EngineSource()
    source.configure(model=[LOAD | {"target": "cpu_usage"}, LOAD | {"name": "b", "inputs": ["reqests"], "target": "x"}])
    source.feed("web", requests=100, cpu_use=20)
    first, second = get(source, "models").json["models"]
    assert (first["unknown"], first["entities"][0]["missing"]) == ({"cpu_usage": "cpu_use"}, ["cpu_usage"])
    assert (second["unknown"], second["total"]) == ({"reqests": "requests", "x": None}, 0)


def test_entities_past_the_limit_are_counted_until_they_leave():
    source = EngineSource()
    source.configure(model=[LOAD | {"max_entities": 2}])
    for name in "abcde":
        source.feed(name, 3, requests=100, cpu=20)
    source.submit(Forget("e", 0))
    [model] = get(source, "models", search="B").json["models"]
    assert (model["total"], model["left_out"], model["unknown"]) == (1, 2, {})


@pytest.mark.parametrize("name", ["requests_total", "rx_bytes", "orders"])
@pytest.mark.parametrize("rows_at_once", [7, 300])
def test_a_counter_that_nothing_declares_is_learned_as_a_rate(name, rows_at_once):
    source, rates = EngineSource(), np.random.default_rng(0).integers(50, 150, 300)
    source.configure(model=[LOAD | {"inputs": [name]}])
    start, totals = time.time() - 3000, 10**9 + (10 * rates).cumsum()
    rows = [{"time": start + 10 * at, name: int(totals[at]), "cpu": rates[at] / 4} for at in range(300)]
    for first in range(0, 300, rows_at_once):
        source.publish("metrics/web", json.dumps(rows[first : first + rows_at_once], default=float).encode())
    [view] = get(source, "models").json["models"][0]["entities"]
    assert (view["rates"], view["prediction"]) == ([name], pytest.approx(rates[-1] / 4))


def test_a_rule_keeps_rising_series_gauges():
    source = EngineSource()
    source.configure(model=[LOAD], detection={"rule": [{"series": "*", "kind": "gauge"}]})
    rows = [{"time": time.time() - 1000 + 10 * at, "requests": at, "cpu": 2 * at} for at in range(100)]
    source.publish("metrics/web", json.dumps(rows).encode())
    [view] = get(source, "models").json["models"][0]["entities"]
    assert (view["rates"], view["prediction"]) == ([], pytest.approx(198))
