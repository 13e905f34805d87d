"""What every way of sending offers, and the words that they share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import msgspec

from sentinel.engine.alerts.alert import Alert
from sentinel.notify.outbox import AT_ONCE, Notification


class SendError(Exception):
    """Its text is logged, so it holds nothing of a URL, a token or a receiver's answer."""

    def __init__(self, cause: str, refused: bool = False, wait: float = 0.0) -> None:
        super().__init__(cause)
        self.refused = refused  # the receiver works, and objects to this very message
        self.wait = wait  # seconds that the receiver asked for


class Sender(ABC):
    """For a receiver that is told of each change."""

    at_once = AT_ONCE

    @abstractmethod
    def send(self, notifications: Sequence[Notification]) -> None:
        """Returns once the receiver has confirmed them all."""


class RepeatingSender(ABC):
    """For a receiver that forgets, and so is told how alerts stand: at each change, and again every so often."""

    at_once = AT_ONCE
    remind_seconds: float

    @abstractmethod
    def remind(self, alerts: Sequence[Alert], endings: Sequence[Notification] = ()) -> None:
        """Say that the alerts fire, and that all else is over which the endings have ended."""

    @abstractmethod
    def fires_until(self, ending: Notification, was_taken: bool) -> float:
        """For one that has yet to be delivered. `was_taken` says that the receiver is known to have its page."""

    @abstractmethod
    def still_fires(self, ending: Notification) -> bool: ...


def title(alert: Alert) -> str:
    """Many receivers show no more than this beside "resolved", which alone would read as a recovery."""
    return alert.headline + ", accepted as the new normal" * alert.accepted


def link(page_url: str, alert: Alert) -> str:
    return f"{page_url}/#/alert/{alert.grew_into or alert.id}"


def as_json(notification: Notification, page_url: str) -> bytes:
    alert = notification.alert
    return msgspec.json.encode(
        {
            "id": notification.id,
            "change": notification.change,
            "page": alert.severity == "critical" and notification.change != "resolved",
            "title": title(alert),
            "explanation": alert.story,
            "link": link(page_url, alert),
            "labels": alert.labels,
            "runbook": alert.runbook,
            "alert": alert,
        }
    )
