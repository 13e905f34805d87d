"""Two unrelated faults within twenty minutes: how often they are taken for one, and when a pager hears of each."""

import pickle
from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np

from sentinel.common.samples import Batch, Shape
from sentinel.common.units import DAY, MINUTE
from sentinel.engine import snapshot
from sentinel.engine.alerts.pages import routes_of
from sentinel.engine.commands import Tick
from sentinel.engine.engine import Engine
from sentinel.engine.settings import DetectionSettings
from sentinel.notify.outbox import DestinationQueue, Outbox

START = 1_799_830_800.0  # a Wednesday, 09:00 UTC
SIZES = {"web": 20, "api": 12, "cache": 6, "db": 2, "mail": 1, "queue": 1}
GROUPS = {group: [f"{group}{number:02}" for number in range(size)] for group, size in SIZES.items()}
USUAL = {"cpu": 30.0, "latency": 100.0, "connections": 200.0}
_APART, _MINUTES = 20, 35


class Fault(NamedTuple):
    hosts: list[str]
    series: str  # empty if they fall silent
    minute: int

    def is_named_in(self, text):
        group = self.hosts[0][:-2]
        return f" {group} hosts" in text if len(self.hosts) > 1 else self.hosts[0] in text


def pick_faults(random):
    """One strikes a whole group. The other strikes another group, or one host elsewhere, before or after it."""
    struck = random.choice(["web", "api", "cache"])
    hosts = GROUPS[random.choice([group for group in GROUPS if group != struck])]
    hosts = hosts if len(hosts) > 2 and random.random() < 0.5 else [str(random.choice(hosts))]
    minutes = random.permutation([0, random.integers(_APART + 1)]).tolist()
    kinds = random.choice([*USUAL, ""], 2).tolist()
    return [Fault(*each) for each in zip((GROUPS[struck], hosts), kinds, minutes, strict=True)]


@cache
def _learned():
    engine, random = Engine(DetectionSettings()), np.random.default_rng(0)
    times, batch = np.arange(START - 3 * DAY, START - 10 * MINUTE, MINUTE), Batch(START)
    for host in (host for hosts in GROUPS.values() for host in hosts):
        batch.add_table(Shape(host, tuple(USUAL)), times, random.normal([*USUAL.values()], 2, (len(times), 3)))
    engine.feed(batch)
    return pickle.dumps(snapshot.take_snapshot(engine))


def hear(faults, seed):
    """The minute and the alert of each notification that has new labels, which Alertmanager passes on at once."""
    data, arrays = pickle.loads(_learned())
    engine = snapshot.restore(data, {name: array.copy() for name, array in arrays.items()})
    outbox, random = Outbox({"pager": (pager := DestinationQueue("critical"))}), np.random.default_rng(seed)
    heard, known = [], set()
    for minute in range(-10, _MINUTES):
        batch = Batch(now := START + minute * MINUTE)
        for host in (host for hosts in GROUPS.values() for host in hosts):
            struck = [fault.series for fault in faults if host in fault.hosts and minute >= fault.minute]
            values = random.normal([usual * (3 if name in struck else 1) for name, usual in USUAL.items()], 2)
            if "" not in struck:
                batch.add_row(Shape(host, tuple(USUAL)), now, values)
        outbox.post(engine.feed(batch).events)
        for second in (20, 40, 60):
            outbox.post(engine.apply(Tick(now + second, 20)))
        for alert in (each.alert for each in pager.waiting.values() if each.change != "resolved"):
            if (address := (alert.id, len(routes_of(alert)))) not in known:
                known.add(address)
                heard.append((minute, alert))
        pager.waiting.clear()
    return heard


def judge(seed):
    faults = pick_faults(np.random.default_rng(seed))
    heard = hear(faults, seed)

    def named_at(fault, heard):
        return next((minute for minute, one in heard if fault.is_named_in(f"{one.title} {one.summary}")), np.inf)

    alone = [named_at(fault, hear([fault], seed)) for fault in faults]
    is_in_time = all(named_at(fault, heard) <= due < np.inf for fault, due in zip(faults, alone, strict=True))
    return {
        "share one page": len({alert.id for _, alert in heard}) == 1,
        "have one named as the first mover": any(" first" in alert.title for _, alert in heard),
        "are both named to the pager as soon as each is alone": is_in_time,
        "take more than two notifications": len(heard) > 2,
    }


def report(seeds):
    counts = Counter()
    for seed in seeds:
        counts.update({outcome: int(holds) for outcome, holds in judge(seed).items()})
    for outcome, count in counts.items():
        print(f"{count} of {len(seeds)} pairs {outcome}")
