"""Checkpoints that hold only the changes since a base."""

import io
import re
import shutil
import time

import numpy as np
import pytest

from sentinel.common.errors import UserError
from sentinel.engine.commands import Forget
from sentinel.ingest.mqtt.message import Message
from sentinel.store import changes, checkpoint
from sentinel.store.checkpoint import Part, Schema
from sentinel.store.frames import DamagedError
from tests.store.test_recovery import NOW, STREAM, contents, damage, files_no_larger_than
from tests.support.stream import learned, opened

DTYPES = {"wide": np.dtype([("a", "u4"), ("b", "u1", 36)]), "odd": np.dtype("S3"), "plain": np.dtype("u8")}
SCHEMAS = {"p": Schema(str, DTYPES), "bare": Schema(int)}


def stored(before, after):
    """The changes, and their base."""
    before, after = (
        {"p": Part(text, arrays), "bare": Part(len(text))} for text, arrays in (("old", before), ("newer", after))
    )
    base = changes.Base(1, before)
    whole = b"".join(base.encode_whole(before, lambda _: None))
    assert whole == b"".join(checkpoint.encode(before))
    return b"".join(base.encode_changes(after, lambda _: None)), whole


def load(changed, whole, schemas=SCHEMAS):
    return changes.decode(io.BytesIO(changed), io.BytesIO(whole), schemas)


def noise(random, rows, dtype):
    return np.frombuffer(random.bytes(rows * dtype.itemsize), dtype).copy()


def test_arrays_come_back_however_they_grow_shrink_and_change(monkeypatch):
    changes._weights()  # while frames are of their real size
    monkeypatch.setattr(checkpoint, "_FRAME_BYTES", 200)
    random = np.random.default_rng(0)
    for _ in range(200):
        before, after = {key: noise(random, random.choice([0, 5, 25, 83]), dtype) for key, dtype in DTYPES.items()}, {}
        for key, array in before.items():
            rows = random.choice([len(array), random.integers(100)])
            after[key] = np.concatenate([array, np.zeros(100, array.dtype)])[:rows]
            flat = after[key].view(np.uint8)
            flat[random.integers(max(1, len(flat)), size=random.integers(4) * bool(rows))] ^= 0x80
        parts = load(*stored(before, after))
        assert (parts["p"].data, parts["bare"].data) == ("newer", 5)
        assert {key: array.tobytes() for key, array in parts["p"].arrays.items()} == {
            key: array.tobytes() for key, array in after.items()
        }


def test_only_the_changed_field_is_stored_and_a_later_version_reads_it_by_name():
    before = noise(np.random.default_rng(0), 60_000, DTYPES["wide"])
    after = before.copy()
    after["a"] ^= 1 << 31
    changed, whole = stored({"wide": before}, {"wide": after})
    assert len(changed) < 0.11 * len(whole)
    later = np.dtype([("new", "f8"), ("b", "u1", 36), ("a", "u8")])
    rows = load(changed, whole, SCHEMAS | {"p": Schema(str, {"wide": later})})["p"].arrays["wide"]
    assert (rows["a"] == after["a"]).all() and (rows["b"] == after["b"]).all()


def test_any_changed_or_missing_byte_is_damage_of_the_file_that_has_it():
    files = stored({"plain": np.arange(3, dtype="u8")}, {"plain": np.arange(4, dtype="u8")})
    for which, data in enumerate(files):
        for at in range(len(data)):
            for broken in (data[:at], data[:at] + bytes([data[at] ^ 2]) + data[at + 1 :]):
                with pytest.raises(DamagedError) as raised:
                    load(*(broken if each is data else each for each in files))
                assert isinstance(raised.value, changes.BaseDamagedError) == bool(which)


def go_on(pipeline, store, steps):
    for step in steps:
        pipeline.take(STREAM[50 * step : 50 * step + 50], NOW)
        pipeline.checkpoint(background=True)
        store._collect(wait=True)


