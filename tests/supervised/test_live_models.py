import math
import random
from pathlib import Path

import msgspec
import numpy as np
import pytest

from sentinel.common.errors import UserError
from sentinel.common.samples import NO_TIME, Batch, Shape
from sentinel.engine.alerts.alert import Alert, Blamed
from sentinel.supervised import model_file
from sentinel.supervised.causes import Causes
from sentinel.supervised.learners.options import OPTIONS_OF, WITHOUT_TARGET
from sentinel.supervised.live_models import LiveModels, LiveModelsSnapshot
from sentinel.supervised.settings import ModelSettings
from sentinel.supervised.spec import make_specs

START = 1_700_000_000.0
LOAD = {"name": "load", "kind": "linear", "inputs": ["traffic"], "target": "cpu"}


def models_of(*blocks):
    return LiveModels(make_specs([msgspec.convert(block, ModelSettings) for block in blocks], model_file.load))


def feed(models, messages, size=10**9, entity="web1"):
    """A message is (seconds, values); its time is its own."""
    notices = []
    for at in range(0, len(messages), size):
        batch = Batch(START + 1e6)
        for seconds, values in messages[at : at + size]:
            batch.add_row(Shape(entity, tuple(values)), START + seconds, values.values())
        notices += models.feed(batch)
    return notices


def load(count, offset=lambda _: 0.0, noise=0.0):
    dice = random.Random(0)
    traffic = [dice.uniform(100, 1000) for _ in range(count)]
    return [
        (10 * at, {"traffic": x, "cpu": 5 + 0.04 * x + offset(at) + dice.gauss(0, noise)})
        for at, x in enumerate(traffic)
    ]


def apart(messages, order, lag=0.0):
    return [(time + lag * place, {name: row[name]}) for time, row in messages for place, name in enumerate(order)]


def line_of(models):
    (view,) = models.views()
    return [cell.value for cell in view.coefficients]


def changes(notices):
    return [(notice.change, round((notice.time - START) / 10)) for notice in notices]


ARRIVALS = {
    "together": lambda rows: rows,
    "input first": lambda rows: apart(rows, ["traffic", "cpu"]),
    "target first": lambda rows: apart(rows, ["cpu", "traffic"]),
    "input a little earlier": lambda rows: apart(rows, ["traffic", "cpu"], 0.3),
    "target a little earlier": lambda rows: apart(rows, ["cpu", "traffic"], 0.3),
    "all inputs first": lambda rows: apart(rows, ["traffic"]) + apart(rows, ["cpu"]),
    "all targets first": lambda rows: apart(rows, ["cpu"]) + apart(rows, ["traffic"]),
    "twice": lambda rows: apart(rows, ["cpu", "cpu", "traffic", "traffic"]) + rows[40:60],
}


@pytest.mark.parametrize("arrival", ARRIVALS)
def test_each_example_is_learned_once_however_it_arrives(arrival):
    models = models_of(LOAD)
    feed(models, ARRIVALS[arrival](load(100)))
    assert line_of(models) == pytest.approx([5, 0.04])
    assert models.views()[0].rows == (99 if arrival == "target a little earlier" else 100)


@pytest.mark.parametrize("order", [["traffic", "cpu"], ["cpu", "traffic"]])
@pytest.mark.parametrize("size", [1, 7, 1000])
def test_samples_without_a_time_pair_up_in_a_burst(order, size):
    models, messages = models_of(LOAD), apart(load(100), order)
    for at in range(0, len(messages), size):
        batch = Batch(START + at * 1e-4)
        for _, values in messages[at : at + size]:
            batch.add_row(Shape("web1", tuple(values)), NO_TIME, values.values())
        models.feed(batch)
    assert line_of(models) == pytest.approx([5, 0.04])
    assert models.views()[0].rows == 100


@pytest.mark.parametrize("target_first", [False, True])
def test_series_at_three_rates(target_first):
    dice, messages, models = random.Random(0), [], models_of(LOAD | {"inputs": ["slow", "fast"]})
    for second in range(0, 1200, 2):
        now, fast = [], dice.random()
        if second % 60 == 0:
            slow = dice.random()
            now.append({"slow": slow})
        now += [{"fast": fast}] + [{"cpu": 1 + 2 * slow + 3 * fast}] * (second % 10 == 0)
        messages += [(second, values) for values in (now[::-1] if target_first else now)]
    feed(models, messages)
    assert line_of(models) == pytest.approx([1, 2, 3])
    assert models.views()[0].rows == 120


