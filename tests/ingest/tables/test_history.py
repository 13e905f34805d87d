import json
import math
import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

from sentinel.common.errors import UserError
from sentinel.common.series_names import shortest_names
from sentinel.ingest.tables import external_sort, source
from sentinel.ingest.tables.history import FileHistory, file_histories
from sentinel.ingest.tables.indexed_batch import UNUSED
from sentinel.ingest.tables.options import DateOrder, ReadOptions

START = 1768471200  # 2026-01-15 10:00 UTC
TIMES = [START, START + 60, START + 3 * 3600, START + 14 * 3600, START + 15 * 3600]
CPU, MEMORY = [0.5, 1.25, -3.0, 0.1, 7.0], [1200.0, 1300.5, 1400.0, 1500.0, 9.0]
ROWS = list(zip(TIMES, CPU, MEMORY, strict=True))
EXPECTED = [("web", time, {"cpu": cpu, "memory": memory}) for time, cpu, memory in ROWS]


def rows_of(batch):
    times, values = iter(np.frombuffer(batch.times).tolist()), iter(np.frombuffer(batch.values).tolist())
    for shape, count in zip(batch.shapes, batch.rows, strict=True):
        named = shortest_names(dict.fromkeys(shape.names, ()), frozenset({"job"}))  # as the engine does
        for _ in range(count):
            fields = {named[name][0]: next(values) for name in shape.names}
            yield shape.entity, next(times), {name: value for name, value in fields.items() if not math.isnan(value)}


@pytest.fixture
def batches(tmp_path):
    def batches(lines, zone="UTC", on_fault=source.refuse, **options):
        path = tmp_path / "web.csv"
        path.write_text(lines if isinstance(lines, str) else "\n".join(lines))
        return list(FileHistory(path, "web", ReadOptions(**options)).batches(ZoneInfo(zone), 0.0, on_fault))

    return batches


@pytest.fixture
def read(batches):
    return lambda *arguments, **options: [row for one in batches(*arguments, **options) for row in rows_of(one.batch)]


