"""A real engine behind the HTTP routes, with no broker and no socket."""

import time
from contextlib import nullcontext

import msgspec
import numpy as np

from sentinel.common.samples import Batch, Shape
from sentinel.config import Settings
from sentinel.ingest.decode.dispatch import Dispatcher
from sentinel.ingest.mqtt.losses import Losses
from sentinel.ingest.mqtt.message import Message
from sentinel.runtime.state import State
from sentinel.serve.app import make_app
from sentinel.serve.settings import HttpSettings
from sentinel.serve.source import Health
from sentinel.store.store import Status
from sentinel.supervised.spec import declare

HEALTHY = 400  # samples that make any series warm
AWKWARD_NAMES = (
    "rack/7//unit/../2",
    'quote " and \\ and \\n',
    "line\nbreak\r\x00\x1b[2J",
    "{a=1},b} 5 # no",
    "a?b=c&d#e%2F +",
    "[x]*",
    "café ☃ \U0001f600\u2028",
    "<script>alert(1)</script>",
)


class EngineSource:
    def __init__(self, **http):
        self.state, self.dispatcher = State({}), Dispatcher(Settings())
        self.engine = self.state.engine
        self.client = make_app(self, HttpSettings(**http)).test_client()
        self._random = np.random.default_rng(0)
        self._start, self._sent = time.time() - 10 * HEALTHY, {}

    def reading(self):
        return nullcontext(self.engine)

    def visitors(self):
        return nullcontext(self.state.tracker)

    def taught(self):
        return nullcontext(self.state.taught)

    def ask(self, query):
        return query.answer(self)

    def view_each(self, view):
        return {None: view(self)}

    def inputs(self):
        return self.dispatcher.inputs()

    def health(self):
        losses, status = Losses(), Status(checkpoint_time=1, checkpoint_bytes=1, checkpoint_seconds=1, pause_seconds=1)
        losses.dropped = 0
        return Health(
            stalled=False,
            problem=None,
            connected=True,
            messages=7,
            rejected={"malformed": 1},
            epsilon=self.engine.registry.settings.epsilon,
            stores={None: status},
            broker=losses,
        )

    def submit(self, command):
        return self.state.apply(command)

    def configure(self, **tables):
        """Takes the tables of a settings file."""
        settings = msgspec.convert(tables, Settings)
        self.dispatcher.configure(settings)
        for entry in self.state.changes_for(settings, declare(settings.model), time.time()):
            self.state.apply(entry)

    def publish(self, topic, *payloads):
        for entry in self.dispatcher.decode([Message(topic, payload) for payload in payloads], time.time()):
            self.state.apply(entry)

    def feed(self, entity, samples=HEALTHY, step=10, **levels):
        """Noise around each level. The first HEALTHY samples of an entity end about now."""
        times = self._sent.get(entity, self._start) + step * np.arange(1, samples + 1)
        self._sent[entity] = times[-1]
        batch = Batch(times[-1])
        values = np.array(list(levels.values())) + self._random.uniform(-1, 1, (samples, len(levels)))
        batch.add_table(Shape(entity, tuple(levels)), times, values)
        return self.state.apply(batch)

    def break_down(self, entity, series="cpu"):
        """Returns the alert that this opens."""
        self.feed(entity, **{series: 30})
        self.feed(entity, 5, **{series: 900})
        return self.engine.alerts.find(entity, "anomaly")