@pytest.mark.parametrize(("hold", "rows"), [({}, 56), ({"hold_seconds": 3600}, 100)])
def test_a_stale_input_is_used_only_if_it_is_said_to_hold(hold, rows):
    models = models_of(LOAD | hold)
    messages = load(100)
    messages[50:99] = [(time, {"cpu": messages[49][1]["cpu"]}) for time, _ in messages[50:99]]
    feed(models, messages)
    assert models.views()[0].rows == rows


def test_a_counter_is_taken_as_its_rate():
    models, total, messages = models_of(LOAD | {"counters": ["traffic"]}), 0, []
    for time, row in load(60):
        total += 10 * row["traffic"]
        messages.append((time, row | {"traffic": total}))
    feed(models, messages)
    assert line_of(models) == pytest.approx([5, 0.04])


def test_noise_raises_nothing_and_a_glitch_is_alerted_but_not_learned():
    models = models_of(LOAD | {"alert": True})
    notices = feed(models, load(3000, lambda at: 1e9 * (at == 2000), noise=1))
    assert changes(notices) == [("opened", 2000), ("closed", 2003)]
    assert notices[0].summary.startswith("cpu was 1,000,000,000 when noticed, expected")
    assert line_of(models) == pytest.approx([5, 0.04], rel=0.03)
    assert models.views()[0].typical_error == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize("series", ["traffic", "cpu"])
@pytest.mark.parametrize("row", [5, 40, 100])
def test_an_absurd_value_blinds_no_model_whenever_it_comes(series, row):
    models, messages = models_of(LOAD | {"alert": True}), load(300, lambda at: 30 * (at == 290), noise=1)
    messages[row][1][series] = 3.4e38
    assert ("opened", 290) in changes(feed(models, messages))
    assert line_of(models) == pytest.approx([5, 0.04], rel=0.1)


def test_drift_is_noticed_and_relearned():
    models = models_of(LOAD | {"alert": True, "adapt_after_seconds": 0})
    notices = changes(feed(models, load(1000, lambda at: 20 * (at >= 500), noise=1)))
    assert [change for change, _ in notices] == ["opened", "drifted", "closed"]
    assert notices[0][1] == 500 and notices[2][1] < 600
    assert line_of(models) == pytest.approx([25, 0.04], rel=0.03)


@pytest.mark.parametrize("kind", ["linear", "mlp", "gaussian", "kmeans"])
def test_a_fault_is_alerted_for_as_long_as_it_lasts_and_not_after(kind):
    block = (
        {"name": "m", "kind": kind, "inputs": ["traffic", "cpu"]} if kind in WITHOUT_TARGET else LOAD | {"kind": kind}
    )
    rows = load(900, lambda at: 200 * (500 <= at < 700), noise=1)
    notices = changes(feed(models_of(block | {"alert": True}), rows))
    assert [notice for notice in notices if notice[0] != "drifted"] == [("opened", 500), ("closed", 702)]


def test_a_change_that_outlasts_an_hour_is_relearned():
    models = models_of(LOAD | {"alert": True})
    notices = changes(feed(models, load(1200, lambda at: 20 * (at >= 500), noise=1)))
    assert [change for change, _ in notices] == ["opened", "drifted", "closed"]
    assert 500 + 360 < notices[2][1] < 500 + 400
    assert line_of(models) == pytest.approx([25, 0.04], rel=0.03)


def test_a_brief_change_that_keeps_returning_stops_alerting():
    models = models_of(LOAD | {"inputs": ["traffic", "backup"], "alert": True})
    rows = load(3000, lambda at: 30 * (at % 300 >= 200), noise=0.1)
    notices = changes(feed(models, [(time, row | {"backup": float(time % 3000 >= 2000)}) for time, row in rows]))
    assert [row for change, row in notices if change == "opened"] == [200, 500, 800, 1100]
    assert line_of(models) == pytest.approx([5, 0.04, 30], rel=0.02)


