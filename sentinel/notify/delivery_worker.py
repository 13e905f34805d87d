"""The thread that carries one destination's notifications, in order, until each has arrived."""

import logging
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol, TypeVar

from msgspec.structs import replace

from sentinel.common.backoff import Backoff
from sentinel.common.throttle import Throttle
from sentinel.engine.alerts.alert import Alert
from sentinel.notify.outbox import Acknowledge, DestinationQueue, Notification, Outbox, OutboxEntry
from sentinel.notify.sender import RepeatingSender, Sender, SendError

log = logging.getLogger(__name__)

T = TypeVar("T")

_POLL = 0.25  # seconds
_FIRST_RETRY, _LAST_RETRY = 1.0, 60.0
_LONGEST_ASKED_WAIT = 300.0
_MOST_REFUSALS = 6  # of one message, which would otherwise hold up all behind it
_REPEATS = 15  # reminders that carry an ending, in case the receiver restarts before it has passed that on
_LOG_INTERVAL = 300.0


class OutboxOwner(Protocol):
    """Whatever holds a state with an outbox. Each method is called from several threads."""

    def outbox(self) -> AbstractContextManager[Outbox]:
        """Holds the outbox still."""

    def note(self, entry: OutboxEntry) -> None:
        """Apply and journal the entry, without waiting for the disk."""

    def sync(self) -> None:
        """Returns once all that is in the outbox would be there again after a crash."""


@dataclass
class DeliveryStats:
    sent: int = 0
    failures: int = 0
    dropped: int = 0
    healthy: bool = True


@dataclass
class _Reminders:
    """Of one outbox."""

    due: float = 0.0
    repeats: Counter[str] = field(default_factory=Counter)  # by the ending's id
    late: dict[str, Notification] = field(default_factory=dict)  # by id: the endings that were last sent as firing
    refusal: SendError | None = None  # in the latest round


