"""An entity is held against the group that Sentinel finds for it."""

import msgspec
import numpy as np
import pytest

from sentinel.common.samples import Batch, Shape
from sentinel.engine import snapshot
from sentinel.engine.commands import Compared, Judge, Pause, Tick
from sentinel.engine.comparison import Levels, compare_across, take_levels
from sentinel.engine.groups import find_groups, kin_of
from sentinel.engine.settings import Rule
from tests.support.world import DAY, HOUR, MINUTE, MONDAY, NOW, engine_with, send

WEB = [f"web{n:02}" for n in range(1, 21)]
SERIES = ("rps", "latency_ms", "errors", "cpu", "disk_used_bytes", "success_ratio")


class Fleet:
    """`factors` multiply a host's series from then on; the hosts may change between runs."""

    def __init__(self, hosts=WEB, step=MINUTE, seed=0, **settings):
        self.engine, self.random = engine_with(**settings), np.random.default_rng(seed)
        self.hosts, self.step, self.now, self.factors, self.alerts = list(hosts), step, MONDAY, {}, {}

    def row(self, host):
        load, noise = 1 - 0.5 * np.cos(2 * np.pi * self.now / DAY), self.random.standard_normal(5)
        factor = {name: self.factors.get((host, name), 1) for name in SERIES}
        values = 400 * load * (1 + 0.05 * noise[0]), 80 * np.exp(0.1 * noise[1]), 0, 30 * load + 2 * noise[2]
        values = np.array([*values, 5e10 + 1e6 * noise[3], 0.99 + 0.002 * noise[4]]) * list(factor.values())
        values[2] = self.random.poisson(0.2 * factor["errors"])
        return values

    def run(self, minutes, engine_of=None):
        for _ in range(int(minutes * MINUTE / self.step)):
            for host in self.hosts:
                batch = Batch(NOW)
                batch.add_row(Shape(host, SERIES), self.now, self.row(host))
                self.note((engine_of(host) if engine_of else self.engine).feed(batch).events)
            self.now += self.step
        return self

    def note(self, events):
        self.alerts |= {event.alert.id: event.alert for event in events}

    def peers(self):
        return [alert for alert in self.alerts.values() if alert.kind == "peer"]


def test_a_host_that_is_slow_from_its_first_sample_pages_with_its_groups_value():
    fleet = Fleet()
    fleet.factors["web07", "latency_ms"] = 3
    [alert] = fleet.run(40).peers()
    [seen] = alert.blame
    assert (alert.entity, alert.severity) == ("web07", "critical")
    assert (seen.series, seen.group, seen.peers) == ("latency_ms", "web", 19)
    assert (seen.observed, seen.expected) == (pytest.approx(240, rel=0.2), pytest.approx(80, rel=0.1))
    assert "19 web peers" in alert.summary
    fleet.factors.clear()
    assert not fleet.run(30).peers()[0].active


@pytest.mark.parametrize("step", [15, 60, 300])
@pytest.mark.parametrize(
    ("name", "series", "factor"),
    [("web21", "latency_ms", 3), ("web-canary", "errors", 150), ("canary", "success_ratio", 0.5), ("web21", "rps", 0)],
)
def test_a_broken_newcomer_is_named_within_half_an_hour(name, series, factor, step):
    fleet = Fleet(WEB[:8], step).run(22)
    fleet.hosts.append(name)
    fleet.factors[name, series] = factor
    [alert] = fleet.run(30).peers()
    assert (alert.entity, alert.blame[0].series) == (name, series)


@pytest.mark.parametrize("seed", range(3))
def test_a_healthy_newcomer_two_sizes_and_a_rolling_deploy_raise_none(seed):
    fleet = Fleet(seed=seed)
    for host in WEB[: (3, 6, 10)[seed]]:
        fleet.factors |= {(host, "rps"): 2.5, (host, "cpu"): 0.5, (host, "disk_used_bytes"): 4}
    fleet.run(30).hosts.append("web21")
    fleet.factors |= {("web21", "disk_used_bytes"): 0.02, ("web21", "latency_ms"): 4}
    fleet.run(8).factors.pop(("web21", "latency_ms"))
    for host in fleet.hosts:
        fleet.factors[host, "latency_ms"] = 5
        fleet.run(4).factors[host, "latency_ms"] = 0.6
    assert not fleet.run(30).peers()


def test_a_slow_rolling_deploy_that_halves_the_load_raises_none():
    fleet = Fleet(WEB[:6], 300).run(60)
    for host in fleet.hosts:
        fleet.factors[host, "cpu"] = 0.4
        fleet.run(35)
    assert not fleet.peers()


