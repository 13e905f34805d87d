"""What notifications are sent to: a real Alertmanager, and a web server that keeps what it is posted."""

import json
import math
import subprocess
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

from tests.support.programs import find_program, free_port, wait_for


class Hook:
    """Answers with the next of `statuses`, and then with `status`. It answers nothing while `awake` is clear."""

    def __init__(self, tls=None):
        self.status, self.statuses, self.headers, self.most_bytes = 200, [], {}, math.inf
        self.accepted, self.requests, self.awake = [], [], threading.Event()
        self.paths, self.times, self._keeping = [], [], threading.Lock()  # of each that was accepted
        self.awake.set()
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(size := int(self.headers["Content-Length"])))
                status = 413 if size > hook.most_bytes else hook.statuses.pop(0) if hook.statuses else hook.status
                hook.requests.append((self.path, self.headers))
                hook.awake.wait()
                if status == 200:
                    with hook._keeping:
                        hook.paths.append(self.path)
                        hook.times.append(time.time())
                        hook.accepted.append(body)
                self.send_response(status, f"for {self.path} {self.headers['Authorization']}")
                for header in hook.headers.items():
                    self.send_header(*header)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.awake.set()
        self._server.shutdown()
        self._server.server_close()

    def changes(self, count):
        wait_for(lambda: len(self.accepted) >= count)
        return [(body["change"], body["alert"]["entity"]) for body in self.accepted]


def shipped_routes(pager, interval="100ms"):
    """Alertmanager's configuration from deploy/, in a hurry."""
    text = (Path(__file__).parents[2] / "deploy/alertmanager.yml").read_text()
    config = yaml.safe_load(text.replace("group_interval: 30s", f"group_interval: {interval}"))
    config["route"] |= {"group_wait": "0s", "group_interval": interval}
    config["receivers"][0]["webhook_configs"] = [{"url": pager.url}]
    return json.dumps(config)


class Alertmanager:
    def __init__(self, folder, config="{route: {receiver: nobody}, receivers: [{name: nobody}]}"):
        self._folder, self._address = folder, f"127.0.0.1:{free_port()}"
        self.url = f"http://{self._address}"
        (folder / "alertmanager.yml").write_text(config)

    def start(self):
        command = [
            find_program("prometheus-alertmanager"),
            f"--config.file={self._folder / 'alertmanager.yml'}",
            f"--storage.path={self._folder / 'alertmanager'}",
            f"--web.listen-address={self._address}",
            "--cluster.listen-address=",
            "--log.level=error",
        ]
        self._process = subprocess.Popen(command)
        wait_for(lambda: self.alerts() is not None)
        return self

    def stop(self, *_):
        self._process.kill()
        self._process.wait()

    __enter__, __exit__ = start, stop

    def shut_down(self):
        """Unlike `stop`, this lets it save what it has told its receivers."""
        self._process.terminate()
        self._process.wait()

    def alerts(self):
        with urllib.request.urlopen(f"{self.url}/api/v2/alerts", timeout=10) as response:
            return json.load(response)

    def has_notified(self):
        """A receiver has confirmed a notification."""
        with urllib.request.urlopen(f"{self.url}/metrics", timeout=10) as response:
            return b'alertmanager_notification_requests_total{integration="webhook"} 0' not in response.read()

    def firing(self):
        return sorted((alert["labels"]["entity"], alert["labels"]["severity"]) for alert in self.alerts())