class DeliveryWorker(threading.Thread):
    def __init__(
        self,
        destination: str,
        fingerprint: str,
        make_sender: Callable[[], Sender | RepeatingSender],
        owners: Callable[[], Sequence[OutboxOwner]],
        predecessor: "DeliveryWorker | None" = None,
    ) -> None:
        super().__init__(name=f"notify {destination}", daemon=True)
        self.stats: DeliveryStats = predecessor.stats if predecessor else DeliveryStats()
        self._destination, self._make_sender, self._owners = destination, make_sender, owners
        self._fingerprint, self._predecessor = fingerprint, predecessor
        self._stopping = threading.Event()
        self._reminders: dict[OutboxOwner, _Reminders] = {}
        self._backoff = Backoff(_FIRST_RETRY, _LAST_RETRY)
        self._refusals, self._log_throttle = 0, Throttle(_LOG_INTERVAL)

    def stop(self) -> None:
        """It ends once the request that is under way has."""
        self._stopping.set()

    def run(self) -> None:
        if self._predecessor:
            self._predecessor.join()  # or the two could deliver out of order
            self._predecessor = None
        sender, pause = None, 0.0
        while not self._stopping.wait(pause):
            try:
                sender = sender or self._make_sender()
                pause = 0.0 if self._serve_outboxes(sender) else _POLL
                self._backoff.reset()
                if not any(each.refusal for each in self._reminders.values()):
                    self._recover()
            except Exception as error:  # detection must go on, whatever a library makes of a receiver
                failure = error if isinstance(error, SendError) else SendError(f"{type(error).__name__} in sending")
                self._fail(failure)
                for each in self._reminders.values():
                    each.due = 0.0  # it may be restarting
                delay = self._backoff.next_delay() * random.uniform(0.8, 1)
                pause = max(delay, min(failure.wait, _LONGEST_ASKED_WAIT))

    def _serve_outboxes(self, sender: Sender | RepeatingSender) -> bool:
        """True if more may be waiting."""
        self._reminders, busy = {owner: self._reminders.get(owner) or _Reminders() for owner in self._owners()}, False
        for owner, reminders in self._reminders.items():
            busy |= self._deliver(owner, sender)
            if isinstance(sender, RepeatingSender):
                self._end_late(owner, sender, reminders)
                if time.monotonic() >= reminders.due:
                    self._remind(owner, sender, reminders)
        return busy

    def _deliver(self, owner: OutboxOwner, sender: Sender | RepeatingSender) -> bool:
        def send(some: list[Notification]) -> None:
            if isinstance(sender, Sender):
                sender.send(some)
                self._acknowledge(owner, some)
            else:
                taken = self._pages_taken(owner)
                endings = [_dated(each, sender, each.alert.id in taken) for each in some if each.was]
                self._restate(owner, sender, [each.alert.id for each in some], endings)
                self._acknowledge(owner, some, endings)

        def refused(notification: Notification, error: SendError) -> None:
            self._refusals += 1
            if self._refusals < _MOST_REFUSALS:
                raise error
            log.error("gave up notifying %s of alert %s: %s", self._destination, notification.alert.id, error)
            self._acknowledge(owner, [notification], is_dropped=True)

        notifications = self._read(owner, DestinationQueue.oldest)
        if notifications:
            owner.sync()  # an opening that a power cut undid would never be resolved
        self._in_batches(owner, notifications, sender.at_once, send, refused)
        return bool(notifications)

    def _acknowledge(
        self,
        owner: OutboxOwner,
        some: list[Notification],
        endings: Sequence[Notification] = (),
        is_dropped: bool = False,
    ) -> None:
        if is_dropped:
            self.stats.dropped += len(some)
        else:
            self.stats.sent += len(some)
        self._refusals = 0
        self._backoff.reset()
        dates = {each.id: each.fires_until or 0.0 for each in endings}
        self._note(owner, Acknowledge(self._destination, [each.id for each in some], self._fingerprint, dates))

    def _end_late(self, owner: OutboxOwner, sender: RepeatingSender, reminders: _Reminders) -> None:
        """On time, and so at once for all members of a cluster: one that lagged would ring again."""
        over = [reminders.late.pop(name) for name, each in list(reminders.late.items()) if not sender.still_fires(each)]
        self._restate_all(owner, sender, [each.alert for each in over])

    def _remind(self, owner: OutboxOwner, sender: RepeatingSender, reminders: _Reminders) -> None:
        alerts, endings = self._read(owner, lambda queue: (queue.firing(), list(queue.endings.values())))
        over = [each.id for each in endings if not sender.still_fires(each)]
        reminders.refusal = self._restate_all(owner, sender, [*alerts, *(each.alert for each in endings)])
        reminders.due = time.monotonic() + sender.remind_seconds
        reminders.repeats = Counter({name: reminders.repeats[name] + 1 for name in over})
        if repeated := [name for name in over if reminders.repeats[name] >= _REPEATS]:
            self._note(owner, Acknowledge(self._destination, [], self._fingerprint, repeated=repeated))
        if reminders.refusal:
            self._fail(reminders.refusal)

    def _restate_all(self, owner: OutboxOwner, sender: RepeatingSender, alerts: list[Alert]) -> SendError | None:
        """Returns the first refusal. That alert holds up no other, and comes again with the next reminder."""
        ids, restate = list(dict.fromkeys(alert.id for alert in alerts)), partial(self._restate, owner, sender)
        refusals: list[SendError] = []
        self._in_batches(owner, ids, sender.at_once, restate, lambda _, error: refusals.append(error))
        return next(iter(refusals), None)

    def _restate(
        self, owner: OutboxOwner, sender: RepeatingSender, alert_ids: list[str], new: Sequence[Notification] = ()
    ) -> None:
        """All that stands for one alert goes in one request."""
        alerts, endings = self._read(owner, lambda queue: queue.about(dict.fromkeys(alert_ids)))
        endings += new
        self._reminders[owner].late |= {each.id: each for each in endings if sender.still_fires(each)}
        try:
            sender.remind(alerts, endings)
        except SendError as error:
            if not error.refused:
                self._note_out_of_reach()
            raise
        self._note_taken(owner, alerts)

    def _note_taken(self, owner: OutboxOwner, alerts: list[Alert]) -> None:
        """Only news is journalled, so a reminder writes nothing."""
        if taken := {alert.id for alert in alerts if alert.severity == "critical"} - self._pages_taken(owner):
            self._note(owner, Acknowledge(self._destination, [], self._fingerprint, pages_taken=sorted(taken)))

    def _note_out_of_reach(self) -> None:
        """The receiver may have forgotten the pages of every outbox."""
        for owner in self._reminders:
            if self._pages_taken(owner):
                self._note(owner, Acknowledge(self._destination, [], self._fingerprint, is_out_of_reach=True))

    def _pages_taken(self, owner: OutboxOwner) -> set[str]:
        return self._read(owner, lambda queue: queue.pages_taken.copy())

    def _in_batches(
        self,
        owner: OutboxOwner,
        items: list[T],
        size: int,
        send: Callable[[list[T]], None],
        refused: Callable[[T, SendError], None],
    ) -> None:
        """A batch that is refused is halved, until the objection is to a single item."""
        for start in range(0, len(items), size):
            if self._stopping.is_set() or owner not in self._owners():
                return
            some = items[start : start + size]
            try:
                send(some)
            except SendError as error:
                if not error.refused:
                    raise
                if len(some) > 1:
                    self._in_batches(owner, some, (len(some) + 1) // 2, send, refused)
                else:
                    refused(some[0], error)

    def _read(self, owner: OutboxOwner, read: Callable[[DestinationQueue], T]) -> T:
        with owner.outbox() as outbox:
            return read(outbox.queue_of(self._destination, self._fingerprint) or DestinationQueue())

    def _note(self, owner: OutboxOwner, entry: Acknowledge) -> None:
        if owner in self._owners():
            owner.note(entry)

    def _recover(self) -> None:
        if not self.stats.healthy:
            log.info("notifications for %s are no longer held up", self._destination)
        self.stats.healthy = True
        self._log_throttle.reset()

    def _fail(self, error: SendError) -> None:
        self.stats.failures += 1
        self.stats.healthy = False
        if self._log_throttle.allows():
            log.error("cannot notify %s, and will try again: %s", self._destination, error)


def _dated(ending: Notification, sender: RepeatingSender, was_taken: bool) -> Notification:
    """Unless another member of the receiver's cluster has had it first."""
    return replace(ending, fires_until=sender.fires_until(ending, was_taken)) if ending.fires_until is None else ending
