"""A real `sentinel run` in a process of its own."""

import json
import subprocess
import urllib.error
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from tests.support.programs import SENTINEL, free_port, wait_for


class Daemon:
    def __init__(self, folder, *arguments, command=(*SENTINEL, "run"), ready=True):
        self._ready = ready  # whether entering waits for the subscription
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log_file = folder / f"sentinel-{self.port}.log"
        self.command = [*command, "--listen", f"127.0.0.1:{self.port}", *map(str, arguments)]
        self.process = None

    def launch(self):
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)

    def start(self, ready=True):
        self.launch()
        wait_for(lambda: self._answers("/readyz" if ready else "/metrics"), timeout=200)
        return self

    def _answers(self, path):
        assert self.process.poll() is None, self.log
        return self.status(path) == 200

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def __enter__(self):
        try:
            return self.start(self._ready)
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return self.log_file.read_text()

    def get(self, path):
        with urllib.request.urlopen(self.url + path, timeout=30) as response:
            return response.read().decode()

    def status(self, path):
        try:
            self.get(path)
        except urllib.error.HTTPError as error:
            return error.code
        return 200

    def alerts(self):
        return json.loads(self.get("/api/alerts"))

    def metric(self, name, **labels):
        """The sum of the matching samples, or None if there are none."""
        lines = "".join(line for line in self.get("/metrics").splitlines(keepends=True) if line.startswith(name))
        values = [
            sample.value
            for family in text_string_to_metric_families(lines)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None
