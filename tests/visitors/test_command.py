import csv
import gzip
import json
import random

import pytest
from typer.testing import CliRunner

from sentinel.cli import build_app
from sentinel.common.errors import UserError
from sentinel.config import Settings
from sentinel.replay.visitors import replay_logs
from sentinel.visitors.settings import VisitorSettings
from tests.support import traffic
from tests.support.programs import run_sentinel
from tests.support.traffic import START, Hit, log_of

ODD = "203.0.113.7"
HITS = sorted(traffic.people() + traffic.scanner(ODD, START + 7000, 200))


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "access.log"
    path.write_bytes(log_of(HITS))
    return path


def visitors(*arguments):
    return CliRunner().invoke(build_app(), ["visitors", *map(str, arguments)], catch_exceptions=False)


def table(*arguments):
    result = visitors(*arguments, "--out", "out.csv")
    assert result.exit_code == 0, result.output
    with open("out.csv", newline="") as file:  # noqa: PTH123
        return list(csv.DictReader(file))


def test_the_table_is_ranked_and_has_every_visitor(log):
    rows = table(log)
    assert (rows[0]["visitor"], rows[0]["flagged"], len(rows)) == (ODD, "1", 201)
    assert "200 not found" in rows[0]["reason"]
    scores = [float(row["score"] or -1) for row in rows]
    assert scores == sorted(scores, reverse=True)


def test_standard_input(log):
    result = run_sentinel("visitors", "-", "--block-list", "blocked.txt", input=log.read_text())
    assert f"unusual  {ODD}" in result.stdout and "ordinary browsers" in result.stdout and not result.stderr
    assert log.with_name("blocked.txt").read_text() == f"{ODD}\n"


def test_rotated_and_gzipped_logs_in_any_order(log):
    old, new = log.with_name("a.log.2.gz"), log.with_name("a.log")
    old.write_bytes(gzip.compress(log_of(HITS[:1000])))
    new.write_bytes(log_of(HITS[1000:]))
    assert table(new, old) == table(old, new, old) == table(log)


def test_a_visitors_text_is_no_formula_and_cannot_steer_the_terminal(log):
    names = ["=1+1", "+cmd", "-2", "@sum", "\t=1", "a\x1b[2Jb"] + [f"user{n}" for n in range(30)]
    log.write_bytes(log_of(json.dumps({"visitor": one, "=x": 900 if one == "-2" else 1}) for one in names[::-1]))
    rows = table(log)
    assert rows[0]["visitor"] == "'-2" and rows[0]["reason"].startswith("'=x 900")
    assert not [cell for row in rows for cell in row.values() if cell.strip().startswith(tuple("=+-@"))]
    assert r"a\x1b[2Jb" in visitors(log, "--top", 99).output


def test_a_surge_and_a_slump_alert(log):
    rng = random.Random(3)
    rate = [0 if 900 <= minute < 930 else 300 if 600 <= minute < 615 else rng.randint(36, 44) for minute in range(1000)]
    hits = [Hit(START + 60 * m + n % 60, f"198.51.0.{n % 20}") for m, count in enumerate(rate) for n in range(count)]
    log.write_bytes(log_of(hits))
    output = visitors(log).output
    assert "requests_per_minute is 300" in output and "requests_per_minute is 0 at worst," in output


def test_bad_files_are_named_and_the_good_ones_still_count(log):
    log.with_name("cpu.csv").write_text("time,cpu\n1,2\n")
    log.with_name("events.json").write_text('[{"visitor": "a"}]')
    log.with_name("cut.gz").write_bytes(gzip.compress(log.read_bytes())[:9000])
    log.write_bytes(log_of([*HITS[:2], "junk", *HITS[2:], "junk"]))
    result = visitors(log, "cpu.csv", "cut.gz", "missing.log", "events.json")
    assert result.exit_code == 1 and ODD in result.stdout and "events.json is a JSON array" in result.stderr
    for expected in ("first line is 'time,cpu'", "cut.gz is a damaged", "cannot read missing.log", "line 3 and 1 more"):
        assert expected in result.stderr


def test_a_log_is_never_overwritten(log):
    for option in ("--out", "--block-list"):
        with pytest.raises(UserError, match="is not overwritten"):
            visitors("other.log", option, log)


def test_an_empty_log_says_so(log):
    log.write_bytes(b"")
    assert table(log) == [] and "0 requests" in visitors(log).output


def test_a_flagged_visitor_is_reported_once_though_dropped_at_the_cap(log):
    log.write_bytes(log_of([*HITS, *traffic.people(start=START + 9000, prefix="198.52"), Hit(START + 20_000, ODD)]))
    findings = replay_logs([log], "site", Settings(), VisitorSettings(max_visitors=50), traffic.NOW)
    assert [one.flagged for one in findings.visitors() if one.visitor == ODD] == [True]
    assert ODD in findings.dropped
