"""Devices whose clocks are wrong, and history that arrives late."""

import numpy as np
import pytest

from sentinel.common.samples import Batch, Shape
from sentinel.engine.alerts.alert import FLEET
from sentinel.engine.commands import Pause, Tick
from sentinel.engine.intake import Fate
from sentinel.notify.outbox import DestinationQueue, Outbox
from tests.support.live_fleet import LiveFleet
from tests.support.world import DAY, HOUR, NOW, engine_with, send, wait

YEAR_2000 = 946_684_800


def history(engine, times, values=None, entity="host"):
    batch = Batch(NOW + engine.clock.listened)
    batch.add_table(Shape(entity, ("x",)), times, np.ones(len(times)) if values is None else values)
    return engine.feed(batch).events


def live(engine, samples, step=1, behind=0, value=1.0):
    events = []
    for _ in range(samples):
        now = NOW + engine.clock.listened
        events += send(engine, "host", now - behind, now, x=value) + engine.apply(Tick(now + step, step))
    return events


PASTS = {
    "a day ago, each second": NOW - DAY - np.arange(3000.0)[::-1],
    "a day ago, each minute": NOW - DAY - 60 * np.arange(3000.0)[::-1],
    "with a hole of two days": NOW - DAY - np.r_[0:1000, 2 * DAY : 2 * DAY + 1000][::-1],
    "one sample": np.array([YEAR_2000], float),
    "one sample before the rest": np.r_[YEAR_2000, NOW - HOUR + np.arange(100.0)],
}


@pytest.mark.parametrize("past", PASTS)
def test_silence_goes_by_the_pace_at_which_it_now_reports(past):
    engine = engine_with()
    history(engine, PASTS[past])
    assert live(engine, 20) + wait(engine, 25, 1) == []
    [event] = wait(engine, 10, 1)
    assert event.alert.summary == "stopped reporting; it usually does every 1 s"


def test_the_nights_of_its_history_are_no_silence():
    engine, times = engine_with(), np.arange(NOW - 14 * DAY, NOW, 300)
    history(engine, times[(times - NOW) % DAY < 10 * HOUR])
    assert live(engine, 120, 300) + wait(engine, 14 * HOUR, 60) == []


def test_a_host_that_dies_just_after_a_warm_start_pages():
    engine = engine_with()
    history(engine, PASTS["a day ago, each minute"])
    events = wait(engine, 10) + live(engine, 1, 60) + wait(engine, 1500)
    assert [(event.change, event.alert.entity) for event in events] == [("opened", "host"), ("escalated", "host")]


