"""Real workers on a RabbitMQ, and a publisher that outlasts its node."""

import json
import math
import time
import urllib.request
from contextlib import ExitStack
from itertools import chain, cycle

import msgspec
from prometheus_client.parser import text_string_to_metric_families

from sentinel.common.errors import UserError
from sentinel.common.secret import Secret
from sentinel.ingest.mqtt.publisher import Publisher
from sentinel.ingest.mqtt.settings import BrokerSettings
from tests.support.daemon import Daemon
from tests.support.programs import wait_for
from tests.support.rabbitmq import PUBLISHER, PUBLISHER_PASSWORD


def as_json(value):
    return json.loads(msgspec.json.encode(value))


class Worker(Daemon):
    @property
    def is_alive(self):
        return self.process.poll() is None

    def kill(self):
        self.__exit__()

    def api(self, path, body=None, **headers):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/api/{path}", data, {"Content-Type": "application/json"} | headers)
        with urllib.request.urlopen(request, timeout=30) as response:
            return json.load(response)

    def by_label(self, label, *names):
        """For each metric, its values by one label, all from one scrape."""
        lines = "".join(line for line in self.get("/metrics").splitlines(keepends=True) if line.startswith(names))
        samples = [sample for family in text_string_to_metric_families(lines) for sample in family.samples]
        return [{each.labels[label]: each.value for each in samples if each.name == name} for name in names]

    def partitions(self):
        """For each that it works on, the time until which it has applied every message."""
        asked = time.time()
        owned, lag = self.by_label(
            "partition", "sentinel_cluster_partition_owned", "sentinel_cluster_partition_lag_seconds"
        )
        return {int(number): asked - lag.get(number, math.inf) for number, is_owned in owned.items() if is_owned}


class Workers(ExitStack):
    """`more` is TOML for the other sections. The keywords go into [cluster]."""

    def __init__(self, folder, broker, more="", url=None, **cluster):
        super().__init__()
        self._folder, self._url, self._started = folder, url or broker.url, []
        self._cluster = broker.settings(**{"partitions": 4, "inlets": 2} | cluster)
        self.config = folder / "sentinel.toml"
        self.configure(more)

    def configure(self, more):
        keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in self._cluster.items() if value is not None)
        self.config.write_text(f"{more}\n[cluster]\n{keys}")

    @property
    def arguments(self):
        return "--cluster", self._url, "--config", self.config, "--state", self._folder / "unused"

    @property
    def alive(self):
        return [worker for worker in self._started if worker.is_alive]

    @property
    def logs(self):
        return "".join(f"--- {worker.port}\n{worker.log}" for worker in self._started)

    def add(self, ready=True):
        worker = Worker(self._folder, *self.arguments, ready=ready)
        self._started.append(self.enter_context(worker))
        return worker

    def settle(self, since=None, timeout=90, among=None):
        """Until each partition has one owner, which has applied all that came before `since`. Returns the seconds.

        With `among`, also until those workers have them in equal shares, so that no move is still to come.
        """
        since = since or time.time()

        def all_work():
            shares = [[n for n, until in w.partitions().items() if until > since] for w in among or self.alive]
            is_even = not among or len(set(map(len, shares))) == 1
            if is_even and sorted(chain(*shares)) == list(range(self._cluster["partitions"])):
                return True
            time.sleep(0.1)
            return False

        wait_for(all_work, timeout)
        return time.time() - since

    def total(self, name, **labels):
        return sum(worker.metric(name, **labels) or 0 for worker in self.alive)

    def __exit__(self, kind, *details):
        if kind:
            print(self.logs)
        return super().__exit__(kind, *details)


class Sender(ExitStack):
    """Sends at QoS 1. What was not acknowledged is sent again, through the next node."""

    def __init__(self, nodes, patience=20):
        super().__init__()
        self._nodes, self._patience, self._publisher = cycle(nodes), patience, None
        self.failures = 0

    def send(self, messages):
        deadline = time.monotonic() + 120
        while True:
            try:
                self._publisher = self._publisher or self._connect()
                for message in messages:
                    self._publisher.send(message.topic, message.payload)
                return self._publisher.flush()
            except UserError as error:
                assert time.monotonic() < deadline, error
                self._publisher, self.failures = None, self.failures + 1
                self.__exit__(UserError, error, None)

    def _connect(self):
        url = f"mqtt://127.0.0.1:{next(self._nodes).mqtt_port}"
        login = BrokerSettings(broker=url, username=PUBLISHER, password=Secret(PUBLISHER_PASSWORD))
        return self.enter_context(Publisher(login, self._patience))
