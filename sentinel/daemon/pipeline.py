"""The way from messages to events and onto the disk, and the lock under which other threads may look."""

import logging
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sentinel.config import Settings
from sentinel.daemon.entries import Entry, EntryWriter
from sentinel.daemon.state import State, recover
from sentinel.engine.alert import Event
from sentinel.engine.commands import Tick
from sentinel.engine.engine import Engine
from sentinel.engine.intake import Fate
from sentinel.ingest.broker_settings import BrokerSettings
from sentinel.ingest.message import Message
from sentinel.ingest.reception import Reception
from sentinel.ingest.subscriber import Session
from sentinel.notify.outbox import Outbox, OutboxEntry
from sentinel.requests import Requests
from sentinel.store.store import Store
from sentinel.taught.plan import Declared, declare
from sentinel.taught.streams import Streams
from sentinel.taught.taught import Taught
from sentinel.visitors.erasure import Erasure
from sentinel.visitors.tracker import Tracker, warm_up_visitors

log = logging.getLogger(__name__)


class Pipeline:
    """Without a store, the state lives in memory alone."""

    def __init__(self, settings: Settings, store: Store | None = None) -> None:
        declared = declare(settings.model)
        self.reception = Reception(settings)
        self._store, self._entries, self._unsynced = store, EntryWriter(), False
        self._erasure, self._checkpoints_begun, self._expects_repeats = Erasure(), 0, False
        self._changing = threading.RLock()  # keeps the journal in the order of the changes
        self._looking = threading.Lock()  # not held while the disk is awaited
        self._state = recover(store) if store else State({})
        self._state.engine.warm_up()
        if store:
            store.start_journal()
        self.configure(settings, declared)
        self.submit(Tick(time.time(), 0.0, listening=False))

    def configure(self, settings: Settings, declared: Declared | None = None) -> None:
        """Without `declared` it reads the models' files, and may raise UserError before it changes anything."""
        declared = declared or declare(settings.model)
        Streams(declared.plans()).warm_up()
        self.reception.configure(settings)
        self._expects_repeats = False
        if self._store:
            self._store.settings = settings.state
        for entry in self._state.changes_for(settings, declared, time.time()):
            self.submit(entry)
        self._erasure.hurry()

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

    @contextmanager
    def visitors(self) -> Iterator[Tracker]:
        with self._looking:
            yield self._state.tracker

    @contextmanager
    def taught(self) -> Iterator[Taught]:
        with self._looking:
            yield self._state.taught

    @contextmanager
    def outbox(self) -> Iterator[Outbox]:
        with self._looking:
            yield self._state.outbox

    def note(self, entry: OutboxEntry) -> None:
        """Not worth a wait for the disk: at worst, a power cut has a notification sent again."""
        self._apply(entry)

    def take(self, messages: list[Message], arrived: float, catching_up: bool = False) -> None:
        """Learn and journal the messages. They are safe from a power cut after the next `sync`."""
        engine, tracker = self._state.engine, self._state.tracker
        if catching_up != self._expects_repeats and tracker.turn:
            self.reception.access.expect_repeats(bytes(tracker.digests) if catching_up else b"")
        self._expects_repeats = catching_up
        series_before, sites_before = int(engine.fates[Fate.SERIES_LIMIT]), tracker.refused["site_limit"]
        for entry in self.reception.decode(messages, arrived, catching_up):
            if isinstance(entry, Requests):
                warm_up_visitors()  # outside the lock, since the very first time it compiles
            self._apply(entry)
        record = self.reception.rejections.record_limit
        if refused := int(engine.fates[Fate.SERIES_LIMIT]) - series_before:
            detail = "no room for a new series; see detection.max_series and detection.max_series_per_entity"
            record(Fate.SERIES_LIMIT.name.lower(), engine.layouts.refused, detail, refused)
        if refused := tracker.refused["site_limit"] - sites_before:
            record("site_limit", "visitors/#", "no room for a new site; see visitors.max_sites", refused)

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
            if self._store and (self._store.checkpoint_is_due() or self._erasure_is_owed()):
                self.checkpoint(background=True)

    def checkpoint(self, background: bool = False) -> None:
        with self._changing:
            if self._store:
                self._checkpoints_begun = self._store.status.checkpoints + 1
                self._store.checkpoint(self._state.parts(), background)
                self._entries = EntryWriter()

    def leave(self) -> None:
        """The last checkpoint, and as many more as leave no forgotten visitor on disk."""
        with self._changing:
            self._erasure.hurry()
            self._erasure_is_owed()  # so that the first one counts
            self.checkpoint()
            while self._erasure_is_owed():
                self.checkpoint()

    def _erasure_is_owed(self) -> bool:
        status = self._store.status if self._store else None
        if status is None or status.problem or status.checkpoints < self._checkpoints_begun:
            return False
        return self._erasure.is_owed(self._state.tracker, status.checkpoints, time.monotonic())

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
