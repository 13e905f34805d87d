"""What a full history of alerts, a large incident and a ranking of changes cost, in CPU time."""

import random
import time
from collections.abc import Callable
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any, cast

import msgspec
import numpy as np

from sentinel.common.samples import Batch, Shape
from sentinel.common.units import DAY, HOUR, MINUTE
from sentinel.engine.alerts.alert import Blamed
from sentinel.engine.alerts.archive import MOST_KEPT
from sentinel.engine.alerts.explain import explained
from sentinel.engine.alerts.store import AlertStore
from sentinel.engine.commands import Judge, Mute
from sentinel.engine.engine import Engine
from sentinel.engine.settings import DetectionSettings, Rule
from sentinel.queries.alerts import ListAlerts
from sentinel.queries.changes import ListChanges
from sentinel.queries.query import Query, StateAccess
from sentinel.store import strict_msgpack

START = 1_767_571_200.0


def report(what: str, work: Callable[[], object]) -> None:
    began = time.process_time()
    work()
    print(f"{1000 * (time.process_time() - began):9,.1f} ms  {what}")


def asking(engine: Engine, query: Query[StateAccess, Any]) -> Callable[[], Any]:
    return lambda: query.answer(cast(StateAccess, SimpleNamespace(reading=lambda: nullcontext(engine))))


def fail(alerts: AlertStore, host: str, now: float, fleet_size: int) -> None:
    figures = ([scale * random.uniform(0.9, 1.1) for scale in (900, 100, 80, 120)] for _ in range(2))
    blame = tuple(Blamed(name, a, b, c, d, onset=now) for name, (a, b, c, d) in zip("xy", figures, strict=True))
    alerts.fire(host, "anomaly", now, fleet_size, **explained(blame))


def history() -> None:
    rules = tuple(Rule(f"web*{digit}", labels={"team": f"t{digit}", "env": "prod"}) for digit in range(10))
    engine, now = Engine(DetectionSettings(rule=rules)), START
    alerts = engine.alerts
    for number in range(MOST_KEPT):
        host, now = f"web{random.randrange(1000)}", START + number * 89 * DAY / MOST_KEPT
        fail(alerts, host, now, 1000)
        if number % 50 == 0:
            alerts.escalate(alerts.open["anomaly"][host], now)
        alerts.close(host, "anomaly", now + MINUTE)
        alerts.take_events()
    old, stored = alerts.archive.unpack(alerts.archive.blocks[0])[0], msgspec.msgpack.encode(alerts)
    print(f"{MOST_KEPT:,} closed alerts take {len(stored) / 1e6:.1f} MB")
    report("write them to a checkpoint", lambda: msgspec.msgpack.encode(alerts))
    report("read them from one", lambda: strict_msgpack.decode(stored, AlertStore))
    report("mute an entity", lambda: engine.apply(Mute("web1", now + HOUR, now)))
    report("give feedback on the oldest", lambda: engine.apply(Judge(old.id, "real")))
    report("list the latest 1,000", asking(engine, ListAlerts()))
    report("list a day of two months ago", asking(engine, ListAlerts(since=now - 61 * DAY, until=now - 60 * DAY)))
    report("list one entity's", asking(engine, ListAlerts(entity="web7")))
    report("list one team's pages, which reads all", asking(engine, ListAlerts(paged=True, label="team=t3")))


def incident(size: int = 10_000) -> None:
    alerts = Engine(DetectionSettings()).alerts
    report(f"open {size:,} alerts as one incident", lambda: [fail(alerts, f"web{n}", START, size) for n in range(size)])


def changes(hosts: int = 50, width: int = 20) -> None:
    engine, noise = Engine(DetectionSettings()), np.random.default_rng(0)
    times = START + np.arange(0, 14 * DAY, 5 * MINUTE)
    for host in range(hosts):
        batch = Batch(end := float(times[-1]))
        values = 100 + 20 * np.sin(2 * np.pi * times / DAY)[:, None] + noise.normal(0, 1, (len(times), width))
        batch.add_table(Shape(f"web{host}", tuple(f"m{n}" for n in range(width))), times, values)
        engine.feed(batch)
    for name, span in (("an hour", HOUR), ("a day", DAY), ("two weeks", 14 * DAY)):
        ask = asking(engine, ListChanges(end - span, end, limit=1000))
        scores = [one.score for one in ask().changes]
        report(
            f"rank {hosts * width:,} calm series over {name}: {len(scores)} listed, up to {max(scores, default=0)}", ask
        )


if __name__ == "__main__":
    random.seed(0)
    history()
    incident()
    changes()
