"""Odd clocks, silence, expiry and the limits on series."""

import math

import pytest

from sentinel.engine.commands import Pause
from sentinel.engine.intake import Fate
from sentinel.engine.settings import Rule
from tests.support.world import DAY, HOUR, MONDAY, NOW, engine_with, send, wait

YEAR_2099 = 4_070_908_800


def fates(engine):
    return {fate.name.lower(): count for fate, count in zip(Fate, engine.fates.tolist(), strict=True) if count}


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([0, 60, 60, 120], {"accepted": 3, "duplicate": 1}),
        ([0, 120, 60, 180], {"accepted": 3, "late": 1}),
        ([0, 60, 120, 0, 60, 120, 180], {"accepted": 4, "late": 2, "duplicate": 1}),
        ([0, 60, YEAR_2099 - NOW, 120], {"accepted": 3, "future_time": 1}),
        ([0, 60, 2 * HOUR, 120], {"accepted": 3, "future_time": 1}),
        ([YEAR_2099 - NOW, 0, 60], {"accepted": 3}),
        ([0, 60, 1 - NOW, 120], {"accepted": 3, "late": 1}),
        ([1 - NOW, 0, 60], {"accepted": 3}),
        ([-HOUR, -HOUR + 60, math.nan, -HOUR + 60, -HOUR + 120, -HOUR + 180], {"accepted": 5, "late": 1}),
        ([math.nan, -HOUR, -HOUR + 60], {"accepted": 3}),
        ([0, HOUR, 2 * HOUR, 3 * HOUR], {"accepted": 4}),
    ],
)
def test_a_series_survives_odd_times(times, expected):
    engine = engine_with()
    for time in times:
        send(engine, "host", NOW + time, x=1.0)
    assert fates(engine) == expected
    assert engine.registry.series["time"][0] == engine.registry.entities["time"][0] == NOW + times[-1]


