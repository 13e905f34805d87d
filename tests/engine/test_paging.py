"""Only what is sustained and material pages, and a fleet pages once."""

import numpy as np
import pytest

from sentinel.common.samples import Batch, Shape
from sentinel.engine.commands import Forget, Judge, Mute, Pause, Tick
from sentinel.engine.settings import Maintenance
from tests.support.world import DAY, HOUR, MONDAY, NOW, World, day_of, engine_with


@pytest.mark.parametrize(
    ("size", "minutes", "severity"), [(400, 30, "critical"), (400, 4, "warning"), (30, 60, "warning")]
)
def test_a_page_needs_both_time_and_size(size, minutes, severity):
    w = World(4)
    [alert] = w.run(x=1000 + w.noise() + size * w.at(3, 9, minutes)).alerts(1)
    assert alert.severity == severity


@pytest.mark.parametrize("first_day", range(7))
@pytest.mark.parametrize("first_hour", [9, 20])
def test_first_nights_and_weekends_page_nobody(first_day, first_hour):
    w = World(24)
    office = (w.t % DAY >= 8 * HOUR) & (w.t % DAY < 19 * HOUR) & (w.t // DAY % 7 < 5)
    backup = (w.t % DAY >= 2 * HOUR) & (w.t % DAY < 3 * HOUR)
    run = w.run(
        rows=w.after(first_day, first_hour),
        visitors=np.where(w.t // DAY % 7 >= 5, 0.4, 1) * w.daily() + w.noise(0.5),
        logins=20 + 30 * office + w.noise(),
        reads=10 + 200 * backup + w.noise(),
    )
    assert not run.pages()


def test_a_weekend_that_starts_at_once_pages_nobody():
    w = World(42, 120)
    load = np.where(w.t // DAY % 7 >= 5, 0.5, 1) * w.daily(50, -20)
    assert not w.run(**{f"m{n}": load + w.noise() for n in range(10)}).pages()


@pytest.mark.parametrize("first_day", [0, 4])
@pytest.mark.parametrize("failure", [0, 400])
@pytest.mark.parametrize("hour", [2, 12, 21])
def test_a_gross_failure_on_the_second_day_pages(first_day, failure, hour):
    w = World(first_day + 2)
    values = np.where(w.at(first_day + 1, hour, 40), failure, w.daily() + w.noise())
    assert [day_of(alert) for alert in w.run(rows=w.after(first_day), requests=values).pages()] == [first_day + 1]


def run_fleet(w, hosts, struck):
    engine, batch, events = engine_with(), Batch(NOW), []
    shapes = [Shape(f"web{n}", ("cpu",)) for n in range(hosts)]
    values = 40 + w.random.normal(0, 1, (len(w.t), hosts)) + 50 * np.outer(w.at(1, 12, 60), np.arange(hosts) < struck)
    for time, row in zip(w.t.tolist(), values.tolist(), strict=True):
        for shape, value in zip(shapes, row, strict=True):
            batch.add_row(shape, MONDAY + time, (value,))
    events = engine.feed(batch).events
    return engine, [event.alert for event in events if event.change == "escalated"]


def test_a_fleet_wide_event_is_one_incident_and_one_page():
    engine, pages = run_fleet(World(2, 120), hosts=20, struck=15)
    assert [(page.kind, "15 entities" in page.summary) for page in pages] == [("fleet", True)]
    assert sum(alert.incident == pages[0].id for alert in engine.alerts.closed) >= 14
    assert not engine.alerts.active()


def test_hourly_hosts_that_report_at_different_minutes_are_one_incident():
    w, engine, batch = World(12, HOUR), engine_with(), Batch(NOW)
    for time in w.t.tolist():
        for host in range(20):
            value = 40 + w.random.normal() + 60 * (10 * DAY <= time < 10 * DAY + 5 * HOUR)
            batch.add_row(Shape(f"meter{host}", ("kw",)), MONDAY + time + 170 * host, (value,))
    assert [event.alert.kind for event in engine.feed(batch).events if event.change == "escalated"] == ["fleet"]


def test_two_hosts_of_twenty_page_for_themselves():
    _, pages = run_fleet(World(2, 120), hosts=20, struck=2)
    assert [page.entity for page in pages] == ["web0", "web1"]


@pytest.mark.parametrize(
    "window",
    [
        Maintenance("09:00", "13:00", ("thu",)),
        Maintenance("22:00", "13:00", ("wed",), "ho*"),
        Maintenance("2024-03-07 09:00", "2024-03-07T14:00+01:00"),
        None,
    ],
)
def test_in_maintenance_nothing_pages_and_nothing_is_learned(window):
    w = World(6)
    engine = engine_with(maintenance=(window,) if window else ())
    if window is None:
        engine.apply(Pause("h*", MONDAY + 3 * DAY + 9 * HOUR, MONDAY + 3 * DAY + 13 * HOUR))
    values = 40 + w.noise() + 5000 * w.at(3, 9, 240) + 12 * w.at(4, 10)
    before = w.run(engine, rows=~w.after(3, 9), cpu=values).engine.registry.models["residuals"][0].copy()
    assert not w.run(engine, rows=w.at(3, 9, 240), cpu=values).events
    after = engine.registry.models["residuals"][0]
    assert (after["samples"], after["variance"]) == (before["samples"], before["variance"])
    assert [day_of(alert) for alert in w.run(engine, rows=w.after(3, 13), cpu=values).pages()] == [4]


def test_a_muted_entity_pages_once_the_mute_is_over():
    w, engine = World(4), engine_with()
    values = 40 + w.noise() + 50 * w.at(3, 9, 180)
    assert w.run(engine, rows=~w.after(3, 9.5), cpu=values).pages()
    [event] = engine.apply(Mute("host", NOW + HOUR))
    assert event.alert.severity == "warning"
    assert not w.run(engine, rows=w.at(3, 9.5, 60), cpu=values).pages()
    [event] = engine.apply(Tick(NOW + HOUR, 1))
    assert (event.change, event.alert.severity) == ("escalated", "critical")


def test_what_was_called_normal_does_not_page_again_but_worse_does():
    w, engine = World(9), engine_with()
    bump = 100 * (w.at(3, 9) | w.at(5, 14)) + 900 * w.at(7, 20) - 35 * w.at(8, 3)
    columns = {f"m{n}": 40 + w.noise(0.1) + bump for n in range(12)}
    [page] = w.run(engine, rows=~w.after(4), **columns).pages()
    engine.apply(Judge(page.id, "normal"))
    assert [day_of(alert) for alert in w.run(engine, rows=w.after(4), **columns).pages()] == [7, 8]


@pytest.mark.parametrize("judged_at", [1, 20])
def test_what_was_called_real_stays_out_of_the_baseline(judged_at):
    w, engine = World(6), engine_with()
    values = 40 + w.noise() + 30 * w.after(3)
    [page] = w.run(engine, rows=~w.after(3, judged_at), cpu=values).pages()
    engine.apply(Judge(page.id, "real"))
    run = w.run(engine, rows=w.after(3, judged_at), cpu=values)
    assert run.firing[:300].all()
    assert run.firing.all() == page.active
    assert engine.registry.series["expected"][0] == pytest.approx(40, abs=2) or not page.active


@pytest.mark.parametrize("width", [1, 8])
def test_what_was_called_real_closes_with_its_cause(width):
    w, engine = World(4), engine_with()
    columns = {f"m{n}": 40 + w.noise() + 60 * w.at(3, 9) for n in range(width)}
    [page] = w.run(engine, rows=~w.after(3, 9.3), **columns).pages()
    engine.apply(Judge(page.id, "real"))
    [alert] = w.run(engine, rows=w.after(3, 9.3), **columns).alerts()
    assert 30 * 60 <= alert.end - alert.start <= 45 * 60


def test_a_forgotten_entity_starts_afresh():
    w, engine = World(4), engine_with()
    values = 40 + w.noise() + 50 * w.after(3)
    w.run(engine, rows=~w.after(3, 1), cpu=values)
    assert [event.change for event in engine.apply(Forget("host", NOW))] == ["closed"]
    run = w.run(engine, rows=w.after(3, 1), cpu=values)
    assert np.isnan(run.score[0])
    assert not run.events


@pytest.mark.parametrize("step", [10, 30, 60])
def test_repeated_total_outages_all_page(step):
    w, outages = World(17, step), ((9, 10), (10, 15), (11, 11), (14, 9), (16, 13))
    up = 1 - sum(w.at(day, hour, 40) for day, hour in outages)
    run = w.run(requests=up * w.daily(500, 250) * (1 + w.noise(0.03)))
    assert [day_of(alert) for alert in run.pages()] == [day for day, _ in outages]


def test_an_outage_on_the_day_after_a_long_one_pages():
    w = World(12)
    run = w.run(requests=w.daily(500, 250) * (1 + w.noise(0.03)) * ~(w.at(9, 10, 540) | w.at(10, 14, 40)))
    assert {day_of(alert) for alert in run.pages()} == {9, 10}


@pytest.mark.parametrize("step", [10, 300])
def test_a_flat_series_that_takes_off_pages(step):
    w = World(11, step)
    assert w.run(replication_lag=np.maximum(w.t - 10.4 * DAY, 0)).pages()


@pytest.mark.parametrize("first_day", [0, 1, 2])
def test_an_office_that_closes_for_weekends_pages_only_until_it_has_done_so_twice(first_day):
    """Its first Saturday cannot be told from an outage."""
    w = World(35)
    run = w.run(rows=w.after(first_day, 9), orders=(w.t // DAY % 7 < 5) * (w.daily() + w.noise()))
    assert {5} <= {day_of(alert) for alert in run.pages()} <= {5, 6, 12, 13}


@pytest.mark.parametrize("minutes", [20, 360])
def test_a_weekly_job_pages_only_the_first_time(minutes):
    w = World(45)
    job = np.any([w.at(day, 2.2, minutes) for day in range(2, 45, 7)], axis=0)
    assert [day_of(page) for page in w.run(io=10 + 80 * job + w.noise()).pages()] == [2]


@pytest.mark.parametrize(("name", "first", "second"), [("errors", 30, 30), ("rps", 0, 0), ("io", 4, 12)])
def test_a_flood_a_collapse_or_worse_trouble_pages_again_a_week_later(name, first, second):
    w = World(17)
    values = (10 + w.noise(0.5)) * np.where(w.at(9, 2, 60), first, np.where(w.at(16, 2, 60), second, 1))
    assert [day_of(page) for page in w.run(**{name: values}).pages()] == [9, 16]


@pytest.mark.parametrize(
    ("name", "healthy", "broken"),
    [
        ("rps{backend=default,port=5000}", lambda w: w.daily(1000, 600) + w.noise(30), 0),
        ("queue_messages_consumed", lambda w: w.daily(1000, 600) + w.noise(30), 0),
        ("orders", lambda w: w.random.poisson(4, len(w.t)), 0),
        ("solar_watts", lambda w: np.maximum(w.daily(0, 3000) + w.noise(30), 0), 2**32 - 1),
        ("offset", lambda w: w.noise(), 65535),
        ("temperature", lambda w: w.daily(21, 2) + w.noise(0.1), 850),
        ("oom_kills_per_minute", lambda w: w.random.poisson(2, len(w.t)), 40),
    ],
)
def test_a_collapse_a_flood_or_garbage_pages_to_its_end_under_any_name(name, healthy, broken):
    w = World(18)
    run = w.run(**{name: np.where(w.after(16, 10), broken, healthy(w))})
    assert run.paging[w.after(16, 10.3)].all()


@pytest.mark.parametrize(("day", "hour"), [(16, 1), (19, 10)])
def test_a_collapse_pages_in_quiet_hours_too(day, hour):
    w = World(20)
    is_open = (abs(w.t % DAY - 13 * HOUR) < 5 * HOUR) & (w.t // DAY % 7 < 5)
    run = w.run(rps=np.where(is_open, 500, 5) * (1 + w.noise(0.05)) * ~w.at(day, hour, 60))
    assert run.paging[w.at(day, hour, 20)].any()


def test_a_flood_of_errors_pages_however_regularly_it_comes():
    w, days = World(24), (2, 9, 16, 19, 20, 21, 22, 23)
    floods = np.any([w.at(day, 10, 90) for day in days], axis=0)
    assert {day_of(page) for page in w.run(errors=w.random.poisson(np.where(floods, 100, 2))).pages()} == set(days)


def test_a_series_that_collapses_and_then_stops_goes_on_paging():
    w = World(20)
    rps = np.where(w.after(16, 11), np.nan, (100 + w.noise(4)) * ~w.after(16, 10))
    assert w.run(rps=rps, cpu=50 + w.noise()).paging[-1]


def test_a_rare_count_does_not_collapse_on_its_first_day():
    for seed in range(150):
        w = World(1, seed=seed)
        assert not w.run(errors_per_minute=w.random.poisson(0.5, len(w.t))).pages()


def test_a_dip_that_was_called_normal_does_not_excuse_an_outage():
    w, engine = World(12), engine_with()
    values = (1000 + w.noise(10)) * np.where(w.at(3, 9, 60) | w.at(8, 3, 60), 0.3, 1) * ~w.at(10, 14, 120)
    [page] = w.run(engine, rows=~w.after(4), requests=values).pages()
    engine.apply(Judge(page.id, "normal"))
    assert [day_of(alert) for alert in w.run(engine, rows=w.after(4), requests=values).pages()] == [10]
