"""samples a CPU-second from HTTP to the synced journal and the verdict, beside Prometheus's own receiver"""

import http.client
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path

import numpy as np
import psutil

from benchmarks.figure import Figure, at_least
from tests.support import remote_write
from tests.support.daemon import Daemon
from tests.support.programs import find_program, free_port, wait_for

_SHARDS, _INTERVAL = 4, 15
_WARM = 60  # scrapes, after which every series is judged
_SETTLING = 2  # further ones, which come as the timed ones do, so that whole rows are known
_BOUNDS = ("0.005", "0.01", "0.025", "0.05", "0.1", "0.25", "0.5", "1", "2.5", "+Inf")
# The measure, the protocol's version, the samples in a request, and the histograms of each host.
_CASES = (
    ("Remote write 1.0, 2,000 samples a request", 1, 2000, 0),
    ("The same with 500, as Debian's Prometheus 2.42 sends", 1, 500, 0),
    ("2,000 a request, half of them histograms' buckets", 1, 2000, 25),
    ("Remote write 2.0, 2,000 a request", 2, 2000, 0),
)


def measure(quick):
    hosts, scrapes = (8, 100) if quick else (50, 40)
    for name, version, size, histograms in _CASES:
        fleet, first = _Fleet(hosts, histograms, _WARM + _SETTLING + scrapes), _WARM + _SETTLING
        warm = fleet.history(version) + list(chain(*fleet.requests(range(_WARM, first), version, size)))
        timed = fleet.requests(range(first, first + scrapes), version, size)
        speeds = []
        for receiver in (_sentinel, _prometheus) if version == 1 else (_sentinel,):  # Debian's knows no 2.0
            with tempfile.TemporaryDirectory(dir=Path.home()) as folder, receiver(Path(folder)) as (port, pid):
                _send(port, [warm], version, pid)
                speeds.append(scrapes * len(fleet.series) / _send(port, timed, version, pid))
        yield Figure(name, *speeds, goal=at_least(500_000))


class _Fleet:
    """Hosts of 500 series: gauges, counters, and classic histograms of 12 series each."""

    def __init__(self, hosts, histograms, scrapes):
        random, self.series, columns = np.random.default_rng(0), [], []
        self._times = time.time() - _INTERVAL * np.arange(scrapes, 0, -1)
        for host in range(hosts):
            target = {"instance": f"host-{host:04}.example.net:9100", "env": "production", "team": "infra"}
            for number in range(500 - 12 * histograms):
                name = f"node_activity_{number // 8}" + "_seconds_total" * (number // 8 % 2)
                self.series.append(remote_write.series(name, device=f"dev{number % 8}", **target))
                values = random.normal(100, 5, scrapes)
                columns.append(values.cumsum() if name.endswith("_total") else values)
            for number in range(histograms):
                counts = random.poisson(30, (len(_BOUNDS), scrapes)).cumsum(0).cumsum(1)
                parts = [("bucket", {"le": bound}) for bound in _BOUNDS] + [("count", {}), ("sum", {})]
                for part, tags in parts:
                    self.series.append(remote_write.series(f"wait_{part}", path=f"/{number}", **tags, **target))
                columns += [*counts, counts[-1], random.normal(90, 3, scrapes).cumsum()]
        self._values = np.array(columns, float)
        self._shards = random.integers(_SHARDS, size=len(self.series))

    def history(self, version):
        points = (zip(self._times[:_WARM].tolist(), row, strict=True) for row in self._values[:, :_WARM].tolist())
        entries = [(labels, *each) for labels, each in zip(self.series, points, strict=True)]
        entries = [entries[at] for at in np.argsort(self._shards, kind="stable")]  # they are first met shard by shard
        return [remote_write.encode(entries[at : at + 500], version) for at in range(0, len(entries), 500)]

    def requests(self, scrapes, version, size):
        """For each shard. As from Prometheus, every sample comes with all its labels."""
        shards = []
        for shard in range(_SHARDS):
            own = np.flatnonzero(self._shards == shard).tolist()
            entries = [(self.series[at], (self._times[n], self._values[at, n])) for n in scrapes for at in own]
            shards.append(
                [remote_write.encode(entries[at : at + size], version) for at in range(0, len(entries), size)]
            )
        return shards


def _send(port, shards, version, pid):
    """Returns the receiver's CPU-seconds, until it has nothing left to do."""

    def send(bodies):
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            for body in bodies:
                connection.request("POST", "/api/v1/write", body, remote_write.headers(version))
                answer = connection.getresponse()
                assert (answer.read(), answer.status) == (b"", 204)

    process = psutil.Process(pid)
    before = sum(process.cpu_times()[:2])
    with ThreadPoolExecutor(len(shards)) as senders:
        list(senders.map(send, shards))
    time.sleep(2.5)  # Sentinel's next tick judges the last rows
    return sum(process.cpu_times()[:2]) - before


@contextmanager
def _sentinel(folder):
    with Daemon(folder, "--no-broker", "--state", folder / "state") as daemon:
        yield daemon.port, daemon.process.pid
        assert daemon.metric("sentinel_rejected_total") == 0


@contextmanager
def _prometheus(folder):
    (folder / "empty.yml").touch()
    port = free_port()
    flags = (f"config.file={folder}/empty.yml", f"storage.tsdb.path={folder}", f"web.listen-address=127.0.0.1:{port}")
    flags += ("web.enable-remote-write-receiver", "log.level=error")

    def is_ready():
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", "/-/ready")
            return connection.getresponse().status == 200

    with subprocess.Popen([find_program("prometheus"), *(f"--{flag}" for flag in flags)]) as process:
        try:
            wait_for(is_ready)
            yield port, process.pid
        finally:
            process.kill()
