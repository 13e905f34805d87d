"""The way from messages to events and onto the disk, and the lock under which other threads may look."""

import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sentinel.config import Settings
from sentinel.daemon.entries import Configure, Entry, EntryWriter
from sentinel.daemon.state import State, recover
from sentinel.engine.alert import Event
from sentinel.engine.commands import Tick
from sentinel.engine.engine import Engine
from sentinel.engine.intake import Fate
from sentinel.ingest.broker_settings import BrokerSettings
from sentinel.ingest.decoder import REASONS, Decoder
from sentinel.ingest.message import Message
from sentinel.ingest.rejections import Rejections
from sentinel.ingest.subscriber import Session
from sentinel.store.store import Store

log = logging.getLogger(__name__)


class Pipeline:
    """Without a store, the state lives in memory alone."""

    def __init__(self, settings: Settings, store: Store | None = None) -> None:
        self.rejections = Rejections(REASONS)
        self.messages = 0
        self._store, self._entries, self._unsynced = store, EntryWriter(), False
        self._changing = threading.RLock()  # keeps the journal in the order of the changes
        self._looking = threading.Lock()  # not held while the disk is awaited
        self._state = recover(store) if store else State({})
        self._state.engine.warm_up()
        if store:
            store.start_journal()
        self.configure(settings)
        self.submit(Tick(time.time(), 0.0, listening=False))

    def configure(self, settings: Settings) -> None:
        self._decoder = Decoder(settings.ingest, settings.zone, self.rejections)
        if self._store:
            self._store.settings = settings.state
        engine = self._state.engine
        # An empty engine has today's defaults, which a later version that reads the journal may not share.
        if (settings.detection, settings.zone) != (engine.registry.settings, engine.zone) or not engine.fates.any():
            self.submit(Configure(settings.detection, settings.timezone, time.time()))

    def session(self, settings: BrokerSettings) -> Session | None:
        """The broker's session that goes with this state. It is on disk before the broker hears of it."""
        if settings.broker is None or not (self._store or settings.client_id):
            return None
        known = self._state.session or Session(f"sentinel{secrets.token_hex(7)}", ())
        session = Session(known.client_id, tuple(dict.fromkeys(known.topics + settings.topics)))
        if session != self._state.session:
            self.submit(session)
        return Session(settings.client_id or session.client_id, session.topics)

    @contextmanager
    def reading(self) -> Iterator[Engine]:
        with self._looking:
            yield self._state.engine

    def take(self, messages: list[Message], arrived: float, catching_up: bool = False) -> None:
        """Learn and journal the messages. They are safe from a power cut after the next `sync`."""
        batch, engine = self._decoder.decode(messages, arrived), self._state.engine
        batch.catching_up = catching_up
        refused_before = int(engine.fates[Fate.SERIES_LIMIT])
        if batch.shapes:
            self._apply(batch)
        self.messages += len(messages)
        if refused := int(engine.fates[Fate.SERIES_LIMIT]) - refused_before:
            detail = "no room for a new series; see detection.max_series and detection.max_series_per_entity"
            self.rejections.record(Fate.SERIES_LIMIT.name.lower(), engine.layouts.refused, detail, refused)

    def submit(self, entry: Entry) -> None:
        """Returns once the change, and all before it, is on disk."""
        self._apply(entry)
        self.sync()

    def sync(self) -> None:
        with self._changing:
            if self._store and self._unsynced:
                self._store.sync()
            self._unsynced = False

    def checkpoint_if_due(self) -> None:
        with self._changing:
            if self._store and self._store.checkpoint_is_due():
                self.checkpoint(background=True)

    def checkpoint(self, background: bool = False) -> None:
        with self._changing:
            if self._store:
                self._store.checkpoint(self._state.parts(), background)
                self._entries = EntryWriter()

    def _apply(self, entry: Entry) -> None:
        """Journalled only after it has worked, so that no entry can make every later start fail."""
        with self._changing:
            started = time.thread_time()
            with self._looking:
                events = self._state.apply(entry)
            if self._store:
                self._store.append(self._entries.encode(entry), time.thread_time() - started)
                # Mere time is not worth waking the disk for.
                self._unsynced |= bool(events) or not isinstance(entry, Tick)
        _announce(events)


def _announce(events: list[Event]) -> None:
    for event in events:
        if event.change != "updated":
            log.log(logging.INFO if event.change == "closed" else logging.WARNING, "%s", event)
