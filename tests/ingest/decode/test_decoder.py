import json
import re
import tomllib
import tracemalloc
from pathlib import Path

import pytest

from sentinel.common.errors import UserError
from sentinel.config import load_settings
from sentinel.ingest.decode import decoder as decoder_module
from sentinel.ingest.decode import layouts, templates
from sentinel.ingest.formats import limits
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.settings import IGNORED_SERIES, IGNORED_TOPICS
from tests.support.payloads import ARRIVED, Sample, decode, new_decoder, unpack

GOOD = Message("metrics/good", b'{"x": 1}')
LONG = b"n" * (limits.MAX_NAME_LENGTH + 1)


def numbered(pattern, count):
    return b",".join(pattern % n for n in range(count))


def test_a_retained_message_is_counted_and_makes_no_row():
    assert decode(Message("metrics/a", b'{"x": 1}', retained=True)) == ([], {"retained": 1})


@pytest.mark.parametrize(
    "payload",
    [
        b'{"b": 4, "time": 1790000000000, "uptime": 9, "a": 3}',
        b'[{"a": 1, "uptime": 9, "b": 2}, {"a": 3}]',
        b'{"a": 1, "uptime": 9, "b": 2, "c": 3}',
        b'{"a": 1e999, "uptime": 9, "b": null}',
        b'{"time": "2026-09-21T14:13:20Z", "a": 1, "uptime": 9, "b": 2}',
        b'{"field0": 1, "field1": 9, "field2": 2}',
        b"[]",
        b"5",
    ],
)
def test_a_topic_that_leaves_its_usual_layout_is_still_read_rightly(payload):
    decoder, refused = new_decoder()
    decoder.decode([Message("metrics/a", b'{"a": 1, "uptime": 9, "b": 2}')] * 3, ARRIVED)
    samples = unpack(decoder.decode([Message("metrics/a", payload)], ARRIVED))
    expected, expected_refused = decode(Message("metrics/a", payload))
    assert (sorted(samples, key=str), refused) == (sorted(expected, key=str), expected_refused)


PAST_A_LIMIT = {
    "size": ("too_large", lambda: b" " * (16 << 20) + b"1"),
    "objects in objects": ("too_deep", lambda: b'{"a":' * 33 + b"1" + b"}" * 33),
    "very deep": ("too_deep", lambda: b"[" * 200_000),
    "very deep and lenient": ("too_deep", lambda: b'{"n":NaN,"a":' * 50_000),
    "keys": ("too_many_fields", lambda: b"{%s}" % numbered(b'"f%d":1', 20_001)),
    "nested keys": ("too_many_fields", lambda: b'{"a":[%s]}' % numbered(b"%d", 20_001)),
    "line fields": ("too_many_fields", lambda: b"m " + numbered(b"f%d=1", 20_001)),
    "collectd values": ("too_many_fields", lambda: b"1790000000" + b":1" * 20_001),
    "lines": ("too_many_fields", lambda: b"a.b 1\n" * 100_001),
    "readings": ("too_many_fields", lambda: b"[%s]" % numbered(b'{"x":%d}', 100_001)),
    "fields in all": ("too_many_fields", lambda: b"[%s]" % (b"1," * 1_000_001)),
    "key": ("name_too_long", lambda: b'{"%s": 1}' % LONG),
    "parent key": ("name_too_long", lambda: b'{"%s": {"a": 1, "b": 2}}' % LONG),
    "tag": ("name_too_long", lambda: b"m,t=%s f=1" % LONG),
    "label": ("name_too_long", lambda: b'm{t="%s"} 1' % LONG),
    "entity": ("name_too_long", lambda: b'{"name":"m","fields":{"f":1},"tags":{"host":"%s"}}' % LONG),
}


