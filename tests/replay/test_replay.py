import csv
import gzip
import os
import pty
import subprocess

import numpy as np
import pytest
from typer.testing import CliRunner

from sentinel.cli import build_app
from sentinel.common.errors import UserError
from sentinel.common.spreadsheet import as_text
from sentinel.engine.alerts.alert import Alert, moment
from sentinel.replay.incidents import Incident
from sentinel.replay.run import Result
from sentinel.replay.tuning import evaluate, recommend
from tests.support.histories import SPIKES, START, STEP, spiky_rows, write_table
from tests.support.programs import SENTINEL, run_sentinel

HEADER = ["time", "cpu", "memory"]


def replay(*arguments):
    return CliRunner().invoke(build_app(), ["replay", *map(str, arguments)], catch_exceptions=False)


def scores_in(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def web(tmp_path):
    return write_table(tmp_path / "web.csv", HEADER, spiky_rows())


def test_alerts_are_printed_and_every_row_gets_a_verdict(tmp_path, web):
    result = replay(web, "--scores", tmp_path / "out")
    rows = scores_in(tmp_path / "out/web.csv")
    assert result.exit_code == 0
    assert [row["time"] for row in rows] == [moment(time).replace(" ", "T") for time, *_ in spiky_rows()]
    assert (rows[0]["score"], rows[0]["firing"], rows[0]["blame"]) == ("", "0", "")
    for spike in SPIKES:
        assert float(rows[spike + 2]["score"]) > 1
        assert (rows[spike + 2]["firing"], rows[spike + 2]["blame"].split(";")[0]) == ("1", "cpu")
    openings = np.diff([0, *(int(row["firing"]) for row in rows)]) > 0
    assert len(result.stdout.splitlines()) == openings.sum()
    assert "anomaly on web" in result.stdout


def test_newest_first_and_long_tables_give_the_same_verdicts_in_their_own_order(tmp_path, web):
    rows = spiky_rows()
    backward = write_table(tmp_path / "b/web.csv", HEADER, rows[::-1])
    melted = [(row[0], "web", HEADER[at], row[at]) for at in (1, 2) for row in rows]
    long = write_table(tmp_path / "l/web.csv", ["time", "entity", "metric", "value"], melted)
    printed = [replay(file, "--scores", file.parent / "out").stdout for file in (web, backward, long)]
    clean = scores_in(tmp_path / "out/web.csv")
    assert printed[0] == printed[1] == printed[2] != ""
    assert scores_in(tmp_path / "b/out/web.csv") == clean[::-1]
    assert scores_in(tmp_path / "l/out/web.csv") == clean * 2


def test_broken_cells_are_reported_and_cost_no_other_row(tmp_path):
    rows = spiky_rows()
    rows[10][1], rows[20][0], rows[30] = "oops", "never", rows[29]
    result = replay(write_table(tmp_path / "web.csv", HEADER, rows), "--scores", tmp_path / "out")
    assert result.exit_code == 1
    assert "line 12, column 'cpu': 'oops'" in result.stderr
    assert "line 22, column 'time': 'never'" in result.stderr
    assert "2 at a repeated time" in result.stderr
    scores = scores_in(tmp_path / "out/web.csv")
    assert (len(scores), scores[20]["firing"], scores[SPIKES[0] + 2]["firing"]) == (len(rows), "0", "1")


def test_many_files_lose_nothing_to_a_bad_one_or_a_shared_name(tmp_path, web):
    expected = replay(web).stdout
    files = [write_table(tmp_path / folder / "db.csv", HEADER, spiky_rows()) for folder in "ab"]
    (cut := tmp_path / "cut.csv.gz").write_bytes(gzip.compress(web.read_bytes())[:-99])
    arguments = files[0], cut, tmp_path / "absent.csv", "-", files[1], "--scores", tmp_path / "out"
    result = run_sentinel("replay", *arguments, input=web.read_text())
    assert result.returncode == 1
    assert result.stdout == "".join(expected.replace("on web", f"on {name}") for name in ("a-db", "stdin", "b-db"))
    assert "cut.csv.gz is a damaged gzip file" in result.stderr
    assert "absent.csv: No such file" in result.stderr
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a-db.csv", "b-db.csv", "stdin.csv"]


def test_scores_overwrite_nothing_but_earlier_scores(tmp_path, web):
    before = web.read_bytes()
    (packed := tmp_path / "web.csv.gz").write_bytes(gzip.compress(before))
    for given in (web, packed):
        with pytest.raises(UserError, match="would overwrite"):
            replay(given, "--scores", tmp_path)
    assert web.read_bytes() == before
    assert [replay(web, "--scores", tmp_path / "out").exit_code for _ in range(2)] == [0, 0]
    with pytest.raises(UserError, match="would overwrite"):
        replay(tmp_path / "out/web.csv", "--scores", tmp_path / "out")


def test_names_stay_text_in_the_scores_and_on_the_terminal(tmp_path):
    file = write_table(tmp_path / "@web.csv", ["time", "=cmd();+x\x1b[2J", "memory"], spiky_rows())
    result = replay(file, "--scores", tmp_path / "out")
    row = scores_in(tmp_path / "out/@web.csv")[SPIKES[0] + 2]
    assert (row["entity"], row["blame"].split(";")[0]) == ("'@web", "'=cmd()%3B'+x [2J")
    assert "=cmd()" in result.stdout
    assert "\x1b" not in result.stdout


@pytest.mark.parametrize(("text", "cell"), [("-1+1", "'-1+1"), ("\t=1", "' =1"), ("a\n=1", "a =1"), ("a-b", "a-b")])
def test_no_text_becomes_a_formula(text, cell):
    assert as_text(text) == cell


def test_settings_reach_the_reader_and_the_engine(tmp_path, web):
    (config := tmp_path / "sentinel.toml").write_text('[ingest]\nalso_ignore_series = ["cpu"]')
    result = replay(web, "--config", config, "--scores", tmp_path / "out")
    assert "ignore_series: 'cpu'" in result.stderr
    assert not any("cpu" in row["blame"] for row in scores_in(tmp_path / "out/web.csv"))
    totals = []
    for epsilon in (1e-2, 1e-9):
        replay(web, "--epsilon", epsilon, "--scores", tmp_path / "out")
        totals.append(sum(float(row["score"] or 0) for row in scores_in(tmp_path / "out/web.csv")))
    assert totals[0] > totals[1]


def test_a_column_of_identifiers_is_named_and_can_be_kept(tmp_path):
    (table := tmp_path / "a.csv").write_text("time,c,src_port\n1790000000,1,80\n1790000060,2,443\n")
    (config := tmp_path / "sentinel.toml").write_text('[ingest]\nkeep_series = ["*_port"]')
    plain, kept = replay(table).stderr, replay(table, "--config", config).stderr
    assert ("2 values" in plain, "ignore_series: 'src_port'" in plain) == (True, True)
    assert ("4 values" in kept, "src_port" in kept) == (True, False)


def test_a_file_too_short_to_judge_does_not_pass_for_healthy(tmp_path):
    assert "still learning" in replay(write_table(tmp_path / "web.csv", HEADER, spiky_rows()[:3])).stderr


def test_names_that_differ_by_a_slip_are_pointed_out(tmp_path):
    file = write_table(tmp_path / "fleet.csv", ["time", "host", "v"], [[START, "web", 1], [START + 1, "Web", 2]])
    assert "'Web' and 'web' are spelled differently" in replay(file).stderr


def test_a_name_that_the_locale_cannot_show_is_escaped(tmp_path):
    file = write_table(tmp_path / "web.csv", ["time", "d\xe9bit", "memory"], spiky_rows())
    assert "d\\xe9bit" in run_sentinel("replay", file, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout


def test_a_terminal_shows_progress(web):
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    result = subprocess.run([*SENTINEL, "replay", web], stdout=subprocess.PIPE, stderr=terminal, env=environment)
    shown = os.read(screen, 1 << 16)
    os.close(screen), os.close(terminal)
    assert b"Replaying" in shown
    assert result.stdout.decode() == replay(web).stdout


def at(row):
    return moment(START + row * STEP)


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("start,end", "{0},{1}"),
        ("", "{0},{1}"),
        ("Cause;Resolved at;Host;Started at", "disk, full;{1};WEB;{0}"),
        ("file,time", "data/web.csv,{0}"),
        ("start,end", "{0},"),
    ],
)
def test_labels_give_a_table_and_a_recommendation(tmp_path, web, header, template):
    rows = [*SPIKES, 1500, 99_999]  # nothing happens at the third, and the data ends before the fourth
    (labels := tmp_path / "labels.csv").write_text(
        "\n".join([header, *(template.format(at(row), at(row + 5)) for row in rows)])
    )
    printed = replay(web, "--labels", labels).stdout
    table = [line.split() for line in printed.splitlines()[1:9]]
    assert [row[0] for row in table] == [f"1e-{power}" for power in range(2, 10)]
    (best,) = (row for row in table if "recommended" in row)
    assert best[1:4] == ["2", "1", "0"]
    assert f"Recommended: --epsilon {best[0]}." in printed
    assert f"missed: {at(1500)}" in printed
    assert "Not counted: 1 incident" in printed
    assert len(replay(web, "--epsilon", table[0][0]).stdout.splitlines()) == int(table[0][4])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"start,host\n{at(5)},db", "none of the incidents lies in the data, which has 'web'"),
        (f"start,end\n{at(5)},{at(4)}", "line 2, column 'end'.*before the start"),
        (f"start,end\n{at(5)},later\n{at(7)},{at(8)}", "line 2, column 'end'.*not a time"),
        ("what\noutage", "needs a column of times"),
    ],
)
def test_labels_that_cannot_be_used_are_explained(tmp_path, web, text, message):
    (labels := tmp_path / "labels.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        replay(web, "--labels", labels)


def test_an_epsilon_that_always_fires_is_not_recommended():
    def alerts(*spans):
        return {str(start): Alert(id="", entity="a", kind="anomaly", start=start, end=end) for start, end in spans}

    by_epsilon = {0.1: alerts((0, 1e6)), 0.01: alerts((1e4, 1e4), (11e3, 11e3), (5e5, 5e5)), 0.001: alerts()}
    results = [Result("a", by_epsilon, entities={"a"}, start=0, end=1e6)]
    incidents = [Incident(1e4, 2e4, "a"), Incident(8e5, 8e5, None)]
    evaluations = [evaluate(epsilon, incidents, results) for epsilon in by_epsilon]
    assert [(len(one.caught), one.false_alerts, one.f1) for one in evaluations] == [(2, 0, 1), (1, 1, 0.4), (0, 0, 0)]
    assert recommend(evaluations, current=0.1).epsilon == 0.01
    assert recommend(evaluations[2:], current=0.1) is None
