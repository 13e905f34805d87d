"""Each model can change a verdict."""

import numpy as np
import pytest

from sentinel.engine import views
from tests.support.world import DAY, HOUR, MONDAY, World, day_of, engine_with


@pytest.mark.parametrize("step", [10, 60, 3600])
def test_the_first_verdict_comes_within_100_samples(step):
    w = World(100 * step / DAY, step)
    run = w.run(cpu=40 + w.noise() + 30 * (np.arange(len(w.t)) == 99))
    assert np.isnan(run.score[:40]).all()
    assert np.flatnonzero(run.firing).tolist() == [99]


def test_an_alert_opens_names_the_series_and_closes():
    w = World(4)
    run = w.run(cpu=40 + w.noise() + 40 * w.at(3, 10), memory=60 + w.noise())
    [alert] = run.alerts(1)
    assert [event.change for event in run.events if event.change != "updated"] == ["opened", "escalated", "closed"]
    assert alert.start == MONDAY + 3 * DAY + 10 * HOUR
    assert 30 * 60 <= alert.end - alert.start <= 60 * 60
    [blamed] = alert.blame
    assert blamed.series == "cpu"
    assert blamed.observed == pytest.approx(80, abs=4)
    assert 34 < blamed.low < blamed.expected < blamed.high < 46


@pytest.mark.parametrize(("offset", "below_zero"), [(0, False), (-0.5, True)])
def test_the_expected_range_goes_below_zero_only_if_the_series_does(offset, below_zero):
    w = World(3)
    [alert] = w.run(errors=w.random.poisson(1, len(w.t)) + offset + 90 * w.at(2, 10)).alerts(2)
    assert (alert.blame[0].low < 0) == below_zero


