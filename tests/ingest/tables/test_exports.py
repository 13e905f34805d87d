"""Files in the shapes that real tools export. Each holds A, and perhaps B, at TIMES."""

import json
import random
import time
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from sentinel.common.errors import UserError
from sentinel.ingest.tables import source
from sentinel.ingest.tables.history import FileHistory
from sentinel.ingest.tables.options import ReadOptions

EXPORTS = Path(__file__).parents[2] / "testdata" / "exports"
START = 1768471200  # 2026-01-15 10:00 UTC
TIMES = [START + 60 * step for step in range(5)]
A, B = [20.5, 21.0, 20.25, 22.5, 21.75], [-18.0, -17.5, -18.25, -19.0, -18.5]
BYTES = [1.70e9, 1.71e9, 1.73e9, 1.74e9, 1.79e9]
ROWS = list(zip(TIMES, A, B, strict=True))


def iso(moment, pattern="%Y-%m-%dT%H:%M:%SZ", hours=0):
    return datetime.fromtimestamp(moment, timezone(timedelta(hours=hours))).strftime(pattern)


def series_in(path, zone="UTC", on_fault=source.refuse, **options):
    found, rows = {}, []
    for indexed in FileHistory(path, "file", ReadOptions(**options)).batches(ZoneInfo(zone), 0.0, on_fault):
        batch = indexed.batch
        assert indexed.repeated == 0
        rows += indexed.rows.tolist()
        times, values = iter(np.frombuffer(batch.times).tolist()), iter(np.frombuffer(batch.values).tolist())
        for shape in (shape for shape, count in zip(batch.shapes, batch.rows, strict=True) for _ in range(count)):
            moment = next(times)
            for name, value in zip(shape.names, values, strict=False):
                if not np.isnan(value):
                    found.setdefault(f"{shape.entity} {name}", []).append((moment, value))
    assert sorted(rows) == list(range(len(rows)))
    return found


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "file").write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        return series_in(tmp_path / "file", **options)

    return read


def expected(names):
    return {name: list(zip(TIMES, values, strict=True)) for name, values in zip(names, (A, B), strict=False)}