def test_a_few_hosts_that_fail_far_more_are_no_other_size_of_machine():
    fleet = Fleet(WEB[:12], 300)
    fleet.factors = {(host, "latency_ms"): 10 for host in WEB[:3]}
    assert {alert.entity for alert in fleet.run(40).peers()} == set(WEB[:3])


def test_an_outlier_stays_one_when_its_group_loses_a_host():
    fleet = Fleet(WEB[:4], 300)
    fleet.factors["web01", "latency_ms"] = 3
    fleet.run(40).hosts.pop()
    assert [alert.active for alert in fleet.run(60).peers()] == [True]


def test_a_rate_is_held_against_counters_at_rest():
    engine = engine_with()
    rows = ((host, minute) for minute in range(40) for host in WEB[:6])
    for host, minute in rows:
        send(engine, host, MONDAY + minute * MINUTE, errors_total=50 * minute if host == "web01" else 7)
    assert list(engine.alerts.open["peer"]) == ["web01"]


def outliers_among(series_of, hosts=WEB[:8], newcomer=None):
    """The severity of each after an hour, of which a newcomer is there for the second half."""
    engine = engine_with()
    for minute in range(-60 * bool(newcomer), 60):
        for host in [*hosts, *[newcomer] * (bool(newcomer) and minute >= 30)]:
            send(engine, host, MONDAY + DAY + minute * MINUTE, **series_of(host, minute))
    return {entity: alert.severity for entity, alert in engine.alerts.open.get("peer", {}).items()}


@pytest.mark.parametrize("name", ["errors_total", "errors"])
def test_a_counter_that_has_not_moved_yet_is_no_outlier_for_what_it_counted_long_ago(name):
    """Its name says that it is one, or a twin that has counted an error."""

    def series_of(host, minute):
        return {name: 57 if host == "web01" else int(name == "errors" and host == "web02" and minute > 1)}

    assert outliers_among(series_of) == {}


@pytest.mark.parametrize(
    ("name", "value", "host", "severity"),
    [
        ("errors", 57, "web01", "warning"),
        ("failed_units", 1, "web01", "warning"),
        ("errors", 0.25, "web01", "critical"),
        ("error_rate", 5, "web01", "critical"),
        ("errors", 57, "web21", "critical"),
    ],
)
def test_errors_that_stand_still_above_the_twins_zero_page_unless_they_may_be_an_old_count(name, value, host, severity):
    found = outliers_among(lambda each, _: {name: value * (each == host)}, newcomer="web21")
    assert found == {host: severity}


@pytest.mark.parametrize("canary", ["web-canary", "canary", "web21"])
@pytest.mark.parametrize("name", ["errors_per_second", "requests_total{code=500}"])
def test_an_error_series_that_only_a_newcomer_has_is_held_against_zero(canary, name):
    def series_of(host, minute):
        errors = {name: 20 * minute if "total" in name else 20 + minute % 3}
        return {"cpu": 30 + minute % 3} | (errors if host == canary else {})

    assert outliers_among(series_of, newcomer=canary) == {canary: "critical"}


def test_but_not_one_at_rest_nor_where_each_host_has_its_own():
    assert not outliers_among(lambda host, _: {"cpu": 30} | ({"errors_total": 9} if host == "web01" else {}))
    assert not outliers_among(lambda host, minute: {f"errors_total{{disk=of-{host}-disk}}": 20 * minute})


@pytest.mark.parametrize(("host", "joins"), [("web-canary", False), ("web-canary", True), ("web21", True)])
@pytest.mark.parametrize("fault", [None, ("latency_ms", 3), ("success_ratio", 0.5), ("rps", 0)])
def test_a_small_share_of_the_traffic_is_no_fault_of_a_canary_and_hides_none(host, joins, fault):
    fleet = Fleet(WEB[:8]).run(90 * joins)
    fleet.hosts.append(host)
    fleet.factors = {(host, "rps"): 0.05, (host, "cpu"): 0.3} | ({(host, fault[0]): fault[1]} if fault else {})
    blamed = [one.series for alert in fleet.run(80).peers() for one in alert.blame]
    assert fault[0] in blamed if fault else not blamed


def test_it_is_one_of_a_host_that_has_always_been_there():
    fleet = Fleet(WEB[:8])
    fleet.factors["web03", "rps"] = 0.05
    assert [alert.entity for alert in fleet.run(40).peers()] == ["web03"]


