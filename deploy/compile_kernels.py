"""Fills the kernel cache, so that neither the first start nor the first command waits for the compiler."""

import contextlib
import tempfile
import time
from pathlib import Path

from sentinel.cli import build_app
from sentinel.config import Settings
from sentinel.engine import changes
from sentinel.ingest.mqtt.message import Message
from sentinel.runtime.pipeline import Pipeline
from sentinel.supervised.learners.options import OPTIONS_OF, WITHOUT_TARGET
from sentinel.supervised.settings import ModelSettings

REQUEST = b'192.0.2.1 - - [05/Jan/2026:00:00:00 +0000] "GET / HTTP/1.1" 200 1 "-" "-"'


def run_a_daemon() -> None:
    models = [
        ModelSettings(name=kind, kind=kind, inputs=("x",), target=None if kind in WITHOUT_TARGET else "y")
        for kind in OPTIONS_OF
    ]
    Pipeline(Settings(model=tuple(models))).take([Message("visitors/site", REQUEST)], time.time())


def run_the_commands() -> None:
    rows = [f"{row % 97},{row % 89},{row % 2}\n" for row in range(2000)]
    Path("small.csv").write_text("a,b,y\n" + "".join(rows[:200]))
    Path("metrics.csv").write_text("time,a,b,y\n" + "".join(f"{1767571200 + 60 * n},{rows[n]}" for n in range(2000)))
    Path("access.log").write_bytes(REQUEST)
    commands = ["replay metrics.csv --report report.html", "forecast metrics.csv --horizon 1h", "visitors access.log"]
    for kind in OPTIONS_OF:
        commands += [f"fit {kind} small.csv --out model", "predict model small.csv"]
    app = build_app()
    with Path("output").open("w") as output, contextlib.redirect_stdout(output):
        for command in commands:
            app(command.split(), standalone_mode=False)


if __name__ == "__main__":
    run_a_daemon()
    changes.warm_up()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        run_the_commands()
