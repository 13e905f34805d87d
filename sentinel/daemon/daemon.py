"""The daemon's main loop: receive, judge, journal, acknowledge, tick."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from operator import attrgetter
from typing import Protocol
from wsgiref.types import StartResponse, WSGIEnvironment

from sentinel.common.errors import UserError
from sentinel.common.signals import Signals
from sentinel.config import Settings
from sentinel.daemon import metrics
from sentinel.engine.commands import Command, Tick
from sentinel.engine.engine import Engine
from sentinel.ingest.decode.dispatch import Inputs
from sentinel.ingest.mqtt.connection import check_address
from sentinel.ingest.mqtt.losses import Losses
from sentinel.ingest.mqtt.subscriber import Subscriber
from sentinel.notify.notifier import Notifier
from sentinel.runtime.pipeline import Pipeline
from sentinel.serve.app import make_app
from sentinel.serve.server import bind, serve_in_background
from sentinel.serve.source import Health
from sentinel.store.store import Store
from sentinel.supervised.plan import declare
from sentinel.supervised.taught import Taught
from sentinel.visitors.tracker import Tracker

log = logging.getLogger(__name__)

_TICK = 1.0  # seconds
_STALLED_AFTER = 60.0
_CLOCK_JUMP = 2.0  # seconds in one round; less is a time service's ordinary nudge
_DOUBT_AFTER_A_JUMP = 65.0  # seconds in which most series report once, and so step over it
_NEED_A_RESTART = ("http.listen", "state.enabled", "state.path", "cluster.url")


class Feeder(Protocol):
    """Publishes to the broker from inside this process, once the daemon listens."""

    def start(self) -> None: ...


class Daemon:
    def __init__(self, settings: Settings, store: Store | None) -> None:
        self._settings, self._store = settings, store
        self._pipeline = Pipeline(settings, store)
        self._notifier = Notifier()
        self._notifier.configure(settings.notify, settings.mqtt, settings.http.listen)
        self._notifier.attach(self._pipeline)
        self._losses = Losses()
        self._subscriber = self._subscribe(settings)
        self._app = make_app(self, settings.http)
        self._reloaded = True
        self._ticked = time.monotonic()
        self._clock_offset, self._doubt_clock_until = time.time() - time.monotonic(), 0.0

    def reading(self) -> AbstractContextManager[Engine]:
        return self._pipeline.reading()

    def visitors(self) -> AbstractContextManager[Tracker]:
        return self._pipeline.visitors()

    def taught(self) -> AbstractContextManager[Taught]:
        return self._pipeline.taught()

    def inputs(self) -> Inputs:
        return self._pipeline.reception.inputs()

    def submit(self, command: Command) -> None:
        self._pipeline.submit(command)

    def health(self) -> Health:
        stalled, subscriber = time.monotonic() - self._ticked > _STALLED_AFTER, self._subscriber
        return Health(
            stalled=stalled,
            problem="ingest has stalled" if stalled else subscriber.problem,
            connected=subscriber.problem is None,
            messages=self._pipeline.reception.messages,
            rejected=dict(self._pipeline.reception.rejections.counts),
            families=(
                *metrics.broker_families(self._losses, subscriber.catching_up),
                *(metrics.store_families(self._store.status) if self._store else ()),
                *self._notifier.families(),
                metrics.reload_family(self._reloaded),
            ),
        )

    def answer(self, request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        """Serves HTTP by the settings now in force."""
        return self._app(request, start_response)

    def turn(self) -> None:
        """One round of the loop. It returns within a tick."""
        subscriber, pipeline = self._subscriber, self._pipeline
        messages = subscriber.poll(max(0, self._ticked + _TICK - time.monotonic()))
        now = self._read_clock()
        if subscriber.resumed:
            pipeline.note_reconnection()
        if messages:
            pipeline.take(messages, now, subscriber.catching_up or time.monotonic() < self._doubt_clock_until)
            if subscriber.owes_acknowledgements:
                pipeline.sync()  # the next poll sends them
        elapsed = time.monotonic() - self._ticked
        if elapsed >= _TICK:
            self._ticked += elapsed
            # A long round means that Sentinel itself was away: suspended, or starved.
            listening = subscriber.problem is None and elapsed < 10 * _TICK
            self.submit(Tick(now, min(elapsed, 10 * _TICK), listening))
        pipeline.checkpoint_if_due()

    def reload(self, load: Callable[[], Settings]) -> None:
        """Take all of the new settings, or none."""
        old = self._settings
        try:
            new = load()
            _refuse_what_needs_a_restart(old, new)
            declared, subscriber = declare(new.model), self._subscriber
            if (new.mqtt, new.ingest.max_message_bytes) != (old.mqtt, old.ingest.max_message_bytes):
                subscriber = self._subscribe(new)
        except UserError as error:
            self._reloaded = False
            log.error("the settings were not reloaded, and the old ones stay in force: %s", error)
            return
        if subscriber is not self._subscriber:
            self._subscriber.close(acknowledge=True)
            self._subscriber = subscriber
        self._pipeline.configure(new, declared)
        self._notifier.configure(new.notify, new.mqtt, new.http.listen)
        self._settings, self._app, self._reloaded = new, make_app(self, new.http), True
        log.info("reloaded the settings")

    def stop(self) -> None:
        """For a clean stop only: after an exception, the journal is sounder than the memory."""
        self._pipeline.sync()
        self._subscriber.close(acknowledge=True)
        self._notifier.close()
        self._pipeline.leave()

    def _subscribe(self, settings: Settings) -> Subscriber:
        session, max_bytes = self._pipeline.session(settings.mqtt), settings.ingest.max_message_bytes
        return Subscriber(settings.mqtt, session, max_bytes, self._losses if settings.mqtt.broker else None)

    def _read_clock(self) -> float:
        now, steady = time.time(), time.monotonic()
        jump, self._clock_offset = now - steady - self._clock_offset, now - steady
        if abs(jump) > _CLOCK_JUMP:
            log.warning("the clock jumped by %+.0f s; samples without a time are not judged for a minute", jump)
            self._doubt_clock_until = steady + _DOUBT_AFTER_A_JUMP
        return now


def _refuse_what_needs_a_restart(old: Settings, new: Settings) -> None:
    embedded = ("mqtt.broker", "mqtt.embedded_listen", "mqtt.username", "mqtt.password")
    for name in _NEED_A_RESTART + (() if old.mqtt.broker and new.mqtt.broker else embedded):
        if attrgetter(name)(old) != attrgetter(name)(new):
            raise UserError(f"a change of {name.replace('.path', '.folder')} needs a restart")


def run(
    settings: Settings,
    feeder: Feeder | None = None,
    reload: Callable[[], Settings] | None = None,
    signals: Signals | None = None,
    store: Store | None = None,
) -> None:
    """Run until SIGTERM or Ctrl-C. On SIGHUP, `reload` gives the new settings. Without a store, nothing is kept."""
    signals = signals or Signals(reloadable=reload is not None)
    signals.watch_threads()
    check_address(settings.mqtt)
    with bind(settings.http) as listener:
        daemon = Daemon(settings, store)
        if store:
            with daemon.reading() as engine:
                log.info("state in %s: %d series", settings.state.path, len(engine.registry.series_table))
        http = serve_in_background(daemon.answer, listener)
        log.info("serving http://%s", settings.http.listen)
        signals.stop_gently()
        while not signals.stop:
            daemon.turn()
            if signals.dead_thread or not http.is_alive():
                raise UserError(f"stopping, because the {signals.dead_thread or http.name} thread has died")
            if signals.reload and reload:
                signals.reload = False
                daemon.reload(reload)
            if feeder and daemon.health().connected:
                feeder.start()
                feeder = None
        daemon.stop()
        log.info("stopped")
