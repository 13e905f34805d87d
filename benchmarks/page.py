"""The page at a large fleet, and what a report adds to a replay: python -m benchmarks.page [--entities N]

A real daemon is filled through Mosquitto. A view is timed in Chromium, from a blank tab until its first chart shows.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks import replay
from benchmarks.figure import Figure
from benchmarks.workload import WARM, WIDTH, Sender, messages_of, names_of, times_of
from tests.support.browser import chromium, watched_page
from tests.support.daemon import Daemon
from tests.support.programs import Mosquitto, wait_for

_REPEATS = 9
_ALERTING = 20  # entities, before the whole fleet follows


def milliseconds(action, repeats=_REPEATS):
    """The median."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        action()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)


def break_down(sender, daemon, hosts):
    points = daemon.metric("sentinel_points_total") + 3 * len(hosts)
    readings = ",".join(f'{{"time":{at},"{names_of(1)[0]}":900}}' for at in times_of(WARM, 3))
    sender.send([(f"metrics/host-{host}", f"[{readings}]") for host in hosts], qos=1)
    wait_for(lambda: daemon.metric("sentinel_points_total") >= points, timeout=600)


def requests(daemon):
    paths = {
        "/api/alerts?active=true": "Open alerts",
        "/api/entities?limit=50": "The worst 50 entities",
        "/api/entities?limit=50&match=*77*": "A search of entities",
        "/api/entity/charts?entity=host-0": f"An entity's {WIDTH} charts",
        f"/api/alerts/{next(a for a in daemon.alerts() if a['blame'])['id']}/charts": "An alert's charts",
    }
    for path, name in paths.items():
        yield Figure(f"{name}, ms", milliseconds(lambda path=path: daemon.get(path)))


def views(browser, daemon, when):
    with watched_page(browser) as page:

        def visit(address):
            page.goto("about:blank")
            page.goto(f"{daemon.url}/#/{address}")
            page.wait_for_function("() => document.querySelector('canvas')")  # asks at every frame

        yield Figure(f"Overview drawn {when}, ms", milliseconds(lambda: visit(""), 5))
        yield Figure(f"Entity drawn {when}, ms", milliseconds(lambda: visit("entity/host-0"), 5))


def live(folder, entities):
    with (
        Mosquitto(folder) as broker,
        Daemon(folder, "--broker", broker.url, "--state", folder / "state") as daemon,
        chromium() as browser,
    ):
        sender = Sender(broker.port)
        for first in range(0, entities, 500):
            last = min(first + 500, entities)
            sender.send(messages_of(range(first, last), 0, WARM), qos=1)
            wait_for(lambda last=last: daemon.metric("sentinel_points_total") >= last * WARM * WIDTH, timeout=600)
        break_down(sender, daemon, range(_ALERTING))
        yield from requests(daemon)
        yield from views(browser, daemon, f"with {_ALERTING} entities alerting")
        break_down(sender, daemon, range(_ALERTING, entities))
        yield from views(browser, daemon, "with every entity alerting")


def reports(folder, values):
    report = folder / "report.html"
    for width in (20, 2000):
        files = replay.write(folder / "input.csv", replay.wide(values, width))
        (with_report, _, _), (without, _, _) = replay.measure([*files, "--report", report]), replay.measure(files)
        yield Figure(f"Replay of {values:,} values in {width:,} series, s; baseline: no report", with_report, without)
        yield Figure("Its report, MB", report.stat().st_size / 1e6)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition(":")[0])
    parser.add_argument("--entities", type=int, default=10_000)
    parser.add_argument("--values", type=int, default=20_000_000, help="in each replay")
    arguments = parser.parse_args()
    print(f"{arguments.entities:,} entities of {WIDTH} series\n")
    print("| Measure | Sentinel | Baseline | Ratio | Goal |\n| --- | ---: | ---: | ---: | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        for part, size in ((live, arguments.entities), (reports, arguments.values)):
            for figure in part(Path(scratch), size):
                print(figure, flush=True)


if __name__ == "__main__":
    main()
