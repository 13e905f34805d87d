"""Forecasts of made-up series, against what those series then do."""

from itertools import product

import numpy as np
import pytest

from sentinel.engine import capacity
from sentinel.engine.outlooks import Learned
from sentinel.engine.snapshot import take_snapshot
from tests.support.world import DAY, HOUR, MINUTE, MONDAY, World, engine_with


def weekdays(world):
    return world.t // DAY % 7 < 5


# Each gives a series, and the curve about which it scatters.
KINDS = {
    "noise": lambda w: (50 + w.noise(3), 50 + 0 * w.t),
    "daily": lambda w: (w.daily() + w.noise(2), w.daily()),
    "weekly": lambda w: ((c := w.daily() * np.where(weekdays(w), 1, 0.6)) + w.noise(2), c),
    "trend": lambda w: ((c := 100 + 3 * w.t / DAY) + w.noise(2), c),
    "falling trend": lambda w: ((c := 10 - 3 * w.t / DAY) + w.noise(2), c),
    "trend and day": lambda w: ((c := w.daily() + 2 * w.t / DAY) + w.noise(2), c),
    "trend and week": lambda w: ((c := w.daily() + 20 * weekdays(w) + 2 * w.t / DAY) + w.noise(2), c),
    "new leak": lambda w: ((c := 100 + np.maximum(w.t - 25 * DAY, 0) / HOUR) + w.noise(2), c),
    "new level": lambda w: ((c := w.daily() + 60 * w.after(26, 15)) + w.noise(2), c),
    "past outage": lambda w: ((w.daily() + w.noise(2)) * ~w.at(25, 9, minutes=600), w.daily()),
    "counts": lambda w: (w.random.poisson(c := w.daily(6, 5)).astype(float), c),
    "large and steady": lambda w: (1e12 + w.daily() + w.noise(2), 1e12 + w.daily()),
}


def learned_until(day, world, values, name="load", **settings):
    engine = world.run(engine_with(**settings), world.t < day * DAY, **{name: values}).engine
    return Learned.copy_of(engine, engine.registry.find("host", name))


def look(learned, world, rows):
    return learned.at(MONDAY + world.t[rows])


def covered(outlook, actual):
    return np.mean((outlook.low <= actual) & (actual <= outlook.high))


@pytest.mark.parametrize("step", [MINUTE, 5 * MINUTE, HOUR])
@pytest.mark.parametrize("kind", KINDS)
def test_a_week_ahead_is_near_the_curve_and_the_band_holds_most_samples_without_being_idle(kind, step):
    world = World(days=36, step=step, seed=1)
    values, curve = KINDS[kind](world)
    coming = world.after(28, 9) & ~world.after(35, 9)
    outlook = look(learned_until(28 + 9 / 24, world, values), world, coming)
    scatter, moved = np.std((values - curve)[coming]), abs(curve[coming][-1] - curve[coming][0])
    assert np.abs(outlook.expected - curve[coming]).mean() < 0.7 * scatter + 0.05 * moved
    assert covered(outlook, values[coming]) > 0.84
    assert np.mean(outlook.high - outlook.low) < 5.5 * scatter + 0.2 * moved


def test_a_constant_stays_exactly_so():
    world = World(days=10)
    outlook = look(learned_until(3, world, 0 * world.t + 21.31), world, world.after(3))
    assert np.allclose(outlook, 21.31, rtol=1e-9)


def test_a_counter_is_forecast_as_its_rate():
    world = World(days=16)
    learned = learned_until(15, world, np.cumsum(world.random.poisson(60 * world.daily())), "requests_total")
    assert learned.is_rate
    assert np.abs(look(learned, world, world.after(15)).expected - world.daily()[world.after(15)]).max() < 1.5


def test_no_band_goes_below_zero_or_past_a_full_disk():
    world = World(days=30)
    rare = world.random.poisson(0.2, len(world.t))
    outlook = look(learned_until(15, world, rare, "errors"), world, world.after(15))
    assert outlook.low.min() == 0 and covered(outlook, rare[world.after(15)]) > 0.8
    draining, filling = 100 - 5 * world.t / DAY + world.noise(0.2), 5 * world.t / DAY + world.noise(0.2)
    assert look(learned_until(15, world, draining), world, world.after(23)).expected.max() == 0
    assert look(learned_until(15, world, filling, "disk_used_percent"), world, world.after(15)).high.max() == 100


@pytest.mark.parametrize(
    ("kind", "days"), [("noise", 0.1), ("trend", 0.1), *product(["noise", "daily", "trend"], [0.5, 1.2, 3, 8])]
)
def test_a_young_series_is_forecast_for_half_its_age(kind, days):
    world = World(days=1.5 * days, seed=2)
    values, _ = KINDS[kind](world)
    share = covered(look(learned_until(days, world, values), world, world.after(days)), values[world.after(days)])
    assert share > 0.8


