"""points a CPU-second in the engine alone, beside the river models"""

import gc
import time

from benchmarks.baseline import RiverDetector
from benchmarks.figure import Figure, times
from benchmarks.workload import WIDTH, names_of, times_of, values_of
from sentinel.common.samples import Batch, Shape
from sentinel.engine.engine import Engine
from sentinel.engine.intake import Fate
from sentinel.engine.settings import DetectionSettings

_ROWS_A_BATCH = 500  # about what the daemon reads at once under load
_WARM_UP = 120  # samples
_A_CYCLE = 30  # samples, in which the models once do what they do each half hour
_NAMES = names_of(WIDTH)


def measure(quick):
    sizes = (1000, 10_000, 30_000) if quick else (1000, 100_000, 1_000_000)
    speeds = []
    for series in sizes:
        speeds.append(engine_speed(series // WIDTH, max(1_000_000 if quick else 6_000_000, _A_CYCLE * series)))
        if series < sizes[-1]:  # river would take minutes, and 9 GB
            theirs = river_speed(series // WIDTH, 30_000 if quick else 100_000)
            yield Figure(f"{series:,} series", speeds[-1], theirs, times(50))
    yield Figure(f"{sizes[-1]:,} series, beside Sentinel's own at {sizes[0]:,}", speeds[-1], speeds[0])


def engine_speed(hosts, points):
    """Warm, and fed as the daemon feeds it: a row from each host in turn."""
    engine, shapes = Engine(DetectionSettings()), [Shape(f"host-{host}", _NAMES) for host in range(hosts)]
    for first in range(0, _WARM_UP, 20):
        moments = times_of(first, 20)
        batch = Batch(moments[-1])
        for shape, table in zip(shapes, values_of(moments, hosts), strict=True):
            batch.add_table(shape, moments, table)
        engine.feed(batch)
    batches = []
    for number, (host, moment, values) in enumerate(_rows(hosts, points)):
        if number % _ROWS_A_BATCH == 0:
            batches.append(Batch(moment))
        batches[-1].arrived = moment
        batches[-1].add_row(shapes[host], moment, values)
    accepted, began = engine.fates[Fate.ACCEPTED], time.process_time()
    for batch in batches:
        engine.feed(batch)
    return (engine.fates[Fate.ACCEPTED] - accepted) / (time.process_time() - began)


def river_speed(hosts, points):
    detector, warm_up = RiverDetector(), 2 * hosts
    rows = [
        (f"host-{host}", moment, dict(zip(_NAMES, values, strict=True)))
        for host, moment, values in _rows(hosts, warm_up * WIDTH + points)
    ]
    for row in rows[:warm_up]:
        detector.take(*row)
    gc.collect()  # what making the models left behind is no cost of running them
    began = time.process_time()
    for row in rows[warm_up:]:
        detector.take(*row)
    return WIDTH * (len(rows) - warm_up) / (time.process_time() - began)


def _rows(hosts, points):
    moments = times_of(_WARM_UP, points // (hosts * WIDTH))
    for moment, table in zip(moments.tolist(), values_of(moments, hosts).swapaxes(0, 1), strict=True):
        for host, values in enumerate(table.tolist()):
            yield host, moment, values
