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


@pytest.mark.parametrize("step", [60, 300])
def test_one_burst_does_not_make_a_young_counter_page_for_good(step):
    w = World(12, step)
    run = w.run(rx_errors=1.0 * w.after(1) + w.after(3) + 40 * w.after(5, 9) + w.after(9))
    assert is_counter(run)
    assert not run.paging[w.after(5, 11)].any()


@pytest.mark.parametrize("name", ["heap", "jvm_heap_bytes", "process.rss"])
def test_memory_that_only_climbs_between_collections_is_a_gauge(name):
    w = World(2)
    assert not is_counter(w.run(**{name: np.round(1e6 * (0.3 + w.t / 2900 % 1))}))


def test_a_sum_over_workers_that_restart_stays_a_counter():
    w = World(12, 300)
    since = np.array([0, 3, 6, 9]) * 86_400
    run = w.run(requests=3 * (w.t - since[since.searchsorted(w.t, "right") - 1]) + w.t // 10)
    assert is_counter(run)


def test_a_gauge_of_failures_that_has_only_risen_alerts_when_it_leaps():
    w = World(10)
    assert w.run(failed_units=1.0 * w.after(1) + w.after(2) + 40 * w.after(9, 9)).firing[w.at(9, 9, 5)].all()
