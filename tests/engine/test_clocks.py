"""Devices whose clocks are wrong, and history that arrives late."""

import numpy as np
import pytest

from sentinel.common.samples import Batch, Shape
from sentinel.engine.alerts.alert import FLEET
from sentinel.engine.alerts.store import AlertStore
from sentinel.engine.commands import ModelAlert, Pause, Tick
from sentinel.engine.intake import Fate
from sentinel.notify.outbox import DestinationQueue, Outbox
from tests.support.live_fleet import USUAL, LiveFleet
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


@pytest.mark.parametrize("onset", [2, 4, 7])
@pytest.mark.parametrize(("failing", "expected"), [(8, [FLEET]), (2, ["web0", "web1"])])
def test_hosts_that_send_every_ten_minutes_and_fail_together_page_once(onset, failing, expected):
    fleet, events = LiveFleet([f"web{n}" for n in range(8)]), []
    for minutes in np.arange(20).reshape(2, 10):
        times = fleet.now + 60 * minutes
        now = float(times[-1])
        events += fleet.engine.apply(Tick(now, 1))
        for number, host in enumerate(fleet.hosts):
            values = np.array([*USUAL.values()]) + fleet.random.standard_normal((10, len(USUAL)))
            values[:, 0] += 50 * (minutes >= onset) * (number < failing)
            batch = Batch(now + number)
            batch.add_table(Shape(host, tuple(USUAL)), times, values)
            events += fleet.engine.feed(batch).events + fleet.engine.apply(Tick(now + number + 1, 1))
        fleet.restart()
        events += fleet.engine.apply(Tick(now + 10, 2))
    assert [event.alert.entity for event in events if event.change == "escalated"] == expected


@pytest.mark.parametrize("behind", [HOUR, -HOUR, 400 * DAY])
@pytest.mark.parametrize("onset", [21, 27])
def test_a_host_with_a_wrong_clock_that_sends_in_batches_joins_the_incident(onset, behind):
    fleet = LiveFleet([f"web{n}" for n in range(8)], behind={"web3": behind})
    for minutes in np.arange(40).reshape(4, 10):
        times = fleet.now + 60 * minutes
        batch = Batch(float(times[-1]))
        for host in fleet.hosts:
            values = np.array([*USUAL.values()]) + fleet.random.standard_normal((10, len(USUAL)))
            values[:, 0] += 50 * (minutes >= onset)
            batch.add_table(Shape(host, tuple(USUAL)), times - fleet.behind.get(host, 0), values)
        fleet.engine.apply(Tick(batch.arrived, 590))
        fleet.engine.feed(batch)
        fleet.engine.apply(Tick(batch.arrived + 10, 10))
    pages = [alert for alert in fleet.engine.alerts.active() if alert.severity == "critical"]
    assert [(alert.entity, alert.size) for alert in pages] == [(FLEET, 8)]


def test_an_alert_from_a_backlog_does_not_keep_the_others_apart():
    store = AlertStore()
    for number, start in enumerate([NOW, NOW, NOW, NOW - HOUR, NOW]):
        store.fire(f"web{number}", "anomaly", start, 8, summary="high")
    assert [incident.members for incident in store.incidents.values()] == [{"web0", "web1", "web2", "web4"}]


def test_an_outage_that_is_over_within_one_batch_still_pages():
    fleet = LiveFleet([f"web{n}" for n in range(8)])
    values = np.array([*USUAL.values()]) + fleet.random.standard_normal((40, len(USUAL)))
    values[2:12, 0] += 50
    fleet.engine.apply(Tick(fleet.now + 2400, 1))
    batch = Batch(fleet.now + 2400)
    batch.add_table(Shape("web0", tuple(USUAL)), fleet.now + 60 * np.arange(40.0), values)
    changes = [event.change for event in fleet.engine.feed(batch).events]
    assert [change for change in changes if change != "updated"] == ["opened", "escalated", "closed"]


def test_a_models_alert_from_old_history_opens_anew_when_the_trouble_goes_on():
    engine, outbox = engine_with(), Outbox({"all": DestinationQueue("warning")})
    history(engine, times := NOW - 100 * DAY + 60 * np.arange(3000.0))
    outbox.post(engine.apply(ModelAlert("host", times[-1], "too hot", pages=True)))
    assert engine.alerts.find("host", "model").historical and not outbox.queues["all"].waiting
    live(engine, 12, 60)
    outbox.post(engine.apply(ModelAlert("host", NOW + engine.clock.listened, "too hot", pages=True)))
    assert [alert.historical for alert in engine.alerts.closed + engine.alerts.active()] == [True, False]
    assert [one.change for one in outbox.queues["all"].waiting.values()] == ["opened", "escalated"]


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


def test_outages_do_not_make_the_next_one_page_later():
    fleet = LiveFleet(["host"])
    fleet.run(70)
    for _ in range(4):
        fleet.silent.add("host")
        assert fleet.run(12) == [("opened", "host", "silence")]
        fleet.silent.clear()
        fleet.run(10)