@pytest.fixture
def small_buffers(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CHARS", 700)
    monkeypatch.setattr(external_sort, "RUN_BYTES", 2000)
    monkeypatch.setattr(external_sort, "PAGE_BYTES", 200)


def spelled(time, pattern, zone="UTC"):
    return datetime.fromtimestamp(time, ZoneInfo(zone)).strftime(pattern)


def lines(header, template, rows=ROWS):
    return [header, *(template.format(t=time, c=cpu, m=memory) for time, cpu, memory in rows)]


@pytest.mark.parametrize(
    "spell",
    [
        str,
        lambda time: f"{time}000",
        lambda time: f"{time}000000",
        lambda time: f"{time}000000000",
        lambda time: f"{time / 86400 + 25569:.10f}",
        lambda time: spelled(time, "%Y-%m-%dT%H:%M:%S%z", "Asia/Kolkata"),
        lambda time: spelled(time, "%a %b %d %Y %H:%M:%S GMT%z (%Z)", "America/New_York"),
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S.000000000",
        "%Y-%m-%d %H:%M:%S,000",
        "%Y-%m-%d %H:%M:%S +0000 UTC",
        "%Y-%m-%d %H:%M UTC",
        "%Y/%m/%d %H:%M",
        "%Y%m%dT%H%M%SZ",
        "%Y%m%d%H%M%S",
        "%d/%m/%Y %H:%M",
        "%d.%m.%y, %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%d %b %Y %H:%M",
        "%d-%b-%y %H:%M",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%B %d, %Y at %I:%M %p",
        "%b %d, %Y @ %H:%M:%S.000",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S UTC %Y",
    ],
)
@pytest.mark.parametrize("header", ["time,cpu,memory", "when,cpu,memory"])
def test_every_spelling_gives_the_same_instants(read, spell, header):
    cells = [spell(time) if callable(spell) else spelled(time, spell) for time in TIMES]
    is_serial = cells[0].startswith("46037.")
    rows = [f'"{cell}",{cpu},{memory}' for cell, cpu, memory in zip(cells, CPU, MEMORY, strict=True)]
    assert read([header, *rows], time_column="1" if is_serial else None) == EXPECTED


def range_answer(**series):
    result = [
        {
            "metric": {"__name__": name, "instance": "web", "job": "node"},
            "values": [[time, str(value)] for time, value in zip(TIMES, values, strict=True)],
        }
        for name, values in series.items()
    ]
    return json.dumps({"status": "success", "data": {"resultType": "matrix", "result": result}}, indent=1)


LAYOUTS = {
    "time last": lines("cpu,memory,TIMESTAMP", "{c},{m},{t}"),
    "newest first": lines("time,cpu,memory", "{t},{c},{m}", ROWS[::-1]),
    "pandas index": lines(",time,cpu,memory", "{t},{t},{c},{m}"),
    "time twice": ["date,ts,cpu,memory", *(f"{spelled(t, '%F %T')},{t},{c},{m}" for t, c, m in ROWS)],
    "date and clock apart": ["Date,Time,cpu,memory", *(f"{spelled(t, '%d/%m/%Y,%T')},{c},{m}" for t, c, m in ROWS)],
    "remarks": lines("time,cpu,memory,remarks", "{t},{c},{m},checked"),
    "totals": [*lines("time,cpu,memory", "{t},{c},{m}"), "Total,1,2"],
    "grafana": lines('\ufeffsep=,\n"Time","cpu","memory"', "{t}000,{c}%,{m} MiB"),
    "long": lines("time,entity,metric,value", "{t},web,cpu,{c}\n{t},web,memory,{m}"),
    "long without entity": lines("Series;Time;Value", "cpu;{t};{c}\nmemory;{t};{m}"),
    "long without header": lines("", "{t},web,cpu,{c}\n{t},web,memory,{m}"),
    "long by metric": lines("time,host,name,value", "{t},web,cpu,{c}") + lines("", "{t},web,memory,{m}"),
    "long newest first": lines("time,host,name,value", "{t},web,cpu,{c}\n{t},web,memory,{m}", ROWS[::-1]),
    "json lines": lines("", '{{"time":{t},"cpu":{c},"memory":{m},"note":"x"}}'),
    "prometheus": range_answer(cpu=CPU, memory=MEMORY),
    "prometheus from markdown": f"```json\n{range_answer(cpu=CPU, memory=MEMORY)}\n```\n",
    "totals in German": [*lines("time,cpu,memory", "{t},{c},{m}"), "Summe,1,2", "Mittelwert,1,2"],
    "totals with the time last": [*lines("cpu,memory,time", "{c},{m},{t}"), "Sum,2,", "Average,2,"],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_wide_table_s_rows(read, layout):
    assert read(LAYOUTS[layout]) == EXPECTED


@pytest.mark.parametrize(
    "template",
    [
        'net,host=db,if=eth0 bytes_recv={m},note="a\nb" {t}000000000\ncpu,host=db idle={c} {t}000000000',
        '{{"fields":{{"bytes_recv":{m}}},"name":"net","tags":{{"host":"db","if":"eth0"}},"timestamp":{t}}}\n'
        '{{"fields":{{"idle":{c}}},"name":"cpu","tags":{{"host":"db"}},"timestamp":{t}}}',
    ],
)
def test_telegraf_files_name_hosts_series_and_counters(batches, template):
    (indexed,) = batches(lines("", template))
    assert list(rows_of(indexed.batch)) == [
        ("db", t, {"net.bytes_recv{if=eth0}": m, "cpu.idle": c}) for t, c, m in ROWS
    ]
    assert indexed.batch.shapes[0].counters == {"net.bytes_recv{if=eth0}"}
    assert indexed.places[np.argsort(indexed.rows)].tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]


@pytest.mark.parametrize(
    ("text", "series"),
    [
        (f"cpu,host=a,site=paris v=1 {START}", "cpu.v{host=a}"),
        (f"time,host,site,v\n{START},a,paris,1", "v"),
        (range_answer(v=CPU).replace('"job": "node"', '"site": "paris"'), "v{instance=web}"),
    ],
)
def test_the_user_can_say_which_column_or_tag_is_the_entity(read, text, series):
    entity, _, fields = read(text, entity_column="site")[0]
    assert (entity, list(fields)) == ("paris", [series])


def test_columns_that_tell_rows_apart_become_entities_and_tags(read):
    found = read(lines("time,host,core,busy", "{t},a,0,{c}\n{t},a,1,{m}"))
    assert found == [("a", t, {"busy{core=0}": c, "busy{core=1}": m}) for t, c, m in ROWS]
    found = read(lines("time,box,busy", "{t},a,{c}\n{t},b,{m}"))
    assert found == [row for t, c, m in ROWS for row in (("a", t, {"busy": c}), ("b", t, {"busy": m}))]
    assert read(lines("time,box,metric,value", "{t},a,busy,{c}\n{t},b,busy,{m}")) == found


def test_an_entity_column_is_found_when_its_second_value_comes_late(read, small_buffers):
    found = read(["time,box,v", *(f"{START + n},{box},{n}" for box in "ab" for n in range(200))])
    assert found == [(box, START + n, {"v": n}) for n in range(200) for box in "ab"]


def test_repeated_and_backward_rows_are_passed_on_in_file_order(read):
    seconds = [0, 60, 60, 120, 30, 180, 240, 300]
    found = read(["time,v", *(f"{START + second},{n}" for n, second in enumerate(seconds))])
    assert found == [("web", START + second, {"v": n}) for n, second in enumerate(seconds)]


def test_a_series_called_time_keeps_apart_from_the_time(read):
    assert read(lines("timestamp,time", "{t},{c}")) == [("web", t, {"time (value)": c}) for t, c, _ in ROWS]


@pytest.mark.parametrize("order", ["oldest first", "newest first", "shuffled", "long"])
def test_large_files_come_in_time_order_and_each_row_can_be_traced(batches, small_buffers, order):
    numbers = list(range(1500))[:: -1 if order == "newest first" else 1]
    if order in ("shuffled", "long"):
        random.Random(1).shuffle(numbers)
    if order == "long":
        found = batches(["time,host,metric,value", *(f"{START + n // 6},h{n % 2},m{n % 3},{n}" for n in numbers)])
    else:
        found = batches(["time,v", *(f"{START + n},{n}" for n in numbers)])
    times = [time for indexed in found for _, time, _ in rows_of(indexed.batch)]
    assert times == sorted(times)
    assert len(times) == (500 if order == "long" else 1500)
    assert max(len(indexed.rows) for indexed in found) < 200
    assert sorted(row for indexed in found for row in indexed.rows) == list(range(1500))
    for indexed in found:
        rows = list(rows_of(indexed.batch))
        assert all(
            numbers[row] in rows[place][2].values() for row, place in zip(indexed.rows, indexed.places, strict=True)
        )


@pytest.mark.parametrize("seed", range(5))
def test_the_sorter_is_stable_and_keeps_equal_keys_together(small_buffers, seed):
    keys = np.random.default_rng(seed).integers(0, 3 * 4**seed, 2000)
    with external_sort.Sorter("key") as sorting:
        for part in np.array_split(np.arange(len(keys)), 37):
            sorting.add(pa.table({"key": keys[part], "at": part}))
        runs = list(sorting.sorted())
    assert pa.concat_tables(runs)["at"].to_pylist() == np.argsort(keys, kind="stable").tolist()
    assert sum(len(run["key"].unique()) for run in runs) == len(set(keys))


@pytest.mark.parametrize("step", [600, 3600])
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("hosts", [["web"], ["web", "db"]])
@pytest.mark.parametrize("change", [datetime(2026, 10, 25, tzinfo=UTC), datetime(2026, 3, 29, tzinfo=UTC)])
def test_local_times_follow_daylight_saving(read, small_buffers, step, direction, hosts, change):
    times = range(int(change.timestamp()) - 5 * 3600, int(change.timestamp()) + 6 * 3600, step)
    rows = [f"{spelled(time, '%F %T', 'Europe/Paris')},{time},{host}" for time in times for host in hosts]
    found = read(["time,v,host" if len(hosts) > 1 else "time,v,note", *rows[::direction]], "Europe/Paris")
    assert [time for _, time, _ in found] == [fields["v"] for *_, fields in found] == sorted([*times] * len(hosts))


def test_zone_names_are_those_of_the_configured_zone(read):
    assert read(["time,v", "2026-01-15 11:00 CET,1"], "Europe/Paris")[0][1] == START
    with pytest.raises(UserError, match="line 2, column 'time'"):
        read(["time,v", "2026-01-15 04:00 CST,1"], "Europe/Paris")


def test_the_order_of_day_and_month_is_settled_by_a_late_row_or_by_the_option(read, small_buffers):
    doubtful = ["time,v", *(f"03/04/2026 10:{minute:02},1" for minute in range(60))]
    with pytest.raises(UserError, match=r"03/04/2026 10:00.*--dates dmy or --dates mdy"):
        read(doubtful)
    assert spelled(read(doubtful, dates=DateOrder.MDY)[0][1], "%F") == "2026-03-04"
    assert spelled(read([*doubtful, "13/04/2026 10:00,1"])[0][1], "%F") == "2026-04-03"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,4", "no column of times.*--time-column"),
        ("time,v\n10:00,1\n10:01,2", "times of day without dates"),
        ("time,state\n2026-01-01,good\n2026-01-02,bad", "no column of numbers"),
        ("time,v\n2026-01-01,1\n2026-02-30,2\n2026-03-01,2", "line 3, column 'time': '2026-02-30' is not a time"),
        ("cpu v=1 1768471200\n\ncpu v=2\ncpu v=3 1768471300", "line 3: the line has no time"),
        ('{"status":"error","errorType":"bad_data","error":"parse error"}', "parse error"),
        ('{"status":"success","data":{"resultType":"vector","result":[]}}', "instant query"),
        ('{"status":"success","data":{"resultType":"matrix","result":[]}}', "no samples"),
        ('{"data":{"resultType":"matrix","result":[{"values":[["NaN","1"]]}]}}', "broken time"),
        ('{"data":{"resultType":"matrix","result":[{"values":[[1%s,"1"]]}]}}' % ("0" * 400), "broken sample"),
        ("time,v\n15 Jan 2026,1\n16 Jan 2026,1\n17 Jan 2026 1030,1\n", "line 4"),
    ],
)
def test_what_is_no_history_is_explained(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_a_row_without_a_time_keeps_its_place(batches):
    faults = []
    (indexed,) = batches(["time,v", f"{START},1", "soon,2", f"{START + 1},3"], on_fault=faults.append)
    assert (indexed.places.tolist(), len(faults)) == ([0, UNUSED, 1], 1)


def test_each_broken_line_is_one_fault(read):
    faults = []
    rows = [*lines("time,metric,value", "{t},cpu,{c}"), f"{START},cpu,1,2", f"{START},,3"]
    assert len(read(rows, on_fault=faults.append)) == len(ROWS)
    assert [fault.partition(", ")[2][:6] for fault in faults] == ["line 7", "line 8"]


def test_of_repeated_samples_the_first_value_counts(batches):
    (indexed,) = batches(["time,host,v", f"{START},caf\xe9,", f"{START},caf\xe9,1", f"{START},cafe\u0301,2"])
    assert (list(rows_of(indexed.batch)), indexed.repeated) == ([("caf\xe9", START, {"v": 1})], 1)


def test_prometheus_values_that_are_not_finite_are_missing(read):
    found = read(range_answer(up=["1", "NaN", "+Inf", "-Inf", "2"]))
    assert found == [("web", TIMES[0], {"up": 1}), ("web", TIMES[4], {"up": 2})]


def test_each_file_gets_a_name_of_its_own(tmp_path):
    paths = ["a/cpu.csv", "b/cpu.CSV.gz", "b/CPU.tsv", "a-cpu.csv", "v1.2.csv", "a/cpu.csv"]
    names = [history.name for history in file_histories([tmp_path / path for path in paths], ReadOptions())]
    assert names == ["a-cpu-2", "b-cpu", "b-CPU-2", "a-cpu", "v1.2"]
