"""A series has one name whichever labels come with it, and two series never become one."""

import itertools
import random
import tomllib
from collections.abc import Iterable
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec
import pytest

from sentinel.cluster.routing import records
from sentinel.common.samples import Batch, Labels, Shape
from sentinel.common.series_names import split_name, tag_suffix
from sentinel.engine import entity_views, snapshot
from sentinel.engine.commands import Tick
from sentinel.engine.engine import Engine
from sentinel.engine.settings import MAX_LABELS, Derived, DetectionSettings, Rule

START = 1_790_000_000.0
Row = tuple[float, dict[str, float]]


def batch_of(rows: Iterable[Row], labels: Labels = ()) -> Batch:
    batch = Batch(START + 1e6)
    for time, values in rows:
        batch.add_row(Shape("web7", tuple(values), labels=labels), START + time, values.values())
    return batch


def fed(rows: Iterable[Row], settings: DetectionSettings | None = None) -> Engine:
    engine = Engine(settings or DetectionSettings())
    engine.feed(batch_of(rows))
    return engine


def samples(engine: Engine) -> dict[str, int]:
    registry = engine.registry
    return {name: int(registry.series["samples"][slot]) for name, slot in registry.members[0].items()}


def minutes(name: str, first: int, stop: int, offset: float = 0, value: float = 1) -> list[Row]:
    return [(60 * minute + offset, {name: value}) for minute in range(first, stop)]


def in_order(*rows: list[Row]) -> list[Row]:
    return sorted(itertools.chain(*rows), key=lambda row: row[0])


def restarted(engine: Engine) -> Engine:
    data, arrays = snapshot.take_snapshot(engine)
    data = msgspec.msgpack.decode(msgspec.msgpack.encode(data), type=snapshot.EngineSnapshot)
    return snapshot.restore(data, {part: array.copy() for part, array in arrays.items()})


@pytest.mark.parametrize(
    "ways", list(itertools.permutations(["load", "load{team=infra}", "load{job=nodes,team=infra}"]))
)
def test_each_way_in_goes_on_with_the_same_series(ways: tuple[str, ...]) -> None:
    engine = fed(row for at, name in enumerate(ways) for row in minutes(name, 5 * at, 5 * at + 5))
    assert samples(engine) == {"load": 15}
    assert entity_views.describe(restarted(engine), "web7", 0).labels == {"job": "nodes", "team": "infra"}


@pytest.mark.parametrize("up_first", [True, False])
def test_whatever_up_carries_is_a_label(up_first: bool) -> None:
    scrape = [{"up{job=nodes,pod_row=7}": 1.0}, {"free{job=nodes,path=/,pod_row=7}": 1.0}][:: 1 if up_first else -1]
    engine = fed((60 * minute, values) for minute in range(3) for values in scrape)
    assert samples(engine) == {"up": 3, "free{path=/}": 3}
    assert engine.registry.labels_of("web7") == {"job": "nodes", "pod_row": "7"}


@pytest.mark.parametrize("tags", ["job=a", "hall=2,job=a"])
def test_a_warm_start_goes_on_though_an_external_label_comes_before_up(tags: str) -> None:
    live = in_order(minutes(f"load{{{tags},origin=n}}", 20, 25), minutes(f"up{{{tags},origin=n}}", 20, 25))
    assert samples(fed(minutes(f"load{{{tags}}}", 0, 20) + live)) == {"load": 24, "up": 5}


@pytest.mark.parametrize("offset", [0, 7, 55])
def test_two_jobs_on_one_instance_stay_two_series(offset: float) -> None:
    one, other = minutes("up{job=a,team=x}", 0, 9), minutes("up{job=b,team=x}", 0, 9, offset)
    engine = fed(in_order(one, other, minutes("load{job=a,team=x}", 0, 9)))
    assert samples(engine) == {"up{job=a}": 9, "up{job=b}": 9, "load": 9}
    assert engine.registry.labels_of("web7") == {"team": "x"}


@pytest.mark.parametrize("offset", [-1, 0, 30])
def test_a_second_service_leaves_the_first_its_learning(offset: float) -> None:
    first, second = minutes("rate{service=a}", 0, 30), minutes("rate{service=b}", 20, 30, offset, value=500)
    engine = Engine(DetectionSettings())
    for row in in_order(second, first):
        engine.feed(batch_of([row]))
        engine = restarted(engine)
    assert samples(engine) == {"rate{service=a}": 30, "rate{service=b}": 9}  # the first was in doubt


def test_a_label_that_tells_a_metric_apart_is_in_all_its_names() -> None:
    names = ["hits{code=200,service=a}", "hits{code=500,service=b}", "hits{code=404,service=a}"]
    assert set(samples(fed([(0, dict.fromkeys(names, 1.0))]))) == set(names)


def test_a_total_and_its_part_stay_apart_though_both_begin_at_zero() -> None:
    rows = [(60.0 * at, {name: at * step}) for at in range(5) for name, step in (("n", 5.0), ("n{service=a}", 2.0))]
    assert samples(fed(rows)) == {"n": 5, "n{service=a}": 4}


def test_an_entity_that_moves_keeps_its_series() -> None:
    engine = fed(minutes("load{rack=r1}", 0, 20) + minutes("load{rack=r2}", 20, 30))
    assert samples(engine) == {"load": 29}
    assert engine.registry.labels_of("web7") == {"rack": "r2"}


