"""A replay tells a cascade as one story, also where a part of it is a silence."""

import numpy as np
import pytest
from typer.testing import CliRunner

from sentinel.cli import build_app
from tests.support.histories import write_table
from tests.support.stream import START

ONSET, ROWS = 3 * 288 + 40, 3 * 288 + 70  # every five minutes, so it is 03:20 on the fourth day


def cascade(path, silent):
    """The database fails for an hour, and the web hosts follow after ten minutes."""
    random, rows = np.random.default_rng(0), []
    for row in range(ROWS):
        db_fails, web_fails = (ONSET + later <= row < ONSET + 12 for later in (0, 2))
        if not (db_fails and silent == "db"):
            rows.append([START + 300 * row, "db1", random.normal(4, 0.2) * (1 + 14 * db_fails), ""])
        for host in range(0 if web_fails and silent == "web" else 8):
            rows.append([START + 300 * row, f"web{host}", "", random.normal(100, 1) * (1 + 9 * web_fails)])
    return write_table(path, ["time", "host", "disk_latency_ms", "latency_ms"], rows)


@pytest.mark.parametrize(
    ("silent", "title"),
    [
        (None, "Latency is up to 10 times normal on 8 of 8 web hosts since 03:30 UTC; db1's disk slowed first"),
        ("web", "No data from 8 of 8 web hosts since 03:25 UTC; db1's disk slowed first"),
        ("db", "Latency is up to 10 times normal on 8 of 8 web hosts since 03:30 UTC; db1 fell silent first"),
    ],
)
def test_it_is_one_page(tmp_path, silent, title):
    lines = (
        CliRunner().invoke(build_app(), ["replay", str(cascade(tmp_path / "fleet.csv", silent))]).stdout.splitlines()
    )
    [page] = (line for line in lines if line.startswith("critical"))
    assert " closed, " in page and ", paged at 2026-01-08 03:3" in page
    assert f"Z: {title}. 9 alerts in all." in page
    assert sum(" closed, 2026-01-08 03:" in line for line in lines) == 10


def test_an_incident_that_stays_open_hides_no_new_trouble_of_those_that_recovered(tmp_path):
    random, rows = np.random.default_rng(0), []
    for row in range(ROWS):
        for host in range(8):
            fails = ONSET <= row < (ONSET + 4 if host < 4 else ROWS) or (host == 0 and row >= ONSET + 16)
            if host != 1 or row < ONSET + 16:
                rows.append([START + 300 * row, f"web{host}", random.normal(100, 1) * (1 + 9 * fails)])
    table = write_table(tmp_path / "fleet.csv", ["time", "host", "latency_ms"], rows)
    lines = CliRunner().invoke(build_app(), ["replay", str(table)]).stdout.splitlines()
    pages = {line.split()[3] for line in lines if line.startswith("critical") and line.split()[2] == "on"}
    assert pages == {"web0", "web1"}
