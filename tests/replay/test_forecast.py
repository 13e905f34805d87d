"""`sentinel forecast` and `sentinel capacity`, on files and against a daemon."""

import csv
import io
import json
from datetime import datetime

import numpy as np
import pytest
from typer.testing import CliRunner

from sentinel.common.errors import UserError
from sentinel.common.samples import Batch, Shape
from tests.cli.test_remote import APP, TOKEN, sentinel, source  # noqa: F401
from tests.support.histories import START, write_table
from tests.support.source import EngineSource
from tests.support.world import DAY, HOUR, World

WORLD = World(days=10, step=300)
HOSTS = ("=web", "db")
COLUMNS = {"cpu": WORLD.daily() + WORLD.noise(), "disk_used_percent": 20 + 2 * WORLD.t / DAY, "sent_total": 3 * WORLD.t}


@pytest.fixture
def table(tmp_path):
    rows = [[START + time, host, *row] for time, *row in zip(WORLD.t, *COLUMNS.values(), strict=True) for host in HOSTS]
    return str(write_table(tmp_path / "fleet.csv", ["time", "host", *COLUMNS], rows))


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_it_goes_on_from_the_last_row_at_the_files_pace(table):
    result = CliRunner().invoke(APP, ["forecast", table, "--horizon", "2d"])
    assert result.stdout.startswith("time,entity,series,expected,low,high\n")
    assert "rate a second: 'sent_total'" in result.stderr
    rows = rows_of(result.stdout)
    assert {row["entity"] for row in rows} == {"'=web", "db"}
    cpu, disk, sent = ([row for row in rows if (row["entity"], row["series"]) == ("db", name)] for name in COLUMNS)
    times = np.array([datetime.fromisoformat(row["time"]).timestamp() for row in cpu])
    assert cpu[0]["time"].endswith("Z") and np.array_equal(times, START + np.arange(10 * DAY, 12 * DAY, 300))
    assert [float(row["expected"]) for row in cpu] == pytest.approx(WORLD.daily()[: len(cpu)], abs=1.5)
    assert (float(disk[-1]["expected"]), float(sent[-1]["expected"])) == pytest.approx((44, 3), abs=0.2)
    assert all(float(row["low"]) <= float(row["expected"]) <= float(row["high"]) for row in rows)


def test_patterns_and_a_step_narrow_it(table):
    rows = rows_of(sentinel("forecast", table, "--entity", "d*", "--series", "cpu", "--step", "1h"))
    assert [(row["entity"], row["series"]) for row in rows] == [("db", "cpu")] * 168


def test_a_daemon_gives_the_same_in_several_answers(table, source):  # noqa: F811
    batch = Batch(START + 10 * DAY)
    for host in HOSTS:
        batch.add_table(Shape(host, tuple(COLUMNS)), START + WORLD.t, np.column_stack(list(COLUMNS.values())))
    source.state.apply(batch)
    long = "--entity", "db", "--horizon", "5w", "--step", "1m"
    first = source.client.get(
        f"/api/forecast?entity=db&horizon_seconds={35 * DAY}&step_seconds=60", auth=("", TOKEN)
    ).json
    assert (first["total"], len(first["forecasts"])) == (3, 2)
    assert sentinel("forecast", *long) == sentinel("forecast", table, *long)
    assert sentinel("capacity") == sentinel("capacity", table)
    past = first["forecasts"][0]
    assert past["past_time"][-1] == START + 10 * DAY - 1.5 * HOUR and len(past["past"]) == 239


def test_capacity_lists_what_is_beyond_the_horizon_of_alerts(table):
    _, _, line = sentinel("capacity", table).splitlines()
    assert line.split()[:2] + line.split()[4:] == ["30", "d", "db", "disk_used_percent", "39.99%", "100%"]
    assert json.loads(sentinel("capacity", table, "--json", "--limit", "1"))["watched"] == 2


def test_too_short_a_history_and_a_broken_file_say_so(tmp_path, table):
    short = write_table(tmp_path / "short.csv", ["time", "cpu"], [[START + 60 * n, n % 3] for n in range(20)])
    result = CliRunner().invoke(APP, ["forecast", str(short)])
    assert (result.exit_code, result.stdout) == (1, "") and "48 samples and an hour" in result.stderr
    result = CliRunner().invoke(APP, ["forecast", str(tmp_path / "none.csv"), table, "--horizon", "1h"])
    assert (result.exit_code, len(rows_of(result.stdout))) == (1, 72) and "none.csv" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--horizon", "7"], "duration such as"),
        (["--horizon", "1000w"], "1m to 90d"),
        (["--step", "0s"], "1m to 90d"),
        (["--series", "cpus"], "no series fits"),
        (["--daemon", "127.0.0.1:1"], "either files or"),
    ],
)
def test_a_mistake_is_named(table, arguments, cause):
    with pytest.raises(UserError, match=cause):
        sentinel("forecast", table, *arguments)


def test_the_route_refuses_what_it_cannot_answer():
    source = EngineSource()  # noqa: F811
    source.feed("new", 5, cpu=1)
    assert source.client.get("/api/forecast?entity=new").json == {"total": 0, "learning": ["cpu"], "forecasts": []}
    for query, status in {
        "entity=x": 404,
        "entity=new&horizon_seconds=1e9": 400,
        "entity=new&step_seconds=nan": 400,
    }.items():
        assert source.client.get(f"/api/forecast?{query}").status_code == status


def test_a_column_that_the_settings_keep_is_forecast_as_replay_would_learn_it(tmp_path):
    rows = [[START + time, cpu, cpu] for time, cpu in zip(WORLD.t, COLUMNS["cpu"], strict=True)]
    table = write_table(tmp_path / "web.csv", ["time", "cpu", "src_port"], rows)
    (config := tmp_path / "sentinel.toml").write_text('[ingest]\nkeep_series = ["*_port"]')
    result = CliRunner().invoke(APP, ["forecast", str(table), "--horizon", "1h", "--config", str(config)])
    assert {row["series"] for row in rows_of(result.stdout)} == {"cpu", "src_port"}