def report(engine, hosts, every, times):
    events = []
    for _ in range(times):
        for host in hosts:
            events += send(engine, host, math.nan, NOW + engine.clock.listened, x=1.0)
        events += wait(engine, every, step=max(10, every // 20))
    return events


def changes(events):
    return [(event.alert.entity, event.alert.kind, event.change) for event in events if event.change != "updated"]


def test_silence_alerts_while_it_lasts():
    engine = engine_with()
    assert not report(engine, ["a", "b"], 60, 20)
    assert changes(report(engine, ["a"], 60, 4)) == [("b", "silence", "opened")]
    assert changes(report(engine, ["a"], 60, 10)) == [("b", "silence", "escalated")]
    assert changes(report(engine, ["a", "b"], 60, 1)) == [("b", "silence", "closed")]


def test_a_device_that_reports_every_six_hours_warms_up_and_is_not_silent():
    engine = engine_with()
    assert not report(engine, ["meter"], 6 * HOUR, 60)
    assert engine.registry.entities["judged_series"][0] == 1
    assert changes(wait(engine, DAY, step=HOUR))[0] == ("meter", "silence", "opened")


def test_entities_known_only_from_history_are_one_warning_until_they_report():
    engine, hosts = engine_with(), [f"web{n}" for n in range(8)]
    for minute in range(100):
        for host in hosts:
            send(engine, host, MONDAY + 60 * minute, x=1.0)
    [opened] = wait(engine, HOUR)
    assert (opened.alert.entity, opened.alert.severity) == ("(sentinel)", "warning")
    assert "'web0'" in opened.alert.summary
    assert "8 in all" in opened.alert.summary
    assert ("(sentinel)", "silence", "closed") in changes(report(engine, hosts, 60, 4))


def test_an_ephemeral_entity_retires_without_an_alert():
    engine = engine_with(rule=(Rule(entity="auto-*", ephemeral=True),))
    assert not report(engine, ["auto-1"], 10, 20) + wait(engine, 600)
    assert len(engine.registry.series_table) == 0


def test_losing_the_broker_is_one_problem():
    engine, hosts = engine_with(), [f"web{n}" for n in range(20)]
    report(engine, hosts, 10, 20)
    events = wait(engine, HOUR, listening=False) + wait(engine, 90) + report(engine, hosts, 10, 20)
    assert changes(events) == [("(sentinel)", "broker", change) for change in ("opened", "escalated", "closed")]


def test_a_fleet_that_goes_silent_pages_once():
    engine, hosts = engine_with(), [f"web{n}" for n in range(20)]
    report(engine, hosts, 10, 20)
    assert [event.alert.kind for event in wait(engine, HOUR) if event.change == "escalated"] == ["fleet"]


def test_a_retired_device_expires_with_its_alerts_and_its_rows_are_reused():
    engine = engine_with()
    report(engine, ["old"], 60, 20)
    assert changes(wait(engine, 9 * DAY, step=HOUR))[-1] == ("old", "silence", "closed")
    report(engine, ["new"], 60, 1)
    assert engine.registry.entity_table.names == ["new"]
    assert engine.registry.series["samples"][0] == 1


def test_a_series_that_is_gone_leaves_its_entity_working():
    engine = engine_with(expire_after_seconds=600)
    for minute in range(80):
        send(engine, "host", MONDAY + 60 * minute, **({"old": 1.0} if minute < 10 else {}), kept=1.0)
        wait(engine, 60)
    assert list(engine.registry.members[0]) == ["kept"]
    assert changes(send(engine, "host", MONDAY + 60 * 80, kept=9.0)) == [("host", "anomaly", "opened")]


def test_past_the_cap_known_series_work_and_junk_expires_first():
    engine = engine_with(max_series=10, max_series_per_entity=3)
    report(engine, ["web"], 10, 5)
    send(engine, "wide", math.nan, a=1, b=1, c=1, d=1)
    for request in range(20):
        send(engine, f"request/{request}", math.nan, x=1)
    assert fates(engine) == {"accepted": 5 + 3 + 6, "series_limit": 1 + 14}
    report(engine, ["web"], 10, 15)
    assert list(engine.registry.entity_rows) == ["web"]
    assert fates(engine)["accepted"] == 29


def test_a_series_exists_from_its_first_finite_value():
    engine = engine_with()
    send(engine, "host", MONDAY, a=math.nan, b=math.inf)
    assert not engine.registry.entity_rows
    send(engine, "host", MONDAY + 60, a=math.nan, b=1)
    send(engine, "host", MONDAY + 120, a=2, b=1)
    assert engine.registry.series_table.names == ["b", "a"]
    assert fates(engine) == {"accepted": 3}


def test_a_host_that_sent_each_round_in_many_messages_pages_when_it_dies():
    engine = engine_with()
    for start in range(0, 6000, 60):
        for part in range(30):
            send(engine, "host", NOW + start + part / 100, NOW + start + part / 100, **{f"m{part}": 1.0})
        wait(engine, 60)
    wait(engine, HOUR)
    [alert] = engine.alerts.active()
    assert (alert.severity, "every 60 s" in alert.summary) == ("critical", True)


def test_hosts_that_stay_dead_when_their_fleet_returns_page_for_themselves():
    engine, hosts = engine_with(), [f"web{n}" for n in range(20)]
    report(engine, hosts, 60, 20)
    wait(engine, HOUR)
    report(engine, hosts[2:], 60, 10)
    assert {alert.entity: alert.severity for alert in engine.alerts.active()} == {
        "web0": "critical",
        "web1": "critical",
    }


def test_maintenance_stops_a_page_that_is_under_way_until_it_ends():
    engine = engine_with()
    report(engine, ["a"], 60, 20)
    wait(engine, HOUR)
    now = NOW + engine.clock.listened
    engine.apply(Pause("a", now, now + HOUR))
    assert not changes(wait(engine, HOUR - 10))
    assert changes(wait(engine, 60)) == [("a", "silence", "escalated")]
