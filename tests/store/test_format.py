import io

import msgspec
import numpy as np
import pytest

from sentinel.common.samples import Batch, Samples, Shape
from sentinel.runtime import entries
from sentinel.store import checkpoint, dtypes, frames, strict_msgpack
from sentinel.store.checkpoint import Part, Schema
from sentinel.store.frames import DamagedError, NewerError
from sentinel.store.journal import Journal, read_journal

INNER = [("x", "f4"), ("y", "u1")]
OLD = np.dtype([("a", "f4"), ("b", "i2", (2, 3)), ("c", INNER, 2)], align=True)


class Note(msgspec.Struct):
    text: str


def stream_of(parts):
    return b"".join(checkpoint.encode(parts))


def load(data, **schemas):
    return checkpoint.decode(io.BytesIO(data), schemas)


def rows(count):
    array = np.zeros(count, OLD)
    array["a"], array["b"], array["c"]["x"] = np.arange(count), 7, 0.5
    return array


@pytest.mark.parametrize("count", [0, 1, 100_000])
def test_a_checkpoint_gives_back_its_parts_in_arrays_that_can_grow(count):
    data = stream_of({"p": Part(Note("é"), {"rows": rows(count)})})
    part = load(data, p=Schema(Note, {"rows": OLD, "younger": OLD}), younger=Schema(Note))["p"]
    assert part.data == Note("é")
    assert part.arrays["rows"].tobytes() == rows(count).tobytes()
    assert part.arrays["rows"].flags.owndata


def test_fields_are_matched_by_name_and_new_ones_are_zero():
    new = np.dtype([("new", "f8"), ("c", [("z", "f8"), *INNER], 2), ("b", "i4", (2, 3)), ("a", "f8")])
    array = load(stream_of({"p": Part(None, {"r": rows(70_000)})}), p=Schema(None, {"r": new}))["p"].arrays["r"]
    assert array.dtype == new
    assert array["a"].tolist() == list(range(70_000))
    assert (array["b"] == 7).all() and (array["c"]["x"] == 0.5).all()
    assert not array["new"].any() and not array["c"]["z"].any()


@pytest.mark.parametrize(
    ("schemas", "named"),
    [
        ({}, "part p"),
        ({"p": Schema(Note)}, "array p.r"),
        ({"p": Schema(Note, {"r": np.dtype([("a", "f4")])})}, "r.b"),
        ({"p": Schema(Note, {"r": np.dtype([("a", "f4"), ("b", "i2", 3)])})}, "shape of r.b"),
        ({"p": Schema(Note, {"r": np.dtype([("a", "i4")])})}, "type of r.a"),
        ({"p": Schema(msgspec.defstruct("Empty", []), {"r": OLD})}, "text"),
    ],
)
def test_nothing_stored_is_dropped_in_silence(schemas, named):
    with pytest.raises(NewerError, match=named):
        load(stream_of({"p": Part(Note(""), {"r": rows(2)})}), **schemas)


def test_an_unknown_field_is_found_however_deep():
    with pytest.raises(NewerError, match="colour"):
        strict_msgpack.decode(
            msgspec.msgpack.encode({"k": [{"text": ""}, {"text": "", "colour": 1}]}), dict[str, list[Note]]
        )


def test_no_file_can_describe_an_array_of_objects():
    with pytest.raises(NewerError):
        dtypes.rebuild(dtypes.Description("|V8", fields={"a": (0, dtypes.Description("|O"))}))


def test_any_changed_or_missing_byte_of_a_checkpoint_is_damage():
    data = stream_of({"p": Part(Note("hello"), {"r": rows(3)})})
    for at in range(len(data)):
        for broken in (data[:at], data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :]):
            with pytest.raises(DamagedError):
                load(broken, p=Schema(Note, {"r": OLD}))


@pytest.fixture
def journal(tmp_path):
    writing = Journal(tmp_path / "journal")
    for record in (b"first", b"second", frames.head(b"") + b"looks like a frame"):
        writing.append(record)
    writing.close()
    return tmp_path / "journal"


def test_a_journal_cut_anywhere_gives_its_whole_records(journal):
    data, whole = journal.read_bytes(), [bytes(record) for record, _ in read_journal(journal)]
    for at in range(len(data)):
        journal.write_bytes(data[:at])
        assert [record for record, _ in read_journal(journal)] == [record for record in whole if record in data[:at]]


def test_zeros_after_a_power_cut_are_a_torn_tail(journal, caplog):
    journal.write_bytes(journal.read_bytes() + bytes(4096))
    assert len(list(read_journal(journal))) == 3
    assert "torn tail" in caplog.text


def test_damage_before_the_last_record_is_no_torn_tail(journal):
    data = journal.read_bytes()
    for at in range(data.index(b"second") + 6):
        journal.write_bytes(data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :])
        with pytest.raises(DamagedError):
            list(read_journal(journal))


def test_a_sync_of_half_a_page_or_more_leaves_no_page_to_be_written_again(tmp_path):
    random, records = np.random.default_rng(0), []
    writing = Journal(tmp_path / "journal")
    for size in (30, *random.integers(2100, 20_000, size=30)):
        records.append(b"r" + random.bytes(size))
        writing.append(records[-1])
        padding = writing.sync()
        assert padding <= size and (size == 30 or -writing.synced_bytes % 4096 < frames.HEAD_SIZE)
    writing.close()
    assert [record for record, _ in read_journal(tmp_path / "journal", writing.synced_bytes)] == records


def test_single_samples_take_little_more_than_their_values():
    random, writer, reader = np.random.default_rng(0), entries.EntryWriter(), entries.EntryReader()
    shapes = [Shape(f"host{number // 20}", (f"series{number % 20}",)) for number in random.permutation(500)]
    for count in (500, 0, 3, 500):
        samples = Samples(1.0)
        samples.add_each(shapes[:count], 1e9, random.random(count))
        (read := reader.decode(record := writer.encode(samples))).spell_out()
        assert read == samples
    assert len(record) < 8.5 * count


def test_batches_come_back_while_shapes_are_numbered_again_and_again(monkeypatch):
    monkeypatch.setattr(entries, "_MOST_SHAPES", 5)
    random, writer, reader = np.random.default_rng(0), entries.EntryWriter(), entries.EntryReader()
    for number in range(200):
        batch = Batch(float(number), catching_up=number % 2 == 0)
        for host in random.integers(9, size=random.integers(5)):
            batch.add_row(Shape(f"host{host}", ("a", "b"), frozenset({"b"})), 1.0, random.random(2))
        assert reader.decode(writer.encode(batch)) == batch