@pytest.mark.parametrize("kind", ["logistic", "centroid", "knn", "mlp"])
def test_an_absurd_input_blinds_no_classifier(kind):
    models = models_of(any_block(kind) | {"on_drift": "keep"})
    rows = [(time, row | {"cpu": time % 7, "state": int(row["traffic"] > 550)}) for time, row in load(500)]
    rows[200][1]["traffic"] = 4e9
    feed(models, rows)
    assert models.views()[0].typical_error < 0.12


def test_an_input_that_first_moves_late_is_learned():
    models = models_of(LOAD | {"inputs": ["traffic", "backup"]})
    rows = load(1500, lambda at: 30 * (at % 300 >= 200), noise=0.1)
    feed(models, [(time, row | {"backup": float(time % 3000 >= 2000)}) for time, row in rows])
    assert line_of(models) == pytest.approx([5, 0.04, 30], rel=0.02)


def any_block(kind):
    block = {"name": kind, "kind": kind, "inputs": ["traffic", "cpu"], "warm_up_rows": 30}
    if kind in WITHOUT_TARGET:
        return block | {"alert": True}
    if kind == "linear":
        return block | LOAD | {"alert": True}
    return block | {"target": "state", "alert_classes": [2]} | ({"epochs": 100} if kind == "mlp" else {})


@pytest.mark.parametrize("kind", OPTIONS_OF)
def test_batching_and_restarts_change_nothing(kind):
    rows = load(400, lambda at: 300 * (at >= 250), noise=1)
    rows = [(time, row | {"state": 2 if row["cpu"] > 100 else int(row["traffic"] > 500)}) for time, row in rows]
    messages, whole = apart(rows, ["state", "traffic", "cpu"]), models_of(any_block(kind))
    expected, notices, restarted = feed(whole, messages), [], models_of(any_block(kind))
    for at in range(0, len(messages), 41):
        notices += feed(restarted, messages[at : at + 41], size=3)
        snapshot, arrays = restarted.snapshot()
        restarted = models_of(any_block(kind))
        assert (
            restarted.restore(
                msgspec.json.decode(msgspec.json.encode(snapshot), type=LiveModelsSnapshot), arrays, START
            )
            == []
        )
    assert notices == expected
    assert 250 <= changes(expected)[0][1] < 300 and "opened" in dict(changes(expected))
    assert restarted.views(10**6) == whole.views(10**6)
    assert msgspec.json.encode(restarted.snapshot()[0]) == msgspec.json.encode(whole.snapshot()[0])


@pytest.mark.parametrize("kind", ["logistic", "centroid", "knn", "mlp"])
def test_classifiers_learn_live(kind):
    models = models_of({"name": "x", "kind": kind, "inputs": ["traffic"], "target": "busy", "alert_classes": [1]})
    feed(models, [(time, row | {"busy": row["traffic"] > 550}) for time, row in load(400)])
    assert models.views()[0].typical_error < 0.06


def test_a_fitted_file_alerts_on_a_class_without_a_target(desk):
    desk.fit("knn", desk.write("data.csv", [[at, "hot" if at > 50 else "fine"] for at in range(100)], ["t", "state"]))
    models = models_of({"name": "oven", "file": "model.json", "inputs": ["celsius"], "alert_classes": ["hot"]})
    notices = feed(models, [(10 * at, {"celsius": 90 if 3 <= at < 8 else 20}) for at in range(20)])
    assert changes(notices) == [("opened", 3), ("closed", 10)]
    assert models.views()[0].label == "fine"
    with pytest.raises(UserError, match="model 'oven': the file has no class 'cold'"):
        models_of({"name": "oven", "file": "model.json", "alert_classes": ["cold"]})


def test_a_fitted_gaussian_never_gets_used_to_a_fault(desk):
    desk.fit("gaussian", desk.write("data.csv", [[at % 10] for at in range(100)], ["t"]))
    models = models_of({"name": "healthy", "file": "model.json", "alert": True})
    notices = feed(models, [(10 * at, {"t": 5 if at < 50 else 16}) for at in range(500)])
    assert [change for change, _ in changes(notices)] == ["opened", "drifted"]
    assert models.views()[0].rows == model_file.load(Path("model.json")).info.rows


