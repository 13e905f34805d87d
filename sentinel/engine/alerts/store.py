"""The open and recent alerts, and which of them pages."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from sentinel.engine.alerts.alert import Alert, Event, Kind, fingerprint
from sentinel.engine.alerts.grouping import Grouping, Incident

HISTORY = 1000  # closed alerts that are kept


class Suspect(msgspec.Struct, gc=False):
    """Notes on a series that took part in an anomaly, for when a person judges the alert."""

    block: int = 0  # of its tails, when it began to
    below: float = 0.0  # how far it strayed
    above: float = 0.0
    lowest: float = 0.0  # its value when it was furthest below


class AlertStore(msgspec.Struct, dict=True):
    """Every alert opens and changes through `fire`, pages through `escalate`, and ends through `close`."""

    open: dict[Kind, dict[str, Alert]] = {}  # by kind, then entity
    closed: list[Alert] = []
    incidents: dict[str, Incident] = {}  # by the id of their fleet alert
    newcomers: dict[Kind, list[tuple[float, str]]] = {}  # start and entity of the latest alerts in no incident
    opened_total: dict[Kind, int] = {}
    muted_until: dict[str, float] = {}  # by entity
    suspects: dict[str, dict[str, Suspect]] = {}  # of the latest anomalies, by alert id and series
    charts: dict[str, dict[str, bytes]] = {}  # of the latest alerts, by id and series: `history.POINT`s
    events: list[Event] = []  # since `take_events`

    def __post_init__(self) -> None:
        self.grouping = Grouping()  # not stored: a shell that groups otherwise sets its own

    def find(self, entity: str, kind: Kind) -> Alert | None:
        return self.open.get(kind, {}).get(entity)

    def active(self) -> list[Alert]:
        fleet = [incident.alert for incident in self.incidents.values()]
        return fleet + [alert for alerts in self.open.values() for alert in alerts.values()]

    def pages(self, entity: str) -> bool:
        """Whether one of the entity's alerts does, by itself or through its incident."""
        own = [alerts[entity] for alerts in self.open.values() if entity in alerts]
        shared = [self.incidents[alert.incident].alert for alert in own if alert.incident in self.incidents]
        return any(alert.severity == "critical" for alert in own + shared)

    def by_id(self, alert_id: str) -> Alert | None:
        return next((alert for alert in (*self.active(), *self.closed) if alert.id == alert_id), None)

    def fire(
        self, entity: str, kind: Kind, time: float, fleet_size: int, cadence: float = 0.0, **details: Any
    ) -> Alert:
        """Open the entity's alert of this kind, or update the one that is open."""
        if alert := self.find(entity, kind):
            self.revise(alert, **details)
        else:
            alert = Alert(id=fingerprint(entity, kind, time), entity=entity, kind=kind, start=time, **details)
            self.open.setdefault(kind, {})[entity] = alert
            self.record_opening(alert)
            self.grouping.add(self, alert, fleet_size, cadence)
        return self.open[kind][entity]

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
        if self.grouping.defers_page(alert, time):
            return
        if alert.feedback != "normal" and time >= self.muted_until.get(alert.entity, time):
            paging = self.incidents[alert.incident].alert if alert.incident else alert
            if paging.feedback != "normal" and time >= self.muted_until.get(paging.entity, time):
                self.revise(paging, severity="critical")

    def close(self, entity: str, kind: Kind, time: float) -> None:
        if self.find(entity, kind):
            self.grouping.before_close(self, self.open[kind][entity])
            alert = self.open[kind].pop(entity)
            self.record_closing(alert, time)
            self.grouping.remove(self, alert, time)

    def take_events(self) -> list[Event]:
        events, self.events = self.events, []
        return events

    def add_likely_causes(self, events: list[Event], guess: Callable[[Alert], str | None]) -> list[Event]:
        """Amends the latest events and their alerts, so that an alert has its likely cause from its opening."""
        events = [Event(event.change, replace(event.alert, likely_cause=guess(event.alert))) for event in events]
        for alert in {event.alert.id: event.alert for event in events}.values():
            self._put(alert)
        return events

    def record_opening(self, alert: Alert) -> None:
        self.opened_total[alert.kind] = self.opened_total.get(alert.kind, 0) + 1
        self.events.append(Event("opened", alert))

    def record_closing(self, alert: Alert, time: float) -> None:
        closed = replace(alert, active=False, end=max(time, alert.start))
        self.closed.append(closed)
        del self.closed[:-HISTORY]
        self.events.append(Event("closed", closed))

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
