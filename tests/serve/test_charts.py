"""The routes behind the page."""

import numpy as np
import pytest

from sentinel.common.secret import Secret
from sentinel.engine.chart_history import POINT
from sentinel.engine.charts import as_chart
from sentinel.engine.commands import Forget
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
