"""The ranking of changes finds what was planted, however long ago and however quietly, among much that is calm."""

import numpy as np
import pytest

from sentinel.common.samples import Batch, Shape
from sentinel.engine.commands import Tick
from sentinel.queries.changes import ListChanges
from tests.support.source import EngineSource
from tests.support.world import DAY, HOUR, MINUTE, MONDAY, World

DAYS = 12
END = MONDAY + DAYS * DAY
NAMES = ("cpu_percent", "heap_bytes", "rps", "queue", "flat")
# By host and series: from and until how long before the end, and by how many deviations of the noise.
PLANTED = {
    ("web1", "cpu_percent"): (30 * MINUTE, 0, 40),
    ("web2", "rps"): (40 * MINUTE, 0, -2.5),
    ("web3", "queue"): (5 * HOUR, 5 * HOUR - 10 * MINUTE, 30),
    ("web4", "heap_bytes"): (3 * DAY, 3 * DAY - 4 * HOUR, 2),
}


@pytest.fixture(scope="module", params=["UTC", "Asia/Kolkata"])
def source(request):
    source, w = EngineSource(), World(DAYS, 2 * MINUTE, seed=len(request.param))
    source.configure(timezone=request.param, detection={"rule": [{"entity": "web[12]", "labels": {"team": "a"}}]})
    for host in (f"web{n}" for n in range(20)):
        columns = {name: w.daily(100, 10) + w.noise() for name in NAMES} | {"flat": 0 * w.t + 7}
        for (entity, name), (since, until, by) in PLANTED.items():
            columns[name] += by * (entity == host) * (w.t >= DAYS * DAY - since) * (w.t < DAYS * DAY - until)
        batch = Batch(END - 2 * MINUTE)
        batch.add_table(Shape(host, NAMES), MONDAY + w.t, np.column_stack(list(columns.values())))
        source.submit(batch)
    return source


def changes(source, since, until=0, **query):
    return source.client.get("/api/changes", query_string={"since": END - since, "until": END - until, **query}).json


def names(found):
    return [(one["entity"], one["series"], one["direction"]) for one in found["changes"]]


def test_the_last_hour_ranks_an_outage_and_then_a_shift_that_raised_no_alert(source):
    found = changes(source, HOUR)
    assert names(found)[:2] == [("web1", "cpu_percent", "up"), ("web2", "rps", "down")]
    assert (found["searched"], source.engine.alerts.find("web2", "anomaly")) == (100, None)
    assert len(found["changes"]) <= 4
    first = found["changes"][0]
    assert (first["onset"], first["observed"]) == (END - 30 * MINUTE, pytest.approx(130, abs=4))
    assert first["summary"].startswith("rose to 13") and first["summary"].endswith("%")


@pytest.mark.parametrize(
    ("since", "until", "expected"),
    [(5.5 * HOUR, 4.5 * HOUR, ("web3", "queue", "up")), (3.5 * DAY, 2.5 * DAY, ("web4", "heap_bytes", "up"))],
)
def test_an_earlier_span_has_its_own_change_first(source, since, until, expected):
    found = changes(source, since, until)
    assert names(found)[0] == expected
    assert found["changes"][0]["onset"] == pytest.approx(END - PLANTED[expected[:2]][0], abs=HOUR)
    assert len(found["changes"]) <= 3


def test_a_calm_or_unknown_span_has_nothing_to_speak_of(source):
    assert all(one["score"] < 5.5 for one in changes(source, 6 * DAY, 4 * DAY)["changes"])
    assert names(changes(source, 400 * DAY, 300 * DAY)) == names(changes(source, -DAY, -2 * DAY)) == []
    assert changes(source, 0, HOUR) == {"error": "bad query: `since` must not come after `until`"}


def test_it_is_narrowed_by_name_label_and_limit_and_merged(source):
    assert names(changes(source, HOUR, match="web2", limit=1)) == [("web2", "rps", "down")]
    assert changes(source, HOUR, label="team=a")["searched"] == 10
    whole, *halves = (ListChanges(END - DAY, END, match, limit=3) for match in ("*", "*[02468]", "*[13579]"))
    assert whole.merge([half.answer(source) for half in halves]) == whole.answer(source)


def test_a_series_that_stopped_is_a_change():
    source = EngineSource()
    source.feed("web", cpu=30)
    last = float(source.engine.registry.entities["time"][0])
    source.submit(Tick(last + 300, 300))
    assert names(source.client.get(f"/api/changes?until={last + 300}").json) == [("web", "cpu", "stopped")]


@pytest.mark.parametrize("step", [2, 10, MINUTE])
@pytest.mark.parametrize("ago", [0, 7 * MINUTE, 3 * HOUR + 13 * MINUTE])
def test_a_change_keeps_its_start_and_its_length_when_its_samples_are_gone(step, ago):
    """It outranks a larger spike, and is found by a span that lies inside it."""
    source, w = EngineSource(), World(0.5, step, seed=step)
    end = 12 * HOUR - ago
    start, spike = end - 26 * MINUTE, w.t == end - 4 * MINUTE
    for host, rise in (("lasting", 100 * (w.t >= start) * (w.t < end)), ("spike", 300 * spike)):
        batch = Batch(MONDAY + w.t[-1])
        batch.add_table(Shape(host, ("queue",)), MONDAY + w.t, (50 + w.noise() + rise)[:, None])
        source.submit(batch)
    around, inside = (
        ListChanges(MONDAY + start - margin, MONDAY + end + margin).answer(source).changes
        for margin in (2 * MINUTE, -11 * MINUTE)
    )
    assert [one.entity for one in around] == ["lasting", "spike"] and around[0].score > 2 * around[1].score
    assert (around[0].onset - MONDAY, around[0].end - MONDAY) == pytest.approx((start, end - step), abs=5)
    assert [(one.entity, one.onset - MONDAY) for one in inside] == [("lasting", start + 11 * MINUTE)]