def text(header, template, pattern="%Y-%m-%d %H:%M:%S", hours=0):
    rows = (template.format(t=t, z=iso(t), d=iso(t, pattern, hours), a=a, b=b, n=(t - START) // 60) for t, a, b in ROWS)
    return header + "\n" + "\n".join(rows) + "\n"


def each(make, values=A):
    return [make(moment, value) for moment, value in zip(TIMES, values, strict=True)]


def both(make, first="web", second="db"):
    return [make(first, A), make(second, B)]


def json_lines(records):
    return "\n".join(map(json.dumps, records))


WIDE, HOSTS = ("file a", "file b"), ("web cpu", "db cpu")
MILLISECONDS = [1000 * moment for moment in TIMES]
WRAPPED = {
    "objects": (
        {"ok": True, "count": 5, "at": iso(START), "data": [{"ts": t, "a": a, "b": b} for t, a, b in ROWS]},
        WIDE,
    ),
    "parallel arrays": ({"latitude": 52.5, "hourly": {"time": list(map(iso, TIMES)), "a": A, "b": B}}, WIDE),
    "a zone in the wrapper": (
        {"timezone": "Europe/Berlin", "hourly": {"time": [iso(t, "%FT%R", 1) for t in TIMES], "a": A, "b": B}},
        WIDE,
    ),
    "a chart": (
        {"labels": list(map(iso, TIMES)), "datasets": both(lambda name, v: {"label": name, "data": v}, "a", "b")},
        WIDE,
    ),
    "a sheet": ({"range": "A1:C6", "values": [["time", "a", "b"], *([iso(t), a, b] for t, a, b in ROWS)]}, WIDE),
    "an array with a header": ([["time", "a", "b"], *ROWS], WIDE),
    "keys name the metrics": (
        dict(both(lambda k, v: (k, each(lambda t, x: {"ts": t, "value": str(x)}, v)), "a", "b")),
        WIDE,
    ),
    "keys name the hosts": (dict(both(lambda k, v: (k, each(lambda t, x: {"ts": t, "cpu": x}, v)))), HOSTS),
    "records under keys": ({f"-Nx{t}": {"time": t, "a": a, "b": b} for t, a, b in ROWS}, WIDE),
    "an offset in the wrapper": (
        {"utc_offset_seconds": -9000, "time": [iso(t, "%FT%R", -2.5) for t in TIMES], "a": A, "b": B},
        WIDE,
    ),
    "a list for each day": ({"2026-01-15": each(lambda t, x: {"ts": t, "a": x}), "2026-01-16": []}, WIDE[:1]),
    "records that hold rows too": (
        json_lines({"time": t, "a": a, "events": [{"at": iso(t), "b": b}]} for t, a, b in ROWS),
        WIDE,
    ),
    "pages": (
        json_lines(
            {"page": at, "items": [{"ts": t, "a": a, "b": b} for t, a, b in rows]}
            for at, rows in enumerate((ROWS[:2], ROWS[2:]))
        ),
        WIDE,
    ),
    "batches with a time of sending": (
        json_lines(
            both(lambda k, v: {"device": k, "sent": iso(START), "readings": each(lambda t, x: {"t": t, "cpu": x}, v)})
        ),
        HOSTS,
    ),
    "items that change places": (
        json_lines(
            {"time": t, "probes": [{"id": 7, "c": a}, {"id": 9, "c": b}][:: 1 if t % 120 else -1]} for t, a, b in ROWS
        ),
        ("file probes.7.c", "file probes.9.c"),
    ),
    "cloudwatch statistics": (
        {
            "Label": "CPU",
            "Datapoints": [
                {"Timestamp": iso(t), "Average": a, "Maximum": b, "Unit": "Percent"} for t, a, b in ROWS[::-1]
            ],
        },
        ("file CPU.Average", "file CPU.Maximum"),
    ),
    "cloudwatch data": (
        {
            "MetricDataResults": both(
                lambda k, v: {
                    "Id": f"m{k}",
                    "Label": k,
                    "Timestamps": list(map(iso, TIMES))[::-1],
                    "Values": v[::-1],
                    "StatusCode": "Complete",
                },
                "a",
                "b",
            ),
            "Messages": [],
        },
        WIDE,
    ),
    "datadog": (
        {
            "status": "ok",
            "from_date": MILLISECONDS[0],
            "series": both(
                lambda k, v: {
                    "metric": "cpu",
                    "scope": f"host:{k}",
                    "tag_set": [f"host:{k}"],
                    "start": MILLISECONDS[0],
                    "interval": 60,
                    "length": 5,
                    "unit": [{"name": "percent", "id": 17}, None],
                    "pointlist": each(lambda t, x: [t * 1e3, x], v),
                }
            ),
            "values": [],
        },
        HOSTS,
    ),
    "datadog 2": (
        {
            "data": {
                "attributes": {
                    "series": both(lambda k, _: {"group_tags": [f"host:{k}"], "query_index": 0}),
                    "times": MILLISECONDS,
                    "values": [A, B],
                }
            }
        },
        ("web value", "db value"),
    ),
    "azure": (
        {
            "cost": 4,
            "timespan": f"{iso(START)}/{iso(TIMES[-1])}",
            "interval": "PT1M",
            "value": both(
                lambda k, v: {
                    "id": f"/subscriptions/1/{k}",
                    "name": {"value": k, "localizedValue": k.upper()},
                    "unit": "Percent",
                    "timeseries": [
                        {
                            "metadatavalues": [],
                            "data": each(lambda t, x: {"timeStamp": iso(t), "average": x, "total": None}, v),
                        }
                    ],
                },
                "a",
                "b",
            ),
        },
        ("file a.average", "file b.average"),
    ),
    "google cloud": (
        {
            "timeSeries": both(
                lambda k, v: {
                    "metric": {"labels": {"instance_name": k}, "type": "cpu"},
                    "resource": {"type": "gce_instance", "labels": {"instance_id": str(len(k)), "zone": "b"}},
                    "points": each(
                        lambda t, x: {
                            "interval": {"startTime": iso(t), "endTime": iso(t)},
                            "value": {"doubleValue": x},
                        },
                        v,
                    )[::-1],
                }
            )
        },
        HOSTS,
    ),
    "influxdb 1": (
        {
            "results": [
                {
                    "statement_id": 0,
                    "series": both(
                        lambda k, v: {
                            "name": "cpu",
                            "tags": {"host": k},
                            "columns": ["time", "idle"],
                            "values": each(lambda t, x: [iso(t), x], v),
                        }
                    ),
                }
            ]
        },
        ("web cpu.idle", "db cpu.idle"),
    ),
    "graphite": (
        both(lambda k, v: {"target": k, "tags": {"name": k}, "datapoints": each(lambda t, x: [x, t], v)}, "a", "b"),
        WIDE,
    ),
    "opentsdb": (
        both(lambda k, v: {"metric": "cpu", "tags": {"host": k}, "dps": dict(zip(TIMES, v, strict=True))}),
        HOSTS,
    ),
    "victoriametrics": (
        json_lines(
            both(
                lambda k, v: {
                    "metric": {"__name__": "cpu", "job": "node", "instance": k},
                    "values": v,
                    "timestamps": MILLISECONDS,
                }
            )
        ),
        HOSTS,
    ),
    "elasticsearch hits": (
        {
            "took": 3,
            "hits": {
                "total": {"value": 10},
                "hits": [
                    {
                        "_id": f"{k}{t}",
                        "_score": None,
                        "_source": {"@timestamp": iso(t), "host": {"name": k}, "cpu": x},
                        "sort": [1000 * t],
                    }
                    for k, v in (("web", A), ("db", B))
                    for t, x in zip(TIMES, v, strict=True)
                ],
            },
        },
        ("web _source.cpu", "db _source.cpu"),
    ),
    "elasticsearch buckets": (
        {
            "aggregations": {
                "hosts": {
                    "buckets": both(
                        lambda k, v: {
                            "key": k,
                            "doc_count": 9,
                            "minutes": {
                                "buckets": each(
                                    lambda t, x: {"key_as_string": iso(t), "key": 1000 * t, "cpu": {"value": x}}, v
                                )
                            },
                        }
                    )
                }
            }
        },
        ("web cpu.value", "db cpu.value"),
    ),
    "elasticsearch sql": (
        {"columns": [{"name": name, "type": "x"} for name in ("when", "a", "b")], "rows": ROWS},
        WIDE,
    ),
    "netdata": (
        {
            "after": START,
            "dimension_names": ["a", "b"],
            "latest_values": [1, 2],
            "result": {"labels": ["time", "a", "b"], "data": ROWS[::-1]},
        },
        WIDE,
    ),
    "rrdtool": (
        {
            "meta": {"start": START, "end": TIMES[-1], "step": 60, "legend": ["a", "b"]},
            "data": [row[1:] for row in ROWS],
        },
        WIDE,
    ),
    "rrdtool with times": (
        {"meta": {"start": START, "step": 60, "legend": ["a", "b"]}, "data": [[str(t), a, b] for t, a, b in ROWS]},
        WIDE,
    ),
    "grafana frames": (
        {
            "results": {
                "A": {
                    "frames": both(
                        lambda k, v: {
                            "schema": {"fields": [{"name": "Time"}, {"name": "cpu", "labels": {"host": k}}]},
                            "data": {"values": [MILLISECONDS, v]},
                        }
                    )
                }
            }
        },
        HOSTS,
    ),
    "zabbix": (
        {
            "jsonrpc": "2.0",
            "id": 1,
            "result": [
                {"itemid": k, "clock": str(t), "value": str(x), "ns": str(t * 7919 % 10**9)}
                for k, v in (("23", A), ("24", B))
                for t, x in zip(TIMES, v, strict=True)
            ],
        },
        ("23 value", "24 value"),
    ),
    "home assistant": (
        both(
            lambda k, v: each(
                lambda t, x: ({"entity_id": k} if t == START else {}) | {"state": str(x), "last_changed": iso(t)}, v
            )
        ),
        ("web state", "db state"),
    ),
    "sadf": (
        {
            "sysstat": {
                "hosts": [
                    {
                        "nodename": "web",
                        "number-of-cpus": 2,
                        "file-date": "2026-01-15",
                        "statistics": [
                            {
                                "timestamp": {"date": iso(t, "%F"), "time": iso(t, "%T"), "utc": 1, "interval": 60},
                                "load": [{"cpu": "0", "user": a}, {"cpu": "1", "user": b}],
                            }
                            for t, a, b in ROWS
                        ],
                        "restarts": [],
                    }
                ]
            }
        },
        ("web load.0.user", "web load.1.user"),
    ),
    "pandas columns": (
        {"a": dict(zip(MILLISECONDS, A, strict=True)), "b": dict(zip(MILLISECONDS, B, strict=True))},
        WIDE,
    ),
    "pandas numbered": (
        {"time": dict(enumerate(MILLISECONDS)), "a": dict(enumerate(A)), "b": dict(enumerate(B))},
        WIDE,
    ),
    "pandas index": ({iso(t): {"a": a, "b": b} for t, a, b in ROWS}, WIDE),
    "pandas split": ({"columns": ["a", "b"], "index": MILLISECONDS, "data": [row[1:] for row in ROWS]}, WIDE),
    "pandas split numbered": ({"columns": ["time", "a", "b"], "index": [0, 1, 2, 3, 4], "data": ROWS}, WIDE),
    "pandas table": (
        {
            "schema": {"fields": [{"name": "index"}, {"name": "time"}, {"name": "a"}, {"name": "b"}]},
            "data": [{"index": n, "time": iso(t), "a": a, "b": b} for n, (t, a, b) in enumerate(ROWS)],
        },
        WIDE,
    ),
    "pandas series": (dict(zip(MILLISECONDS, A, strict=True)), ("file value",)),
}
FLUX = "#group,false,false,true,false,false,true,true\n"
FLUX += "#datatype,string,long,dateTime,dateTime,double,string,string\n#default,_result,,,,,,\n"
DELIMITED = {
    "annotations": (text("# Logger: 7\n# Rate,60,s\ntime,a,b", "{z},{a},{b}"), WIDE),
    "a table of notes first": (text("Serial,Start date\n1234,2026-01-15\n\ntime,a,b", "{z},{a},{b}"), WIDE),
    "names over two rows": (text("time,web,,db,\n,cpu,x,cpu,x", "{z},{a},,{b},"), ("file web.cpu", "file db.cpu")),
    "groups above names": (text(",web,db\ntime,cpu,cpu", "{z},{a},{b}"), ("file web.cpu", "file db.cpu")),
    "pandas levels": (text(",cpu,disk\n,max,max\ntime,,", "{z},{a},{b}"), ("file cpu.max", "file disk.max")),
    "campbell": (
        text(
            '"TOA5","S","CR1000","12","Std.32","CPU:x","7","T"\n"TIMESTAMP","RECORD","a","b"\n'
            '"TS","RN","Volts","Deg C"\n"","","Min","Avg"',
            '"{d}",{n},{a},{b}',
        ),
        WIDE,
    ),
    "hobo": (
        text('"Plot Title: x"\n"#","Date Time, GMT-05:00","a","b"', "{n},{d},{a},{b}", "%m/%d/%y %I:%M:%S %p", -5),
        WIDE,
    ),
    "a region in the header": (text("Time (Asia/Tokyo),a,b", "{d},{a},{b}", hours=9), WIDE),
    "a zone above the header": (text("Time zone:,UTC+05:30\ntime,a,b", "{d},{a},{b}", hours=5.5), WIDE),
    "a zone in a sentence": (text("# All times are UTC-08:00\ntime,a,b", "{d},{a},{b}", hours=-8), WIDE),
    "a zone among the units": (text("time,a,b\nUTC+1,V,V", "{d},{a},{b}", hours=1), WIDE),
    "prtg": (
        text('"Date Time","Date Time(RAW)","a","b"', '"{d} - 10:59:00 AM",46037.42,{a},{b}', "%m/%d/%Y %I:%M:%S %p")
        + '"Sums (of 5 values)","",1,2\n"Averages (of 5 values)","",1,2',
        WIDE,
    ),
    "spaces in the time": (text("time a b", "{d} {a} {b}"), WIDE),
    "rrdtool fetch": (text("      a    b\n", "{t}: {a} {b}") + f"{START + 600}: -nan -nan", WIDE),
    "a header that comes again": (
        text("time,a,b", "{z},{a},{b}").replace(iso(TIMES[2]), f"time,a,b\n{iso(TIMES[2])}"),
        WIDE,
    ),
    "two tables": (text("time,a", "{z},{a}") + text("\ndate,b", "{t},{b}"), WIDE),
    "two tables of other widths": (text("time,a,note", "{z},{a},x") + "Total,9,\n" + text("time,b", "{z},{b}"), WIDE),
    "titled tables": (text("Host: web\ntime,cpu", "{z},{a}") + text("\nHost: db\ntime,cpu", "{z},{b}"), HOSTS),
    "untitled tables": (text("time,cpu", "{z},{a}") + text("time,cpu", "{z},{b}"), ("table 1 cpu", "table 2 cpu")),
    "sadf": (
        text("# hostname;interval;timestamp;a", "web;60;{d} UTC;{a}")
        + text("# hostname;interval;timestamp;b", "web;60;{d} UTC;{b}"),
        ("web a", "web b"),
    ),
    "influxdb 2": (
        text(FLUX + ",result,table,_start,_time,_value,_field,host", ",,0,2026-01-01T00:00:00Z,{z},{a},cpu,web")
        + text(
            "\n" + FLUX + ",result,table,_start,_time,_value,_field,sensor_id", ",,1,2026-01-01T00:00:00Z,{z},{b},co,S1"
        ),
        ("web cpu", "S1 co"),
    ),
    "influxdb 1": (
        text("name: cpu\ntags: host=web\ntime   cpu\n----   ---", "{t}000000000 {a}")
        + text("\nname: cpu\ntags: host=db\ntime   cpu\n----   ---", "{t}000000000 {b}"),
        ("host=web cpu", "host=db cpu"),
    ),
    "identifiers and clocks": (
        text("id,time,seq,port,mac,boot_time,a,b", "{n},{z},{n},80,aa:10:22:33:44:55,1768000000,{a},{b}"),
        WIDE,
    ),
    "a column of zones": (text("time,tz,a,b", "{d},+02:00,{a},{b}", hours=2), WIDE),
    "an item that has only words": (text("time,entity_id,a", "{t},file,{a}\n{t},sky,sunny\n{t},air,"), WIDE[:1]),
    "addresses": (text("ip,clock,cpu", "10.0.0.1,{t},{a}\n10.0.0.2,{t},{b}"), ("10.0.0.1 cpu", "10.0.0.2 cpu")),
}


@pytest.mark.parametrize("shape", WRAPPED)
def test_rows_are_found_inside_json(read, shape):
    content, names = WRAPPED[shape]
    assert read(content) == expected(names)


@pytest.mark.parametrize("block", [source.BLOCK_CHARS, 330])
@pytest.mark.parametrize("shape", DELIMITED)
def test_delimited_exports(read, monkeypatch, shape, block):
    content, names = DELIMITED[shape]
    monkeypatch.setattr(source, "BLOCK_CHARS", block)
    assert read(content) == expected(names)


def test_the_saved_exports():
    found = series_in(EXPORTS / "influx-annotated.csv")
    assert {name: len(values) for name, values in found.items()} == {"S1 co": 60, "S1 hum": 60}
    assert [len(values) for values in series_in(EXPORTS / "cloudwatch.json").values()] == [3]
    ((first, _), *_), *_ = series_in(EXPORTS / "perfmon.csv").values()
    assert first == datetime(2026, 1, 15, 15, tzinfo=UTC).timestamp()
    found = series_in(EXPORTS / "home-assistant.csv")
    assert [value for _, value in found["sensor.room state"]] == [20.1, 20.2, 20.3, 20.2]
    with pytest.raises(UserError, match="column 'time' has '05-01 10:00:00', which has no year"):
        series_in(EXPORTS / "dstat.csv")


def test_vmstat_repeats_its_header_and_calls_idle_time_id(read):
    header = (
        "procs -----------memory---------- ---swap-- -----io---- -system-- ------cpu----- -----timestamp-----\n"
        " r  b   swpd   free   buff  cache   si   so    bi    bo   in   cs us sy id wa st                 CET"
    )
    lines = text(header, " 1  0 0 1500000000 1 2 0 0 3 4 5 6 {a} 1 {b} 0 0 {d}", hours=1).splitlines()
    found = read("\n".join([*lines[:4], header, *lines[4:]]), zone="Europe/Paris")
    assert len(found) == 17
    assert expected(("file us", "file id")).items() <= found.items()


def test_tables_side_by_side_keep_their_own_times(read):
    found = read(text("time,a,time,b", "{t},{a},{t}.5,{b}") + f"{START + 999},1,,")
    assert found == {
        "file a": [*zip(TIMES, A, strict=True), (START + 999, 1)],
        "file b": [(moment + 0.5, b) for moment, _, b in ROWS],
    }


def test_two_moments_are_enough_to_tell_numbered_sensors_apart(read):
    found = read(f"time,sensor,t\n{START},101,20\n{START},102,-18\n{START + 9},101,21\n{START + 9},102,-17")
    assert found == {"101 t": [(START, 20), (START + 9, 21)], "102 t": [(START, -18), (START + 9, -17)]}


def test_a_column_can_be_made_a_series(read):
    content = text("time,a,port", "{t},{a},{b}")
    assert read(content) == expected(["file a"])
    assert read(content, series_columns=("port",)) == expected(["file a", "file port"])


def test_a_value_as_large_as_a_time_is_a_value(read):
    points = {"file used": list(zip(TIMES, BYTES, strict=True))}
    assert read([{"target": "used", "datapoints": each(lambda t, x: [x, t], BYTES)}]) == points
    assert read({"used": BYTES, "timestamps": TIMES}) == points
    assert read("used,logged\n" + "\n".join(each(lambda t, x: f"{x},{t}", BYTES)), time_column="logged") == points


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("used,free\n" + "\n".join(f"{value},1" for value in BYTES), "no column of times"),
        (text("when,used", "Thu 10:0{n},{t}"), "column 'when' has 'Thu 10:00'"),
        (text("time,used", "T000{n},{t}"), "column 'time' has 'T0000'"),
        ("Linux 6.1 (web) 01/15/2026 _x86_64_\n\n" + text("09:59:00 CPU %user", "{d} all {a}", "%T"), "without dates"),
        (
            "AAA,date,15-JAN-2026\nCPU_ALL,CPU Total,User%,Sys%\n"
            + text("", "ZZZZ,T000{n},{d}\nCPU_ALL,T000{n},{a},{b}", "%T,%d-%b-%Y"),
            "kinds of rows",
        ),
        (text("used,stamp", "{t},Mon 10h0{n}"), "column 'stamp' has 'Mon 10h00'"),
        (text("", "{t},{a}") + text("time,b", "{t},{b}") + text("time,c", "{t},{b}"), "line 7"),
        (text("time_est,a", "{d},{a}"), "time zone as 'time_est'"),
        (text("time (EST),a", "{d},{a}"), "time zone as 'time \\(EST\\)'"),
        (text("Time zone: Eastern Time\ntime,a", "{d},{a}"), "time zone as"),
        (text("time,max", "{z},{a}") + text("\ntime,max,min", "{z},{b},1"), "two tables with a series 'max'"),
        (text("time used free", "{t} {a} {b} 1 2"), "3 names above rows of 5 cells"),
        ({"made": iso(START), "n": 5, "rows": [{"a": a} for a in A]}, "a list under 'rows', but no times"),
        ({"made": iso(START), "rows": each(lambda t, x: {"time": iso(t, "%R"), "a": x})}, "without dates"),
        ({"time": TIMES, "a": A[1:], "b": B}, "'a' has 4 values for 5 times"),
        ({"points": each(lambda t, _: [t, t + 6000])}, "which number .* is the time"),
        ("[" * 100 + "]" * 100, "nested over"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_would_be_misread_is_refused(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_the_header_s_zone_goes_before_the_configured_one(read):
    assert read(text("time_utc,a,b", "{d},{a},{b}"), zone="Asia/Tokyo") == expected(WIDE)
    assert read(text("time (EST),a,b", "{d},{a},{b}", hours=-5), zone="America/New_York") == expected(WIDE)
    assert read(text("time (EST),a,b", "{z},{a},{b}")) == expected(WIDE)


@pytest.mark.parametrize("word", ["unavailable", "Unknown", "-nan", "U", "\\N", "<NA>", "---"])
def test_words_for_a_missing_value(read, word):
    assert read(text("time,a", "{t},{a}") + "".join(f"{START + 999 + n},{word}\n" for n in range(9))) == expected(
        WIDE[:1]
    )


def test_a_broken_row_is_not_taken_for_a_header(read):
    faults = []
    content = text("time,a,b", "{z},{a},{b}").replace(iso(TIMES[2]), f"sensor,timed out,twice\n{iso(TIMES[2])}")
    assert read(content, on_fault=faults.append) == expected(WIDE)
    assert "line 4" in faults[0]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("column", "ids"),
    [
        ("sensor_id", (1, 2, 3)),
        ("id", (7, 8)),
        ("serial", (1400000001, 1400000002)),
        ("room", "ab"),
        ("box", "ab"),
        ("node", (1, 2)),
    ],
)
def test_devices_that_never_share_a_time_never_share_a_series(read, column, ids, seed):
    dice = random.Random(seed)
    rows = [(START + 7 * n, dice.choice(ids), dice.random()) for n in range(200)]
    rows = [(moment, one, value + 30 * ids.index(one)) for moment, one, value in rows]
    records = [{"time": moment, column: one, "temp": value, "msg_id": moment % 1000} for moment, one, value in rows]
    table = "\n".join([",".join(records[0]), *(",".join(map(str, record.values())) for record in records)])
    apart = {f"{one} temp": [(moment, value) for moment, own, value in rows if own == one] for one in ids}
    assert read(table) == read(json_lines(records)) == read({"data": records}) == apart


@pytest.mark.parametrize("seed", range(4))
def test_a_status_does_not_split_a_series(read, seed):
    dice = random.Random(seed)
    values = [dice.gauss(0, 1) for _ in range(200)]
    rows = (f"{START + n},{x},{'high' if x > 0 else 'low'},{dice.choice('ab')},{n}" for n, x in enumerate(values))
    assert list(read("\n".join(["time,v,level,quality,id", *rows]))) == ["file v"]


def test_keys_that_keep_changing_take_linear_time(read):
    def seconds(keys):
        began = time.process_time()
        found = read(
            json_lines({"time": START + n, "host": "ab"[n % 2], f"k{n}": n, f"k{n}_id": 1} for n in range(keys))
        )
        assert found == {f"{'ab'[n % 2]} k{n}": [(START + n, n)] for n in range(keys)}
        return time.process_time() - began

    assert seconds(6000) < 8 * seconds(1500)


@pytest.mark.parametrize(
    ("ids", "delays", "is_sorted_by_id"),
    [((3, 4), (0, 7), False), ((3, 4), (0, 30), True), ((41412301, 39897587), (0, 30), False)],
)
def test_an_unfamiliar_column_of_ids_tells_devices_apart(read, ids, delays, is_sorted_by_id):
    rows = [(t + delay, id, value) for t, *both in ROWS for id, delay, value in zip(ids, delays, both, strict=True)]
    rows.sort(key=lambda row: row[is_sorted_by_id])
    found = read("time,mote,c\n" + "".join("{},{},{}\n".format(*row) for row in rows))
    assert {name: [value for _, value in pairs] for name, pairs in found.items()} == {
        f"{ids[0]} c": A,
        f"{ids[1]} c": B,
    }


@pytest.mark.parametrize("states", [(0, 1), (1, 2, 3), (1596, 2394), (15000, 30000), (1 << 20, 1 << 21)])
def test_a_state_that_takes_turns_stays_a_series(read, states):
    rows = (f"{START + 60 * at},{state},{state * 9 + at % 7 / 9}\n" for at, state in enumerate(states * 20))
    assert set(read("time,stage,power\n" + "".join(rows))) == {"file stage", "file power"}


@pytest.mark.parametrize(("name", "noise"), [("odometer", 100), ("rx_bytes", 0)])
def test_a_steady_counter_in_the_first_column_is_no_time(read, name, noise):
    dice = random.Random(1)
    with pytest.raises(UserError, match="no column of times"):
        read(f"{name},c\n" + "".join(f"{START + 6000 * at + dice.randint(0, noise)},1\n" for at in range(60)))


@pytest.mark.parametrize(
    ("header", "row", "footer"),
    [
        (" time | c \n------+---", " {d} | {a}", "(5 rows)"),
        ("+--+--+\n| time | c |\n+--+--+", "| {d} | {a} |", "+--+--+"),
    ],
)
def test_a_table_as_a_database_s_client_prints_it(read, header, row, footer):
    assert read(f"{text(header, row).rstrip()}\n{footer}\n") == expected(["file c"])
