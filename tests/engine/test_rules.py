import math

import numpy as np
import pytest

from sentinel.engine.commands import Forget
from sentinel.engine.rules.matching import limit_by_name
from sentinel.engine.settings import Derived, Rule
from tests.support.world import MONDAY, NOW, World, day_of, engine_with, send, wait


@pytest.mark.parametrize(
    ("rule", "days"),
    [
        (Rule(), [2, 3, 4]),
        (Rule(series="cpu", ignore=True), []),
        (Rule(entity="other*", ignore=True), [2, 3, 4]),
        (Rule(direction="up"), [2, 4]),
        (Rule(direction="down"), [3]),
        (Rule(min_deviation=20), [3, 4]),
        (Rule(min_relative_deviation=1), [4]),
        (Rule(min_duration_seconds=900), [2, 3]),
        (Rule(series="c*", epsilon=1e-40), [3, 4]),
    ],
)
def test_a_rule_narrows_what_alerts(rule, days):
    w = World(5)
    cpu = 100 + w.noise() + 12 * w.at(2, 9) - 80 * w.at(3, 12) + 900 * w.at(4, 15, 5)
    run = w.run(engine_with(rule=(rule,)), cpu=cpu, memory=w.noise())
    assert [day_of(alert) for alert in run.alerts(1)] == days


def test_a_rules_own_smallest_deviation_is_worth_a_page():
    w = World(3)
    assert w.run(engine_with(rule=(Rule(min_deviation=10),)), kelvin=300 + w.noise() + 20 * w.at(2, 9)).pages()


def test_the_later_rule_wins():
    engine = engine_with(rule=(Rule(ignore=True), Rule(series="b", ignore=False)))
    send(engine, "host", MONDAY, a=1, b=2)
    assert engine.registry.series_table.names == ["b"]


def test_new_settings_keep_what_was_learned():
    w, engine = World(3), engine_with()
    columns = {"cpu": 40 + w.noise() + 30 * w.at(2, 0, 1), "junk": w.noise()}
    w.run(engine, rows=~w.after(2), **columns)
    engine.configure(engine_with(rule=(Rule(series="junk", ignore=True),)).registry.settings, engine.zone, NOW)
    assert len(engine.registry.series_table) == 1
    assert w.run(engine, rows=w.after(2), **columns).firing[0]


def test_a_derived_series_waits_for_all_its_operands():
    engine = engine_with(derived=(Derived("cost", '-(cpu.user + 1) * 2 / "hits/s"'),))
    for minute, (cpu, hits, cost) in enumerate([(9, 5, -4), (19, 2, -20), (3, 0, -20)]):
        send(engine, "web", MONDAY + 60 * minute, **{"cpu.user": cpu})
        send(engine, "web", MONDAY + 60 * minute, **{"hits/s": hits})
        series = engine.registry.series[engine.registry.find("web", "cost")]
        assert (series["value"], series["samples"]) == (cost, min(minute + 1, 2))


@pytest.mark.parametrize("formula", ["__import__('os').getpid()", "a ** 2", "a[0]", "1 + 2", "a +", "(" * 400, "a.b()"])
def test_a_formula_is_arithmetic_only(formula):
    with pytest.raises(ValueError, match="formula"):
        Derived("x", formula)


@pytest.mark.parametrize("restart", ["reset", "wrap"])
def test_a_counter_is_judged_by_its_rate(restart):
    w = World(5)
    total = np.cumsum(np.round(60_000 * (50 + w.noise() + 100 * w.at(4, 9))))
    total = total % 2**32 if restart == "wrap" else np.where(w.after(2), total - total[~w.after(2)][-1], total)
    [alert] = w.run(received=total).alerts(0.2)
    assert day_of(alert) == 4
    assert alert.blame[0].is_rate
    assert alert.blame[0].expected == pytest.approx(50_000, rel=0.02)


def test_a_gauge_that_rose_for_a_while_is_a_gauge_again():
    w = World(3)
    run = w.run(memory=np.where(w.after(0, 3), 500 + w.noise(), w.t / 21.6) + 100 * w.at(2, 9))
    [alert] = run.alerts(1)
    assert not alert.blame[0].is_rate


@pytest.mark.parametrize(("kind", "marked", "value"), [("counter", (), 2), ("gauge", ("x",), 3480), (None, ("x",), 2)])
def test_a_rule_or_a_format_says_what_is_a_counter(kind, marked, value):
    engine = engine_with(rule=(Rule(kind=kind),))
    for minute in range(30 if kind == "gauge" else 2):
        send(engine, "host", MONDAY + 60 * minute, counters=marked, x=120 * minute)
    assert engine.registry.series["value"][0] == value