def test_a_changed_block_starts_afresh_and_closes_its_alert():
    models = models_of(LOAD | {"alert": True})
    feed(models, load(100, lambda at: 50 * (at == 99), noise=1))
    stricter, other = models_of(LOAD | {"alert_deviations": 4}), models_of(LOAD | {"inputs": ["users"]})
    assert stricter.restore(*models.snapshot(), START) == [] and stricter.views() == models.views()
    assert changes(other.restore(*models.snapshot(), START)) == [("closed", 0)] and other.views() == []


def test_entities_have_their_own_models_within_a_limit():
    models = models_of(LOAD | {"entity": "web*", "max_entities": 2})
    for entity in ("db1", "web1", "web2", "web3"):
        feed(models, load(40), entity=entity)
    assert [view.entity for view in models.views()] == ["web1", "web2"] and models.refused == 40
    models.keep_only({"web2"}, START)
    assert [view.entity for view in models.views()] == ["web2"]


@pytest.mark.parametrize("kind", OPTIONS_OF)
def test_wild_samples_leave_a_state_that_restores(kind):
    dice, models = random.Random(1), models_of(any_block(kind))
    models.warm_up()
    values = [0, 0, 1, 2, 0.5, 1e300, -1e300, 1e-300, math.nan, math.inf]
    names = ["state", "traffic", "cpu"]
    times = [at + dice.choice([0] * 50 + [-5, 1e9, -1e9]) for at in range(600)]
    feed(models, [(time, {name: dice.choice(values) for name in dice.sample(names, 2)}) for time in times])
    restored = models_of(any_block(kind))
    restored.restore(*models.snapshot(), START)
    assert restored.views()[0].rows >= 30 and "nan" not in repr(restored.views())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": None}, "needs a target"),
        ({"target": "traffic"}, "distinct"),
        ({"k": 3}, "k is not an option of linear"),
        ({"kind": "gaussian"}, "has no target"),
        ({"alert_classes": ["x"]}, "has no classes"),
        ({"kind": "knn", "alert": True}, "alert_classes"),
    ],
)
def test_bad_blocks(change, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        msgspec.convert(LOAD | change, ModelSettings)


def alert(name, *moves):
    blame = tuple(Blamed(move[1:], float(move[0] + "9"), 0, -1, 1) for move in moves)
    return Alert(id=name, entity=name, kind="anomaly", start=0, blame=blame)


def test_labelled_alerts_name_the_cause_of_later_ones():
    causes = Causes()
    assert causes.likely(alert("first", "+cpu")) is None
    causes.teach(alert("a", "+disk_io", "+net_out"), "backup")
    causes.teach(alert("b", "+memory", "+swap"), "leak")
    causes.teach(alert("c", "+net_out", "+disk_io", "+cpu"), " Backup ")
    causes = msgspec.msgpack.decode(msgspec.msgpack.encode(causes), type=Causes)
    assert causes.likely(alert("d", "+net_out", "+disk_io")) == "backup"
    assert causes.likely(alert("e", "+memory")) == "leak"
    assert causes.likely(alert("f", "-net_out", "-disk_io")) is None
    assert causes.likely(alert("g", "+errors", "+latency", "+swap")) is None
    causes.teach(alert("b", "+memory", "+swap"), "cache")
    assert causes.likely(alert("e", "+memory")) == "cache"
    causes.teach(alert("b", "+memory", "+swap"), None)
    assert causes.likely(alert("e", "+memory")) is None


def test_unused_shapes_do_not_shift_the_values():
    models, batch = models_of(LOAD), Batch(START)
    for time, row in load(40):
        batch.add_table(Shape("web1", ("a", "b", "c")), np.zeros(2), np.ones((2, 3)))
        batch.add_row(Shape("web1", ("other", "cpu", "traffic")), time, (7, row["cpu"], row["traffic"]))
    models.feed(batch)
    assert line_of(models) == pytest.approx([5, 0.04])
