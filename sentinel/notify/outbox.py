"""What each destination has yet to hear. It follows from events and two entries alone, so a journal can remake it."""

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice
from typing import Literal

import msgspec
from msgspec.structs import replace

from sentinel.engine.alerts.alert import Alert, Event, Route, Severity
from sentinel.engine.alerts.pages import as_told, routes_of
from sentinel.notify.identity import Identity, kind_in, match, replacements

Change = Literal["opened", "escalated", "updated", "downgraded", "resolved"]
Told = Callable[[Alert], list[Alert]]

AT_ONCE = 100  # the oldest notifications, which may be on their way at any moment
MOST_WAITING = 10_000  # for one destination; about 10 MB
_TRIM_EVERY = 500  # notifications, since trimming reads them all


class Notification(msgspec.Struct, frozen=True):
    id: str  # the same when it is sent again
    change: Change
    alert: Alert
    was: Severity | None = None  # what the notification before it said; None for an opening
    former_routes: tuple[Route, ...] = ()  # under which it said so, if they have changed
    fires_until: float | None = None  # for a receiver that forgets: what it ends fires till then; 0 if it is not late


class Reroute(msgspec.Struct, array_like=True, tag="reroute"):
    """The destinations from now on, each with the least severity that it hears of. Addresses stay off the disk."""

    destinations: dict[str, Severity]
    fingerprints: dict[str, str] = {}  # by which one is known again under another name

    def identities(self) -> list[Identity]:
        return [Identity(name, self.fingerprints.get(name, ""), least) for name, least in self.destinations.items()]


class Acknowledge(msgspec.Struct, array_like=True, tag="settle"):
    """What has come of a request: these notifications need not be sent again."""

    destination: str
    notification_ids: list[str]
    fingerprint: str = ""
    endings: dict[str, float] = {}  # those of them that are to be repeated for a while, each with its `fires_until`
    repeated: list[str] = []  # earlier endings, which have been repeated enough
    pages_taken: list[str] = []  # the ids of the pages that a receiver which forgets has now taken as firing
    is_out_of_reach: bool = False  # so it may have forgotten those that it took before


OutboxEntry = Reroute | Acknowledge


class _Notified(msgspec.Struct):
    """An open alert that a destination has had a notification of."""

    alert: Alert  # at its latest
    severity: Severity | None = None  # by the latest notification; None if that resolved it
    notifications: int = msgspec.field(default=0, name="notices")
    routes: tuple[Route, ...] = ()  # by the latest notification


class DestinationQueue(msgspec.Struct):
    """The part of the outbox for one destination."""

    min_severity: Severity = "warning"
    waiting: dict[str, Notification] = {}  # by id, oldest first
    notified: dict[str, _Notified] = msgspec.field(default={}, name="told")  # by the alert's id
    queued: int = 0
    dropped: int = 0
    fingerprint: str = ""
    formerly: tuple[str, str] | None = None  # its name and fingerprint, under which a request may still be under way
    endings: dict[str, Notification] = {}  # by id: delivered, and still repeated to a receiver that forgets
    pages_taken: set[str] = set()  # by such a receiver, as firing, since it was last out of reach

    def oldest(self) -> list[Notification]:
        return list(islice(self.waiting.values(), AT_ONCE))

    def firing(self) -> list[Alert]:
        return [notified.alert for notified in self.notified.values() if notified.severity]

    def about(self, alert_ids: Collection[str]) -> tuple[list[Alert], list[Notification]]:
        """Those of the alerts that fire now, and their endings."""
        known = filter(None, map(self.notified.get, alert_ids))
        endings = [ending for ending in self.endings.values() if ending.alert.id in alert_ids]
        return [notified.alert for notified in known if notified.severity], endings

    def consider(self, alert: Alert, in_incident: bool) -> None:
        """Queue a notification if the alert is no longer as the destination was told."""
        notified = self.notified.get(alert.id) or _Notified(alert)
        severe_enough = alert.severity in ("critical", self.min_severity)
        # An incident speaks for its members, but what was announced before it formed must be resolved in due course.
        heard = alert.active and not alert.historical and severe_enough and (notified.severity or not in_incident)
        was, now = notified.severity, alert.severity if heard else None
        former, routes = notified.routes or _addresses(notified.alert), _addresses(alert)
        notified.alert, notified.severity = alert, now
        if now != was or (now and routes != former):
            notified.notifications += 1
            notified.routes = routes
            self.notified[alert.id] = notified
            name = "-".join(filter(None, (alert.id, alert.grew_into, str(notified.notifications))))
            self._enqueue(Notification(name, _change(was, now), alert, was, former if routes != former else ()))
        if not alert.active:
            self.notified.pop(alert.id, None)

    def start_over(self) -> None:
        """For a receiver that may know nothing: open alerts will be announced afresh. What is over still waits."""
        firing = {alert.id for alert in self.firing()}
        self.waiting = {key: each for key, each in self.waiting.items() if each.alert.id not in firing}
        for notified in self.notified.values():
            notified.severity = None

    def note_taken(self, entry: Acknowledge) -> None:
        """A page is kept in mind until its end has been delivered."""
        if entry.is_out_of_reach:
            self.pages_taken.clear()
        elif entry.fingerprint == self.fingerprint:  # a former address may have been another receiver's
            self.pages_taken.update(entry.pages_taken)
        if closed := self.pages_taken - self.notified.keys():
            undelivered = {each.alert.id for each in self.waiting.values()}
            self.pages_taken -= closed - undelivered

    def _enqueue(self, notification: Notification) -> None:
        self.waiting.pop(notification.id, None)
        self.waiting[notification.id] = notification
        self.queued += 1
        if self.queued % _TRIM_EVERY == 0 and len(self.waiting) > MOST_WAITING - _TRIM_EVERY:
            self._trim()

    def _trim(self) -> None:
        """Drop alerts that came and went unheard: warnings first, then the oldest. None is left open or unannounced."""
        begun: dict[str, list[Notification]] = {}
        over: list[list[Notification]] = []
        for notification in islice(self.waiting.values(), AT_ONCE, None):
            if notification.change == "opened":
                begun[notification.alert.id] = [notification]
            elif notification.alert.id in begun:
                begun[notification.alert.id].append(notification)
                if notification.change == "resolved":
                    over.append(begun.pop(notification.alert.id))
        for story in sorted(over, key=lambda story: any(each.alert.severity == "critical" for each in story)):
            if len(self.waiting) <= MOST_WAITING - _TRIM_EVERY:
                return
            for notification in story:
                del self.waiting[notification.id]
            self.dropped += len(story)