def checkpoints(folder):
    """Each one's number, and that of its base if it has one."""
    return sorted(tuple(map(int, re.findall(r"\d+", file.name))) for file in folder.glob("checkpoint-*[0-9]"))


@pytest.mark.parametrize("harm", [damage, lambda file: file.unlink()])
@pytest.mark.parametrize("which", range(4))
def test_whichever_one_checkpoint_is_lost_the_state_is_whole(tmp_path, caplog, harm, which):
    with opened(tmp_path) as (pipeline, store):
        go_on(pipeline, store, range(6))
        pipeline.take(STREAM[300:], NOW)
        expected = learned(pipeline)
    assert checkpoints(tmp_path) == [(1,), (2,), (5, 1), (6, 2)]
    harm(file := sorted(tmp_path.glob("checkpoint-*"))[which])
    was_needed = which == 1 or (which == 3 and harm is damage)
    for _ in range(2):
        with opened(tmp_path) as (pipeline, _):
            assert learned(pipeline) == expected
            pipeline.checkpoint()
    assert (f"{file.name} is " in caplog.text) == was_needed
    assert checkpoints(tmp_path) == [(8,), (10,)]


def test_the_newest_file_that_a_backup_script_finds_is_a_whole_state(tmp_path):
    with opened(tmp_path / "state") as (pipeline, store):
        go_on(pipeline, store, range(2))
        expected = learned(pipeline)
        go_on(pipeline, store, range(2, 5))
    (restored := tmp_path / "restored").mkdir()
    shutil.copy(max((tmp_path / "state").glob("checkpoint-0*")), restored)
    with opened(restored) as (pipeline, _):
        assert learned(pipeline) == expected


def test_without_either_base_the_state_is_left_untouched(tmp_path):
    with opened(tmp_path) as (pipeline, store):
        go_on(pipeline, store, range(4))
    for file in sorted(tmp_path.glob("checkpoint-*"))[:2]:
        damage(file)
    before = contents(tmp_path)
    with pytest.raises(UserError, match=r"checkpoint-0+2 is damaged"), opened(tmp_path):
        pass
    assert contents(tmp_path) == before


def test_a_base_that_is_gone_or_a_day_old_is_replaced_and_so_are_both_after_a_failure(tmp_path, monkeypatch):
    with opened(tmp_path) as (pipeline, store):
        go_on(pipeline, store, range(2))
        min(tmp_path.glob("checkpoint-*")).unlink()
        go_on(pipeline, store, range(2, 4))
        assert checkpoints(tmp_path) == [(2,), (3,), (4, 2)]
        with monkeypatch.context() as patch:
            patch.setattr(changes, "_LONGEST_USE", 0)
            go_on(pipeline, store, [4])
        assert checkpoints(tmp_path) == [(2,), (4, 2), (5,)]
        with files_no_larger_than(1000):
            go_on(pipeline, store, [5])
        go_on(pipeline, store, range(6, 9))
        assert checkpoints(tmp_path) == [(7,), (8,), (9, 7)]
        expected = learned(pipeline)
    with opened(tmp_path) as (pipeline, _):
        assert learned(pipeline) == expected


def test_a_base_serves_until_the_changes_cost_more_than_the_average():
    base, served = changes.Base(1, {}), []
    for size in (100, 20, 40, 50, 60):
        base.note_size(size)
        served.append(base.serves({}))
    assert served == [True, True, True, True, False]


def test_a_forgotten_visitor_does_not_stay_in_a_base(tmp_path):
    with opened(tmp_path) as (pipeline, store):
        pipeline.take([Message("visitors/app", b'{"visitor": "annabel", "posts": 3}')], time.time())
        go_on(pipeline, store, range(4))
        assert b"annabel" in min(tmp_path.glob("checkpoint-*")).read_bytes()
        pipeline.submit(Forget("app", time.time()))
        for _ in range(3):
            pipeline.checkpoint_if_due()
            store._collect(wait=True)
    assert checkpoints(tmp_path) == [(5,), (6,)]
    assert b"annabel" not in b"".join(contents(tmp_path).values())