@pytest.mark.parametrize("size", [4, 6, 20])
def test_entities_that_only_share_a_name_are_seldom_outliers(size):
    hosts = [f"{kind}{n}" for kind in "abcdefghij" for n in range(size)]
    fleet = Fleet(hosts, 300)
    fleet.factors = {(host, name): fleet.random.lognormal(0, 0.7) for host in hosts for name in SERIES[:2]}
    assert len(fleet.run(40).peers()) <= 1


def test_a_nightly_job_on_one_host_is_no_outlier_once_it_is_known():
    fleet = Fleet(WEB[:5], 300)
    for _ in range(4):
        fleet.run(120).factors["web01", "cpu"] = 5
        fleet.run(60).factors.clear()
        fleet.run(21 * 60)
    assert [alert.start < MONDAY + 2 * DAY for alert in fleet.peers()] in ([True], [True, True])


def test_an_anomaly_that_pages_is_not_paged_again_as_an_outlier():
    fleet = Fleet(WEB[:5], 300).run(3 * 24 * 60)
    fleet.factors["web01", "latency_ms"] = 3
    open_alerts = [alert for alert in fleet.run(90).alerts.values() if alert.active]
    assert {alert.kind: alert.severity for alert in open_alerts} == {"anomaly": "critical", "peer": "warning"}


def test_a_word_excuses_an_outlier_until_it_is_worse_or_the_word_is_withdrawn():
    fleet = Fleet(WEB[:6], 300)
    fleet.factors["web01", "latency_ms"] = 3
    [alert] = fleet.run(40).peers()
    fleet.note(fleet.engine.apply(Judge(alert.id, "normal")))
    assert [one.active for one in fleet.run(120).peers()] == [False]
    fleet.note(fleet.engine.apply(Judge(alert.id, None)))
    assert [one.severity for one in fleet.run(40).peers() if one.active] == ["critical"]
    fleet.note(fleet.engine.apply(Judge(fleet.peers()[-1].id, "normal")))
    fleet.run(30).factors["web01", "latency_ms"] = 9
    assert [one.severity for one in fleet.run(45).peers() if one.active] == ["critical"]


def test_maintenance_silence_and_a_restart_neither_open_nor_close_one():
    fleet = Fleet(WEB[:6], 300)
    fleet.factors["web01", "latency_ms"] = 3
    fleet.engine.apply(Pause("web01", MONDAY, MONDAY + HOUR))
    assert not fleet.run(70).peers()
    data, arrays = snapshot.take_snapshot(fleet.engine)
    data = msgspec.msgpack.decode(msgspec.msgpack.encode(data), type=type(data))
    fleet.engine = snapshot.restore(data, {name: array.copy() for name, array in arrays.items()})
    fleet.run(20).hosts.remove("web01")
    assert [alert.active for alert in fleet.run(60).peers()] == [True]


@pytest.mark.parametrize(
    ("rule", "named"),
    [
        (Rule(entity="odd", group=""), False),
        (Rule(group="all"), True),
        (Rule(group="all", min_relative_deviation=5), False),
        (Rule(group="all", direction="down"), False),
    ],
)
def test_a_rule_overrides_the_group_and_what_counts(rule, named):
    fleet = Fleet([*WEB[:5], "odd"], 300, rule=(rule,))
    fleet.factors["odd", "latency_ms"] = 3
    assert bool(fleet.run(40).peers()) == named


def test_groups_follow_names_labels_and_series():
    entities = [
        *((f"web{n}.example.org", {}, "node") for n in range(5)),
        *((f"web{n}", {"env": "staging"}, "node") for n in range(4)),
        *((f"10.0.0.{n}:9100", {"job": "redis"}, "redis") for n in range(4)),
        *((name, {"service": "shop"}, "jvm") for name in ("ash", "birch", "cedar", "dogwood")),
        ("db1.example.org", {}, "node"),
        ("canary.example.org", {}, "node"),
    ]
    groups, names = find_groups([kin_of(name, labels) for name, labels, _ in entities], [one[2] for one in entities])
    assert groups == [0] * 5 + [1] * 4 + [2] * 4 + [3] * 4 + [4, 0]
    assert names == ["web", "web", "redis", "shop", ""]


