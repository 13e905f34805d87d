"""Real programs, started on loopback."""

import contextlib
import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

SENTINEL = [sys.executable, "-m", "sentinel"]


def find_program(name):
    """The path of an installed program. Without it the test skips, or fails under CI=true."""
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/usr/local/sbin")
    if path is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not installed")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, timeout=60):
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while True:
        with contextlib.suppress(OSError):
            if result := condition():
                return result
        assert time.monotonic() < deadline, f"still not true after {timeout} s: {condition}"
        time.sleep(0.03)


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def run_sentinel(*arguments, **options):
    return subprocess.run([*SENTINEL, *map(str, arguments)], capture_output=True, text=True, timeout=280, **options)


@contextmanager
def following(log, *arguments, status=0):
    """`sentinel publish --follow`, whose `said()` reads its own log."""
    said = log.with_name("publisher.txt")
    command = [*SENTINEL, "publish", "--follow", log, *arguments]
    with said.open("w") as file, subprocess.Popen(command, stderr=file) as publisher:
        publisher.said = said.read_text
        try:
            wait_for(lambda: "following" in said.read_text())
            yield publisher
            publisher.terminate()
            assert publisher.wait(20) == status
        finally:
            publisher.kill()


class Mosquitto:
    def __init__(self, folder, extra_config="allow_anonymous true"):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.config = folder / f"mosquitto-{self.port}.conf"
        self.config.write_text(
            f"user {getpass.getuser()}\nlog_dest none\nmax_queued_messages 1000000\n"
            f"listener {self.port} 127.0.0.1\n{extra_config}\n"
        )
        self.process = None

    @classmethod
    def as_shipped(cls, folder):
        """With deploy/mosquitto.conf in a conf.d like Debian's, but for its port and its folder."""
        text = (Path(__file__).parents[2] / "deploy/mosquitto.conf").read_text()
        (folder / "conf.d").mkdir(exist_ok=True)
        (folder / "conf.d/sentinel.conf").write_text(text.replace("listener 1883 127.0.0.1", ""))
        return cls(folder, f"persistence true\npersistence_location {folder}/\ninclude_dir {folder}/conf.d")

    def start(self):
        self.process = subprocess.Popen([find_program("mosquitto"), "-c", self.config])
        wait_for(lambda: listening(self.port))
        return self

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.send_signal(signal.SIGCONT)  # a test may have frozen it
            self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()
