"""The reports of `replay` and `visitors`: what they hold, and how they look in a real browser."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from sentinel.cli import build_app
from sentinel.common.errors import UserError
from sentinel.common.samples import Batch, Shape
from sentinel.engine.engine import Engine
from sentinel.engine.settings import DetectionSettings
from sentinel.replay import report_data, reports
from tests.support import traffic
from tests.support.browser import (
    MARKUP,
    PHONE,
    fits_the_screen,
    pixels,
    real_browser,
    skip_rest_in_firefox,
    watched_page,
)
from tests.support.histories import SPIKES, START, STEP, spiky_rows, write_table

HEADER = ["time", "cpu", "memory"]


@pytest.fixture(scope="module")
def browser():
    with real_browser() as browser:
        yield browser


@pytest.fixture
def report(tmp_path):
    return tmp_path / "report.html"


def sentinel(*arguments):
    return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)


def content_of(report):
    return json.loads(re.search(r'id="content">(.*?)</script>', report.read_text(encoding="utf-8"))[1])


def test_a_replay_report_stands_alone_and_keeps_names_as_text(browser, tmp_path, report):
    rows = [[MARKUP, *row] for row in spiky_rows()]
    table = write_table(tmp_path / "web.csv", ["host", "time", MARKUP, "memory"], rows)
    printed = sentinel("replay", table, "--report", report).stdout
    assert printed == sentinel("replay", table).stdout
    with watched_page(browser, offline=True) as page:
        page.goto(report.as_uri())
        expect(page.locator("h1")).to_have_text("Replay of web")
        expect(page.locator(".tiles dd").first).to_have_text(str(len(printed.splitlines())))
        assert pixels(page.locator("series-chart").first, "--value") > 100
        page.get_by_role("link", name=f"{MARKUP}: {MARKUP} above normal").first.click()
        expect(page.locator(".readout").first).to_contain_text(re.compile(r"at worst [89]\d"))
        assert pixels(page.locator("series-chart").first, "--critical")
        assert page.locator(".lead").text_content() in printed
        page.locator("h1 a").click()
        expect(page.locator(".chart-title")).to_have_text([MARKUP, "memory"])
        assert not page.locator("main img, main script, .actions").count()
        skip_rest_in_firefox(page, "see requests for files")
        assert [url for url in page.asked if not url.startswith("data:")] == [report.as_uri()]


def test_a_visitors_report_ranks_them_and_charts_the_traffic(browser, tmp_path, report):
    log = tmp_path / "access.log"
    log.write_bytes(
        traffic.log_of(sorted(traffic.people() + traffic.scanner("203.0.113.7", traffic.START + 7000, 200)))
    )
    assert sentinel("visitors", log, "--report", report).exit_code == 0
    with watched_page(browser, offline=True, viewport=PHONE, color_scheme="dark") as page:
        page.goto(report.as_uri())
        expect(page.locator("tbody tr").first).to_contain_text(re.compile("203.0.113.7unusual.*200 not found"))
        expect(page.locator(".tiles")).to_contain_text("Visitors201")
        assert pixels(page.locator("series-chart", has_text="requests_per_minute"), "--value") > 100
        assert fits_the_screen(page)
        page.get_by_role("link", name="203.0.113.7").click()
        expect(page.locator("h2")).to_have_text(["Timeline", "Top paths", "Statuses", "User agents"])
        expect(page.locator("tbody tr").first).to_contain_text("/admin")
        assert fits_the_screen(page) and page.get_by_role("button", name="Mark as known").count() == 0


@pytest.mark.parametrize("seed", range(3))
def test_thinning_keeps_every_spike_however_the_history_is_cut(seed):
    random, length = np.random.default_rng(seed), 30_000
    times, values = START + 60.0 * np.arange(length), random.normal(50, 1, length)
    spikes = np.arange(3000, length - 100, 4000) + random.integers(100, size=7)
    values[spikes] += 200 * random.choice([-1, 1], size=7) * 2.0 ** np.arange(7)
    found = []
    for cuts in ([], np.sort(np.r_[random.integers(length, size=8), spikes[-1], spikes[-1] + 1])):
        engine = Engine(DetectionSettings())
        recorder = report_data.Recorder(engine)
        for rows in np.split(np.arange(length), cuts):
            batch = Batch(times[-1])
            batch.add_table(Shape("web", ("cpu",)), times[rows], values[rows])
            recorder.add(batch, engine.feed(batch, detail=True))
        found.append(recorder.finish())
        chart = found[-1].charts["web", "cpu"]
        assert 400 < len(chart) <= 1000 and set(values[spikes]) <= set(chart["value"])
        [last] = (alert for alert in engine.alerts.closed if alert.start == times[spikes[-1]])
        assert set(times[spikes[-1] - 15 : spikes[-1] + 15]) <= set(found[-1].close_ups[last.id]["cpu"]["time"])
    assert found[0].charts["web", "cpu"].tobytes() == found[1].charts["web", "cpu"].tobytes()


def test_of_many_files_the_worst_are_kept(tmp_path, report, monkeypatch):
    monkeypatch.setattr(report_data, "MOST_CHARTS", 3)
    monkeypatch.setattr(report_data, "MOST_CLOSE_UPS", 2)
    monkeypatch.setattr(reports, "MOST_LISTED", 4)
    files = []
    for number in range(6):
        rows = spiky_rows()
        for row in rows[SPIKES[1] : SPIKES[1] + 6]:
            row[1] += 5000 * (number == 4)
        files.append(write_table(tmp_path / f"web-{number}.csv", HEADER, rows))
    printed = sentinel("replay", *files, "--report", report).stdout
    content = content_of(report)
    assert [len(content[part]) for part in ("charts", "close_ups", "alerts", "entities")] == [3, 2, 4, 4]
    assert (content["alert_count"], content["entity_count"]) == (len(printed.splitlines()), 6)
    worst = content["alerts"][0]
    assert (worst["entity"], worst["start"]) == ("web-4", START + STEP * SPIKES[1])
    assert max(content["close_ups"][worst["id"]][0]["value"]) == max(content["charts"][0]["chart"]["value"]) > 5000


def test_files_that_continue_an_entity_share_its_chart_and_faults_are_noted(tmp_path, report):
    rows = [["web", *row] for row in spiky_rows()]
    files = [write_table(tmp_path / f"{at}.csv", ["host", *HEADER], rows[at : at + 1100]) for at in (0, 1100)]
    assert sentinel("replay", *files, tmp_path / "missing.csv", "--report", report).exit_code == 1
    content = content_of(report)
    times = content["charts"][0]["chart"]["time"]
    assert (len(content["charts"]), times[0] < rows[10][1], times[-1] > rows[-10][1]) == (2, True, True)
    assert "missing.csv" in content["notes"][0]


@pytest.mark.parametrize("command", ["replay", "visitors"])
def test_only_a_report_is_overwritten(tmp_path, report, command):
    table = write_table(tmp_path / "web.csv", HEADER, spiky_rows()[:10])
    before = table.read_bytes()
    for path, cause in ((table, "is not a report"), (tmp_path, "folder"), (tmp_path / "no/r.html", "no such folder")):
        with pytest.raises(UserError, match=cause):
            sentinel(command, table, "--report", path)
    assert table.read_bytes() == before
    assert sentinel("replay", table, "--report", report).exit_code == 0
    earlier = report.read_bytes()
    assert sentinel(command, tmp_path / "missing", "--report", report).exit_code == 1
    assert report.read_bytes() == earlier


def test_a_chart_ends_with_its_last_row_and_a_counters_holds_only_rates(tmp_path, report):
    random, length = np.random.default_rng(0), 5000
    growth = random.integers(90, 110, length) * STEP
    growth[4000:4010] *= 20
    columns = [START + STEP * np.arange(length), random.normal(50, 5, length), 10**9 + growth.cumsum()]
    rows = [[*row, 7 if at < 3000 else ""] for at, row in enumerate(zip(*(c.tolist() for c in columns), strict=True))]
    sentinel("replay", write_table(tmp_path / "a.csv", ["time", "cpu", "orders", "gone"], rows), "--report", report)
    charts = {one["chart"]["series"]: one["chart"] for one in content_of(report)["charts"]}
    cpu, orders = charts["cpu"], charts["orders"]
    assert (cpu["time"][-1], cpu["value"][-1]) == (rows[-1][0], pytest.approx(rows[-1][1], abs=0.01))
    assert (orders["unit"], max(orders["value"])) == ("/s", growth.max() / STEP)
    assert orders["time"][0] < rows[12][0]
    assert (cpu["stopped_for"], charts["gone"]["stopped_for"]) == (None, 2000 * STEP)


def test_a_silence_in_a_report_has_a_chart(browser, tmp_path, report):
    rows = [row for at, row in enumerate(spiky_rows()[:900]) if not 700 <= at < 760]
    sentinel("replay", write_table(tmp_path / "web.csv", ["time", "cpu_percent", "memory"], rows), "--report", report)
    with watched_page(browser, offline=True) as page:
        page.goto(report.as_uri())
        page.get_by_role("link", name="stopped reporting").click()
        expect(page.locator(".chart-title")).to_have_text(["cpu_percent", "memory"])
        expect(page.locator(".readout").first).to_contain_text("%")
        assert pixels(page.locator("series-chart").first, "--value")