@pytest.mark.parametrize(("reason", "payload"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_a_message_past_a_limit_is_refused_alone(reason, payload):
    assert decode(Message("metrics/a/b", payload()), GOOD) == ([Sample("good", "x", 1)], {reason: 1})


def test_a_name_that_is_too_long_costs_no_other_value():
    message = Message("metrics/a", b'{"%s": 1, "x": 2}' % LONG)
    assert decode(message) == ([Sample("a", "x", 2)], {"name_too_long": 1})


def test_one_message_cannot_multiply_a_long_tag_without_end(monkeypatch):
    monkeypatch.setattr(limits, "MAX_MESSAGE_NAME_BYTES", 1 << 20)
    lines = [b"m%d,t=%s %s" % (n, b"t" * 1000, numbered(b"f%d=1", 100)) for n in range(100)]
    decoder, refused = new_decoder()
    assert len(decoder.decode([Message("a", b"\n".join(lines))], ARRIVED).rows) < 15
    assert refused == {"too_many_fields": 1}


@pytest.mark.parametrize(("readings", "fields"), [(1, 20_000), (5_000, 20)])
def test_wide_entities_and_long_backlogs_are_within_the_limits(readings, fields):
    body = [{"time": ARRIVED - n} | {f"f{k}": k for k in range(fields - 1)} for n in range(readings)]
    samples, refused = decode(Message("metrics/a", json.dumps(body).encode()))
    assert (len(samples), samples[-1].time, refused) == (readings * (fields - 1), ARRIVED - readings + 1, {})


def test_entities_with_the_same_fields_share_their_names():
    batch = new_decoder()[0].decode([Message(f"telegraf/{h}/m", f"m,host={h} a=1,b=2".encode()) for h in "xy"], ARRIVED)
    assert [shape.entity for shape in batch.shapes] == ["x", "y"]
    assert batch.shapes[0].names is batch.shapes[1].names


@pytest.mark.parametrize(
    "message",
    [
        lambda n: Message(f"requests/{n:032}/took", b"1"),
        lambda n: Message("metrics/a", b'{"%0200d": 1}' % n),
        lambda n: Message("a", b"m,id=%0200d f=1" % n),
    ],
    ids=["topic", "key", "tag"],
)
def test_a_request_id_in_every_message_does_not_grow_memory(message, monkeypatch):
    monkeypatch.setattr(layouts, "_CACHE_BYTES", 150_000)
    monkeypatch.setattr(decoder_module, "_ROUTE_CACHE_BYTES", 50_000)
    monkeypatch.setattr(templates, "_MOST_BYTES", 50_000)
    monkeypatch.setattr(templates, "_MEANINGS_BYTES", 20_000)
    decoder, _ = new_decoder()
    tracemalloc.start()
    try:
        for n in range(3000):
            assert unpack(decoder.decode([message(n), GOOD], ARRIVED))[1] == Sample("good", "x", 1)
        assert tracemalloc.get_traced_memory()[1] < 400_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[[ingest.rules]]\ntopic = "a/#/b"', "not a topic filter"),
        ('[[ingest.rules]]\ntopic = "a/+"\nentity = "{3}"', "no level 3"),
        ('[[ingest.rules]]\ntopic = "a/+"\nentity = "{2"', "not a template"),
        ('[[ingest.rules]]\ntopic = "a"\ntime = "sent"', "time must be"),
        ('[[ingest.rules]]\ntopic = "a"\nformat = "xml"', "xml"),
        ('[ingest]\nalso_ignore_topics = ["a+"]', "not a topic filter"),
    ],
)
def test_a_bad_rule_is_named(tmp_path, text, cause):
    (tmp_path / "sentinel.toml").write_text(text)
    with pytest.raises(UserError, match=cause):
        load_settings(tmp_path / "sentinel.toml")


def test_the_manual_shows_the_real_defaults_and_valid_settings(tmp_path):
    manual = (Path(__file__).parents[3] / "docs/formats.md").read_text("utf-8")
    shown = {}
    for block in re.findall(r"```toml\n(.*?)```", manual, re.DOTALL):
        (tmp_path / "sentinel.toml").write_text(block)
        load_settings(tmp_path / "sentinel.toml")
        shown |= tomllib.loads(block).get("ingest", {})
    assert (shown["ignore_topics"], shown["ignore_series"]) == (list(IGNORED_TOPICS), list(IGNORED_SERIES))
