import stat
import time
from types import SimpleNamespace

import psutil
import pytest

from sentinel.common.errors import UserError
from sentinel.common.secret import Secret
from sentinel.config import Settings
from sentinel.engine.commands import Forget
from sentinel.ingest.mqtt.message import Message
from sentinel.runtime.pipeline import Pipeline
from sentinel.serve.app import make_app
from sentinel.serve.settings import HttpSettings
from sentinel.store import checkpoint
from sentinel.store.backup import save_backup
from sentinel.visitors.settings import VisitorSettings
from tests.store.test_recovery import NOW, STREAM, contents
from tests.support import traffic
from tests.support.stream import learned, minutes, opened


def back_up(pipeline, folder):
    with pipeline.backup() as blocks:
        save_backup(folder, blocks)


def test_it_holds_the_moment_of_the_call_and_the_copy_outlives_crashes(tmp_path):
    pipeline = Pipeline(Settings())
    pipeline.take(minutes(2, hosts=[f"host{number}" for number in range(2000)]), NOW)
    then = learned(pipeline)
    with pipeline.backup() as blocks:
        pipeline.take(minutes(4, hosts=[f"host{number}" for number in range(3000)]), NOW)
        save_backup(copy := tmp_path / "copy", blocks)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (copy, *copy.iterdir())] == [0o700, 0o600, 0o600]
    for _ in range(3):
        with opened(copy) as (restored, _):
            assert learned(restored) == then


def test_it_names_no_visitor_whom_the_state_has_forgotten_or_hashed(tmp_path):
    def visit(site, address):
        pipeline.take([Message(f"visitors/{site}", str(traffic.Hit(time.time(), address)).encode())], time.time())

    def saved():
        back_up(pipeline, tmp_path / "copy")
        return b"".join(contents(tmp_path / "copy").values())

    with opened(tmp_path / "state") as (pipeline, _):
        visit("blog", "203.0.113.1")
        visit("shop", "203.0.113.2")
        assert b"203.0.113.1" in saved()
        pipeline.submit(Forget("blog", time.time()))
        assert b"203.0.113.1" not in saved() and b"203.0.113.2" in saved()
        pipeline.configure(Settings(visitors=VisitorSettings(hash_key="a key that nobody guesses")))
        visit("shop", "203.0.113.3")
        assert b"203.0.113" not in saved() and b"nobody guesses" not in saved()


def test_one_that_is_cut_short_leaves_the_earlier_one(tmp_path):
    pipeline = Pipeline(Settings())
    back_up(pipeline, tmp_path)
    before = contents(tmp_path)
    pipeline.take(STREAM, NOW)
    pieces = list(map(bytes, checkpoint.encode(pipeline._state.parts())))
    for count in range(len(pieces)):
        with pytest.raises(UserError, match="did not arrive whole"):
            save_backup(tmp_path, pieces[:count])
        assert contents(tmp_path) == before


def test_it_never_replaces_a_daemons_state(tmp_path):
    with opened(tmp_path) as (pipeline, _), pytest.raises(UserError, match="another Sentinel"):
        back_up(pipeline, tmp_path)
    before = contents(tmp_path)
    with pytest.raises(UserError, match="holds a daemon's state"):
        back_up(pipeline, tmp_path)
    assert contents(tmp_path) == before


def client_of(**http):
    return make_app(SimpleNamespace(backup=Pipeline(Settings()).backup), HttpSettings(**http)).test_client()


@pytest.mark.parametrize(
    ("http", "asked", "status"),
    [
        ({"token": Secret("sesame")}, {"json": {}}, 401),
        ({"listen": "0.0.0.0:9464"}, {"json": {}}, 403),
        ({}, {"json": {}, "headers": {"Origin": "http://other.example"}}, 403),
        ({}, {"data": {"a": "form"}}, 415),
        ({}, {"method": "GET"}, 405),
    ],
)
def test_the_route_is_guarded_as_those_that_change_things(http, asked, status):
    assert client_of(**http).open("/api/backup", **{"method": "POST"} | asked).status_code == status


def test_one_is_taken_at_a_time_and_an_abandoned_one_leaves_nothing():
    client, children = client_of(), psutil.Process().children()
    with client.post("/api/backup", json={}):
        assert client.post("/api/backup", json={}).status_code == 409
    assert psutil.Process().children() == children
    with client.post("/api/backup", json={}) as response:
        assert response.data.startswith(b"sentinel checkpoint")
