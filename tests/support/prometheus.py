"""A real Prometheus, and its checker."""

import json
import subprocess
import urllib.parse
import urllib.request
from pathlib import Path

import yaml

from sentinel.serve.settings import HttpSettings
from tests.support.programs import find_program, free_port
from tests.support.receivers import Alertmanager, shipped_routes

CONFIG = Path(__file__).parents[2] / "deploy" / "prometheus.yml"
GOLDEN = Path(__file__).parents[1] / "testdata" / "scrape.txt"


def promtool(*arguments, text=None):
    result = subprocess.run([find_program("promtool"), *arguments], input=text and text.encode(), capture_output=True)
    assert result.returncode == 0, result.stderr.decode()


class Prometheus:
    """Runs the shipped configuration, with the daemon's port and a short interval."""

    def __init__(self, folder, daemon):
        self.port, self._folder = free_port(), folder
        config = CONFIG.read_text().replace(HttpSettings().listen, f"127.0.0.1:{daemon.port}")
        assert str(daemon.port) in config, "the shipped target is not the default address"
        (folder / CONFIG.name).write_text(config.replace("scrape_interval: 15s", "scrape_interval: 1s"))

    def __enter__(self):
        command = [
            find_program("prometheus"),
            f"--config.file={self._folder / CONFIG.name}",
            f"--storage.tsdb.path={self._folder / 'tsdb'}",
            f"--web.listen-address=127.0.0.1:{self.port}",
            "--log.level=warn",
        ]
        self._process = subprocess.Popen(command)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def alertmanagers(self):
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/api/v1/alertmanagers", timeout=10) as response:
            return json.load(response)["data"]["activeAlertmanagers"]

    def query(self, promql):
        """The labels and the value of each result."""
        url = f"http://127.0.0.1:{self.port}/api/v1/query?{urllib.parse.urlencode({'query': promql})}"
        with urllib.request.urlopen(url, timeout=10) as response:
            return [(found["metric"], float(found["value"][1])) for found in json.load(response)["data"]["result"]]


def watching(folder, workers, pager):
    """Prometheus with the shipped rules, and Alertmanager with the shipped routes, both in a hurry."""
    manager, prometheus = Alertmanager(folder, shipped_routes(pager)), Prometheus(folder, workers[0])
    config = yaml.safe_load((folder / CONFIG.name).read_text())
    config["global"]["evaluation_interval"] = "1s"
    config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{each.port}" for each in workers]}]
    config["alerting"] = {"alertmanagers": [{"static_configs": [{"targets": [manager.url.removeprefix("http://")]}]}]}
    (folder / CONFIG.name).write_text(json.dumps(config))
    (folder / "rules").symlink_to(CONFIG.with_name("rules"))
    return manager, prometheus