@pytest.mark.parametrize("step", [1, 10, 60])
@pytest.mark.parametrize("behind", [600, HOUR, 400 * DAY])
def test_a_clock_that_steps_back_is_followed_and_is_no_silence(step, behind):
    engine = engine_with()
    assert live(engine, 100, step) + live(engine, 100, step, behind) == []
    assert engine.fates[Fate.LATE] == max(10 // step, 1)


def test_history_that_is_sent_again_is_no_step_back():
    engine, times = engine_with(), NOW - DAY + 60 * np.arange(600.0)
    for _ in range(3):
        for part in np.split(times, 30):
            history(engine, part)
            wait(engine, 1, 1)
    assert engine.fates[Fate.ACCEPTED] == len(times)


@pytest.mark.parametrize("minutes_into_it", [0, 2, 20])
def test_trouble_pages_once_across_a_step_back(minutes_into_it):
    fleet = LiveFleet(["host"])
    fleet.fail(["host"])
    told = fleet.run(minutes_into_it)
    fleet.behind["host"] = HOUR
    assert told + fleet.run(10) == [("opened", "host", "anomaly")]
    fleet.recover(["host"])
    assert fleet.run(20) == [("resolved", "host", "anomaly")]


@pytest.mark.parametrize("behind", [HOUR, -HOUR, 400 * DAY])
@pytest.mark.parametrize("odd_one", ["web0", "web3", "web7"])
def test_hosts_that_fail_together_page_once_whatever_their_clocks(odd_one, behind):
    fleet = LiveFleet([f"web{n}" for n in range(8)], behind={odd_one: behind})
    fleet.fail(fleet.hosts)
    assert fleet.run(15) == [("opened", FLEET, "fleet")]
    assert fleet.pages()[0].size == 8


def test_incidents_in_old_history_are_shown_and_only_what_goes_on_is_told():
    engine, outbox = engine_with(), Outbox({"all": DestinationQueue("warning")})
    times = NOW - 100 * DAY + 60 * np.arange(10 * 1440.0)
    values = 40 + np.random.default_rng(0).standard_normal(len(times))
    values[[*range(8000, 8030), *range(len(times) - 30, len(times))]] += 50
    for part in np.split(np.arange(len(times)), 20):
        outbox.post(history(engine, times[part], values[part]) + wait(engine, 1, 1))
    outbox.post(wait(engine, 200))
    alerts = engine.alerts.closed + engine.alerts.active()
    assert [(alert.severity, alert.historical) for alert in alerts] == [("critical", True)] * 2
    assert not outbox.queues["all"].waiting
    outbox.post(live(engine, 12, 60, value=90.0))
    assert [one.change for one in outbox.queues["all"].waiting.values()] == ["opened", "escalated"]


def test_a_clock_that_stepped_back_while_sentinel_was_away_is_followed():
    engine = engine_with()
    live(engine, 100, 10)
    history(engine, NOW + 1000 - 3 * HOUR + np.arange(0.0, HOUR, 10))
    assert live(engine, 30, 10, 2 * HOUR) == []
    assert engine.fates[Fate.ACCEPTED] >= 127


def test_recent_history_that_takes_a_while_to_send_is_no_silence():
    engine, events = engine_with(), []
    for part in np.split(NOW - 2 * HOUR - 60 * np.arange(600.0)[::-1], 30):
        events += history(engine, part) + wait(engine, 1, 1)
    assert [event.alert.entity for event in events + wait(engine, HOUR)] == ["(sentinel)"]


def test_a_host_that_failed_and_died_in_an_old_backlog_pages_as_silent():
    engine = engine_with()
    times, values = NOW - 9 * DAY + 60 * np.arange(7 * 1440.0), np.random.default_rng(0).normal(40, 1, 7 * 1440)
    for time, value in zip(times[:20], values, strict=False):
        send(engine, "host", time, time, x=value)
        wait(engine, 60, 60)
    history(engine, times[20:], values[20:] + 50 * (times[20:] > times[-30]))
    assert [alert.historical for alert in engine.alerts.active() if alert.severity == "critical"] == [True]
    assert [event.alert.kind for event in wait(engine, 600) if event.change == "escalated"] == ["silence"]


@pytest.mark.parametrize("limit", ["max_series_per_entity", "max_series"])
def test_room_is_made_under_steady_churn_and_never_at_a_dead_hosts_cost(limit):
    engine = engine_with(**{limit: 100})
    for second in range(0, 900, 10):
        late = {"real": 1.0} if second >= 400 else {}
        send(engine, "host", NOW + second, NOW + second, cpu=1.0, **{f"{second}.{n}": 1.0 for n in range(5)}, **late)
        if second < 100:
            send(engine, "dead", NOW + second, NOW + second, cpu=1.0)
            engine.apply(Pause("dead", NOW, NOW + DAY))
        wait(engine, 10)
    assert engine.registry.series["samples"][engine.registry.members[0]["real"]] > 40
    assert "dead" in engine.entity_names


@pytest.mark.parametrize("limit", ["max_series_per_entity", "max_series"])
def test_series_that_have_stopped_make_room_for_a_new_one(limit):
    engine = engine_with(**{limit: 101})
    for second in range(0, 1000, 10):
        ended = {f"job{second // 50}.{n}": 1.0 for n in range(5)}
        send(engine, "host", NOW + second, NOW + second, cpu=1.0, **ended)
        wait(engine, 10)
    live(engine, 3, 60)
    assert engine.registry.series["samples"][engine.registry.find("host", "x")] >= 2
    assert {"cpu", "job19.0"} <= engine.registry.members[0].keys()