class Outbox(msgspec.Struct):
    queues: dict[str, DestinationQueue] = msgspec.field(default={}, name="trays")  # by destination

    def post(self, events: list[Event], told: Told = as_told) -> None:
        if not (events and self.queues):
            return
        latest = {event.alert.id: event.alert for event in events}
        alerts = [alert for event in _without_drafts(events) for alert in told(event.alert)]
        for queue in self.queues.values():
            for alert in alerts:
                queue.consider(alert, _is_spoken_for(alert, latest))

    def reroute(self, entry: Reroute, open_alerts: Iterable[Alert], told: Told = as_told) -> None:
        """Also catches up with what opened or closed without an event: before the destination, or in a warm start."""
        latest = {alert.id: alert for alert in open_alerts}
        alerts = {alert.id: alert for each in latest.values() for alert in told(each)}
        self._reassign(entry.identities())
        for queue in self.queues.values():
            gone = [replace(one.alert, active=False) for one in queue.notified.values() if one.alert.id not in alerts]
            for alert in (*gone, *alerts.values()):
                queue.consider(alert, _is_spoken_for(alert, latest))

    def queue_of(self, name: str, fingerprint: str) -> DestinationQueue | None:
        """None while the name is another destination's, as it is on one side of a reload."""
        queue = self.queues.get(name)
        return queue if queue and queue.fingerprint == fingerprint else None

    def acknowledge(self, entry: Acknowledge) -> None:
        sender = entry.destination, entry.fingerprint
        if queue := self.queue_of(*sender) or next((q for q in self.queues.values() if q.formerly == sender), None):
            for notification_id in entry.notification_ids:
                notification = queue.waiting.pop(notification_id, None)
                if notification and notification_id in entry.endings:
                    self._keep_ending(queue, notification, entry.endings[notification_id])
            for notification_id in entry.repeated:
                queue.endings.pop(notification_id, None)
            queue.note_taken(entry)

    def _keep_ending(self, queue: DestinationQueue, notification: Notification, fires_until: float) -> None:
        """The members of a cluster must agree on when a page ends, or each would undo what another has told."""
        ending = queue.endings[notification.id] = replace(notification, fires_until=fires_until)
        for other in self.queues.values():
            is_alike = kind_in(other.fingerprint) == kind_in(queue.fingerprint)
            if is_alike and other.waiting.get(notification.id) == notification:
                other.waiting[notification.id] = ending

    def _reassign(self, after: list[Identity]) -> None:
        queues, self.queues = self.queues, {}
        before = [Identity(name, queue.fingerprint, queue.min_severity) for name, queue in queues.items()]
        matched = match(before, after)
        replaced = replacements(before, after, matched)
        for name, fingerprint, min_severity in after:
            former = matched.get(name) or replaced.get(name)
            queue = self.queues[name] = queues[former] if former else DestinationQueue()
            if name in replaced:
                queue.start_over()
            if former and (former, queue.fingerprint) != (name, fingerprint):
                queue.formerly = former, queue.fingerprint
            if queue.fingerprint != fingerprint:
                queue.pages_taken.clear()
            queue.fingerprint, queue.min_severity = fingerprint, min_severity


def _is_spoken_for(alert: Alert, latest: Mapping[str, Alert]) -> bool:
    """By its incident, which it joins by the event after its opening. A warning cannot speak for a page."""
    joined = alert.incident or (None if alert.grew_into else latest.get(alert.id, alert).incident)
    incident = latest.get(joined or "")
    return bool(joined) and not (incident and incident.severity == "warning" and alert.severity == "critical")


def _addresses(alert: Alert) -> tuple[Route, ...]:
    """A page that has come to stand for more trouble has one more."""
    return tuple(replace(route, told=()) for route in routes_of(alert))


def _without_drafts(events: list[Event]) -> list[Event]:
    """An incident that changes many times at one stroke is told of once, as it has come to be."""
    latest: dict[str, int] = {}
    kept = dict(enumerate(events))
    for at, event in enumerate(events):
        if event.alert.kind == "fleet":
            before = kept.get(latest.get(event.alert.id, -1))
            if before and event.change == "updated" and event.alert.severity == before.alert.severity:
                kept[latest[event.alert.id]] = kept.pop(at)
            else:
                latest[event.alert.id] = at
    return list(kept.values())


def _change(was: Severity | None, now: Severity | None) -> Change:
    if was == now:
        return "updated"
    if was and now:
        return "escalated" if now == "critical" else "downgraded"
    return "opened" if now else "resolved"
