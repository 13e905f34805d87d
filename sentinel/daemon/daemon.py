"""The daemon's main loop: receive, judge, journal, acknowledge, tick."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Protocol

from sentinel.common.signals import Signals
from sentinel.config import Settings
from sentinel.daemon.no_broker import NoBroker
from sentinel.engine.commands import Tick
from sentinel.ingest.decode.dispatch import Inputs
from sentinel.ingest.http.push import Push, Receipt
from sentinel.ingest.mqtt.connection import check_address
from sentinel.ingest.mqtt.losses import Losses
from sentinel.ingest.mqtt.subscriber import Subscriber
from sentinel.queries.metrics import view_totals
from sentinel.queries.query import Query, StateAccess, V
from sentinel.runtime.pipeline import Pipeline
from sentinel.runtime.service import Loader, Service, run_service
from sentinel.serve.front import Front
from sentinel.serve.source import ByPartition, Health
from sentinel.store.store import Store
from sentinel.supervised.spec import DeclaredModels

log = logging.getLogger(__name__)

_TICK = 1.0  # seconds
_STALLED_AFTER = 60.0
_DRAIN_PATIENCE = 10.0  # seconds without a message
_CLOCK_JUMP = 2.0  # seconds in one round; less is a time service's ordinary nudge
_DOUBT_AFTER_A_JUMP = 65.0  # seconds in which most series report once, and so step over it


class Feeder(Protocol):
    """Publishes to the broker from inside this process, once the daemon listens."""

    def start(self) -> None: ...


class Daemon(Service):
    def __init__(
        self, settings: Settings, store: Store | None, feeder: Feeder | None, drain: Callable[[], bool] | None
    ) -> None:
        self._drain = drain
        self._store, self._feeder, self._pipeline = store, feeder, Pipeline(settings, store)
        super().__init__(settings, self._pipeline.dispatcher)
        self._configure_notifier(settings)
        self._notifier.attach(self._pipeline)
        self._losses = Losses(self._pipeline.broker_drops)
        self._subscriber = self._subscribe(settings)
        self._ticked = time.monotonic()
        self._clock_offset, self._doubt_clock_until = time.time() - time.monotonic(), 0.0
        if store:
            log.info("state in %s: %d series", settings.state.path, view_totals(self._pipeline).series)

    def ask(self, query: Query[StateAccess, V]) -> V:
        return query.answer(self._pipeline)

    def view_each(self, view: Callable[[StateAccess], V]) -> ByPartition[V]:
        return {None: view(self._pipeline)}

    def push(self, push: Push) -> Receipt:
        return self._pipeline.push(push)

    def inputs(self) -> Inputs:
        return self._dispatcher.inputs()

    def backup(self) -> AbstractContextManager[Iterator[bytes]]:
        return self._pipeline.backup()

    def loss(self) -> str | None:
        return self._store.loss if self._store else None

    def health(self) -> Health:
        subscriber = self._subscriber
        return self._health(
            stalled=time.monotonic() - self._ticked > _STALLED_AFTER,
            halted=time.monotonic() - self._ticked,
            problem=subscriber.problem,
            connected=subscriber.problem is None if self._settings.mqtt.enabled else None,
            stores={None: self._store.status} if self._store else {},
            catching_up=subscriber.catching_up,
            broker=self._losses,
        )

    def run(self, supervise: Callable[[], None]) -> None:
        supervise()
        if self._drain:
            self._take_the_rest(self._drain)
        # Not after an exception, when the journal is sounder than the memory.
        self._pipeline.refuse_pushes()
        self._pipeline.sync()
        self._subscriber.close(acknowledge=True)
        self._notifier.close()
        self._pipeline.leave()

    def turn(self) -> None:
        subscriber, pipeline = self._subscriber, self._pipeline
        patience = subscriber.patience
        if subscriber.owes_acknowledgements and not patience:
            pipeline.sync()
        until_tick = max(0, self._ticked + _TICK - time.monotonic())
        messages = subscriber.poll(min(until_tick, patience or _TICK), acknowledge=not patience)
        now = self._read_clock()
        if subscriber.resumed:
            pipeline.note_reconnection()
        if messages:
            pipeline.take(messages, now, subscriber.catching_up or time.monotonic() < self._doubt_clock_until)
            subscriber.confirm(pipeline.dispatcher.stamps)
        elif subscriber.is_settled:
            pipeline.note_settled()
        elapsed = time.monotonic() - self._ticked
        if elapsed >= _TICK:
            self._ticked += elapsed
            # A long round means that Sentinel itself was away: suspended, or starved.
            listening = subscriber.problem is None and elapsed < 10 * _TICK
            pipeline.submit(Tick(now, min(elapsed, 10 * _TICK), listening))
        pipeline.note_broker_drops(self._losses.last_count)
        pipeline.checkpoint_if_due()
        if self._feeder and subscriber.problem is None:
            self._feeder.start()
            self._feeder = None

    def _take_the_rest(self, drain: Callable[[], bool]) -> None:
        """What the broker has sent may still be in the socket."""
        deadline = time.monotonic() + _DRAIN_PATIENCE
        while time.monotonic() < deadline:
            is_drained, before = drain(), self._dispatcher.messages
            self.turn()
            if self._dispatcher.messages > before:
                deadline = time.monotonic() + _DRAIN_PATIENCE
            elif is_drained:
                return

    def _fixed_settings(self, new: Settings) -> Iterable[str]:
        yield from ("state.enabled", "state.path", "cluster.url", "mqtt.enabled")
        if not (self._settings.mqtt.broker and new.mqtt.broker):  # the embedded one
            yield from ("mqtt.broker", "mqtt.embedded_listen", "mqtt.username", "mqtt.password", "mqtt.self_watch")

    def _adopt(self, new: Settings, declared: DeclaredModels) -> None:
        old = self._settings
        if (new.mqtt, new.ingest.max_message_bytes) != (old.mqtt, old.ingest.max_message_bytes):
            subscriber = self._subscribe(new)
            self._pipeline.sync()
            self._subscriber.close(acknowledge=True)
            self._subscriber = subscriber
        self._subscriber.configure(new.ingest)
        self._pipeline.configure(new, declared)
        self._configure_notifier(new)

    def _subscribe(self, settings: Settings) -> Subscriber | NoBroker:
        if not settings.mqtt.enabled:
            return NoBroker()
        session, max_bytes = self._pipeline.session(settings.mqtt), settings.ingest.max_message_bytes
        losses = self._losses if settings.mqtt.broker else None
        return Subscriber(settings.mqtt, session, max_bytes, losses, settings.ingest)

    def _read_clock(self) -> float:
        now, steady = time.time(), time.monotonic()
        jump, self._clock_offset = now - steady - self._clock_offset, now - steady
        if abs(jump) > _CLOCK_JUMP:
            log.warning("the clock jumped by %+.0f s; samples without a time are not judged for a minute", jump)
            self._doubt_clock_until = steady + _DOUBT_AFTER_A_JUMP
        return now


def run(
    settings: Settings,
    front: Front,
    signals: Signals,
    feeder: Feeder | None = None,
    reload: Loader | None = None,
    store: Store | None = None,
    drain: Callable[[], bool] | None = None,
) -> None:
    """Run until SIGTERM or Ctrl-C. On SIGHUP, `reload` gives the new settings. Without a store, nothing is kept.

    `drain` is that of an embedded broker, whose messages would end with the process.
    """
    if settings.mqtt.enabled:
        check_address(settings.mqtt)
    run_service(lambda: Daemon(settings, store, feeder, drain), front, reload, signals)
