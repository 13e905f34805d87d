"""A gross failure pages, whatever the series' age and past, and goes on until it ends."""

from zoneinfo import ZoneInfo

import numpy as np
import pytest

from sentinel.engine.commands import Judge
from tests.support.world import DAY, HOUR, MONDAY, NOW, World, day_of, engine_with

# Each gives a series' name, its healthy values and its broken ones.
FAILURES = {
    "traffic stops": lambda w: ("requests", w.daily(500, 300) * (1 + w.noise(0.04)), 0),
    "orders fall": lambda w: ("orders", (orders := w.daily(500, 300) * (1 + w.noise(0.04))), orders / 5),
    "supply sags": lambda w: ("volts", 230 + w.noise(0.5), 192 + w.noise(0.5)),
    "signal fades": lambda w: ("rssi", -60 + w.noise(1.5), -95 + w.noise(1.5)),
    "errors flood": lambda w: ("errors", w.random.poisson(0.02, len(w.t)), w.random.poisson(200, len(w.t))),
    "latency grows": lambda w: ("latency", (latency := 80 * np.exp(w.noise(0.3))), 10 * latency),
    "a flag drops": lambda w: ("up", np.ones(len(w.t)), 0),
    "a probe reads garbage": lambda w: ("celsius", 21 + w.noise(0.2), 65535),
}
PASTS = {
    "clean": lambda w, healthy, broken: healthy,
    "a wild first reading": lambda w, healthy, broken: np.where(w.t == 0, 4e9, healthy),
    "a surge on the first day": lambda w, healthy, broken: np.where(w.at(0, 3, 90), 5 * healthy, healthy),
    "hours of garbage": lambda w, healthy, broken: np.where(w.at(1, 2, 420), 4e9, healthy),
    "the same every other day": lambda w, healthy, broken: np.where(
        (w.t - 30 * HOUR) % (53 * HOUR) < HOUR, broken, healthy
    ),
}


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("past", PASTS)
@pytest.mark.parametrize(("day", "step"), [(3, 60), (5, 300), (16, 120)])
def test_a_gross_failure_pages_within_15_minutes_and_to_its_end(failure, past, day, step):
    w = World(day + 1, step)
    name, healthy, broken = FAILURES[failure](w)
    before = np.where(w.after(day, 7), healthy, PASTS[past](w, healthy, broken))
    run = w.run(**{name: np.where(w.at(day, 19, 150), broken, before)})
    assert run.paging[w.at(day, 19.25, 135)].all()
    assert not run.paging[w.at(day, 18, 60) | w.after(day, 23)].any()


@pytest.mark.parametrize(
    "failure", ["traffic stops", "orders fall", "errors flood", "latency grows", "a probe reads garbage"]
)
@pytest.mark.parametrize("days", [1, 4, 20])
def test_an_outage_does_not_become_normal_by_lasting(failure, days):
    w = World(12 + days, 300)
    name, healthy, broken = FAILURES[failure](w)
    run = w.run(**{name: np.where(w.at(9, 10, days * 1440), broken, healthy)})
    [page] = run.pages()
    assert run.paging[w.at(9, 10.25, days * 1440 - 15)].all()
    assert page.end - page.start < days * DAY + 2 * HOUR
    assert not page.accepted


def test_a_person_can_accept_a_collapse():
    w, engine = World(12), engine_with()
    values = np.where(w.after(8), 5, 500) * (1 + w.noise(0.03))
    [page] = w.run(engine, rows=~w.after(9), requests=values).pages()
    engine.apply(Judge(page.id, "normal"))
    run = w.run(engine, rows=w.after(9), requests=values)
    assert not run.paging.any()
    assert not run.firing[120:].any()


def test_an_alert_says_whether_it_recovered_or_its_level_was_accepted():
    w = World(9)
    recovered, accepted = w.run(memory=40 + w.noise() + 30 * (w.at(3, 9) | w.after(7))).alerts(1)
    assert (recovered.accepted, accepted.accepted) == (False, True)
    assert "accepted as the new normal" in accepted.summary


def test_an_outage_on_the_first_day_pages():
    w = World(1)
    assert w.run(requests=np.where(w.at(0, 9), 0, 500 + w.noise(20))).pages()


@pytest.mark.parametrize("minute", [51, 55, 57])
@pytest.mark.parametrize("first", [1, 2])
def test_a_new_series_that_is_mostly_zero_does_not_collapse(minute, first):
    w = World(0.2, seed=minute)
    values = np.where(w.after(0, 1), w.random.poisson(0.1, len(w.t)), first)
    assert not w.run(rows=w.t >= 60 * minute, errors_per_minute=values).pages()


