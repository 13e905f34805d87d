"""What holds for any input, on seeded random ones."""

import math

import msgspec
import numpy as np
import pytest

from sentinel.common.samples import Batch, Shape
from sentinel.engine import snapshot
from sentinel.engine.settings import Derived
from tests.support.world import DAY, HOUR, MONDAY, NOW, engine_with

EXTREMES = [math.nan, math.inf, -math.inf, 0.0, -0.0, 5e-324, 1e-300, 1e308, -1e308, 2.0**64]


def messy_rows(seed, wildness):
    random = np.random.default_rng(seed)
    names = ["a", "b", "c", "total", "disk_used_percent", "late"]
    for step in range(4000):
        time = MONDAY + 100.0 * step + random.choice([0, 0, 0, -500])
        picked = sorted(random.choice(5 + (step > 1500), random.integers(1, 5), replace=False))
        load = math.sin(step / 37) + 9 * (step % 900 > 860)
        usual = [load + random.normal(0, 0.02), 3 * load, random.exponential(), 10.0 * step, step / 39, random.normal()]
        values = [random.choice(EXTREMES) if random.random() < wildness else usual[n] for n in picked]
        if random.random() < wildness / 4:
            time = random.choice([*EXTREMES, NOW, 4e9])
        yield Shape(f"host{random.integers(3)}", tuple(names[n] for n in picked)), time, values


def run(rows, cuts, between=lambda engine: engine):
    engine, scores, events = engine_with(derived=(Derived("ratio", "a / b"),)), [], []
    for start, end in zip([0, *cuts], [*cuts, len(rows)], strict=True):
        batch = Batch(NOW)
        for row in rows[start:end]:
            batch.add_row(*row)
        outcome = engine.feed(batch, trace=True)
        scores += outcome.verdicts.score.tolist()
        events += outcome.events
        engine = between(engine)
    return engine, np.array(scores), msgspec.json.encode(events)


@pytest.mark.parametrize("wildness", [0.001, 0.05, 0.5])
@pytest.mark.parametrize("seed", range(4))
def test_no_input_raises_or_spoils_a_score(seed, wildness):
    engine, scores, _ = run(list(messy_rows(seed, wildness)), [])
    assert not np.isinf(scores).any()
    assert (scores[~np.isnan(scores)] >= 0).all()
    assert np.isfinite(engine.registry.entities["score"]).all()
    assert np.isfinite(engine.registry.series["expected"]).all()
    assert wildness > 0.1 or not np.isnan(scores[-200:]).all()


@pytest.mark.parametrize("seed", range(4))
def test_batching_changes_nothing(seed):
    rows = list(messy_rows(seed, 0.002))
    _, scores, events = run(rows, [])
    assert b"opened" in events
    for cuts in (list(range(1, len(rows))), sorted(np.random.default_rng(seed).integers(0, len(rows), 40))):
        _, other_scores, other_events = run(rows, cuts)
        np.testing.assert_array_equal(other_scores, scores)
        assert other_events == events


@pytest.mark.parametrize("seed", range(3))
def test_a_restored_engine_goes_on_as_if_never_stopped(seed):
    def through_a_snapshot(engine):
        saved, arrays = snapshot.take_snapshot(engine)
        saved = msgspec.msgpack.decode(msgspec.msgpack.encode(saved), type=snapshot.EngineSnapshot)
        return snapshot.restore(saved, {part: array.copy() for part, array in arrays.items()})

    rows = list(messy_rows(seed, 0.002))
    _, scores, events = run(rows, [])
    _, other_scores, other_events = run(rows, list(range(300, 4000, 300)), through_a_snapshot)
    np.testing.assert_array_equal(other_scores, scores)
    assert other_events == events


def test_300_series_in_30_messages_at_different_rates():
    random, engine, batch = np.random.default_rng(0), engine_with(), Batch(NOW)
    shapes = [Shape("host", tuple(f"g{group}.m{n}" for n in range(10))) for group in range(30)]
    failure = 2 * DAY + 12 * HOUR
    for time in range(0, 3 * DAY, 30):
        for group, shape in enumerate(shapes):
            # The last group goes wrong, and then stops reporting: that is no recovery.
            if time % (30 * (1 + group % 5)) == 0 and (group < 29 or time < failure + HOUR):
                values = 50 + 10 * math.sin(2 * math.pi * time / DAY + group) + random.normal(0, 1, 10)
                values[3] += 60 * (group == 29 and time >= failure)
                batch.add_row(shape, MONDAY + time + group / 100, values.tolist())
    events = [event for event in engine.feed(batch).events if event.alert.start > MONDAY + DAY]
    changes = [event for event in events if event.change != "updated"]
    assert [event.change for event in changes] == ["opened", "escalated"]
    (alert,) = engine.alerts.active()
    assert alert.blame[0].series == "g29.m3"
    assert alert.start == pytest.approx(MONDAY + failure, abs=1)
    assert alert.severity == "critical"
