"""values a second by the clock / a CPU-second, the command's start included"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.figure import Figure, at_least
from benchmarks.stopwatch import cost_of
from tests.support.programs import SENTINEL

START = 1_600_000_000


def wide(values, width):
    rows, random = values // width, np.random.default_rng(0)
    times = START + 10 * np.arange(rows)
    daily = 50 + 20 * np.sin(2 * np.pi * times / 86400)
    series = {f"m{n}": np.round(daily + random.normal(0, 2, rows), 3) for n in range(width)}
    return pa.table({"time": times.astype("datetime64[s]")} | series)


def long(values):
    table = wide(values, 100)
    parts = [
        pa.table({"time": table["time"], "value": table[f"m{n}"]})
        .append_column("host", pa.repeat(f"web{n // 20}", len(table)))
        .append_column("metric", pa.repeat(f"m{n % 20}", len(table)))
        for n in range(100)
    ]
    return pa.concat_tables(parts)


def write(path, table, separator=","):
    with pa.output_stream(path) as file:
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(delimiter=separator, quoting_style="none"))
    return [path]


def european(path, table):
    cells = [pc.replace_substring(column.cast(pa.string()), ".", ",") for column in table.columns[1:]]
    return write(path, pa.table([pc.strftime(table["time"], "%d.%m.%Y %H:%M:%S"), *cells], table.column_names), ";")


def text_lines(path, table, template):
    columns = [*table.columns[1:], table["time"].cast(pa.int64())]
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    with path.open("w") as file:
        file.writelines(template % row for row in rows)
    return [path]


def other_inputs(folder, values):
    file, scores = folder / "input.csv", ["--scores", folder / "scores"]
    yield "2,000 series", write(file, wide(values, 2000))
    yield "One series, with `--scores`", [*write(file, wide(values, 1)), *scores]
    yield "A long table, sorted by metric", write(file, long(values))
    yield "Decimal commas, newest first, gzip", european(folder / "input.csv.gz", wide(values, 20)[::-1])
    as_lines = "cpu,host=web " + ",".join(f"m{n}=%r" for n in range(20)) + " %d\n"
    yield "Line protocol", text_lines(file, wide(values, 20), as_lines)
    short = wide(values // 1000, 5)
    yield "1,000 files, with `--scores`", [*(write(folder / f"{n}.csv", short)[0] for n in range(1000)), *scores]


def replay(*arguments):
    return cost_of(*SENTINEL, "replay", *arguments)


def speeds(values, cost):
    return [values / cost.seconds, values / cost.cpu_seconds]


def measure(quick):
    many, fewer = (2_000_000, 200_000) if quick else (20_000_000, 4_000_000)
    with tempfile.TemporaryDirectory(prefix="sentinel-benchmark-") as scratch:
        folder = Path(scratch)
        report, files = ("--report", folder / "report.html"), write(folder / "input.csv", wide(2000, 20))
        replay(*files, *report)  # compiles the kernels
        yield Figure(
            "Seconds for 100 rows, without / with `--report`", [replay(*files).seconds, replay(*files, *report).seconds]
        )
        plain = speeds(many, replay(*write(folder / "input.csv", wide(many, 20))))
        yield Figure(f"One CSV file of {many:,} values in 20 series", plain, goal=at_least(1_000_000))
        yield Figure("The same with `--report`, beside none", speeds(many, replay(*files, *report)), plain)
        for name, arguments in other_inputs(folder, fewer):
            yield Figure(f"{name}: {fewer:,} values", speeds(fewer, replay(*arguments)))