def test_the_band_of_a_series_that_wanders_starts_at_the_present_and_widens():
    shares = []
    for seed in range(40):
        world = World(days=21, step=5 * MINUTE, seed=seed)
        values = 1000 + np.cumsum(world.noise())
        outlook = look(learned_until(14, world, values), world, world.after(14))
        assert outlook.high[-1] - outlook.low[-1] > 2 * (outlook.high[0] - outlook.low[0])
        shares.append(
            [covered(outlook, values[world.after(14)]), outlook.low[6] < values[14 * 288 + 6] < outlook.high[6]]
        )
    assert (np.mean(shares, axis=0) > 0.75).all()


@pytest.mark.parametrize("period", [DAY, 7 * DAY])
def test_what_is_cleaned_up_regularly_is_not_taken_to_grow(period):
    world = World(days=35, step=5 * MINUTE)
    values = 30 + 40 * (world.t % period) / period + world.noise(0.2)
    outlook = look(learned_until(27.99, world, values), world, world.after(28))
    assert np.abs(outlook.expected - values[world.after(28)]).mean() < 5


def test_it_follows_the_wall_clock_into_summer_time_and_allows_for_a_holiday():
    world = World(days=29, step=5 * MINUTE)  # Paris changes on its day 27, and day 28 is Easter Monday
    local = world.t + HOUR + HOUR * world.after(27, 1)
    quiet = 50 - 25 * np.cos(2 * np.pi * local / DAY)
    values = quiet * np.where(local // DAY % 7 < 5, 2, 1) + world.noise(0.5)
    monday = world.after(28, 3) & ~world.after(28, 20)
    working, holiday = (
        look(learned_until(25, world, values, zone="Europe/Paris", holidays=days), world, monday)
        for days in ((), ("2024-04-01",))
    )
    assert np.abs(working.expected - 2 * quiet[monday]).max() < 4
    assert (covered(working, quiet[monday]), covered(holiday, quiet[monday])) == (0, 1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(60))
def test_any_history_gives_finite_numbers_in_order(seed):
    random = np.random.default_rng(seed)
    step = random.choice([10, MINUTE, HOUR, 7 * HOUR, DAY, 7 * DAY, 30 * DAY])
    world = World(
        days=step * random.integers(400, 3000) / DAY if step <= HOUR else 70 * step / DAY, step=step, seed=seed
    )
    shapes = world.noise(), np.cumsum(world.noise()), world.t, world.random.random(len(world.t)) < 0.01, world.daily()
    values = shapes[seed % len(shapes)] * 10.0 ** random.integers(-20, 25)
    values[random.integers(len(values))] = random.choice([0, 4294967295, -1e30])
    gap = random.integers(55, len(values))
    values[gap : gap + random.integers(len(values))] = np.nan
    values[-1] = values[0]
    learned = learned_until(np.inf, world, values)
    forecast = learned.forecast(random.choice([MINUTE, DAY, 90 * DAY]), None)
    columns = np.array([forecast.low, forecast.expected, forecast.high])
    assert columns.size and np.isfinite(columns).all() and (np.diff(columns, axis=0) >= 0).all()


def test_looking_ahead_changes_nothing():
    world = World(days=3)
    engine = world.run(disk_used_percent=world.daily() + world.noise()).engine
    before = [array.tobytes() for array in take_snapshot(engine)[1].values()]
    learned = Learned.copy_of(engine, engine.registry.find("host", "disk_used_percent"))
    assert learned.forecast(DAY, None) == learned.forecast(DAY, None)
    capacity.ranked(*capacity.candidates(engine, 9), 9)
    assert [array.tobytes() for array in take_snapshot(engine)[1].values()] == before


def test_what_runs_out_is_listed_soonest_first_also_months_ahead():
    world, engine = World(days=21, step=5 * MINUTE), engine_with()
    days, worked = world.t / DAY, np.cumsum(weekdays(world)) / 288
    disks = {
        "full": 100 + 0 * days,
        "days": 10 + 4 * days,
        "rests at weekends": 35 + 1.4 * worked,
        "months": 29 + days / 3,
        "steady": 90 + 0 * days,
        "shrinks": 90 - days,
        "cleaned nightly": 30 + 40 * (days % 1),
    }
    for name, used in disks.items():
        world.run(engine, entity=name, disk_used_percent=used + world.noise(0.05) * (name != "full"), cpu=days)
    world.run(engine, entity="no swap", swap_free=0 * days)
    world.run(engine, entity="memory", mem_available=1e9 * (31 - days))
    view = capacity.ranked(*capacity.candidates(engine, 9), 9)
    assert view.watched == len(disks) + 2
    left = {one.entity: one.seconds_left / DAY for one in view.series}
    right = {"full": 0, "days": 1.5, "memory": 10, "rests at weekends": 44, "months": 192}
    assert list(left) == list(right) and left == pytest.approx(right, rel=0.15)
