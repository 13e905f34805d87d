"""The daemon's main loop: receive, judge, tick."""

import logging
import signal
import time
from contextlib import AbstractContextManager, ExitStack, closing
from typing import Protocol

from sentinel.config import Settings
from sentinel.daemon.pipeline import Pipeline
from sentinel.engine.commands import Command, Tick
from sentinel.engine.engine import Engine
from sentinel.ingest.subscriber import Subscriber
from sentinel.serve.app import make_app
from sentinel.serve.server import bind, serve_in_background
from sentinel.serve.source import Health

log = logging.getLogger(__name__)

_TICK = 1.0  # seconds
_STALLED_AFTER = 60.0


class Feeder(Protocol):
    """Publishes to the broker from inside this process, once the daemon listens."""

    def start(self) -> None: ...


class Daemon:
    def __init__(self, settings: Settings, subscriber: Subscriber) -> None:
        self._subscriber = subscriber
        self._pipeline = Pipeline(settings)
        self._ticked = time.monotonic()
        self.stopping = False

    def reading(self) -> AbstractContextManager[Engine]:
        return self._pipeline.reading()

    def submit(self, command: Command) -> None:
        self._pipeline.submit(command)

    def health(self) -> Health:
        stalled = time.monotonic() - self._ticked > _STALLED_AFTER
        return Health(
            stalled=stalled,
            problem="ingest has stalled" if stalled else self._subscriber.problem,
            connected=self._subscriber.problem is None,
            messages=self._pipeline.messages,
            rejected=dict(self._pipeline.rejections.counts),
        )

    def turn(self) -> None:
        """One round of the loop. It returns within a tick."""
        if messages := self._subscriber.poll(max(0, self._ticked + _TICK - time.monotonic())):
            self._pipeline.take(messages, time.time())
        elapsed = time.monotonic() - self._ticked
        if elapsed >= _TICK:
            self._ticked += elapsed
            # A long round means that Sentinel itself was away: suspended, or starved.
            listening = self._subscriber.problem is None and elapsed < 10 * _TICK
            self.submit(Tick(time.time(), min(elapsed, 10 * _TICK), listening))


def run(settings: Settings, feeder: Feeder | None = None) -> None:
    """Run until SIGTERM or Ctrl-C."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        listener = stack.enter_context(bind(settings.http))
        daemon = Daemon(settings, stack.enter_context(closing(Subscriber(settings.mqtt))))
        serve_in_background(make_app(daemon, settings.http), listener)
        log.info("serving http://%s", settings.http.listen)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(daemon, "stopping", True))
        while not daemon.stopping:
            daemon.turn()
            if feeder and daemon.health().connected:
                feeder.start()
                feeder = None
        log.info("stopped")
