"""The thread that carries one destination's notices, in order, until each has arrived."""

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
from sentinel.notify.outbox import AT_ONCE, Outbox, OutboxEntry, Settle
from sentinel.notify.sender import Sender, SendError

log = logging.getLogger(__name__)

T = TypeVar("T")

_POLL = 0.25  # seconds
_FIRST_RETRY, _LAST_RETRY = 1.0, 60.0
_LONGEST_ASKED_WAIT = 300.0
_MOST_REFUSALS = 6  # of one message, which would otherwise hold up all behind it
_LOG_INTERVAL = 300.0


class Keeper(Protocol):
    """Whatever holds a state with an outbox. Each method is called from several threads."""

    def outbox(self) -> AbstractContextManager[Outbox]:
        """Holds the outbox still."""

    def note(self, entry: OutboxEntry) -> None:
        """Apply and journal the entry, without waiting for the disk."""

    def sync(self) -> None:
        """Returns once all that is in the outbox would be there again after a crash."""


@dataclass
class Tally:
    sent: int = 0
    failures: int = 0
    dropped: int = 0
    healthy: bool = True


class Courier(threading.Thread):
    def __init__(
        self,
        destination: str,
        make_sender: Callable[[], Sender],
        keepers: Callable[[], Sequence[Keeper]],
        predecessor: "Courier | None" = None,
    ) -> None:
        super().__init__(name=f"notify {destination}", daemon=True)
        self.tally: Tally = predecessor.tally if predecessor else Tally()
        self._destination, self._make_sender, self._keepers = destination, make_sender, keepers
        self._predecessor = predecessor
        self._dismissed = threading.Event()
        self._remind_at: dict[Keeper, float] = {}
        self._refusals, self._log_throttle = 0, Throttle(_LOG_INTERVAL)

    def dismiss(self) -> None:
        """It ends once the request that is under way has."""
        self._dismissed.set()

    def run(self) -> None:
        if self._predecessor:
            self._predecessor.join()  # or the two could deliver out of order
            self._predecessor = None
        sender, pause, backoff = None, 0.0, Backoff(_FIRST_RETRY, _LAST_RETRY)
        while not self._dismissed.wait(pause):
            try:
                sender = sender or self._make_sender()
                pause = 0.0 if self._go_round(sender) else _POLL
                backoff.reset()
                self._recover()
            except Exception as error:  # detection must go on, whatever a library makes of a receiver
                failure = error if isinstance(error, SendError) else SendError(f"{type(error).__name__} in sending")
                self._fail(failure)
                pause = max(backoff.next_delay() * random.uniform(0.8, 1), min(failure.wait, _LONGEST_ASKED_WAIT))

    def _go_round(self, sender: Sender) -> bool:
        """True if more may be waiting."""
        keepers, busy = self._keepers(), False
        self._remind_at = {keeper: when for keeper, when in self._remind_at.items() if keeper in keepers}
        for keeper in keepers:
            busy |= self._deliver(keeper, sender)
            if sender.remind_seconds and time.monotonic() >= self._remind_at.get(keeper, 0):
                self._remind(keeper, sender)
                self._remind_at[keeper] = time.monotonic() + sender.remind_seconds
        return busy

    def _deliver(self, keeper: Keeper, sender: Sender) -> bool:
        with keeper.outbox() as outbox:
            tray = outbox.trays.get(self._destination)
            notices = tray.oldest() if tray else []
        if notices:
            keeper.sync()  # an opening that a power cut undid would never be resolved
        for some in self._pieces(notices, sender.at_once, keeper):
            try:
                sender.send(some)
            except SendError as error:
                self._refusals += error.refused
                if self._refusals < _MOST_REFUSALS:
                    raise
                log.error("gave up notifying %s of alert %s: %s", self._destination, some[0].alert.id, error)
                self.tally.dropped += len(some)
            else:
                self.tally.sent += len(some)
            self._refusals = 0
            if keeper in self._keepers():
                keeper.note(Settle(self._destination, [notice.id for notice in some]))
        return bool(notices)

    def _remind(self, keeper: Keeper, sender: Sender) -> None:
        with keeper.outbox() as outbox:
            tray = outbox.trays.get(self._destination)
            alerts = tray.firing() if tray else []
        for some in self._pieces(alerts, AT_ONCE, keeper):
            sender.remind(some)

    def _pieces(self, items: list[T], size: int, keeper: Keeper) -> Iterator[list[T]]:
        for start in range(0, len(items), size):
            if self._dismissed.is_set() or keeper not in self._keepers():
                return
            yield items[start : start + size]

    def _recover(self) -> None:
        if not self.tally.healthy:
            log.info("notifications for %s are no longer held up", self._destination)
        self.tally.healthy = True
        self._log_throttle.reset()

    def _fail(self, error: SendError) -> None:
        self.tally.failures += 1
        self.tally.healthy = False
        if self._log_throttle.allows():
            log.error("cannot notify %s, and will try again: %s", self._destination, error)
