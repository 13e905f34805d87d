"""Whether a series is taken for a counter, and that a wrong guess hides no failure."""

import numpy as np
import pytest

from sentinel.detector import counter
from tests.support.world import DAY, World, day_of


def is_counter(run):
    return bool(counter.as_guess(run.engine.registry.series["kind"][0]))


@pytest.mark.parametrize("name", ["InErrors", "errors_total", "rx_dropped"])
def test_a_rare_counter_is_quiet_and_its_flood_pages(name):
    w = World(20)
    steps = w.random.poisson(np.where(w.at(18, 9, 60), 300, 60 / DAY))
    [alert] = w.run(**{name: np.cumsum(steps)}).alerts()
    assert (day_of(alert), alert.severity, alert.blame[0].is_rate) == (18, "critical", True)


@pytest.mark.parametrize("name", ["subscribers", "pg_stat_activity_count", "subscribers_total"])
@pytest.mark.parametrize("seconds_a_step", [20, 1200])
def test_a_gauge_that_only_grows_pages_when_it_empties(name, seconds_a_step):
    w = World(6)
    run = w.run(**{name: np.round(1000 + w.t / seconds_a_step) * ~w.at(5, 9, 240)})
    assert run.paging[w.at(5, 10.5, 150)].all()
    assert not run.paging[~w.after(5, 9)].any()


@pytest.mark.parametrize("name", ["temperature", "room", "net.bytes_sent_rate", "cpu.time_user_mean"])
def test_what_rises_for_hours_in_fractions_is_no_counter(name):
    w = World(0.5)
    assert not is_counter(w.run(**{name: 18.3 + w.t / 1001}))


def test_a_counter_whose_name_says_nothing_is_known_by_its_behaviour():
    w = World(4)
    total = np.cumsum(w.random.poisson(500, len(w.t)))
    run = w.run(hits=np.where(w.after(3), total - total[~w.after(3)][-1], total))
    assert is_counter(run)
    assert not run.alerts(0.2)


@pytest.mark.parametrize("noisy", [False, True])
def test_a_gauge_of_errors_pages_though_its_name_is_a_counter_s(noisy):
    w = World(4)
    flood = w.random.poisson(200, len(w.t)) if noisy else 200
    assert w.run(errors=np.where(w.at(3, 9, 120), flood, 0)).paging[w.at(3, 9.25, 105)].all()


@pytest.mark.parametrize("name", ["http_requests_total", "net.bytes_recv", "hits"])
@pytest.mark.parametrize("minutes", [1, 10])
def test_restarts_in_quick_succession_page_nobody(name, minutes):
    w = World(5)
    total, at = np.cumsum(w.random.poisson(600, len(w.t))), 3 * 1440
    total[at:] -= total[at] - 500
    total[at + minutes :] -= total[at + minutes] - 100
    run = w.run(**{name: total})
    assert is_counter(run)
    assert not run.pages()


def test_a_counter_that_often_idles_is_known_before_its_reboot():
    w = World(5)
    total = 1e8 + np.cumsum(4096 * w.random.poisson(5, len(w.t)) * (w.random.random(len(w.t)) < 0.5))
    assert not w.run(swapped=np.where(w.after(4), total - total[4 * 1440], total)).pages()


def test_errors_that_rise_in_two_steps_and_hold_page():
    w = World(4)
    assert w.run(errors=100 * w.at(3, 9, 1) + 500 * w.after(3, 9.01)).pages()


@pytest.mark.parametrize("earlier", [0, 2, 7])
@pytest.mark.parametrize("later", [0, 3])
def test_a_gauge_of_failures_that_has_only_risen_pages_when_it_leaps(earlier, later):
    w = World(10)
    crept = sum(w.after(1 + day) for day in range(earlier)) + sum(w.after(9, 10 + hour) for hour in range(later))
    run = w.run(failed_units=crept + 40 * w.after(9, 9))
    assert run.paging[w.after(9, 9.25)].all()
    assert not run.firing[~w.after(9, 9)].any()


@pytest.mark.parametrize("earlier", [2, 7])
@pytest.mark.parametrize("minutes_a_step", [1, 3])
def test_the_flood_of_a_young_counter_pages_until_it_ends(earlier, minutes_a_step):
    w = World(10)
    flood = w.at(9, 9, 120) & (w.t % (60 * minutes_a_step) == 0)
    run = w.run(rx_errors=sum(w.after(1 + day) for day in range(earlier)) + np.cumsum(300 * flood))
    assert is_counter(run)
    assert run.pages()
    assert not run.firing[w.after(9, 13)].any()


@pytest.mark.parametrize("minutes", [20, 170, 1300])
@pytest.mark.parametrize("floor", [0.15, 0.3, 0.45, 0.7])
@pytest.mark.parametrize("digits", [0, 3])
def test_a_sawtooth_above_a_floor_is_a_gauge(minutes, floor, digits):
    w = World(10)
    run = w.run(heap=np.round(1e6 * (floor + (1 - floor) * (w.t / 60 / minutes % 1)), digits))
    assert not is_counter(run)
    collapses_by_the_day = minutes > 1000 and floor < 0.35  # as traffic does in an outage
    assert bool(run.pages(4)) == collapses_by_the_day


def test_a_count_that_begins_again_each_hour_is_a_counter():
    w = World(3)
    assert is_counter(w.run(orders=np.cumsum(w.random.poisson(50, (72, 60)), axis=1).ravel()))
