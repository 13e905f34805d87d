"""`replay --events`."""

import json
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from sentinel.common.annotations import Annotation
from sentinel.common.errors import UserError
from sentinel.ingest.tables.options import ReadOptions
from sentinel.replay.events import read_events
from tests.replay.test_replay import replay
from tests.replay.test_reports import content_of
from tests.support.histories import START, write_table

NOON = 1_803_902_400.0  # 2027-03-01, UTC
ROLLING = Annotation(NOON, "web*", "deploy", "2.10", {"team": "shop", "zone": "a"}, 600)
AS_LISTED = {"time": NOON, "match": "web*", "kind": "deploy", "text": "2.10", "labels": ROLLING.labels, "seconds": 600}


def read(tmp_path, text):
    (tmp_path / "events").write_text(text)
    return read_events(tmp_path / "events", ReadOptions(), ZoneInfo("Europe/Paris"))


def test_bumps_and_reboots_stay_warnings_and_what_lasts_pages_with_the_events_name(tmp_path):
    broken = {"bump": range(400, 409), "regression": range(450, 500), "unrelated": range(350, 359)}
    absent = {"reboot": range(520, 531), "brick": range(560, 600)}
    noise = np.random.default_rng(0)
    rows = [
        [START + 60 * minute, host, noise.normal(40) + 500 * (minute in broken.get(host, ()))]
        for minute in range(-2880, 600)
        for host in (*broken, *absent)
        if minute not in absent.get(host, ())
    ]
    events = [[START + 60 * at[0], host, f"of-{host}"] for host, at in (broken | absent).items() if host != "unrelated"]
    table = write_table(tmp_path / "fleet.csv", ["time", "host", "errors"], rows)

    def alerts(*more):
        printed = replay(table, "--report", tmp_path / "report.html", *more).stdout
        reported = content_of(tmp_path / "report.html")["alerts"]
        return printed, {one["entity"]: one for one in reported if one["kind"] != "peer"}

    assert {one["severity"] for one in alerts()[1].values()} == {"critical"}
    printed, found = alerts("--events", write_table(tmp_path / "events.csv", ["time", "host", "version"], events))
    paged = {name: (one["paged_at"] - START) / 60 for name, one in found.items() if one["severity"] == "critical"}
    assert (paged, len(found)) == ({"unrelated": 355, "regression": 465, "brick": 574}, 5)
    assert "deploy of-regression" in printed and "deploy of-brick" in printed
    for each in content_of(tmp_path / "report.html")["charts"]:
        marked = [event["match"] for event in each["chart"]["events"]]
        assert marked == [each["entity"]] * (each["entity"] != "unrelated")


def test_a_host_that_keeps_rebooting_pages_from_the_third_time(tmp_path):
    reboots = range(100, 260, 32)
    minutes = [minute for minute in range(-2880, 400) if not any(0 <= minute - at < 11 for at in reboots)]
    table = write_table(tmp_path / "a.csv", ["time", "host", "up"], [[START + 60 * at, "db1", 1] for at in minutes])
    events = write_table(tmp_path / "events.csv", ["time", "host"], [[START + 60 * at, "db1"] for at in reboots])
    replay(table, "--report", tmp_path / "report.html", "--events", events)
    alerts = sorted(content_of(tmp_path / "report.html")["alerts"], key=lambda one: one["start"])
    assert [one["severity"] for one in alerts] == ["warning"] * 2 + ["critical"] * 3


@pytest.mark.parametrize(
    "text",
    [
        'time,end,entity,labels,kind,text\n2027-03-01 13:00,2027-03-01 13:10,web*,"team=shop,zone=a",deploy,2.10\n',
        "\ufeffVersion;Host;Start;End;Labels;Author\r\n"
        "2.10;web*;2027-03-01T12:00:00Z;2027-03-01T12:10:00Z;team=shop, zone=a;ann\r\n",
        json.dumps([AS_LISTED | {"id": ROLLING.id}], indent=2),
        json.dumps(AS_LISTED) + "\n",
    ],
)
def test_tables_as_people_keep_them(tmp_path, text):
    assert read(tmp_path, text) == [ROLLING]


def test_times_alone_are_about_everyone_and_come_out_in_order(tmp_path):
    assert read(tmp_path, "time\n2027-03-01 14:00\n2027-03-01 13:00\n") == [Annotation(NOON), Annotation(NOON + 3600)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("host,text\nweb1,v2\n", "column of times"),
        ("time,box\n2027-03-01 13:00,web1\n", "needs a column named entity"),
        ("time,host\n2027-03-01 13:00,a\n2027-03-01 14:00,a\nsoon,b\n", "line 4.*not a time"),
        ("time,labels\n2027-03-01 13:00,shop\n", "line 2: a label is written as KEY=VALUE"),
        ("start,end\n2027-03-01 13:00,2027-03-02 13:00\n", "line 2.*seconds"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, text)
