import csv
import io

import pytest
from threadpoolctl import threadpool_limits
from typer.testing import CliRunner

from sentinel.cli import build_app


class Desk:
    """Runs `sentinel` in this process, in a folder of its own."""

    app = build_app()

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, rows, header=None):
        with (self.folder / name).open("w", newline="") as file:
            csv.writer(file).writerows([header, *rows] if header else rows)
        return name

    def run(self, *arguments):
        result = CliRunner().invoke(self.app, [*map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        self.notes = result.stderr
        return result.stdout

    def fit(self, kind, data, *options, out="model.json"):
        return self.run("fit", kind, data, "--out", out, *options)

    def predict(self, *arguments, model="model.json"):
        return list(csv.DictReader(io.StringIO(self.run("predict", model, *arguments))))


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """As in the commands, whose own setting comes too late in this process."""
    with threadpool_limits(1):
        yield


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Desk(tmp_path)
