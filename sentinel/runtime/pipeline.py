"""The way from messages to events and onto the disk."""

import logging
import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from http import HTTPStatus

from sentinel.common.requests import Requests
from sentinel.config import Settings
from sentinel.engine.commands import Tick
from sentinel.ingest.access_logs.repeats import SETTLED, Repeats
from sentinel.ingest.decode.dispatch import Dispatcher
from sentinel.ingest.http.push import Push, Receipt
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.ingest.mqtt.subscriber import Session
from sentinel.notify.outbox import OutboxEntry
from sentinel.queries.query import QueryError
from sentinel.runtime.entries import Entry, EntryWriter, Settled
from sentinel.runtime.locked_state import LockedState, log_events
from sentinel.runtime.state import State, recover
from sentinel.store import writer
from sentinel.store.store import Store
from sentinel.supervised.live_models import LiveModels
from sentinel.supervised.spec import DeclaredModels, declare
from sentinel.visitors.erasure import Erasure

log = logging.getLogger(__name__)


class Pipeline(LockedState):
    """Without a store, the state lives in memory alone."""

    def __init__(self, settings: Settings, store: Store | None = None) -> None:
        declared = declare(settings.model)
        self.dispatcher = Dispatcher(settings)
        self._store, self._entries, self._unsynced = store, EntryWriter(), False
        self._erasure, self._checkpoints_begun = Erasure(), 0
        self._has_left = False
        self._expects_repeats: bool | None = False  # None: what is expected is out of date
        self._has_taken = self._broker_was_lost = False
        self._changing = threading.RLock()  # keeps the journal in the order of the changes
        super().__init__(recover(store) if store else State({}))
        self._state.engine.warm_up()
        self.dispatcher.warm_up()
        if store:
            store.start_journal()
        self.configure(settings, declared)
        self.submit(Tick(time.time(), 0.0, listening=False))

    def configure(self, settings: Settings, declared: DeclaredModels | None = None) -> None:
        """Without `declared` it reads the models' files, and may raise UserError before it changes anything."""
        declared = declared or declare(settings.model)
        LiveModels(declared.specs()).warm_up()
        with self._changing:
            self.dispatcher.configure(settings)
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
        session = Session(known.client_id, tuple(dict.fromkeys(known.topics + settings.topics)), known.drops)
        if session != self._state.session:
            self.submit(session)
        return Session(settings.client_id or session.client_id, session.topics)

    @property
    def broker_drops(self) -> int:
        return self._state.session.drops if self._state.session else 0

    def note_broker_drops(self, count: int | None) -> None:
        """So that the next run can tell what was dropped in between."""
        if (known := self._state.session) and count is not None and count != known.drops:
            self._apply(Session(known.client_id, known.topics, count))

    def note(self, entry: OutboxEntry) -> None:
        """Not worth a wait for the disk: at worst, a power cut has a notification sent again."""
        self._apply(entry)

    def note_reconnection(self) -> None:
        """Whatever was taken so far may come again, even if it was itself part of a backlog."""
        self._expects_repeats, self._broker_was_lost = None, self._has_taken

    def note_settled(self) -> None:
        if (digests := self._state.tracker.digests) and not digests.endswith(SETTLED):
            self._apply(Settled())

    def take(self, messages: Sequence[Message], arrived: float, catching_up: bool = False) -> None:
        """Learn and journal the messages. They are safe from a power cut after the next `sync`."""
        if self._state.tracker.turn:
            self._watch_for_repeats(messages, catching_up)
        self._has_taken = True
        with self._changing, self._reporting_limits(self.dispatcher.rejections):
            for entry in self.dispatcher.decode(messages, arrived, catching_up):
                self._apply(entry)

    def push(self, push: Push) -> Receipt:
        """For any thread. Returns once the samples are on disk. Raises RejectedError, or QueryError if they are not."""
        with self._changing, self._reporting_limits(self.dispatcher.rejections):
            if self._has_left:
                raise QueryError("Sentinel is stopping", HTTPStatus.SERVICE_UNAVAILABLE)
            receipt = self.dispatcher.decode_push(push, time.time())
            if receipt.samples:
                self._apply(receipt.samples)
        self.sync()  # the requests that came meanwhile share it
        if self._store and self._store.loss:
            raise QueryError(self._store.status.problem or self._store.loss, HTTPStatus.SERVICE_UNAVAILABLE)
        return receipt

    def refuse_pushes(self) -> None:
        with self._changing:
            self._has_left = True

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
                is_erasing = self._erasure_is_owed()  # a base may name them, so it must go too
                if self._erasure.has_begun:
                    self._store.discard_damaged()
                self._checkpoints_begun = self._store.status.checkpoints + 1
                self._store.checkpoint(self._state.parts(), background, whole=is_erasing)
                self._entries = EntryWriter()

    @contextmanager
    def backup(self) -> Iterator[Iterator[bytes]]:
        """A checkpoint of this moment. It comes from memory, so it needs no disk and names nobody forgotten."""
        with ExitStack() as cleanup:
            with self._changing:
                blocks = cleanup.enter_context(writer.streaming(self._state.parts()))
            yield blocks

    def leave(self) -> None:
        """The last checkpoint, and as many more as leave no forgotten visitor on disk."""
        with self._changing:
            self._erasure.hurry()
            self.checkpoint()
            while self._erasure_is_owed():
                self.checkpoint()

    def _watch_for_repeats(self, messages: Sequence[Message], catching_up: bool) -> None:
        """They come with the backlog, or from NATS once their acknowledgement is overdue."""
        access, expected = self.dispatcher.access, catching_up or any(message.redelivered for message in messages)
        if expected != self._expects_repeats:
            access.repeats = Repeats(bytes(self._state.tracker.digests) if expected else b"", self._broker_was_lost)
            access.restored.expect(catching_up and self._expects_repeats is None)
        self._expects_repeats = expected

    def _erasure_is_owed(self) -> bool:
        status = self._store.status if self._store else None
        if status is None or status.problem or status.checkpoints < self._checkpoints_begun:
            return False
        return self._erasure.is_owed(self._state.tracker, status.checkpoints, time.monotonic())

    def _apply(self, entry: Entry) -> None:
        """Journalled only after it has worked, so that no entry can make every later start fail."""
        with self._changing:
            self._prepare(entry)
            started = time.thread_time()
            events = self._change(entry)
            if self._store:
                if isinstance(entry, Requests):  # what ordinary visitors asked for never reaches the disk
                    entry = entry.with_texts_of(self._state.tracker.texts_used)
                self._store.append(self._entries.encode(entry), time.thread_time() - started)
                # Mere time is not worth waking the disk for.
                self._unsynced |= bool(events) or not isinstance(entry, Tick)
        log_events(events)
