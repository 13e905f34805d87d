"""What each destination has yet to hear. It follows from events and two entries alone, so a journal can remake it."""

from collections.abc import Iterable
from itertools import islice
from typing import Literal

import msgspec
from msgspec.structs import replace

from sentinel.engine.alerts.alert import Alert, Event, Severity

Change = Literal["opened", "escalated", "downgraded", "resolved"]

AT_ONCE = 100  # the oldest notices, which may be on their way at any moment
MOST_WAITING = 10_000  # for one destination; about 10 MB
_TRIM_EVERY = 500  # notices, since trimming reads them all


class Notice(msgspec.Struct, frozen=True):
    id: str  # the same when it is sent again
    change: Change
    alert: Alert
    was: Severity | None = None  # what the notice before it said; None for an opening


class Reroute(msgspec.Struct, array_like=True, tag="reroute"):
    """The destinations from now on, each with the least severity that it hears of. Addresses stay off the disk."""

    destinations: dict[str, Severity]


class Settle(msgspec.Struct, array_like=True, tag="settle"):
    """These notices need not be sent again."""

    destination: str
    notice_ids: list[str]


OutboxEntry = Reroute | Settle


class _Told(msgspec.Struct):
    """An open alert that a destination has had a notice of."""

    alert: Alert  # at its latest
    severity: Severity | None = None  # by the latest notice; None if that resolved it
    notices: int = 0


class Tray(msgspec.Struct):
    """The part of the outbox for one destination."""

    min_severity: Severity = "warning"
    waiting: dict[str, Notice] = {}  # by id, oldest first
    told: dict[str, _Told] = {}  # by the alert's id
    queued: int = 0
    dropped: int = 0

    def oldest(self) -> list[Notice]:
        return list(islice(self.waiting.values(), AT_ONCE))

    def firing(self) -> list[Alert]:
        return [told.alert for told in self.told.values() if told.severity]

    def consider(self, alert: Alert, in_incident: bool) -> None:
        """Queue a notice if the alert is no longer as the destination was told."""
        told = self.told.get(alert.id) or _Told(alert)
        severe_enough = alert.severity in ("critical", self.min_severity)
        # An incident speaks for its members, but what was announced before it formed must be resolved in due course.
        heard = alert.active and severe_enough and (told.severity or not in_incident)
        was, now = told.severity, alert.severity if heard else None
        told.alert, told.severity = alert, now
        if now != was:
            told.notices += 1
            self.told[alert.id] = told
            self._queue(Notice(f"{alert.id}-{told.notices}", _change(was, now), alert, was))
        if not alert.active:
            self.told.pop(alert.id, None)

    def _queue(self, notice: Notice) -> None:
        self.waiting.pop(notice.id, None)
        self.waiting[notice.id] = notice
        self.queued += 1
        if self.queued % _TRIM_EVERY == 0 and len(self.waiting) > MOST_WAITING - _TRIM_EVERY:
            self._trim()

    def _trim(self) -> None:
        """Drop alerts that came and went unheard: warnings first, then the oldest. None is left open or unannounced."""
        begun: dict[str, list[Notice]] = {}
        over: list[list[Notice]] = []
        for notice in islice(self.waiting.values(), AT_ONCE, None):
            if notice.change == "opened":
                begun[notice.alert.id] = [notice]
            elif notice.alert.id in begun:
                begun[notice.alert.id].append(notice)
                if notice.change == "resolved":
                    over.append(begun.pop(notice.alert.id))
        for story in sorted(over, key=lambda story: any(notice.alert.severity == "critical" for notice in story)):
            if len(self.waiting) <= MOST_WAITING - _TRIM_EVERY:
                return
            for notice in story:
                del self.waiting[notice.id]
            self.dropped += len(story)


class Outbox(msgspec.Struct):
    trays: dict[str, Tray] = {}  # by destination

    def post(self, events: list[Event]) -> None:
        if not (events and self.trays):
            return
        # An alert joins its incident by the event after its opening, so the last word on each counts.
        incidents = {event.alert.id: event.alert.incident for event in events}
        for tray in self.trays.values():
            for event in events:
                tray.consider(event.alert, bool(event.alert.incident or incidents[event.alert.id]))

    def reroute(self, entry: Reroute, open_alerts: Iterable[Alert]) -> None:
        """Also catches up with what opened or closed without an event: before the destination, or in a warm start."""
        alerts = {alert.id: alert for alert in open_alerts}
        self.trays = {name: self.trays.get(name) or Tray() for name in entry.destinations}
        for name, tray in self.trays.items():
            tray.min_severity = entry.destinations[name]
            gone = [replace(told.alert, active=False) for told in tray.told.values() if told.alert.id not in alerts]
            for alert in (*gone, *alerts.values()):
                tray.consider(alert, bool(alert.incident))

    def settle(self, entry: Settle) -> None:
        if tray := self.trays.get(entry.destination):
            for notice_id in entry.notice_ids:
                tray.waiting.pop(notice_id, None)


def _change(was: Severity | None, now: Severity | None) -> Change:
    if was and now:
        return "escalated" if now == "critical" else "downgraded"
    return "opened" if now else "resolved"