def test_a_name_is_short_again_once_the_other_series_has_expired() -> None:
    engine = fed([(0, {"up{job=a}": 1, "up{job=b}": 1})], DetectionSettings(expire_after_seconds=100))
    for time in (60, 120, 180):
        engine.feed(batch_of([(time, {"up{job=a}": 1})]))
        engine.apply(Tick(START + time, 60))
    assert (samples(engine), engine.registry.labels_of("web7")) == ({"up": 4}, {"job": "a"})


def test_the_list_of_tags_can_change_either_way() -> None:
    engine = fed(minutes("load{hall=2,rack=r1}", 0, 5))
    engine.configure(DetectionSettings(label_tags=("hall",)), ZoneInfo("UTC"), START)
    engine.feed(batch_of(minutes("load{hall=2,rack=r1}", 5, 9)))
    assert (samples(engine), engine.registry.labels_of("web7")) == ({"load{rack=r1}": 9}, {"hall": "2"})


@pytest.mark.parametrize("written", ["load", "load{job=a}", "load{job=a,team=x}"])
def test_rules_and_formulas_may_spell_labels_out(written: str) -> None:
    rules = (Rule(series=written, min_deviation=3), Rule(series="*job=b*", ignore=True))
    settings = DetectionSettings(rule=rules, derived=(Derived("twice", f"2 * {written!r}"),))
    engine = fed([(60 * at, {"load{job=a,team=x}": 1, "load{job=b,team=x}": 1}) for at in range(3)], settings)
    assert samples(engine) == {"load": 3, "twice": 3}
    assert engine.registry.series["min_deviation"][engine.registry.find("web7", "load")] == 3


def test_an_alert_carries_the_labels_of_the_series_and_of_the_rules() -> None:
    rules = (Rule(entity="web*", labels={"tier": "front", "env": ""}), Rule(entity="db*", labels={"tier": "back"}))
    name = "load{env=prod,team=x}"
    engine = fed(minutes(name, 0, 300) + minutes(name, 300, 305, value=900), DetectionSettings(rule=rules))
    (alert,) = engine.alerts.active()
    assert (alert.labels, alert.blame[0].series) == ({"team": "x", "tier": "front"}, "load")
    engine.feed(batch_of([(60 * 305, {name: 900, "load{env=prod,team=y}": 1})]))
    (after,) = engine.alerts.active()
    assert (after.id, after.blame[0].series, after.summary.split()[0]) == (alert.id, "load{team=x}", "load{team=x}")
    assert list(engine.alerts.suspects[alert.id]) == list(engine.alerts.charts[alert.id]) == ["load{team=x}"]


def test_a_shapes_labels_cross_a_cluster_and_are_bounded() -> None:
    labels = tuple((f"key{at:03}", "v" * 300) for at in range(100))
    (batch,) = records.unpack(records.pack([batch_of(minutes("load", 0, 3), labels)]))
    assert isinstance(batch, Batch)
    engine = Engine(DetectionSettings())
    engine.feed(batch)
    assert samples(engine) == {"load": 3}
    assert engine.registry.labels_of("web7") == {key: value[:256] for key, value in labels[:MAX_LABELS]}


@pytest.mark.parametrize("seed", range(40))
def test_series_that_report_side_by_side_never_merge_however_they_are_batched(seed: int) -> None:
    chance = random.Random(seed)
    values = {"job": ["a", "b"], "replica": ["0", '1,"}'], "service": ["s", "t", "u"], "code": ["200", "500"]}
    keys = chance.sample(sorted(values), chance.randint(1, 4))
    names = sorted({chance.choice("xy") + tag_suffix((k, chance.choice(values[k])) for k in keys) for _ in range(8)})
    rows = in_order(*(minutes(n, chance.randrange(6), 12, chance.choice([0, 9, 40]), at) for at, n in enumerate(names)))
    whole, single = fed(rows), Engine(DetectionSettings())
    for row in rows:
        single.feed(batch_of([row]))
    assert samples(whole) == samples(single)
    table = whole.registry.series_table
    found = {}
    for name, slot in whole.registry.members[0].items():
        metric, tags = split_name(name)
        found[metric + tag_suffix({*tags, *table.labels(slot)})] = whole.registry.series["reading"][slot]
    assert found == {name: at for at, name in enumerate(names)}


def test_a_warm_start_tells_of_the_series_that_never_go_on() -> None:
    ended = minutes("old", 0, 10)
    engine = fed(in_order(minutes("load{job=a}", 0, 60), minutes("rate(sent[5m]){job=a}", 0, 60), ended))
    engine.await_series()
    engine, told = restarted(engine), []
    for minute in range(60, 80):
        batch = batch_of(minutes("load", minute, minute + 1) + minutes("rate(sent[5m])", max(minute, 75), minute + 1))
        batch.arrived = START + 60 * minute
        engine.feed(batch)
        told += [(minute, event.change, event.alert.summary) for event in engine.apply(Tick(batch.arrived, 60))]
    summary = "known from history, but not reporting: 'rate(sent[5m]) on web7' (1 in all)"
    assert told == [(69, "opened", summary), (75, "closed", summary)]


def test_the_manual_shows_the_real_list() -> None:
    manual = (Path(__file__).parents[2] / "docs/formats.md").read_text("utf-8")
    block = manual[manual.index("[detection]\n") :].partition("```")[0]
    assert tuple(tomllib.loads(block)["detection"]["label_tags"]) == DetectionSettings().label_tags
