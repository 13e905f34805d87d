import json
import math
import random
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sentinel.config import Settings
from sentinel.ingest.decode.decoder import REASONS
from sentinel.ingest.decode.topic_rules import FormatName, TopicRule
from sentinel.ingest.formats.names import valid_name
from sentinel.ingest.formats.times import epoch_seconds
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.settings import IngestSettings
from tests.support.payloads import ARRIVED, CASES, case_messages, decode, new_decoder, unpack

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)

MESSAGES = [message for folder in CASES for message in case_messages(folder)]
SPLINTERS = [bytes([byte]) for byte in b'"\\{}[],=:;# \n\0\xff-.ei'] + [b"NaN", b"1e999", b"9" * 400, b"\\ud800"]
NOTHING_IGNORED = Settings(ingest=IngestSettings(ignore_series=()))


def damaged(message, rng):
    payload = bytearray(message.payload)
    for _ in range(rng.randint(1, 3)):
        at = rng.randint(0, len(payload))
        payload[at : at + rng.choice([0, 0, 1, 5])] = rng.choice(SPLINTERS)
    return Message(rng.choice([message, rng.choice(MESSAGES)]).topic, bytes(payload))


@pytest.mark.parametrize("forced", [None, *get_args(FormatName)])
def test_no_input_raises_and_what_comes_out_is_sound(forced, caplog):
    rng = random.Random(forced or "detected")
    rules = (TopicRule(topic="#", format=forced),) if forced else ()
    decoder, refused = new_decoder(Settings(ingest=IngestSettings(rules=rules)))
    batch = decoder.decode([damaged(message, rng) for message in MESSAGES * 50], ARRIVED)
    samples = unpack(batch)
    assert samples
    assert all(line.isprintable() for line in caplog.messages)
    assert set(refused) <= set(REASONS)
    assert all(math.isfinite(sample.value) and math.isfinite(sample.time or 0) for sample in samples)
    for shape in batch.shapes:
        assert all(name.encode() for name in (shape.entity, *shape.names))
        assert len(set(shape.names)) == len(shape.names)


def test_neither_batching_nor_earlier_messages_change_a_result():
    rng = random.Random(1)
    messages = MESSAGES + [damaged(message, rng) for message in MESSAGES]
    alone = [sample for message in messages for sample in decode(message)[0]]
    assert decode(*messages)[0] == alone


keys = st.text('ab."\\0{ \ud800\udce9\ufffd', max_size=3)
trees = st.recursive(st.just(1), lambda inner: st.dictionaries(keys, inner, max_size=4) | st.lists(inner, max_size=2))


def count_leaves(tree):
    return 1 if tree == 1 else sum(map(count_leaves, tree.values() if isinstance(tree, dict) else tree))


@seeded
@given(st.dictionaries(keys, trees, max_size=5))
def test_every_json_leaf_becomes_a_series_of_its_own(tree):
    samples, _ = decode(Message("metrics/a", json.dumps(tree).encode()))
    assert len({sample.series for sample in samples}) == count_leaves(tree)


@seeded
@given(st.sets(st.text("x\ufffd\ud800\udc80\udce9ue9d80", max_size=6), max_size=30))
def test_making_names_valid_keeps_them_distinct(names):
    assert len({valid_name(name).encode() for name in names}) == len(names)


@seeded
@given(
    st.dictionaries(
        st.text("ai ,=é", min_size=1, max_size=4),
        st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(2**63), 2**63),
        min_size=1,
    ),
    st.none() | st.text('a ,="\\\n'),
)
def test_line_protocol_reads_back_what_was_written(fields, note):
    escapes = str.maketrans({char: "\\" + char for char in ' ,="\\'})
    written = [f"{key.translate(escapes)}={value}{'i' * isinstance(value, int)}" for key, value in fields.items()]
    if note is not None:
        written.insert(1, 'note="{}"'.format(note.replace("\\", "\\\\").replace('"', '\\"')))
    samples, _ = decode(Message("a", f"m {','.join(written)} 1790000000\nm z=1".encode()), settings=NOTHING_IGNORED)
    assert {s.series: s.value for s in samples} == {
        f"m.{key}": float(value) for key, value in (fields | {"z": 1}).items()
    }


@seeded
@given(st.integers(10**8 + 1, 4 * 10**9))
def test_every_unit_gives_the_same_instant(seconds):
    numbers = [seconds * 1000**power for power in range(4)]
    assert epoch_seconds(np.array(numbers, np.float64)).tolist() == [seconds] * 4
