"""Two partitions' views, sent as between workers and then merged, are the view of one state that holds it all."""

import json
import time

import msgspec
import pytest

import sentinel.cluster.worker  # noqa: F401 - defines the coordinator's queries
from sentinel.cluster.scatter import view_type
from sentinel.engine.commands import Mute, Pause
from sentinel.queries.alerts import GetAlertCharts, ListAlerts
from sentinel.queries.entities import GetEntity, GetEntityCharts, ListEntities, StartMaintenance
from sentinel.queries.inputs import GetIntake
from sentinel.queries.models import ListModels
from sentinel.queries.mutes import ListMutes
from sentinel.queries.query import Query, QueryError
from sentinel.queries.visitors import GetVisitor, ListVisitors
from tests.support.source import EngineSource

MODEL = {"name": "load", "kind": "gaussian", "inputs": ["cpu"]}
NOW = time.time()


@pytest.fixture(scope="module")
def states():
    """The whole, and then its two partitions."""
    whole, *parts = states = [EngineSource() for _ in range(3)]
    for state in states:
        state.configure(model=[MODEL, MODEL | {"name": "mistyped", "inputs": ["cpux"]}])
        state.submit(Pause("none-*", NOW, NOW + 3600))
    for number, host in enumerate(("a", "b", "c", "d")):
        rows = [{"time": NOW - 5000 + 10 * at + number, "cpu": 30 + at * (number + 3) % 11 / 10} for at in range(400)]
        rows += [{"time": NOW - 1000 + 10 * at + number, "cpu": 900 / (number + 1)} for at in range(5 * (number < 2))]
        for state in (whole, parts[number % 2]):
            state.publish(f"metrics/{host}", json.dumps(rows[: 3 if host == "d" else None]).encode())
            state.publish(f"visitors/site-{host}", json.dumps({"visitor": "ann", "time": NOW, "posts": 1}).encode())
            state.publish(f"metrics/{host}", json.dumps(rows[:number]).encode())  # too late
            state.submit(Mute(host, NOW + 3600 - number, NOW))
    return states


def merged(query, parts):
    query, views = msgspec.msgpack.decode(msgspec.msgpack.encode(query), type=type(query)), []
    for part in parts:
        try:
            sent = msgspec.msgpack.encode(query.answer(part))
        except QueryError:
            continue
        views.append(msgspec.msgpack.decode(sent, type=view_type(type(query).__name__)))
    return query.merge(views)


@pytest.mark.parametrize(
    "query",
    [
        ListAlerts(),
        ListEntities(),
        ListEntities(limit=3),
        GetEntity("d"),
        GetEntityCharts("b"),
        ListVisitors(),
        ListVisitors(site="site-b"),
        GetVisitor("site-b", "ann"),
        ListModels(limit=1),
        ListMutes(),
        GetIntake(),
    ],
    ids=repr,
)
def test_a_merged_view_is_the_daemons(states, query):
    whole, *parts = states
    assert whole.ask(query)
    assert msgspec.json.encode(merged(query, parts)) == msgspec.json.encode(whole.ask(query))


def test_an_alerts_charts_come_from_its_partition(states):
    whole, *parts = states
    query = GetAlertCharts(whole.engine.alerts.find("b", "anomaly").id)
    assert msgspec.json.encode(merged(query, parts)) == msgspec.json.encode(whole.ask(query))


def test_maintenance_counts_the_matches_of_all_partitions(states):
    assert merged(StartMaintenance("[abc]", 0), states[1:]).matched == 3


def test_every_query_has_a_merge_rule_and_a_view_that_can_be_sent():
    """Or a worker could not answer for the whole cluster."""
    unmerged = {name for name, query in Query.by_name.items() if query.merge is Query.merge}
    assert unmerged == {"PollAlerts", "PollLevels", "PollTurnover"}  # the coordinator's own
    for name in Query.by_name.keys() - {"Lookup"}:
        msgspec.msgpack.Decoder(view_type(name))
