"""Trouble that is never sudden, and the words that an alert has for it."""

import numpy as np
import pytest

from sentinel.engine import views
from tests.support.world import DAY, HOUR, MONDAY, World, day_of


@pytest.mark.parametrize("step", [60, 300])
def test_a_drift_over_days(step):
    w = World(20, step)
    alert, *_ = w.run(room=18 + 0.6 * np.maximum(w.t / DAY - 14, 0) + 0.4 * w.wander() + w.noise(0.1)).alerts(3)
    assert 14 <= day_of(alert) < 18
    assert (alert.blame[0].finding, alert.blame[0].is_rate) == ("drift", False)
    assert "drifts by +" in alert.summary


def test_a_drift_that_is_small_beside_the_days_swing():
    w = World(22)
    alert, *_ = w.run(room=w.daily(21, 1) + 0.63 * np.maximum(w.t / DAY - 16, 0) + w.noise(0.1)).alerts(3)
    assert 16 <= day_of(alert) < 21


def test_a_leak_within_hours():
    w = World(10, 120)
    alert, *_ = w.run(memory=40 + np.maximum(w.t / HOUR - 9 * 24, 0) + w.noise()).alerts(1)
    assert 0 < alert.start - MONDAY - 9 * DAY < 12 * HOUR


def test_a_frozen_sensor_but_not_one_that_seldom_moves():
    w = World(6)
    [alert] = w.run(inlet=np.where(w.at(5, 3, 240), 23, np.round(23 + w.noise(0.3), 1))).alerts(1)
    assert alert.summary.startswith("inlet has been stuck at 23 for 4 h")
    assert (alert.severity, alert.accepted) == ("warning", False)
    assert not w.run(setpoint=np.round(21 + w.wander() * 1.2)).alerts(2)


def test_a_series_that_stops_while_its_entity_goes_on():
    w = World(6)
    [alert] = w.run(cpu=40 + w.noise(), orders=np.where(w.at(5, 3, 240), np.nan, 40 + w.noise())).alerts(1)
    assert alert.summary.startswith("orders has not reported for")
    assert 7 * HOUR <= alert.end - MONDAY - 5 * DAY < 7.5 * HOUR


def test_an_entity_s_own_gap_stops_no_series():
    w = World(6)
    assert not w.run(rows=~w.at(4, 3, 600), cpu=40 + w.noise(), orders=40 + w.noise()).alerts(1)


def test_brief_dips_are_caught_every_time():
    w, days = World(20, 120), range(4, 20, 2)
    dips = np.any([w.at(day, 8 + day * 7 % 12, 10) for day in days], axis=0)
    assert [day_of(alert) for alert in w.run(visitors=w.daily() * (1 - dips / 3) + w.noise(0.4)).alerts(2)] == [*days]


def test_a_smooth_series_with_little_noise_is_quiet():
    w = World(28)
    assert not w.run(visitors=np.where(w.t // DAY % 7 >= 5, 0.4, 1) * w.daily() + w.noise(0.5)).alerts(15)


@pytest.mark.parametrize("width", [3, 15, 300])
@pytest.mark.parametrize(("responding", "ramp"), [(1, 1), (0.3, 1800)])
def test_a_host_that_is_busy_eight_hours_a_day_has_two_modes(width, responding, ramp):
    w = World(7, 300)
    busy = np.clip(np.minimum(w.t % DAY - 9 * HOUR, 17 * HOUR - w.t % DAY) / ramp + 0.5, 0, 1)
    columns = {f"m{n}": 10 + 50 * busy * (n < responding * width) + w.noise(2) for n in range(width)}
    [sizes] = views.view_entities(w.run(**columns).engine.registry, np.arange(1)).mode_sizes
    assert np.sort(sizes[sizes > 0]) / np.nansum(sizes) == pytest.approx([1 / 3, 2 / 3], abs=0.03)


def test_a_gauge_that_grows_by_chance_steps_is_quiet():
    w = World(20)
    assert len(w.run(disk_used=1e9 + np.cumsum(w.random.poisson(600, len(w.t)))).alerts(5)) <= 1


def test_a_series_whose_history_was_sent_first_is_not_absent():
    w = World(2)
    run = w.run(w.run(first=50 + w.noise()).engine, second=50 + w.noise())
    assert not run.alerts()