def test_an_intermittent_fault_does_not_flap():
    w = World(4)
    bursts = w.at(3, 10, 180) & (w.t // 60 % 12 < 2)
    run = w.run(latency=40 + w.noise() + 200 * bursts)
    assert 1 <= len(run.alerts(1)) <= 3


def test_growth_is_expected():
    w = World(10)
    run = w.run(rows_in_table=1000 + w.t / HOUR + w.noise())
    assert not run.alerts(1)
    series = run.engine.registry.series[0]
    assert series["expected"] == pytest.approx(1000 + w.t[-1] / HOUR, abs=1)


def test_a_value_is_judged_by_its_time_of_day():
    w = World(10)
    run = w.run(cpu=np.where(w.at(9, 1), 60, w.daily()) + w.noise())
    assert [day_of(alert) for alert in run.alerts(2)] == [9]


def test_a_value_is_judged_by_its_day_of_the_week():
    w = World(28, 300)
    quiet = (w.t // DAY % 7 >= 5) | w.at(24, 12, 120)
    run = w.run(visitors=np.where(quiet, 0.3, 1) * w.daily() + w.noise(0.5))
    assert [day_of(alert) for alert in run.pages()] == [24]


@pytest.mark.parametrize(("zone", "follows"), [("Europe/Paris", True), ("UTC", False)])
def test_a_daily_job_follows_the_zone_through_daylight_saving(zone, follows):
    w = World(28.5)
    local = w.t + np.where(w.after(27, 1), 2, 1) * HOUR  # Paris moved its clocks on 31 March
    job = (local % DAY >= 8 * HOUR) & (local % DAY < 10 * HOUR)
    run = w.run(engine_with(zone), rows=~w.after(28, 6.5), reads=20 + 60 * job + w.noise())
    assert (run.engine.registry.series["expected"][0] > 65) == follows
    assert not run.pages(20)  # an hour early or late is no outage


@pytest.mark.parametrize("others", [0, 60])
def test_a_series_is_judged_by_its_partner(others):
    w = World(12)
    load, stuck = w.wander(), np.interp(w.t / HOUR - 11 * 24, [8, 9, 11, 12], [0, 1, 1, 0])
    load *= 1 - stuck
    unrelated = {f"other{n}": 50 * w.wander() + w.noise() for n in range(others)}
    cpu = 10 + 80 * (load + 0.85 * stuck) + w.noise()
    run = w.run(traffic=1000 * (load + 0.15 * stuck) + w.noise(10), **unrelated, cpu=cpu)
    [alert] = run.pages(11)
    assert alert.blame[0].series in ("cpu", "traffic")
    assert not alert.blame[0].low <= alert.blame[0].observed <= alert.blame[0].high
    assert not w.run(cpu=cpu).alerts(11)


def three_modes(w):
    """Idle, busy or batch, for one to three hours at a time, by no clock."""
    ends = np.cumsum(w.random.uniform(1, 3, 1000) * HOUR)
    mode = w.random.integers(0, 3, 1000)[np.searchsorted(ends, w.t)]
    return np.array([10.0, 80, 10])[mode], np.array([10.0, 10, 80])[mode]


@pytest.mark.parametrize("state", [(45, 10), (80, 80)])
@pytest.mark.parametrize("seed", range(3))
def test_a_state_far_from_every_mode_is_flagged(state, seed):
    w = World(12, seed=seed)
    cpu, disk = three_modes(w)
    odd = w.at(11, 12, 60)
    run = w.run(cpu=np.where(odd, state[0], cpu) + w.noise(), disk=np.where(odd, state[1], disk) + w.noise())
    assert [day_of(alert) for alert in run.alerts(4)] == [11]
    centres = views.view_series(run.engine.registry, np.arange(2)).centres.T
    for mode in ((10, 10), (80, 10), (10, 80)):
        assert np.nanmin(np.abs(centres - mode).max(axis=1)) < 2


def test_trouble_that_keeps_no_hours_pages_however_often_it_comes():
    w = World(30)
    job = np.any([w.at(day, w.random.uniform(0, 22), 45) for day in range(5, 30, 2)], axis=0)
    run = w.run(**{f"m{n}": 20 + 500 * job + w.noise() for n in range(6)})
    assert [day_of(alert) for alert in run.pages()] == list(range(5, 30, 2))


def test_many_small_deviations_add_up():
    w = World(6)
    columns = {f"m{n}": 50 + w.noise() + 4 * w.at(5, 12, 1) for n in range(40)}
    assert [day_of(alert) for alert in w.run(**columns).alerts(1)] == [5]
    assert sum(bool(w.run(alone=column).alerts(5)) for column in columns.values()) < 10


@pytest.mark.parametrize("draw", ["lognormal", "exponential", "poisson"])
def test_heavy_tails_and_rare_counts_do_not_page(draw):
    w = World(30)
    arguments = {"lognormal": (3, 1), "exponential": (5,), "poisson": (0.02,)}[draw]
    run = w.run(errors=getattr(w.random, draw)(*arguments, len(w.t)))
    assert len(run.alerts(2)) <= 4
    assert not run.pages()


@pytest.mark.parametrize("position", [0, 5, 40, 100, 3000])
def test_a_wild_reading_does_not_blind_it(position):
    w = World(6)
    values = 40 + w.noise() + 30 * w.at(5, 12)
    values[position] = 4e9
    run = w.run(temperature=values)
    assert [day_of(alert) for alert in run.alerts(3)] == [5]


@pytest.mark.parametrize("size", [15, 60, -40])
def test_the_same_outage_pages_every_time(size):
    w = World(16)
    days = [7, 9, 11, 13, 15]
    run = w.run(cpu=40 + w.noise() + size * np.any([w.at(day, 1.5 * day, 40) for day in days], axis=0))
    assert [day_of(alert) for alert in run.pages()] == days


def test_an_outage_holds_and_a_new_level_is_accepted():
    w = World(8)
    run = w.run(memory=40 + w.noise() + 30 * w.after(4) + 30 * w.at(7, 12))
    shift, spike = run.alerts(1)
    assert 5 * HOUR < shift.end - shift.start < 9 * HOUR
    assert day_of(spike) == 7


@pytest.mark.parametrize("day", [3, 8, 16, 23])
def test_an_outage_fires_to_its_end_in_any_week(day):
    w = World(day + 1, 120)
    outage = w.at(day, 9, 330)
    assert w.run(requests=np.where(outage, 0, w.daily(50, 10) + w.noise())).firing[outage].all()


@pytest.mark.parametrize("hours", [9, 40])
@pytest.mark.parametrize("swing", [0, 10])
def test_the_recovery_from_long_trouble_is_no_new_alert(hours, swing):
    w = World(16)
    run = w.run(latency=w.daily(50, swing) + w.noise() + 60 * (w.at(8, 9, 60 * hours) | w.at(14, 15)))
    assert [day_of(alert) for alert in run.alerts(2)] == [8, 14]


def test_a_relation_that_changes_for_good_is_accepted():
    w = World(20)
    load = w.wander()
    run = w.run(traffic=1000 * load + w.noise(10), cpu=10 + 60 * load + 25 * w.after(10) + w.noise())
    assert [day_of(alert) for alert in run.pages()] == [10]
    assert run.firing[w.after(10)].sum() < 9 * 60


def test_a_job_of_two_minutes_alerts_at_first_and_is_then_learned():
    w = World(14)
    job = (w.t % DAY >= 3 * HOUR + 1200) & (w.t % DAY < 3 * HOUR + 1320) & w.after(4)
    run = w.run(**{f"m{n}": 50 + w.noise() + 5 * job for n in range(12)})
    assert day_of(run.alerts(1)[0]) == 4
    assert not run.alerts(8)


def test_a_lone_series_between_its_two_modes_is_flagged():
    w = World(12)
    run = w.run(cpu=np.where(w.at(11, 9, 90), 50, np.where(w.wander() > 0.5, 90, 10)) + w.noise())
    assert run.firing[w.at(11, 9.5, 60)].all()
    assert not run.firing[w.after(8) & ~w.at(11, 9, 180)].any()


def test_a_job_of_two_minutes_is_learned_at_its_hour_only():
    w = World(14)
    job = (w.t % DAY >= 3 * HOUR + 1200) & (w.t % DAY < 3 * HOUR + 1320) & w.after(4)
    run = w.run(**{f"m{n}": 50 + w.noise() + 5 * (job | w.at(13, 15, 2)) for n in range(12)})
    assert [day_of(alert) for alert in run.alerts(8)] == [13]


@pytest.mark.parametrize("step", [60, 120, 300])
@pytest.mark.parametrize("seed", range(6))
def test_a_days_load_at_night_is_caught_whatever_the_first_day_missed(seed, step):
    w = World(13, step, seed)
    run = w.run(cpu=np.where(w.at(12, 2, 60), 58, w.daily(45, 23)) + w.noise(1.7))
    assert run.firing[w.at(12, 2, 60)].any()


@pytest.mark.parametrize("struck", [1, 3, 10])
def test_a_large_brief_job_is_quiet_at_its_minutes_and_flagged_at_others(struck):
    w = World(14)
    job = (w.t % DAY >= 3 * HOUR + 600) & (w.t % DAY < 3 * HOUR + 720) & w.after(4)
    stray = w.at(12, 3.75, 2)  # in the job's own hour
    run = w.run(**{f"m{n}": 50 + w.noise() + 30 * (n < struck) * (job | stray) for n in range(20)})
    assert [alert.start for alert in run.alerts(7)] == [MONDAY + w.t[stray][0]]


@pytest.mark.parametrize("minutes", [1, 40])
@pytest.mark.parametrize("hour", [9, 11])
def test_weaker_trouble_soon_after_an_incident_alerts_too(minutes, hour):
    w = World(9)
    values = 20 + w.noise() + 9 * w.at(8, 12, minutes)
    assert len(w.run(x=values).alerts(8)) == 1
    assert len(w.run(x=values + 12 * w.at(8, hour, 1)).alerts(8)) == 2


def test_an_incident_does_not_dull_a_series_for_good():
    w = World(50, 120)
    run = w.run(x=50 + w.noise() + 40 * (w.at(8, 9, 2) | w.at(10, 15, 2)) + 10 * w.at(49, 3, 2))
    assert [day_of(alert) for alert in run.alerts(1)] == [8, 10, 49]


def test_a_flat_series_alerts_on_its_first_move_and_recovers():
    w = World(4)
    run = w.run(queue=3.0 * (w.at(2, 1, 10) | w.at(3, 7, 10)))
    assert [day_of(alert) for alert in run.alerts()] == [2, 3]
    assert all(alert.end - alert.start < HOUR for alert in run.alerts())


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e12), (-1, 0)])
def test_units_do_not_matter(scale, offset):
    w = World(5)
    values = w.daily() + w.noise() + 30 * w.at(4, 3)
    assert w.run(x=values * scale + offset).score[100:] == pytest.approx(w.run(x=values).score[100:], abs=0.15)


def test_a_smaller_epsilon_flags_less():
    w = World(20)
    values = w.random.standard_t(4, len(w.t))
    flagged = [(w.run(engine_with(epsilon=10.0**-power), x=values).score > 1).sum() for power in (1, 2, 3, 9)]
    assert flagged[0] > flagged[1] > flagged[2] > flagged[3]


def test_a_wide_entity_sees_one_wild_series_or_a_small_shift_in_most_but_not_in_a_few():
    w = World(6, 120)
    shifts = [20 * (n == 7) * w.at(3, 15) + 4 * (n < 20) * w.at(4, 12, 2) + 4 * w.at(5, 18, 2) for n in range(400)]
    run = w.run(**{f"m{n}": 50 + w.noise() + shift for n, shift in enumerate(shifts)})
    assert [day_of(alert) for alert in run.alerts(2)] == [3, 5]
