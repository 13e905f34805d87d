"""Silences and the `paging` column, through the command."""

import numpy as np
import pytest

from sentinel.engine.alerts.alert import moment
from sentinel.replay import run
from sentinel.replay.silences import MOST_SILENCES
from tests.replay.test_replay import replay, scores_in
from tests.replay.test_reports import content_of
from tests.support.histories import START, write_table
from tests.support.stream import learned, opened

HOUR_OFF = range(300, 360)


@pytest.fixture
def fleet(tmp_path):
    """A row a minute from each host, but for its minutes in `absent`. In those in `broken`, its CPU is far too high."""

    def write(absent, broken=(), minutes=600):
        noise = np.random.default_rng(0)
        rows = [
            [START + 60 * minute, host, noise.normal(40) + 500 * (host in broken and minute in broken[host])]
            for minute in range(minutes)
            for host in absent
            if minute not in absent[host]
        ]
        return write_table(tmp_path / "fleet.csv", ["time", "host", "cpu"], rows)

    return write


def silences(*arguments):
    return [line for line in replay(*arguments).stdout.splitlines() if "silence" in line]


def paged(minute):
    return f"paged at {moment(START + minute * 60)}"


def test_a_silence_runs_from_the_last_sample_to_the_next_or_stays_open(fleet, tmp_path):
    table = fleet({"back": HOUR_OFF, "brief": range(100, 104), "gone": range(500, 600), "late": {200, 599}})
    usually = "stopped reporting; it usually does every 60 s"
    assert silences(table, "--report", tmp_path / "report.html") == [
        f"warning silence on brief closed, {moment(START + 99 * 60)} for 5 min: {usually}",
        f"critical silence on back closed, {moment(START + 299 * 60)} for 61 min, {paged(307)}: {usually}",
        f"critical silence on gone opened, since {moment(START + 499 * 60)}, {paged(507)}: {usually}",
    ]
    reported = [one["entity"] for one in content_of(tmp_path / "report.html")["alerts"] if one["kind"] == "silence"]
    assert sorted(reported) == ["back", "brief", "gone"]


def test_empty_rows_are_no_samples_and_a_wild_date_is_no_return(tmp_path):
    rows = [[START + 60 * minute, "" if minute in HOUR_OFF else minute % 7] for minute in range(600)]
    [line] = silences(write_table(tmp_path / "web.csv", ["time", "cpu"], [*rows, [4_000_000_000, 1]]))
    assert "for 61 min" in line


def test_many_at_once_are_one_incident_and_a_straggler_pages_for_itself(fleet):
    lines = silences(fleet({f"web{n}": HOUR_OFF for n in range(11)} | {"slow": range(300, 400), "up": ()}))
    assert [line.partition(",")[0] for line in lines if line.startswith("critical")] == [
        "critical incident closed",
        "critical silence on slow closed",
    ]
    assert "silence on 12 entities at once" in lines[0]


def test_ephemeral_entities_and_maintenance_are_respected(fleet, tmp_path):
    window = '[[detection.maintenance]]\nstart = "2026-01-05T04:55:00Z"\nend = "2026-01-05T06:05:00Z"\n'
    (tmp_path / "s.toml").write_text(f'[[detection.rule]]\nentity = "pod"\nephemeral = true\n{window}')
    table = fleet({"pod": range(100, 200), "planned": HOUR_OFF, "overran": range(300, 400)})
    [line] = silences(table, "--config", tmp_path / "s.toml")
    assert line.startswith("critical silence on overran")


def test_scores_and_a_warm_start_know_nothing_of_it(fleet, tmp_path, monkeypatch):
    table = fleet({"back": HOUR_OFF, "gone": range(500, 600)})

    def outcome(name):
        count = len(silences(table, "--scores", tmp_path / name, "--state", tmp_path / f"{name}-state"))
        with opened(tmp_path / f"{name}-state") as (pipeline, _):
            return count, scores_in(tmp_path / name / "fleet.csv"), learned(pipeline)

    count, *watched = outcome("with")
    monkeypatch.setattr(run.GapFinder, "add", lambda *_: None)
    assert (count, outcome("without")) == (2, (0, *watched))


@pytest.mark.parametrize(("kind", "most"), [("poisson", 1), ("bursts", MOST_SILENCES), ("office", MOST_SILENCES)])
def test_an_irregular_series_does_not_flood(tmp_path, kind, most):
    noise = np.random.default_rng(0)
    steps = {
        "poisson": noise.exponential(60, 20_000),
        "bursts": noise.lognormal(3, 2, 20_000),
        "office": np.tile([*[20] * 1440, 57_600], 15),
    }[kind]
    rows = [[time, 1] for time in (START + np.ceil(steps).cumsum()).tolist()]
    result = replay(write_table(tmp_path / "door.csv", ["time", "open"], rows))
    assert result.stdout.count("silence on door") <= most
    assert kind != "office" or "10 longest silences are shown, and not 5 shorter ones" in result.stderr


@pytest.mark.parametrize("count", [1, 6], ids=["by itself", "through its incident"])
def test_paging_marks_the_rows_of_an_entity_whose_alert_pages(fleet, tmp_path, count):
    broken = {f"web{n}": range(3000, 3060) for n in range(count)}
    printed = replay(fleet(dict.fromkeys([*broken, "well"], ()), broken, 3300), "--scores", tmp_path / "out").stdout
    [page] = [line for line in printed.splitlines() if line.startswith("critical")]
    assert page.split()[1] == ("anomaly" if count == 1 else "incident")
    rows = scores_in(tmp_path / "out/fleet.csv")
    assert {row["paging"] for row in rows if row["entity"] == "well" or row["firing"] == "0"} == {"0"}
    for host in broken:
        paging = "".join(row["paging"] for row in rows if row["entity"] == host)
        assert (paging[:3000], paging[3030:3060], paging[-1]) == ("0" * 3000, "1" * 30, "0")
