"""The routes behind the page."""

import time

import numpy as np
import pytest

from sentinel.common.samples import Batch, Shape
from sentinel.common.secret import Secret
from sentinel.engine.chart_history import POINT
from sentinel.engine.charts import as_chart
from sentinel.engine.commands import Forget, Tick
from sentinel.serve.report import ASSETS
from tests.support.source import EngineSource


@pytest.fixture
def source():
    return EngineSource()


def charts_of(source, entity, **query):
    return source.client.get("/api/entity/charts", query_string={"entity": entity, **query})


def test_blamed_series_come_first_and_the_rest_by_name(source):
    source.feed("web", c=1, Zed=30, b=1)
    source.feed("web", 5, c=1, Zed=30, b=900)
    found = charts_of(source, "web").json
    assert [chart["series"] for chart in found["charts"]] == ["b", "Zed", "c"]
    assert (found["total"], found["entity"]["entity"]) == (3, "web")
    assert sum(mode["share"] for mode in found["modes"]) == pytest.approx(1, abs=1e-3)
    assert [chart["series"] for chart in charts_of(source, "web", search="zE").json["charts"]] == ["Zed"]
    assert len(charts_of(source, "web", limit=2).json["charts"]) == 2


def test_an_alerts_chart_outlives_the_history_and_the_entity(source):
    alert = source.break_down("web")
    source.feed("web", 1500, step=60, cpu=30)
    assert max(charts_of(source, "web").json["charts"][0]["value"]) < 40
    for _ in range(2):
        [chart] = source.client.get(f"/api/alerts/{alert.id}/charts").json["charts"]
        onset = chart["time"].index(int(alert.start))
        assert chart["value"][onset - 1 : onset + 1] == pytest.approx([30, 900], abs=1.1)
        assert chart["close_up"][0] < alert.start < chart["close_up"][1] < alert.start + 12 * 3600
        source.submit(Forget("web", 0))


def test_what_is_unknown_or_out_of_range_is_refused(source):
    source.feed("web", 1, cpu=1)
    assert charts_of(source, "db").status_code == source.client.get("/api/alerts/0/charts").status_code == 404
    assert charts_of(source, "web", limit=201).status_code == 400
    assert source.client.get("/assets/../page.py").status_code == 404


@pytest.mark.parametrize(("level", "noise"), [(0, 1), (1e12, 0.01), (1e-20, 1e-22), (1e29, 1e28), (1e-20, 0), (0.3, 0)])
@pytest.mark.parametrize("judged", [True, False])
def test_rounding_loses_nothing_that_shows(level, noise, judged):
    points = np.zeros(50, POINT)
    points["value"] = level + noise * np.random.default_rng(0).normal(size=50)
    points["expected"], points["band"] = (level, 3 * noise) if judged else (np.nan, np.nan)
    assert as_chart("x", points).value == pytest.approx(points["value"], abs=noise / 100, rel=1e-15)


def test_every_asset_is_served_under_the_policy_and_behind_the_token():
    client = EngineSource(token=Secret("secret")).client
    for path in ("/", *(f"/assets/{file.relative_to(ASSETS)}" for file in ASSETS.rglob("*") if file.is_file())):
        assert client.get(path).status_code == 401
        with client.get(path, auth=("", "secret")) as response:
            policy = response.headers["Content-Security-Policy"]
            assert response.status_code == 200 and "default-src 'none'" in policy and "unsafe" not in policy


def test_another_sites_page_cannot_load_the_scripts(source):
    headers = {"Origin": "http://other.example", "Sec-Fetch-Site": "cross-site"}
    assert source.client.get("/assets/live.js", headers=headers).status_code == 403


def feed_values(source, start=None, **columns):
    table = np.column_stack(list(columns.values())).astype(float)
    times = (start or time.time() // 1 - 10 * len(table)) + 10.0 * np.arange(len(table))
    batch = Batch(times[-1])
    batch.add_table(Shape("web", tuple(columns)), times, table)
    source.submit(batch)
    return times


@pytest.mark.parametrize("glitch", [4294967295, -1e30, 0])
@pytest.mark.parametrize("at", [0, 395])
@pytest.mark.parametrize(("level", "noise"), [(21.31, 0.1), (1e12, 1)])
def test_a_glitch_spoils_no_other_number(source, glitch, at, level, noise):
    values = level + noise * np.random.default_rng(0).normal(size=400)
    values[at] = glitch
    times = feed_values(source, x=values)
    [chart] = charts_of(source, "web").json["charts"]
    sent = values[np.searchsorted(times, chart["time"])]
    assert chart["value"] == pytest.approx(sent, rel=1e-3)
    assert chart["value"][-4:] == pytest.approx(values[-4:], abs=noise / 100)
    assert chart["expected"][-10:-4] == pytest.approx([level] * 6, rel=0.02)


def test_a_chart_ends_with_the_latest_value_or_tells_its_age(source):
    source.feed("web", 100, step=1, fast=10, stopped=10)
    source.feed("web", 62, step=1, fast=10)
    source.feed("web", 1, step=1, fast=10.5)
    fast, stopped = charts_of(source, "web").json["charts"]
    assert fast["value"][-1] == pytest.approx(source.engine.registry.series["value"][0], abs=0.01)
    assert (fast["stopped_for"], stopped["stopped_for"]) == (None, pytest.approx(63))


def test_modes_are_told_by_any_of_many_series(source):
    random, is_busy = np.random.default_rng(0), np.arange(1500) // 100 % 2
    columns = {f"a{n}": random.normal(50, 1, 1500) for n in range(200)}
    telling = {f"z{n}_bytes": random.normal(50 + 40 * is_busy, 1) for n in range(40)}
    feed_values(source, **columns, **telling)
    modes = charts_of(source, "web").json["modes"]
    assert len(modes) > 1 and modes[0]["centre"].keys() <= telling.keys()
    assert set(modes[0]["units"].values()) == {"bytes"}


def test_an_alerts_chart_holds_readings_or_rates_but_never_both(source):
    readings = np.r_[np.full(400, 1e6), 1e6 + 3e6 * np.arange(1, 30)]
    feed_values(source, rx_bytes=readings)
    [alert] = source.client.get("/api/alerts").json
    [chart] = source.client.get(f"/api/alerts/{alert['id']}/charts").json["charts"]
    is_rate = alert["blame"][0]["is_rate"]
    assert chart["unit"] == "bytes" + "/s" * is_rate
    assert set(chart["value"]) <= ({0, 3e5} if is_rate else set(readings))
    [chart] = charts_of(source, "web").json["charts"]
    assert (chart["unit"], set(chart["value"])) == ("bytes/s", {3e5})


def test_a_silence_keeps_its_chart(source):
    for _ in range(8):
        source.feed("web", 1, cpu=30)
        source.submit(Tick(time.time(), 10))
    source.submit(Tick(time.time(), 100))
    path = f"/api/alerts/{source.engine.alerts.find('web', 'silence').id}/charts"
    [before] = source.client.get(path).json["charts"]
    source.submit(Forget("web", time.time()))
    [after] = source.client.get(path).json["charts"]
    assert len(after["value"]) == 8 and after["value"] == before["value"] and before["stopped_for"] == 110


def test_a_search_ignores_case_and_accents(source):
    for name in ("Zürich", "Zu\u0308rich-2", "zurich-3", "Bern"):
        source.feed(name, 1, Größe=1, other=1)
    for text in ("zurich", "ZÜRICH"):
        assert source.client.get("/api/entities", query_string={"search": text}).json["total"] == 3
    assert charts_of(source, "Bern", search="grosse").json["total"] == 1
