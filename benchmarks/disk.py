"""GB written a day for 100,000 series that report every 10 seconds"""

import http.client
import logging
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from benchmarks.figure import Figure, at_most
from benchmarks.workload import WIDTH, Sender, messages_of, names_of, values_of
from sentinel.common.samples import Batch, Samples, Shape
from sentinel.common.units import DAY
from sentinel.store.settings import StateSettings
from tests.support import remote_write
from tests.support.daemon import Daemon
from tests.support.programs import Mosquitto, wait_for
from tests.support.stream import opened

_CADENCE = 10  # seconds
_WARM = 50  # samples, after which every series is judged
_SETTLING = 1  # rounds at the real pace that are not counted
_STATE_BYTES = 4000  # a series, at most
_AGED_HOSTS, _AGED_DAYS, _AGED_CADENCE = 50, 15, 300
_NO_CHECKPOINTS = "state.max_replay_seconds = 1e9\nstate.max_journal_bytes = 100_000_000_000"


def measure(quick):
    series, rounds = (10_000, 1) if quick else (100_000, 6)
    logging.disable(logging.WARNING)  # the alerts that chance opens
    for name, send, as_entry in (
        ("MQTT at QoS 1, a reading of 20 fields a message", _by_mqtt, _as_rows),
        ("Remote write, 2,000 samples a request", _by_remote_write(2000), _as_samples),
        ("The same with 500", _by_remote_write(500), _as_samples),
    ):
        with tempfile.TemporaryDirectory(dir=Path.home()) as scratch:  # /tmp may be in memory
            (config := Path(scratch, "sentinel.toml")).write_text(_NO_CHECKPOINTS)
            flags = ("--state", Path(scratch, "state"), "--config", config)
            written, journalled, work = send(Path(scratch), flags, series, rounds)
            usual = StateSettings()
            limit = usual.replay_limit(series * _STATE_BYTES)
            period = min(limit / work, usual.max_journal_bytes / journalled, usual.checkpoint_seconds)
            checkpoints = series * _checkpoint_bytes(Path(scratch, "aged"), as_entry, period) / 1e9
        journal = written * DAY / 1e9
        yield Figure(name, journal + checkpoints, goal=at_most(20))
        yield Figure(
            "Of that, the journal / checkpoints; and minutes between those", [journal, checkpoints, period / 60]
        )


def _rates(daemon, rounds, send):
    """Sends each round evenly over its time. Gives bytes written, bytes journalled and work, each for a second."""
    process, began, readings = psutil.Process(daemon.process.pid), time.monotonic(), []
    for number, pieces in enumerate([*rounds, []]):
        readings.append(
            [
                process.io_counters().write_bytes,
                *map(daemon.metric, ("sentinel_journal_bytes", "sentinel_journal_replay_seconds")),
            ]
        )
        for at, piece in enumerate(pieces):
            time.sleep(max(0, began + _CADENCE * (number + at / len(pieces)) - time.monotonic()))
            send(piece)
    assert daemon.metric("sentinel_checkpoints_total") == daemon.metric("sentinel_rejected_total") == 0
    return np.subtract(readings[-1], readings[_SETTLING]) / (_CADENCE * (len(rounds) - _SETTLING))


def _by_mqtt(folder, flags, series, rounds):
    hosts = range(series // WIDTH)
    with Mosquitto.as_shipped(folder) as broker, Daemon(folder, "--broker", broker.url, *flags) as daemon:
        sender = Sender(broker.port)
        sender.send(messages_of(hosts, 0, _WARM))
        wait_for(lambda: daemon.metric("sentinel_points_total") == _WARM * series)
        live = [messages_of(hosts, _WARM + number, 1) for number in range(_SETTLING + rounds)]
        rates = _rates(daemon, live, lambda message: sender.send([message], qos=1))
        wait_for(lambda: daemon.metric("sentinel_points_total") == (_WARM + len(live)) * series)
    return rates


def _by_remote_write(size):
    """Its values are random in all their digits, which is the worst case for the journal."""

    def run(folder, flags, series, rounds):
        labels = [
            remote_write.series(name, f"host-{host}:9100")
            for host in range(series // WIDTH)
            for name in names_of(WIDTH)
        ]

        def requests(times):
            for at in range(0, series, size):
                table = np.random.default_rng([at, int(times[0])]).normal(100, 5, (size, len(times))).tolist()
                rows = zip(labels[at : at + size], table, strict=True)
                yield remote_write.encode((one, *zip(times, row, strict=True)) for one, row in rows)

        def send(body):
            connection.request("POST", "/api/v1/write", body, remote_write.headers())
            answer = connection.getresponse()
            assert (answer.read(), answer.status) == (b"", 204)

        times = (time.time() + _CADENCE * np.arange(-_WARM, _SETTLING + rounds)).tolist()
        live = [list(requests([moment])) for moment in times[_WARM:]]
        with (
            Daemon(folder, "--no-broker", *flags) as daemon,
            closing(http.client.HTTPConnection("127.0.0.1", daemon.port)) as connection,
        ):
            for body in requests(times[:_WARM]):
                send(body)
            return _rates(daemon, live, send)

    return run


def _checkpoint_bytes(folder, as_entry, period):
    """For each series, in the first day after a start. A small fleet lives through it, with two weeks behind it."""
    start, samples = time.time() // DAY * DAY - DAY, int(period / _CADENCE)
    with opened(folder) as (pipeline, store):
        for host in range(_AGED_HOSTS):  # each began at a time of its own
            past = np.arange(start - _AGED_DAYS * DAY + 3700 * host / 7, start, _AGED_CADENCE)
            pipeline.submit(as_entry(range(host, host + 1), past))
        sizes = []
        for first in np.arange(start, start + DAY, samples * _CADENCE):
            pipeline.submit(as_entry(range(_AGED_HOSTS), first + _CADENCE * np.arange(samples)))
            pipeline.checkpoint(background=True)
            wait_for(lambda: not store.checkpoint_is_due() and store.status.checkpoints > len(sizes))
            sizes.append(store.status.checkpoint_bytes)
    return np.mean(sizes) * DAY / period / (_AGED_HOSTS * WIDTH)


def _as_rows(hosts, times):
    batch = Batch(times[-1].item())
    for host, table in zip(hosts, values_of(times, len(hosts)), strict=True):
        batch.add_table(Shape(f"host-{host}", names_of(WIDTH)), times, table)
    return batch


def _as_samples(hosts, times):
    shapes = [Shape(f"host-{host}:9100", (name,)) for host in hosts for name in names_of(WIDTH)]
    values = values_of(times, len(hosts)).transpose(1, 0, 2).tobytes()
    return Samples(times[-1].item(), shapes * len(times), bytearray(times.repeat(len(shapes))), bytearray(values))
