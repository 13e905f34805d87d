"""The open and recent alerts, and which of them pages."""

import hashlib
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from sentinel.common.units import HOUR, MINUTE
from sentinel.engine.alerts.alert import Alert, Event, Kind
from sentinel.engine.commands import Report

HISTORY = 1000  # closed alerts that are kept
FLEET = "(fleet)"  # the entity of an alert about many
TOGETHER = 5 * MINUTE  # shorter than it takes to page, so an incident is known before its first page


class Incident(msgspec.Struct):
    """Alerts of one kind that opened together on many entities."""

    alert: Alert
    members: set[str]  # the entities whose alerts are still open
    latest_start: float
    size: int = 0


class Suspect(msgspec.Struct, gc=False):
    """Notes on a series that took part in an anomaly, for when a person judges the alert."""

    reach: list[float] = []  # these four as they were when it began to
    gain: list[float] = []
    variance: float = 0.0
    shifted: float = 0.0
    below: float = 0.0  # how far it strayed
    above: float = 0.0
    lowest: float = 0.0  # its value when it was furthest below


class Book(msgspec.Struct):
    open: dict[Kind, dict[str, Alert]] = {}  # by kind, then entity
    closed: list[Alert] = []
    incidents: dict[str, Incident] = {}  # by the id of their fleet alert
    newcomers: dict[Kind, list[tuple[float, str]]] = {}  # start and entity of the latest alerts in no incident
    opened_total: dict[Kind, int] = {}
    muted_until: dict[str, float] = {}  # by entity
    suspects: dict[str, dict[str, Suspect]] = {}  # of the latest anomalies, by alert id and series
    charts: dict[str, dict[str, bytes]] = {}  # of the latest alerts, by id and series: `history.POINT`s
    events: list[Event] = []  # since the engine last collected them

    def find(self, entity: str, kind: Kind) -> Alert | None:
        return self.open.get(kind, {}).get(entity)

    def active(self) -> list[Alert]:
        fleet = [incident.alert for incident in self.incidents.values()]
        return fleet + [alert for alerts in self.open.values() for alert in alerts.values()]

    def by_id(self, alert_id: str) -> Alert | None:
        return next((alert for alert in (*self.active(), *self.closed) if alert.id == alert_id), None)

    def start(
        self, entity: str, kind: Kind, time: float, fleet_size: int, cadence: float = 0.0, **details: Any
    ) -> None:
        alert = Alert(id=identity(entity, kind, time), entity=entity, kind=kind, start=time, **details)
        self.open.setdefault(kind, {})[entity] = alert
        self._announce_new(alert)
        self._gather(alert, fleet_size, window_for(cadence))

    def revise(self, alert: Alert, **changes: Any) -> None:
        """Change an alert, open or closed."""
        revised = replace(alert, **changes)
        if revised == alert:
            return
        self._put(revised)
        escalated = revised.severity == "critical" and alert.severity != "critical"
        self.events.append(Event("escalated" if escalated else "updated", revised))

    def escalate(self, alert: Alert, time: float) -> None:
        """Make an open alert page, or its incident in its place. Asking again changes nothing."""
        if alert.feedback != "normal" and time >= self.muted_until.get(alert.entity, time):
            paging = self.incidents[alert.incident].alert if alert.incident else alert
            if paging.feedback != "normal" and time >= self.muted_until.get(paging.entity, time):
                self.revise(paging, severity="critical")

    def finish(self, entity: str, kind: Kind, time: float) -> None:
        alert = self.open.get(kind, {}).pop(entity, None)
        if alert is None:
            return
        self._close(alert, time)
        if alert.incident:
            incident = self.incidents[alert.incident]
            incident.members.discard(entity)
            if len(incident.members) <= incident.size // 10:
                self._dissolve(incident, kind, time)

    def take_report(self, report: Report, fleet_size: int) -> None:
        details: dict[str, Any] = {"summary": report.summary, "score": report.score, "blame": report.blame}
        if not report.summary:
            self.finish(report.entity, "model", report.time)
        elif alert := self.find(report.entity, "model"):
            self.revise(alert, **details)
        else:
            self.start(report.entity, "model", report.time, fleet_size, **details)
        if report.summary and report.pages:
            self.escalate(self.open["model"][report.entity], report.time)

    def add_likely_causes(self, events: list[Event], guess: Callable[[Alert], str | None]) -> list[Event]:
        """Amends the latest events and their alerts, so that an alert has its likely cause from its opening."""
        events = [Event(event.change, replace(event.alert, likely_cause=guess(event.alert))) for event in events]
        for alert in {event.alert.id: event.alert for event in events}.values():
            self._put(alert)
        return events

    def _put(self, alert: Alert) -> None:
        """In the place of its earlier state."""
        if not alert.active:
            places = (at for at in reversed(range(len(self.closed))) if self.closed[at].id == alert.id)
            if (at := next(places, None)) is not None:
                self.closed[at] = alert
        elif alert.kind == "fleet":
            self.incidents[alert.id].alert = alert
        else:
            self.open[alert.kind][alert.entity] = alert

    def _announce_new(self, alert: Alert) -> None:
        self.opened_total[alert.kind] = self.opened_total.get(alert.kind, 0) + 1
        self.events.append(Event("opened", alert))

    def _close(self, alert: Alert, time: float) -> None:
        closed = replace(alert, active=False, end=max(time, alert.start))
        self.closed.append(closed)
        del self.closed[:-HISTORY]
        self.events.append(Event("closed", closed))

    def _gather(self, alert: Alert, fleet_size: int, window: float) -> None:
        """Add a new alert to the incident that is under way, or start one if enough others opened with it."""
        alerts = self.open[alert.kind]
        for incident in self.incidents.values():
            same_kind = incident.alert.id == identity(FLEET, alert.kind, incident.alert.start)
            if same_kind and abs(alert.start - incident.latest_start) <= window:
                return self._join(incident, [alert])
        recent = self.newcomers.setdefault(alert.kind, [])
        recent.append((alert.start, alert.entity))
        while abs(alert.start - recent[0][0]) > window:
            del recent[0]
        # Chance alone opens a few together in a large fleet.
        enough = max(3, min(fleet_size / 2, 5), fleet_size / 20)
        if len(recent) < enough:
            return None
        recent[:] = [(start, name) for start, name in recent if name in alerts and alerts[name].start == start]
        if len(recent) >= enough:
            start = recent[0][0]
            fleet = Alert(id=identity(FLEET, alert.kind, start), entity=FLEET, kind="fleet", start=start)
            incident = self.incidents[fleet.id] = Incident(fleet, set(), start)
            together = [alerts[name] for _, name in self.newcomers.pop(alert.kind)]
            incident.alert = replace(fleet, summary=_fleet_summary(len(together), alert))
            self._announce_new(incident.alert)
            self._join(incident, together)
        return None

    def _join(self, incident: Incident, alerts: list[Alert]) -> None:
        for alert in alerts:
            incident.members.add(alert.entity)
            incident.size += 1
            # A trickle of chance alerts must not keep the door open for ever.
            incident.latest_start = min(max(incident.latest_start, alert.start), incident.alert.start + 2 * TOGETHER)
            self.revise(alert, incident=incident.alert.id)
        self.revise(incident.alert, summary=_fleet_summary(incident.size, alerts[-1]))

    def _dissolve(self, incident: Incident, kind: Kind, time: float) -> None:
        """The fleet has recovered. Those that have not are on their own again."""
        del self.incidents[incident.alert.id]
        self._close(incident.alert, time)
        for entity in sorted(incident.members):
            self.revise(self.open[kind][entity], incident=None)


def window_for(cadence: float) -> float:
    """How far apart two alerts may open, and still be together."""
    return max(TOGETHER, min(cadence, HOUR))


def identity(entity: str, kind: Kind, start: float) -> str:
    """The same wherever and whenever the same samples are run again."""
    return hashlib.blake2b(f"{kind} {float(start)!r} {entity}".encode(), digest_size=8).hexdigest()


def _fleet_summary(size: int, example: Alert) -> str:
    return f"{example.kind} on {size} entities at once, such as {example.entity!r}: {example.summary}"