def test_several_engines_find_what_one_would():
    whole, split, engines = Fleet(), Fleet(), [engine_with() for _ in range(7)]
    for fleet in (whole, split):
        fleet.factors["web07", "latency_ms"] = 3
    for engine in engines:
        engine.comparison = None
    for _ in range(8):
        split.run(5, lambda host: engines[WEB.index(host) % 6])
        parts = msgspec.msgpack.encode([take_levels(engine.registry, split.now) for engine in engines])
        results = compare_across(msgspec.msgpack.decode(parts, type=list[Levels]), split.now)
        for engine, result in zip(engines, results, strict=True):
            split.note(engine.apply(msgspec.msgpack.decode(msgspec.msgpack.encode(result), type=Compared)))
    found = [[(one.entity, one.severity, one.blame[0].peers) for one in f.peers()] for f in (whole.run(40), split)]
    assert found == [[("web07", "critical", 19)]] * 2


def test_the_batches_make_no_difference():
    fleet, batch = Fleet(WEB[:6]), Batch(NOW)
    fleet.factors["web02", "cpu"] = 4
    rows = []
    for minute in range(60):
        fleet.now = MONDAY + minute * MINUTE
        rows += [(Shape(host, SERIES), fleet.now, fleet.row(host)) for host in fleet.hosts]
    for row in rows:
        batch.add_row(*row)
        (single := Batch(NOW)).add_row(*row)
        fleet.note(fleet.engine.feed(single).events)
    outcome = engine_with().feed(batch, trace=True)
    assert fleet.peers() == [outcome.events[-1].alert]
    assert outcome.verdicts.firing[-6:].tolist() == [False, True, False, False, False, False]


def test_a_host_that_comes_and_goes_beside_its_group_warns_and_one_that_stayed_a_day_pages():
    engine, events = engine_with(), []
    for minute in range(0, 60 * 60, 5):
        now, hour = NOW + minute * MINUTE, minute / 60
        spans = {"web01": hour < 3, "web20": 2 < hour < 28, "web21": 2 < hour % 24 < 8, "db9": 2 < hour < 8}
        for host in [*WEB[1:5], *(host for host, is_up in spans.items() if is_up), *["web22"] * (2 < hour < 8)]:
            events += send(engine, host, now, now, **{"cpu" if host != "db9" else "io": 50})
        events += engine.apply(Tick(now, 5 * MINUTE))
    assert {event.alert.entity for event in events if event.change == "escalated"} == {"web01", "web20", "db9"}
    assert [event.change for event in events if event.alert.entity == "web22"] == ["opened", "closed"]


@pytest.mark.parametrize(("old", "old_until"), [(4, 99), (6, 3)])
def test_newcomers_that_their_group_cannot_spare_page_when_they_die(old, old_until):
    engine, pages = engine_with(), []
    for minute in range(0, 8 * 60, 2):
        now, hour = NOW + minute * MINUTE, minute / 60
        for host in WEB[:old] * (hour < old_until) + WEB[old:14] * (2 < hour < 6):
            send(engine, host, now, now, cpu=50)
        pages += [hour for event in engine.apply(Tick(now, 2 * MINUTE)) if event.change == "escalated"]
    assert 6 < pages[-1] < 6.3


def test_a_broken_canary_that_is_taken_away_raises_no_second_alert():
    for minutes in range(40, 45):
        fleet = Fleet(WEB[:6]).run(70)
        fleet.hosts.append("web-canary")
        fleet.factors["web-canary", "errors"] = 150
        fleet.run(minutes).hosts.pop()
        assert [alert.active for alert in fleet.run(20).peers()] == [False]


@pytest.mark.parametrize("ending", ["rolled back", "called normal", "a day passes"])
@pytest.mark.parametrize("peers", [[], [f"web{n}" for n in range(22, 28)]])
def test_a_slow_canarys_page_lasts_when_its_peers_go_or_are_replaced_by_its_like(peers, ending):
    fleet = Fleet(WEB[:6], step=5 * MINUTE).run(120)
    fleet.factors = {(host, "latency_ms"): 3 for host in ("web21", *peers)}
    fleet.hosts.append("web21")
    [page] = fleet.run(40).peers()
    for step in range(1, 7):
        fleet.hosts = [*WEB[step:6], "web21", *peers[:step]]
        fleet.run(5)
    fleet.run(180)
    assert (fleet.alerts[page.id].severity, fleet.alerts[page.id].active) == ("critical", True)
    if ending == "rolled back":
        fleet.factors.clear()
    elif ending == "called normal":
        fleet.note(fleet.engine.apply(Judge(page.id, "normal")))
    fleet.run(24 * 60 if ending == "a day passes" else 30)
    assert (fleet.alerts[page.id].active, fleet.alerts[page.id].accepted) == (False, ending == "a day passes")
