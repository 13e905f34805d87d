"""A format's word on what is a gauge, from the stored forms to the registry."""

import json
from base64 import b64decode

import numpy as np
import pytest

from sentinel.cluster.routing import records
from sentinel.common.samples import Batch, Shape
from sentinel.engine.engine import Engine
from sentinel.engine.settings import DetectionSettings, Rule
from sentinel.ingest.tables.prometheus_json import RangeReader, decode_answer
from sentinel.runtime.entries import EntryReader, EntryWriter
from tests.support.histories import START

# As they were written before a shape had gauges.
OLD_JOURNAL = "lahudW1iZXJlZACRk6JkYpKhYaFikaFhkQCXpWJhdGNoyz/wAAAAAAAAkJEBxAgAAAAAAAAAQMQQAAAAAAAACEAAAAAAAAAQQMI="
OLD_STREAM = "kZanc2FtcGxlc5GSkqFhoWKRoWGRomRikQCRAJelYmF0Y2jLP/AAAAAAAACQkQHECAAAAAAAAABAxBAAAAAAAAAIQAAAAAAAABBAwg=="
NAME = "pg_stat_activity_count"
NOISY = np.random.default_rng(0).poisson(40, 600).astype(float)


def feed(engine, values, first=0, **declared):
    batch, shape = Batch(2e9), Shape("db", (NAME,), **{kind: frozenset([NAME]) for kind in declared})
    batch.add_table(shape, START + 60.0 * (first + np.arange(len(values))), values)
    return engine.feed(batch).events, engine.registry.series["value"][0]


def test_gauges_survive_the_journal_and_a_cluster_s_stream():
    batch = Batch(1.0)
    for gauges in ("b", ""):
        batch.add_row(Shape("db", ("a", "b"), frozenset("a"), frozenset(gauges)), 2.0, (3.0, 4.0))
    assert EntryReader().decode(EntryWriter().encode(batch)) == batch
    assert records.unpack(records.pack([batch])) == [batch]


def test_older_journals_and_streams_are_read():
    batch = Batch(1.0)
    batch.add_row(Shape("db", ("a", "b"), frozenset("a")), 2.0, (3.0, 4.0))
    assert EntryReader().decode(b64decode(OLD_JOURNAL)) == batch
    assert records.unpack(b64decode(OLD_STREAM)) == [batch]


@pytest.mark.parametrize(
    ("kind", "declared", "value"), [(None, {}, 2), (None, {"gauges": True}, 11880), ("counter", {"gauges": True}, 2)]
)
def test_a_declared_gauge_that_only_grows_is_one_unless_a_rule_objects(kind, declared, value):
    engine = Engine(DetectionSettings(rule=(Rule(kind=kind),)))
    assert feed(engine, 120.0 * np.arange(100), **declared)[1] == value


@pytest.mark.parametrize("declared", [{}, {"gauges": True}])
def test_a_gauge_that_was_stored_as_a_counter_comes_right_with_its_next_sample(declared):
    engine = Engine(DetectionSettings())
    feed(engine, NOISY, counters=True)
    assert feed(engine, np.array([55.0]), 600, **declared) == ([], 55)
    assert feed(engine, NOISY, 601, **declared) == ([], NOISY[-1])


def test_a_true_counter_that_is_no_longer_declared_keeps_what_it_learned():
    engine = Engine(DetectionSettings())
    feed(engine, NOISY.cumsum(), counters=True)
    assert feed(engine, np.array([NOISY.sum() + 30]), 600) == ([], 0.5)
    assert engine.registry.series["judged"][0]


def test_a_range_answer_declares_only_what_a_name_leaves_in_no_doubt():
    metrics = [{"__name__": name} for name in (NAME, "a_sum", "a_total", "s3_bucket")]
    result = [{"metric": one, "values": [[START, "1"]]} for one in (*metrics, {"__name__": "a_bucket", "le": "1"})]
    answer = decode_answer(json.dumps({"data": {"result": result}}), "answer")
    [indexed] = RangeReader("answer", "db", None).batches([("value", answer)], 0.0)
    assert indexed.batch.shapes[0].counters == {"a_total", "a_bucket{le=1}"}
