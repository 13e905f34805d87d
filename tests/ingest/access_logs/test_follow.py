import gzip
import os
import random
import shutil

import pytest

from sentinel.common.errors import UserError
from sentinel.ingest.access_logs.follow import Follower


class Server:
    """Writes numbered lines, and rotates its log as logrotate does."""

    def __init__(self, folder):
        self.path, self.bookmark = folder / "access.log", folder / "bookmark.json"
        self.written, self.rotations = [], 0
        self.path.touch()

    def write(self, count, path=None):
        lines = [f"192.0.2.1 line {len(self.written) + n}\n".encode() for n in range(count)]
        self.written += lines
        with (path or self.path).open("ab") as file:
            file.writelines(lines)

    def rotate(self, copy=False, compress=False):
        self.rotations += 1
        old = self.path.with_name(f"access.log-{self.rotations}")
        (shutil.copy if copy else os.rename)(self.path, old)
        self.path.write_bytes(b"")
        os.utime(old, (self.rotations, self.rotations))
        if compress:
            plain, old = old, old.with_name(old.name + ".gz")
            old.write_bytes(gzip.compress(plain.read_bytes()))
            shutil.copystat(plain, old)
            plain.unlink()
        return old

    def follow(self):
        return Follower(self.path, self.bookmark)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr("sentinel.ingest.access_logs.follow._BLOCK_BYTES", 256 << 10)  # so that some writes span two
    return Server(tmp_path)


def drain(follower):
    lines = b"".join(iter(follower.read, b"")).splitlines(keepends=True)
    follower.commit()
    return lines


def test_half_a_line_waits_for_its_end(server):
    server.path.write_bytes(b"one\ntw")
    with server.follow() as follower:
        assert drain(follower) == [b"one\n"]
        with server.path.open("ab") as file:
            file.write(b"o\n")
        assert drain(follower) == [b"two\n"]


def test_a_renamed_log_is_read_while_old_workers_write_to_it(server):
    with server.follow() as follower:
        server.write(3)
        got = drain(follower)
        old = server.rotate()
        server.write(2)
        got += drain(follower)
        server.write(2, old)
        assert got + drain(follower) == server.written


def test_only_what_was_not_committed_comes_again(server):
    server.write(3)
    with server.follow() as follower:
        drain(follower)
        server.write(2)
        assert follower.read()
    with server.follow() as follower:
        assert drain(follower) == server.written[3:]
    assert b"192.0.2.1" not in server.bookmark.read_bytes()


def test_a_log_that_was_emptied_with_no_copy_is_read_from_its_start(server, caplog):
    with server.follow() as follower:
        server.write(3)
        drain(follower)
        server.path.write_bytes(b"")
        server.write(9)
        assert drain(follower) == server.written[3:]
    assert "may be missed" in caplog.text


@pytest.mark.parametrize("rolled", ["access-2027-01-01T10-00-00.000.log", "access-2027-01-01T10-00-00.000-size.log"])
def test_a_log_that_caddy_rolled_while_nobody_followed_is_finished(server, rolled):
    server.write(3)
    with server.follow() as follower:
        got = drain(follower)
    server.write(2)
    server.rotate(compress=True).rename(server.path.with_name(rolled + ".gz"))
    server.write(2)
    server.path.with_name("access-2.log").write_bytes(b"another site's\n")
    with server.follow() as follower:
        assert got + drain(follower) == server.written


def test_a_damaged_bookmark_is_named(server):
    server.bookmark.write_text("{")
    with pytest.raises(UserError, match="is damaged"):
        server.follow()


@pytest.mark.parametrize("seed", range(30))
def test_each_line_comes_once_through_any_rotations_and_restarts(server, seed):
    rng = random.Random(seed)
    server.write(5)
    server.rotate(compress=True)  # before anyone followed it
    server.write(1)
    got = []
    for _ in range(4):
        with server.follow() as follower:
            got += drain(follower)
            for _ in range(rng.randrange(4)):
                for _ in range(rng.randrange(3)):
                    server.write(rng.choice((0, 1, 70)))
                    server.rotate(copy=rng.random() < 0.5, compress=rng.random() < 0.5)
                server.write(rng.choice((0, 1, 70, 15_000)))
                got += drain(follower)
        for _ in range(rng.randrange(3)):
            server.write(rng.choice((0, 1, 70)))
            server.rotate(copy=rng.random() < 0.5, compress=rng.random() < 0.5)
    with server.follow() as follower:
        assert got + drain(follower) == server.written[5:]


@pytest.mark.parametrize("rotation", [None, {}, {"copy": True, "compress": True}])
def test_a_block_that_was_named_and_not_committed_comes_again_as_it_was(server, rotation):
    server.write(5)
    with server.follow() as follower:
        first = follower.read(), follower.name_block()
    server.write(5)
    if rotation is not None:
        server.rotate(**rotation)
    with server.follow() as follower:
        follower.commit()
        assert (follower.read(), follower.name_block()) == first
        follower.commit()
        assert follower.read() == b"".join(server.written[5:]) and follower.name_block() != first[1]
