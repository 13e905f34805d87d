"""The thread that carries one destination's notifications, in order, until each has arrived."""

import logging
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol, TypeVar

from sentinel.common.backoff import Backoff
from sentinel.common.throttle import Throttle
from sentinel.notify.outbox import AT_ONCE, Acknowledge, Outbox, OutboxEntry
from sentinel.notify.sender import Sender, SendError

log = logging.getLogger(__name__)

T = TypeVar("T")

_POLL = 0.25  # seconds
_FIRST_RETRY, _LAST_RETRY = 1.0, 60.0
_LONGEST_ASKED_WAIT = 300.0
_MOST_REFUSALS = 6  # of one message, which would otherwise hold up all behind it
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


class DeliveryWorker(threading.Thread):
    def __init__(
        self,
        destination: str,
        fingerprint: str,
        make_sender: Callable[[], Sender],
        owners: Callable[[], Sequence[OutboxOwner]],
        predecessor: "DeliveryWorker | None" = None,
    ) -> None:
        super().__init__(name=f"notify {destination}", daemon=True)
        self.stats: DeliveryStats = predecessor.stats if predecessor else DeliveryStats()
        self._destination, self._make_sender, self._owners = destination, make_sender, owners
        self._fingerprint, self._predecessor = fingerprint, predecessor
        self._stopping = threading.Event()
        self._remind_at: dict[OutboxOwner, float] = {}
        self._refusals, self._log_throttle = 0, Throttle(_LOG_INTERVAL)

    def stop(self) -> None:
        """It ends once the request that is under way has."""
        self._stopping.set()

    def run(self) -> None:
        if self._predecessor:
            self._predecessor.join()  # or the two could deliver out of order
            self._predecessor = None
        sender, pause, backoff = None, 0.0, Backoff(_FIRST_RETRY, _LAST_RETRY)
        while not self._stopping.wait(pause):
            try:
                sender = sender or self._make_sender()
                pause = 0.0 if self._serve_outboxes(sender) else _POLL
                backoff.reset()
                self._recover()
            except Exception as error:  # detection must go on, whatever a library makes of a receiver
                failure = error if isinstance(error, SendError) else SendError(f"{type(error).__name__} in sending")
                self._fail(failure)
                pause = max(backoff.next_delay() * random.uniform(0.8, 1), min(failure.wait, _LONGEST_ASKED_WAIT))

    def _serve_outboxes(self, sender: Sender) -> bool:
        """True if more may be waiting."""
        owners, busy = self._owners(), False
        self._remind_at = {owner: when for owner, when in self._remind_at.items() if owner in owners}
        for owner in owners:
            busy |= self._deliver(owner, sender)
            if sender.remind_seconds and time.monotonic() >= self._remind_at.get(owner, 0):
                self._remind(owner, sender)
                self._remind_at[owner] = time.monotonic() + sender.remind_seconds
        return busy

    def _deliver(self, owner: OutboxOwner, sender: Sender) -> bool:
        with owner.outbox() as outbox:
            queue = outbox.queue_of(self._destination, self._fingerprint)
            notifications = queue.oldest() if queue else []
        if notifications:
            owner.sync()  # an opening that a power cut undid would never be resolved
        for some in self._batches(notifications, sender.at_once, owner):
            try:
                sender.send(some)
            except SendError as error:
                self._refusals += error.refused
                if self._refusals < _MOST_REFUSALS:
                    raise
                log.error("gave up notifying %s of alert %s: %s", self._destination, some[0].alert.id, error)
                self.stats.dropped += len(some)
            else:
                self.stats.sent += len(some)
            self._refusals = 0
            if owner in self._owners():
                owner.note(Acknowledge(self._destination, [each.id for each in some], self._fingerprint))
        return bool(notifications)

    def _remind(self, owner: OutboxOwner, sender: Sender) -> None:
        with owner.outbox() as outbox:
            queue = outbox.queue_of(self._destination, self._fingerprint)
            alerts = queue.firing() if queue else []
        for some in self._batches(alerts, AT_ONCE, owner):
            sender.remind(some)

    def _batches(self, items: list[T], size: int, owner: OutboxOwner) -> Iterator[list[T]]:
        for start in range(0, len(items), size):
            if self._stopping.is_set() or owner not in self._owners():
                return
            yield items[start : start + size]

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
