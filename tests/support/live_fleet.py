"""Hosts that report to an engine as time goes by, as they would to a daemon."""

import pickle
from functools import cache

import msgspec
import numpy as np

from sentinel.common.samples import Batch, Shape
from sentinel.engine import snapshot
from sentinel.engine.commands import Judge, Mute, Tick
from sentinel.notify.outbox import DestinationQueue, Outbox
from tests.support.world import DAY, MINUTE, engine_with

START = 1_799_830_800.0  # a Wednesday, 09:00 UTC
USUAL = {"cpu": 40.0, "latency": 100.0}


@cache
def _warm(hosts, behind):
    engine, random = engine_with(), np.random.default_rng(0)
    times, batch = np.arange(START - 9 * DAY, START, MINUTE), Batch(START)
    for host in hosts:
        values = np.array([*USUAL.values()]) + random.standard_normal((len(times), len(USUAL)))
        batch.add_table(Shape(host, tuple(USUAL)), times - dict(behind).get(host, 0), values)
    engine.feed(batch)
    return pickle.dumps(snapshot.take_snapshot(engine))


class LiveFleet:
    """Change `added`, `silent` and `behind`, and then `run`. The pager hears of what is critical."""

    def __init__(self, hosts, seed=0, behind=()):
        self.hosts, self.now, self.random = hosts, START, np.random.default_rng(seed)
        self.added, self.silent, self.behind = {}, set(), dict(behind)
        self._open(*pickle.loads(_warm(tuple(hosts), tuple(self.behind.items()))))
        self.outbox = Outbox({"pager": DestinationQueue("critical")})
        self.run(10)

    def _open(self, data, arrays):
        self.engine = snapshot.restore(data, {name: array.copy() for name, array in arrays.items()})

    def restart(self):
        data, arrays = snapshot.take_snapshot(self.engine)
        self._open(msgspec.msgpack.decode(msgspec.msgpack.encode(data), type=type(data)), arrays)

    def fail(self, hosts, series="cpu", by=50):
        self.added |= {(host, series): by for host in hosts}

    def recover(self, hosts):
        self.added = {key: by for key, by in self.added.items() if key[0] not in hosts}
        self.silent -= set(hosts)

    def run(self, minutes):
        """Returns what the pager was told meanwhile."""
        events = []
        for _ in range(minutes):
            batch = Batch(self.now)
            for host in (host for host in self.hosts if host not in self.silent):
                values = [usual + self.added.get((host, name), 0) for name, usual in USUAL.items()]
                time = self.now - self.behind.get(host, 0)
                batch.add_row(Shape(host, tuple(USUAL)), time, values + self.random.standard_normal(len(USUAL)))
            events += self._post(self.engine.feed(batch).events)
            for _ in range(3):
                self.now += 20
                events += self._post(self.engine.apply(Tick(self.now, 20)))
        return events

    def mute(self, subject, seconds=3600):
        return self.apply(Mute(subject, self.now + seconds, self.now))

    def judge(self, alert, word):
        return self.apply(Judge(alert.id, word))

    def apply(self, command):
        return self._post(self.engine.apply(command))

    def _post(self, events):
        self.outbox.post(events)
        waiting = self.outbox.queues["pager"].waiting
        told = [(one.change, one.alert.entity, one.alert.kind) for one in waiting.values()]
        waiting.clear()
        return told

    def pages(self):
        return self.outbox.queues["pager"].firing()

    def latest(self, alert):
        return self.engine.alerts.by_id(alert.id)
