"""milliseconds for a request, as the median / the slowest"""

import statistics
import threading

from benchmarks.figure import Figure
from benchmarks.load import Load
from benchmarks.stopwatch import seconds
from benchmarks.subjects import Sentinel
from benchmarks.workload import names_of, times_of
from tests.support.browser import real_browser, watched_page
from tests.support.programs import wait_for

_RATE = 10_000  # messages a second
_ALERTING = 20  # entities, before the whole fleet follows
_OF_THE_PAGE = ("/api/alerts?active=true", "/api/entities?limit=50", "/api/entity/charts?entity=host-0")


def measure(quick):
    with Sentinel() as sentinel:
        load, daemon = Load(sentinel, 10_000 if quick else 100_000), sentinel.daemon
        _break_down(load, load.hosts[:_ALERTING])
        with load.steadily(_RATE, 2 if quick else 5) as publisher:
            yield from _requests(daemon, publisher, f"at {load.series:,} series and {_RATE:,} messages a second")
        sentinel.settle(load.points)
        storm = threading.Thread(target=_break_down, args=(load, load.hosts))
        storm.start()
        yield from _requests(daemon, storm, f"while all {len(load.hosts):,} entities begin to alert")
        with real_browser() as browser, watched_page(browser) as page:

            def visit(address):
                page.goto("about:blank")
                page.goto(f"{daemon.url}/#/{address}")
                page.wait_for_function("() => document.querySelector('canvas')")  # asks at every frame

            for name, address in (("The overview", ""), ("An entity", "entity/host-0")):
                taken = [seconds(visit, address) for _ in range(5)]
                yield Figure(
                    f"{name} drawn in {browser.browser_type.name.title()} after that", _median_and_slowest(taken)
                )


def _break_down(load, hosts):
    readings = ",".join(f'{{"time":{at},"{names_of(1)[0]}":900}}' for at in times_of(load.samples, 3))
    load.samples, load.points = load.samples + 3, load.points + 3 * len(hosts)
    load.subject.sender.send([(f"metrics/host-{host}", f"[{readings}]") for host in hosts])
    wait_for(lambda: load.subject.points() == load.points, timeout=300)


def _requests(daemon, work, when):
    """Asks without a pause for as long as the work goes on."""
    scrapes, others = [], []
    while work.is_alive() or not scrapes:
        scrapes.append(seconds(daemon.get, "/metrics"))
        others += [seconds(daemon.get, path) for path in _OF_THE_PAGE]
    yield Figure(f"A scrape {when}", _median_and_slowest(scrapes))
    yield Figure("The page's requests meanwhile", _median_and_slowest(others))


def _median_and_slowest(taken):
    return [1000 * statistics.median(taken), 1000 * max(taken)]