def test_untimed_samples_from_a_queue_give_no_rates_and_no_alerts():
    engine, random, events = engine_with(), np.random.default_rng(0), []
    for n in range(200):
        send(engine, "host", math.nan, NOW + 10 * n, counters=["sent"], sent=100 * n, cpu=random.normal(40))
        wait(engine, 10)
    for n in range(200, 260):
        events += send(engine, "host", math.nan, NOW + 2600 + n / 1000, True, ["sent"], sent=100 * n, cpu=90)
    send(engine, "host", math.nan, NOW + 2603, counters=["sent"], sent=100 * 260, cpu=40)
    assert not events
    assert engine.registry.series["value"][0] == 10
    assert engine.registry.series["samples"][:2].tolist() == [261, 261]


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("disk_used_percent", 100),
        ("disk.inodes_used_percent{path=/}", 100),
        ("mem.used_percent", 100),
        ("df-root.percent_bytes-used", 100),
        ("mem.available", 0),
        ("disk_free_bytes", 0),
        ("mem.free", None),
        ("disk_busy_percent", None),
        ("cpu_idle_percent", None),
        ("battery_percent", None),
        ("parameters_percent", None),
    ],
)
def test_capacity_is_known_by_name(name, limit):
    assert limit_by_name(name) == limit or (limit is None and math.isnan(limit_by_name(name)))


def test_a_filling_disk_alerts_inside_the_horizon_and_pages_near_the_end():
    w = World(5)
    used = np.where(w.after(4, 9), 30, 45 + 0.5 * w.t / 3600) + w.noise(0.02)  # full at hour 110
    run = w.run(disk_used_percent=used)
    changes = {event.change: event.alert for event in run.events if event.alert.kind == "exhaustion"}
    assert (changes["opened"].start - MONDAY) / 3600 == pytest.approx(86, abs=2)
    assert changes["opened"].blame[0].seconds_left == pytest.approx(24 * 3600, rel=0.1)
    assert "escalated" not in changes
    assert (changes["closed"].end - MONDAY) / 3600 == pytest.approx(105, abs=4)
    assert w.run(disk_used_percent=np.minimum(45 + 0.5 * w.t / 3600, 100)).pages(kind="exhaustion")


def test_a_rule_gives_any_series_a_limit():
    w = World(2)
    engine = engine_with(rule=(Rule(series="connections", limit=5000.0),))
    run = w.run(engine, connections=1000 + np.maximum(w.t - 45 * 3600, 0) / 3 + w.noise())
    [page], [running_out] = run.pages(), run.alerts(kind="exhaustion")
    assert page.runs_out == running_out.blame[0] and "is running out in" in page.title
    forecast = engine.registry.forecasts_of(0)
    assert forecast["seconds_left"] == pytest.approx(1200, abs=330)


@pytest.mark.parametrize("shape", ["sawtooth", "daily", "step", "noise"])
def test_what_does_not_fill_up_raises_no_exhaustion(shape):
    w = World(12)
    used = {
        "sawtooth": 40 + 50 * (w.t % 86_400) / 86_400,
        "daily": w.daily(60, 25),
        "step": 40 + 45 * w.after(5),
        "noise": 80 + w.noise(3),
    }[shape]
    assert not w.run(disk_used_percent=used + w.noise(0.1)).alerts(kind="exhaustion")


def test_only_a_series_with_a_limit_has_a_forecast_and_a_successor_starts_afresh():
    w, engine = World(1), engine_with()
    registry = engine.registry
    w.run(engine, cpu=w.noise(), disk_used_percent=50 + w.noise())
    [entity] = registry.entity_rows
    slots = [registry.find(entity, name) for name in ("cpu", "disk_used_percent")]
    assert registry.forecasts_of(np.array(slots))["started"].tolist() == [False, True]
    engine.apply(Forget(entity, NOW))
    assert not registry.forecasts_of(registry.admit("other", "disk_used_percent", False))["started"]
    assert len(registry.forecast_table.names) == 2  # the blank row, and the one that was used again


def test_ignored_dips_do_not_hide_a_rise():
    w = World(5)
    values = 100 + w.noise() - 100 * (w.at(2, 9, 60) | w.at(3, 3, 60) | w.at(3, 14, 60)) + 50 * w.at(4, 9)
    assert [day_of(alert) for alert in w.run(engine_with(rule=(Rule(direction="up"),)), x=values).pages()] == [4]


def test_a_least_duration_may_be_longer_than_it_takes_to_accept_a_level():
    w = World(5)
    run = w.run(engine_with(rule=(Rule(min_duration_seconds=8 * 3600),)), x=40 + w.noise() + 60 * w.after(3))
    assert [round((alert.start - MONDAY) / 3600) for alert in run.pages()] == [3 * 24 + 8]


def test_a_nightly_dump_that_is_deleted_stops_paging():
    w = World(12)
    hour = w.t % 86_400 / 3600
    used = 40 + np.where((hour >= 2) & (hour < 3.2), 35 * np.minimum(hour - 2, 1), 0) + w.noise(0.02)
    assert not w.run(disk_used_percent=used).alerts(2, kind="exhaustion")


def test_a_disk_that_grows_only_at_night_is_foreseen():
    w = World(12)
    run = w.run(disk_used_percent=50 + 4 * ((w.t + 22 * 3600) // 86_400) + w.noise(0.02))
    assert run.alerts(kind="exhaustion")


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("disk.used_percent{path=/var/cache}", 100),
        ("disk.used_percent{path=/var/lib/freeradius}", 100),
        ("diskUsedPercent", 100),
        ("MemAvailable", 0),
        ("node_memory_SwapFree_bytes", 0),
    ],
)
def test_neither_a_mount_point_nor_a_spelling_hides_a_capacity(name, limit):
    assert limit_by_name(name) == limit