@pytest.mark.parametrize("minute", [0, 30, 57])
@pytest.mark.parametrize("starting", [0, 2])
def test_a_flag_that_drops_in_its_second_hour_pages(minute, starting):
    w = World(0.2)
    run = w.run(rows=w.t >= 60 * minute, up=1.0 * w.at(0, (minute + starting) / 60, 65 - starting))
    assert run.paging[80:].all()


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Kolkata", "Pacific/Auckland"])
def test_changing_the_time_zone_pages_nobody_and_forgets_nothing(zone):
    w, engine = World(32, 120), engine_with()
    office = (w.t % DAY >= 8 * HOUR) & (w.t % DAY < 18 * HOUR) & (w.t // DAY % 7 < 5)
    columns = {
        "logins": (20 + 300 * office + w.noise()) * ~w.at(17, 12),
        "reads": 10 + 200 * (w.t % DAY < HOUR) + w.noise(),
    }
    w.run(engine, rows=~w.after(16, 5), **columns)
    engine.configure(engine.registry.settings, ZoneInfo(zone), NOW)
    pages = w.run(engine, rows=w.after(16, 5) & ~w.after(27), **columns).pages()  # before any of them moves its clocks
    assert [(day_of(page), (page.start - MONDAY) % DAY // HOUR) for page in pages] == [(17, 12)]


def test_a_flood_of_errors_on_the_first_day_pages_until_it_ends():
    w = World(3)
    assert w.run(errors=w.random.poisson(np.where(w.after(0.6), 5000, 2))).paging[w.after(0.62)].all()


def test_an_hour_of_an_unsigned_underflow_blinds_nothing():
    w = World(12)
    values = np.where(w.at(8, 3, 60), 2.0**64, (w.daily() + w.noise()) * ~w.at(10, 12, 60))
    garbage, outage = w.run(x=values).pages()
    assert (garbage.blame[0].expected, day_of(outage)) == (pytest.approx(33, abs=6), 10)


def test_a_warning_that_was_called_normal_hides_no_other_series_outage():
    w, engine = World(10), engine_with()
    columns = {"x": np.where(w.after(9), np.nan, 50 + w.noise()), "y": (50 + w.noise()) * ~w.at(9, 2.05, 120)}
    [warning] = w.run(engine, rows=~w.after(9, 2), **columns).alerts(9)
    engine.apply(Judge(warning.id, "normal"))
    [page] = w.run(engine, rows=w.after(9, 2), **columns).pages()
    assert page.blame[0].series == "y"


def test_an_outage_that_was_called_real_ends_though_the_series_comes_back_higher():
    w, engine = World(12), engine_with()
    values = (100 + w.noise() + 40 * w.after(9, 1)) * ~w.at(9, 0, 60)
    [page] = w.run(engine, rows=~w.after(9, 0.5), x=values).pages()
    engine.apply(Judge(page.id, "real"))
    assert not w.run(engine, rows=w.after(9, 0.5), x=values).firing[9 * 60 :].any()


@pytest.mark.parametrize("step", [10, 60, 120])
@pytest.mark.parametrize("day", [3, 15])
def test_a_cpu_with_an_hourly_job_pages_when_it_is_pinned(day, step):
    w = World(day + 1, step)
    cpu = 8 + w.noise() + 45 * (w.t % HOUR < 300)
    run = w.run(cpu=np.where(w.at(day, 9.4, 120), 99 + w.noise(0.3), cpu))
    assert run.paging[w.at(day, 9.65, 105)].all()
    assert not run.paging[~w.at(day, 9.4, 180)].any()


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize(("minutes", "within"), [(4, 15), (15, 30)])
def test_a_failure_that_outlasts_the_series_bursts_pages(failure, minutes, within):
    """The bursts keep no hour, or they would be a daily job."""
    w = World(10)
    name, healthy, broken = FAILURES[failure](w)
    bursts = ((w.t - DAY) % (19 * HOUR) < 60 * minutes) & w.after(1) & ~w.after(9)
    run = w.run(**{name: np.where(bursts | w.at(9, 9, 120), broken, healthy)})
    assert run.paging[w.at(9, 9 + within / 60, 120 - within)].all()


@pytest.mark.parametrize(("name", "usual", "broken"), [("errors", 0.5, 200), ("queue_depth", 3, 800)])
def test_a_series_that_began_in_an_outage_does_not_page_for_its_end(name, usual, broken):
    w = World(2)
    assert not w.run(**{name: w.random.poisson(np.where(w.after(0, 3), usual, broken))}).pages()


@pytest.mark.parametrize("day", [1, 2, 5, 9])
def test_a_very_noisy_series_pages_at_zero_from_its_second_day(day):
    w = World(day + 1)
    run = w.run(bytes_out=np.where(w.at(day, 14, 60), 0, 1e6 * np.exp(w.noise(1.2))))
    assert run.paging[w.at(day, 14.25, 45)].all()
    assert not run.paging[~w.at(day, 14, 120)].any()


@pytest.mark.parametrize("full", [1, 100])
@pytest.mark.parametrize("past", PASTS)
@pytest.mark.parametrize(("day", "step"), [(2, 60), (5, 300), (16, 120)])
def test_a_share_pages_when_it_is_pinned_however_wide_its_range(full, past, day, step):
    w = World(day + 1, step)
    heap, pinned = full * (0.2 + 0.5 * (w.t / 2900 % 1) + w.noise(0.005)), full * (0.98 + w.noise(0.003))
    before = np.where(w.after(day, 7), heap, PASTS[past](w, heap, pinned))
    run = w.run(heap=np.where(w.at(day, 19, 150), pinned, before))
    assert run.paging[w.at(day, 19.25, 135)].all()
    assert not run.paging[w.at(day, 18, 60) | w.after(day, 23)].any()


@pytest.mark.parametrize("hour", range(0, 24, 5))
def test_a_heap_that_only_climbs_between_collections_pages_when_it_is_pinned(hour):
    w = World(9)
    run = w.run(heap=np.where(w.at(8, hour, 60), 98 + w.noise(0.3), 20 + 55 * (w.t / 2900 % 1)))
    assert run.paging[w.at(8, hour + 0.25, 45)].all()


def test_a_pinned_share_stays_a_page_and_says_where_it_should_be():
    w = World(12)
    run = w.run(heap=np.where(w.at(9, 9, 36 * 60), 98, 20 + 55 * (w.t / 2900 % 1)) + w.noise(0.3))
    [page] = run.pages()
    assert run.paging[w.at(9, 9.25, 35 * 60)].all()
    assert page.blame[0].high < page.blame[0].observed


@pytest.mark.parametrize("step", [15, 60, 300])
def test_a_busy_loop_pages_though_it_jitters_about_one_core(step):
    w = World(10, step)
    cores = np.where(w.at(9, 9, 180), 1, 0.2 + 0.5 * (w.t / 2900 % 1) + w.noise(0.005))
    assert w.run(process_cpu_seconds_total=np.cumsum(cores * step) + w.noise(0.02)).paging[w.at(9, 9.4, 150)].all()


@pytest.mark.parametrize("name", ["cpu_idle", "humidity_percent", "sessions"])
def test_only_a_share_in_use_can_be_pinned(name):
    w = World(7)
    assert not w.run(**{name: np.where(w.after(5), 97, w.daily(55, 18)) + w.noise()}).pages()


def test_a_weekly_job_may_pin_a_share():
    w = World(24)
    job = w.at(3, 2, 100) | w.at(10, 2, 100) | w.at(17, 2, 100)
    assert [day_of(page) for page in w.run(cpu=np.where(job, 98, w.daily(45, 25)) + w.noise(0.5)).pages()] == [3]


@pytest.mark.parametrize("seed", range(3))
def test_bursts_of_the_usual_length_and_height_do_not_page(seed):
    w = World(20, seed=seed)
    bursts = np.any([w.at(day, 0, 15) for day in w.random.uniform(1, 20, 60)], axis=0)
    bursts &= np.convolve(bursts, np.ones(40))[: len(w.t)] <= 15  # two in a row would be a longer one
    assert not w.run(x=1400 * bursts + 80 * np.exp(w.noise(0.2))).pages(12)


@pytest.mark.parametrize("hour", range(0, 24, 3))
def test_traffic_that_halves_is_never_accepted_unseen(hour):
    w = World(19, 120)
    load = 250 + 750 * np.exp(-(((w.t % DAY / HOUR - 14) / 4.5) ** 2))
    run = w.run(requests=load * (1 + w.noise(0.04)) * np.where(w.after(17, hour), 0.5, 1))
    assert run.firing[w.at(17, hour, 200)].any()


@pytest.mark.parametrize("seed", range(3))
def test_memory_that_falls_at_irregular_restarts_pages_only_when_it_is_gone(seed):
    w = World(30, 120, seed)
    starts = np.cumsum([0, *w.random.uniform(13 * HOUR, 30 * HOUR, 60)])
    age = w.t - starts[starts.searchsorted(w.t, "right") - 1]
    run = w.run(rss=1e9 * (0.7 + 0.3 * age / DAY) * (1 + w.noise(0.003)) * ~w.at(29, 9, 60))
    assert [day_of(page) for page in run.pages(8)] == [29]


def test_a_count_of_one_and_a_share_that_is_often_full_are_not_pinned():
    w = World(9)
    assert not w.run(busy=w.at(8, 9, 30) | (w.t % 600 == 0)).pages()
    assert not w.run(cpu=np.minimum(w.daily(70, 35) + w.noise(), 100)).pages()


@pytest.mark.parametrize("day", [5, 6])
def test_a_series_that_varies_little_pages_at_half_on_its_first_weekend(day):
    w = World(7)
    run = w.run(bar=4 + 0.3 * w.wander() + w.noise(0.03) - 2 * w.at(day, 9, 60))
    assert run.paging[w.at(day, 9.25, 45)].all()
    assert not run.paging[~w.at(day, 9, 120)].any()


def test_an_outage_does_not_undo_a_level_that_was_just_accepted():
    w = World(12)
    run = w.run(rpm=np.where(w.at(10, 9, 120), 0, 3000 + 1200 * w.after(9, 9) + w.noise(40)))
    assert run.paging[w.at(10, 9.25, 105)].all()
    assert not run.firing[w.after(10, 12)].any()


def test_trouble_that_is_over_when_its_page_is_due_wakes_nobody():
    w = World(10, 300)
    run = w.run(x=np.select([w.at(9, 9, 10), w.at(9, 9, 15)], [43, 60], 30 + w.noise(3)))
    assert run.alerts(9)
    assert not run.pages()
