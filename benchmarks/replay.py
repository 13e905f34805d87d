"""How fast `sentinel replay` reads, through the command itself: python benchmarks/replay.py [MILLION_VALUES]

Each line gives values per second of wall time and of CPU time, start-up included, and the peak memory.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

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


def cases(folder, values):
    file, few = folder / "input.csv", values // 4
    scores = ["--scores", folder / "scores"]
    as_json = "{" + ",".join(f'"m{n}":%r' for n in range(20)) + ',"time":%d}\n'
    yield "100 rows", 2000, write(file, wide(2000, 20))
    yield "20 series", values, write(file, wide(values, 20))
    yield "20 series, --scores", values, [file, *scores]
    yield "20 series, gzip", values, write(folder / "input.csv.gz", wide(values, 20))
    yield "20 series, newest first", values, write(file, wide(values, 20)[::-1])
    yield "20 series, decimal commas", values, european(file, wide(values, 20))
    yield "2,000 series", values, write(file, wide(values, 2000))
    yield "1 series", values, write(file, wide(values, 1))
    yield "1 series, --scores", values, [file, *scores]
    yield "long table, by metric", values, write(file, long(values))
    yield "JSON Lines", few, text_lines(file, wide(few, 20), as_json)
    as_lines = "cpu,host=web " + ",".join(f"m{n}=%r" for n in range(20)) + " %d\n"
    yield "line protocol", few, text_lines(file, wide(few, 20), as_lines)
    short = wide(values // 1000, 5)
    yield "1,000 files, --scores", values, [*(write(folder / f"{n}.csv", short)[0] for n in range(1000)), *scores]


def measure(arguments):
    """Seconds of wall time and of CPU, and megabytes. A small go-between keeps this process's memory out of it."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3, stderr=-3);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(used.ru_utime + used.ru_stime, used.ru_maxrss)"
    )
    start = time.perf_counter()
    command = [sys.executable, "-c", script, sys.executable, "-m", "sentinel", "replay", *arguments]
    cpu, kilobytes = map(float, subprocess.check_output(command).split())
    return time.perf_counter() - start, cpu, kilobytes / 1024


def main():
    values = int(float(sys.argv[1]) * 1e6) if len(sys.argv) > 1 else 20_000_000
    print(
        f"{os.cpu_count()} cores\n{'input':28}{'values':>12}{'seconds':>9}{'per second':>12}{'per CPU s':>12}{'MB':>6}"
    )
    with tempfile.TemporaryDirectory() as scratch:
        measure(write(Path(scratch) / "compile.csv", wide(2000, 20)))
        for name, count, arguments in cases(Path(scratch), values):
            wall, cpu, memory = measure(arguments)
            print(f"{name:28}{count:12,}{wall:9.1f}{count / wall:12,.0f}{count / cpu:12,.0f}{memory:6.0f}", flush=True)


if __name__ == "__main__":
    main()
