import contextlib
import logging
import os
import random
import resource
import shutil
import stat
import time
from types import SimpleNamespace

import msgspec
import pytest

from sentinel.common.errors import UserError
from sentinel.config import Settings
from sentinel.engine.commands import Forget, Judge, Mute, Tick
from sentinel.engine.settings import DetectionSettings, Rule
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.runtime.pipeline import Pipeline
from sentinel.store import files, frames, manifest
from sentinel.store.backup import save_backup
from sentinel.store.checkpoint import Part
from sentinel.store.journal import read_journal
from tests.support import traffic
from tests.support.programs import wait_for
from tests.support.stream import START, WARM, learned, minutes, opened, points

NOW = START + 86_400.0
STREAM = minutes(WARM + 100, broken=(*range(WARM, WARM + 10), *range(WARM + 95, WARM + 100)))


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def expected(folder):
    """Fills the folder with two checkpoints and their journals."""
    with opened(folder) as (pipeline, _):
        for first in range(0, 750, 250):
            pipeline.take(STREAM[first : first + 250], NOW)
            pipeline.checkpoint()
        pipeline.take(STREAM[750:900], NOW)
        pipeline.take(STREAM[900:], NOW)
        return learned(pipeline)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def damage(file, at=None):
    data = bytearray(file.read_bytes())
    data[len(data) // 2 if at is None else at] ^= 1
    file.write_bytes(data)


def append(file, record):
    body = msgspec.msgpack.encode(record)
    file.write_bytes(file.read_bytes() + frames.head(body) + body)


@contextlib.contextmanager
def files_no_larger_than(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    logging.disable()  # a log may be a file too
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        logging.disable(logging.NOTSET)


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_crashes_and_checkpoints_ends_as_an_unbroken_run_does(folder, seed):
    chance, unbroken, settings, at = random.Random(seed), Pipeline(Settings()), Settings(), 0
    while at < len(STREAM):
        with opened(folder, settings) as (pipeline, _):
            assert learned(pipeline) == learned(unbroken)
            for _ in range(chance.randint(1, 8)):
                messages, at = STREAM[at : at + 25], at + 25
                if at == 300:
                    settings = Settings(detection=DetectionSettings(epsilon=1e-6), timezone="Asia/Tokyo")
                for each in (pipeline, unbroken):
                    each.configure(settings)
                    each.take(messages, NOW)
                    each.submit(Tick(NOW, 1.0))
                    each.submit(Mute("web2", 4e9 + at))
                    with each.reading() as engine:
                        closed = list(engine.alerts.closed)
                    for alert in closed:
                        each.submit(Judge(alert.id, "real"))
                if chance.random() < 0.3:
                    pipeline.checkpoint(background=chance.random() < 0.5)
    with opened(folder, settings) as (pipeline, _):
        assert learned(pipeline) == learned(unbroken)
        with pipeline.reading() as engine:
            assert engine.alerts.active()
            assert engine.alerts.closed[0].feedback == "real"


def test_a_forked_checkpoint_holds_the_moment_of_the_fork(folder):
    with opened(folder) as (pipeline, _):
        pipeline.take(minutes(2, hosts=[f"host{number}" for number in range(5000)]), NOW)
        then = learned(pipeline)
        pipeline.checkpoint(background=True)
        pipeline.take(minutes(4, hosts=[f"host{number}" for number in range(6000)]), NOW)
    for file in set(folder.iterdir()) - set(folder.glob("checkpoint-*")):
        file.unlink()
    with opened(folder) as (pipeline, _):
        assert learned(pipeline) == then


def test_replayed_events_are_not_logged_again(folder, caplog):
    with opened(folder) as (pipeline, _):
        pipeline.take(STREAM, NOW)
    assert "opened" in caplog.text
    caplog.clear()
    with caplog.at_level(logging.INFO), opened(folder) as (pipeline, _), pipeline.reading() as engine:
        assert engine.alerts.active()
        assert engine.clock.grace_until > engine.clock.listened
    assert caplog.text == ""


def test_a_changed_setting_keeps_what_it_does_not_invalidate(folder, expected):
    detection = DetectionSettings(epsilon=1e-3, rule=(Rule(series="memory", ignore=True),))
    with opened(folder, Settings(detection=detection)) as (pipeline, _), pipeline.reading() as engine:
        assert engine.registry.settings == detection
        assert sorted(engine.registry.series["samples"][:4]) == [0, 0, WARM + 100, WARM + 100]
        assert engine.alerts.find("web1", "anomaly").id == expected[0]["book"]["open"]["anomaly"]["web1"]["id"]


def test_a_torn_tail_is_dropped_and_the_journal_goes_on(folder, expected, caplog):
    journal = max(folder.glob("journal-*"))
    with (folder / manifest.NAME).open("r+b") as file:
        manifest.note_synced(file.fileno(), 0)  # as if the crash came before any sync
    os.truncate(journal, max(end for _, end in read_journal(journal)) - 5)
    with opened(folder) as (pipeline, _):
        assert "torn tail" in caplog.text
        assert points(pipeline) == 1800
        pipeline.take(STREAM[900:], NOW)
    with opened(folder) as (pipeline, _):
        assert learned(pipeline) == expected


def test_a_damaged_checkpoint_falls_back_and_loses_nothing(folder, expected, caplog):
    damage(newest := max(folder.glob("checkpoint-*")))
    broken = newest.read_bytes()
    with opened(folder) as (pipeline, _):
        assert learned(pipeline) == expected
        assert f"{newest.name} is damaged" in caplog.text
        pipeline.checkpoint()
    assert (folder / "checkpoint-damaged").read_bytes() == broken
    damage(max(folder.glob("checkpoint-0*")))
    with opened(folder) as (pipeline, _):
        assert learned(pipeline) == expected


def test_a_forgotten_visitor_does_not_stay_in_a_damaged_checkpoint(folder):
    with opened(folder) as (pipeline, _):
        pipeline.take([Message("visitors/app", b'{"visitor": "annabel", "posts": 3}')], time.time())
        pipeline.checkpoint()
    damage(max(folder.glob("checkpoint-*")), -1)
    with opened(folder) as (pipeline, _):
        pipeline.leave()
        assert b"annabel" in (folder / "checkpoint-damaged").read_bytes()
        pipeline.submit(Forget("app", time.time()))
        pipeline.leave()
    assert b"annabel" not in b"".join(contents(folder).values())


def test_requests_count_once_however_often_a_backlog_is_cut_off(folder):
    lines = traffic.at_qos1(traffic.scanner("203.0.113.9", NOW - 600, 30))
    with opened(folder) as (pipeline, _):
        for end in (10, 20, 30):
            pipeline.note_reconnection()
            pipeline.take(lines[:end], NOW, catching_up=True)
        assert pipeline.dispatcher.rejections.counts["repeated_requests"] == 10 + 20
        with pipeline.visitors() as tracker:
            assert tracker.turn == 30


def _newer_title(file):
    file.write_bytes(
        file.read_bytes().replace(frames.title("checkpoint"), frames.title("checkpoint", frames.VERSION + 1))
    )


@pytest.mark.parametrize(
    ("harm", "cause"),
    [
        (lambda folder: [damage(file) for file in folder.glob("checkpoint-*")], "is damaged"),
        (lambda folder: [file.write_bytes(b"") for file in folder.iterdir()], "is damaged"),
        (lambda folder: damage(max(folder.glob("journal-*")), 100), "journal-0+3 is damaged"),
        (lambda folder: [file.unlink() for file in folder.glob("checkpoint-*")], "is missing"),
        (lambda folder: [damage(max(folder.glob("check*"))), min(folder.glob("journal-*")).unlink()], "is damaged"),
        (lambda folder: max(folder.glob("journal-*")).unlink(), "journal-0+3 is missing"),
        (lambda folder: damage(folder / "state-manifest"), "state-manifest is damaged"),
        (lambda folder: _newer_title(max(folder.glob("checkpoint-*"))), "newer version.*format 3"),
        (lambda folder: append(max(folder.glob("journal-*")), ["invention", 1]), "newer version.*invention"),
        (lambda folder: append(max(folder.glob("journal-*")), ["mute", "a", 1.0, "why"]), "newer version"),
    ],
)
def test_state_that_cannot_be_used_is_left_untouched(folder, expected, harm, cause):
    harm(folder)
    before = contents(folder)
    with pytest.raises(UserError, match=cause), opened(folder):
        pass
    assert contents(folder) == before


@pytest.mark.parametrize("seed", range(5))
def test_whichever_journal_is_removed_or_cut_it_is_named_or_nothing_is_lost(folder, tmp_path, seed):
    chance = random.Random(seed)
    for first in range(0, 40, 10):
        with opened(folder) as (pipeline, _):
            if chance.random() < 0.3:
                pipeline.checkpoint()
            pipeline.take(STREAM[first : first + 10], NOW)
    journals, named = sorted(folder.glob("journal-*")), 0
    for journal in journals:
        data = journal.read_bytes()
        cuts = [0, data.rindex(b"\xf7SNT"), chance.randrange(len(data))]
        for cut in (None, *cuts):
            copy = shutil.copytree(folder, tmp_path / f"{journal.name}-{cut}", dirs_exist_ok=True)
            (copy / journal.name).unlink() if cut is None else os.truncate(copy / journal.name, cut)
            before = contents(copy)
            try:
                with opened(copy) as (pipeline, _):
                    outcome = points(pipeline)
            except UserError as error:
                outcome, named = str(error), named + 1
            assert outcome == 80 or (journal.name in outcome and contents(copy) == before)
    assert named


def test_the_only_journal_is_missed_too_until_the_manifest_is_deleted(folder):
    with opened(folder) as (pipeline, _):
        pipeline.take(STREAM[:10], NOW)
    max(folder.glob("journal-*")).unlink()
    with pytest.raises(UserError, match=r"journal-0+ is missing"), opened(folder):
        pass
    (folder / "state-manifest").unlink()
    with opened(folder) as (pipeline, _):
        assert points(pipeline) == 0


def test_a_cut_in_what_was_synced_is_named_even_after_a_kill(folder, tmp_path):
    with opened(folder) as (pipeline, _):
        pipeline.take(STREAM[:10], NOW)
        pipeline.sync()
        killed = shutil.copytree(folder, tmp_path / "killed")
    os.truncate(journal := max(killed.glob("journal-*")), journal.stat().st_size - 5)
    with pytest.raises(UserError, match=r"journal-0+ is damaged: it is cut short"), opened(killed):
        pass
    (killed / "state-manifest").unlink()
    with opened(killed) as (pipeline, _):
        assert points(pipeline) == 0


@pytest.mark.parametrize("copied", ["*", "checkpoint-*"])
def test_a_backup_is_restored_in_place(folder, expected, tmp_path, copied):
    with opened(tmp_path / "earlier") as (pipeline, _), pipeline.backup() as blocks:
        save_backup(tmp_path / "backup", blocks)
    for file in (*folder.glob("checkpoint-*"), *folder.glob("journal-*")):
        file.unlink()
    for file in (tmp_path / "backup").glob(copied):
        shutil.copy(file, folder)
    for start in (0, 10):
        with opened(folder) as (pipeline, _):
            assert points(pipeline) == 2 * start
            pipeline.take(STREAM[start : start + 10], NOW)


def test_a_backup_that_is_copied_over_a_state_is_not_passed_over_in_silence(folder, expected, tmp_path):
    with opened(tmp_path / "earlier") as (pipeline, _), pipeline.backup() as blocks:
        save_backup(tmp_path / "backup", blocks)
    shutil.copytree(tmp_path / "backup", folder, dirs_exist_ok=True)
    with pytest.raises(UserError, match="a backup was copied over"), opened(folder):
        pass


def test_an_emptied_newest_journal_is_named(folder):
    with opened(folder) as (pipeline, _):
        pipeline.take(STREAM[:10], NOW)
    max(folder.glob("journal-*")).write_bytes(b"")
    with pytest.raises(UserError, match=r"journal-0+ is damaged"), opened(folder):
        pass


def test_a_backup_that_first_starts_on_a_full_disk_starts_again(folder):
    with opened(folder) as (pipeline, _):
        pipeline.take(STREAM[:10], NOW)
        pipeline.checkpoint()
    for file in (*folder.glob("journal-*"), folder / "state-manifest"):
        file.unlink()
    with contextlib.ExitStack() as stack:
        with files_no_larger_than(0):
            pipeline, _ = stack.enter_context(opened(folder))
        with files_no_larger_than(1000):
            pipeline.checkpoint()
    with opened(folder) as (pipeline, _):
        assert points(pipeline) == 20


def test_a_gap_that_a_full_disk_left_between_journals_is_told_and_stops_no_start(folder, caplog):
    with opened(folder) as (pipeline, store):
        with files_no_larger_than(1000):
            pipeline.take(STREAM[:500], NOW)
            pipeline.checkpoint()
        pipeline.take(STREAM[500:510], NOW)
        assert "is lost" in store.loss
    with opened(folder) as (pipeline, _):
        assert points(pipeline) == 20
        assert "journal-0000000000 and the next journal is lost" in caplog.text


def test_a_failed_checkpoint_is_no_loss_while_the_journal_is_whole(folder):
    with opened(folder) as (pipeline, store):
        pipeline.take(STREAM, NOW)
        with files_no_larger_than(1000):
            pipeline.leave()
        assert store.status.problem and store.loss is None
    with opened(folder) as (pipeline, _):
        assert points(pipeline) == 2 * len(STREAM)


def test_an_unknown_part_means_a_newer_version_and_no_fallback(folder, expected):
    with opened(folder) as (_, store):
        store.checkpoint({"invention": Part(1)}, background=False)
    with pytest.raises(UserError, match=r"newer version.*invention"), opened(folder):
        pass


def test_the_folder_is_private_and_locked(folder):
    folder.mkdir(mode=0o755)
    with opened(folder) as (pipeline, _):
        pipeline.checkpoint()
        with pytest.raises(UserError, match="another Sentinel"), opened(folder):
            pass
    assert {stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()} == {0o600}
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_a_folder_with_other_things_keeps_them_and_its_mode(folder):
    folder.mkdir()
    folder.chmod(0o755)
    (folder / "notes").write_text("mine")
    with opened(folder) as (pipeline, _):
        for _ in range(3):
            pipeline.checkpoint()
    assert (stat.S_IMODE(folder.stat().st_mode), (folder / "notes").read_text()) == (0o755, "mine")
    with pytest.raises(UserError, match="cannot keep state"), opened(folder / "notes"):
        pass


def test_disk_use_is_bounded(folder):
    with opened(folder, max_journal_bytes=1000) as (pipeline, store):
        for first in range(0, len(STREAM), 100):
            pipeline.take(STREAM[first : first + 100], NOW)
            wait_for(store.checkpoint_is_due)
            pipeline.checkpoint_if_due()
    assert store.status.checkpoints == 10
    assert len(contents(folder)) == 7  # two checkpoints, their bases and journals, and the manifest


def test_the_journal_is_bounded_while_checkpoints_fail(folder):
    with opened(folder, max_journal_bytes=1000) as (pipeline, store):
        (folder / "checkpoint-draft").mkdir()
        pipeline.checkpoint()
        for first in range(0, len(STREAM), 10):
            pipeline.take(STREAM[first : first + 10], NOW)
        assert "reached its limit" in store.status.problem
        assert points(pipeline) == 2 * len(STREAM)
    assert sum(file.stat().st_size for file in folder.glob("journal-*")) < 6000


def test_when_writes_fail_it_goes_on_and_later_closes_the_gap(folder):
    with opened(folder) as (pipeline, store):
        with files_no_larger_than(1000):
            pipeline.take(STREAM[:500], NOW)
            pipeline.checkpoint(background=True)
            wait_for(lambda: store.checkpoint_is_due() or store.status.failures == 2)
            pipeline.take(STREAM[500:], NOW)
        assert store.status.failures == 3
        assert not (folder / "checkpoint-draft").exists()
        pipeline.checkpoint()
        assert (store.status.problem, store.loss) == (None, None)
        expected = learned(pipeline)
    with opened(folder) as (pipeline, _):
        assert learned(pipeline) == expected


def test_it_starts_on_a_disk_without_room_and_tries_no_checkpoint_that_cannot_fit(folder, expected, monkeypatch):
    before = contents(folder)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with files_no_larger_than(0), opened(folder) as (pipeline, store):
        assert "cannot write the journal" in store.status.problem
        pipeline.checkpoint()
        assert "No space left" in store.status.problem
        assert learned(pipeline) == expected
    assert contents(folder) == before


def test_ticks_alone_never_sync_the_disk(folder, monkeypatch):
    with opened(folder) as (pipeline, _):
        syncs = []
        monkeypatch.setattr(files, "sync", syncs.append)
        for second in range(100):
            pipeline.submit(Tick(NOW + second, 1.0))
        assert not syncs
        pipeline.submit(Mute("web1", NOW))
        assert len(syncs) == 1


def test_the_session_outlives_a_crash_and_remembers_old_topics(folder):
    with opened(folder) as (pipeline, _):
        first = pipeline.session(BrokerSettings(broker="mqtt://localhost", topics=("a",)))
    with opened(folder) as (pipeline, _):
        second = pipeline.session(BrokerSettings(broker="mqtt://localhost", topics=("b",)))
    assert (second.client_id, second.topics) == (first.client_id, ("a", "b"))
