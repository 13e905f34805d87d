"""The open and recent alerts, and which of them pages.

An open alert is *urgent* while its cause asks for a page, and *excused* while one of the `Excuses` covers it. Its
severity follows from those two alone, in `settle`, which runs whenever either may have changed:

    excused                              warning
    urgent, just after a deploy          as it was, until the `Aftermath` settles it again
    urgent, and in an incident           warning, and the incident is urgent from then on; it leaves one that is excused
    urgent, but another page tells of it warning: its entity's, of a silence or of the same series: see `overlap`
    urgent, and near an incident's page  warning, and in that incident from then on: see `linking`
    urgent                               critical
    neither                              as it was, so that a page does not flap

So no request for a page is ever lost to an excuse: it is still there when the excuse ends.
"""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from sentinel.engine.alerts import incident_mutes
from sentinel.engine.alerts.aftermath import Aftermath
from sentinel.engine.alerts.alert import FLEET, Alert, Event, Feedback, Kind, fingerprint
from sentinel.engine.alerts.archive import BLOCK, Archive
from sentinel.engine.alerts.directory import Directory
from sentinel.engine.alerts.excuses import Excuses
from sentinel.engine.alerts.grouping import Grouping, GroupWait
from sentinel.engine.alerts.incident import Incident
from sentinel.engine.alerts.overlap import TOLD_OF_BY, end_silence, leave_to_another, with_silence
from sentinel.engine.alerts.wording import title_of

HISTORY = 1000  # closed alerts that are at hand, with their charts; older ones go to the archive


class Suspect(msgspec.Struct, gc=False):
    """Notes on a series that took part in an anomaly, for when a person judges the alert."""

    block: int = 0  # of its tails, when it began to
    below: float = 0.0  # how far it strayed
    above: float = 0.0
    lowest: float = 0.0  # its value when it was furthest below


class Word(msgspec.Struct):
    """What a person's feedback on one alert says of the entity's later ones."""

    feedback: Feedback
    until: float
    deviations: dict[str, tuple[float, float]] = {}  # by series: below and above what is expected
    silence: float = 0.0  # seconds
    unlike_peers: dict[str, float] = {}  # by series: how far from their median, and on which side


class AlertStore(msgspec.Struct, dict=True):
    """Every alert opens and changes through `fire`, asks to page through `escalate`, and ends through `close`."""

    open: dict[Kind, dict[str, Alert]] = {}  # by kind, then entity
    closed: list[Alert] = []
    archive: Archive = msgspec.field(default_factory=Archive)
    incidents: dict[str, Incident] = {}  # by the id of their fleet alert
    newcomers: dict[Kind, list[tuple[float, str]]] = {}  # onset and entity of the latest alerts in no incident
    opened_total: dict[Kind, int] = {}
    urgent: set[str] = set()  # ids
    excuses: Excuses = msgspec.field(default_factory=Excuses)
    words: dict[str, dict[str, Word]] = {}  # by entity and alert id, oldest first
    now: float = 0.0  # by Sentinel's clock
    suspects: dict[str, dict[str, Suspect]] = {}  # of the latest anomalies, by alert id and series
    charts: dict[str, dict[str, bytes]] = {}  # of the latest alerts, by id and series: `history.POINT`s
    chart_units: dict[str, dict[str, str]] = {}  # of those
    events: list[Event] = []  # since `take_events`
    group_waits: dict[str, GroupWait] = {}  # by id
    aftermath: Aftermath = msgspec.field(default_factory=Aftermath)
    outlying: dict[str, dict[str, tuple[float, float]]] = {}  # by entity and series: first and last unlike its peers

    def __post_init__(self) -> None:
        self.grouping = Grouping(self.group_waits)  # not stored: a shell that groups otherwise sets its own
        self.directory = Directory()  # likewise set by the engine

    def find(self, entity: str, kind: Kind) -> Alert | None:
        return self.open.get(kind, {}).get(entity)

    def active(self) -> list[Alert]:
        fleet = [incident.alert for incident in self.incidents.values()]
        return fleet + [alert for alerts in self.open.values() for alert in alerts.values()]

    def pages(self, entity: str) -> bool:
        """Whether one of the entity's alerts does."""
        return any(self.is_paging(alerts[entity]) for alerts in self.open.values() if entity in alerts)

    def is_paging(self, alert: Alert) -> bool:
        """By itself or through its incident."""
        incident = self.incidents.get(alert.incident or "")
        return alert.severity == "critical" or bool(incident and incident.alert.severity == "critical")

    def by_id(self, alert_id: str) -> Alert | None:
        at_hand = (alert for alert in (*self.active(), *self.closed) if alert.id == alert_id)
        return next(at_hand, None) or self.archive.by_id(alert_id)

    def members_of(self, incident: Alert) -> list[Alert]:
        at_hand = [alert for alert in (*self.active(), *self.closed) if alert.part_of == incident.id]
        return [alert for alert in at_hand + self.archive.members_of(incident.id) if alert.kind != "fleet"]

    def open_members(self, incident: Incident) -> list[Alert]:
        return [self.open[kind][entity] for kind, entity in incident.everyone()]

    def fire(
        self, entity: str, kind: Kind, time: float, fleet_size: int, cadence: float = 0.0, **details: Any
    ) -> Alert:
        """Open the entity's alert of this kind, or update the one that is open."""
        if alert := self.find(entity, kind):
            if (changed := replace(alert, **details)) != alert:
                self.grouping.note(self, self.revise(alert, **details, **self._heading(changed)))
        else:
            details["labels"] = self.directory.labels_of(entity)
            alert = Alert(id=fingerprint(entity, kind, time), entity=entity, kind=kind, start=time, **details)
            alert = replace(alert, event=self.aftermath.latest_before(alert), **self._heading(alert))
            self.open.setdefault(kind, {})[entity] = alert
            self.record_opening(alert)
            self.grouping.add(self, alert, fleet_size, cadence)
        return self.open[kind][entity]

    def _heading(self, alert: Alert) -> dict[str, Any]:
        return {"title": title_of(alert, self.directory.zone), "runbook": self.directory.runbook_for(alert)}

    def revise(self, alert: Alert, **changes: Any) -> Alert:
        """Change an alert, open or closed."""
        revised = replace(alert, **changes)
        if revised != alert:
            self._put(revised)
            escalated = revised.severity == "critical" and alert.severity != "critical"
            has_grown = revised.grew_from != alert.grew_from
            self.events.append(Event("grown" if has_grown else "escalated" if escalated else "updated", revised))
        return revised

    def escalate(self, alert: Alert, time: float) -> None:
        """The open alert's cause asks for a page, from now until `ease`. Asking again changes nothing."""
        self.urgent.add(alert.id)
        self.settle(alert, time)

    def ease(self, alert: Alert) -> None:
        if alert.id in self.urgent:
            self.urgent.remove(alert.id)
            self.aftermath.note_passing(alert)

    def settle(self, alert: Alert, time: float) -> None:
        """Give an open alert the severity that is due. `time` is by the alert's own clock."""
        incident = self.incidents.get(alert.incident or "")
        if self.excuses.cover(alert) or (alert.kind == "fleet" and self.grouping.all_are_excused(self, alert)):
            self.revise(alert, severity="warning")
        elif alert.id not in self.urgent or self._must_wait(alert, time):
            return
        elif incident and self.excuses.cover(incident.alert):
            self.grouping.split(self, incident, time + alert.clock_lag)
        elif incident:
            self.grouping.note(self, alert)
            self.escalate(incident.alert, time + alert.clock_lag)
        elif alert.severity == "critical" or alert.paged_at is not None or not self.grouping.unites(self, alert, time):
            latest = self.incidents[alert.id].alert if alert.kind == "fleet" else alert
            paged_at = time if alert.paged_at is None else alert.paged_at
            self.revise(latest, severity="critical", paged_at=paged_at, **with_silence(self, latest))

    def set_free(self, member: Alert, time: float) -> Alert:
        """Of its incident. If receivers know that by this alert's id, the trouble goes on under another."""
        if not member.grew_into:
            return self.revise(member, incident=None)
        heir = replace(member, id=fingerprint(member.id, member.kind, time), incident=None, grew_into=None)
        heir = replace(heir, routes=(), runs_out=None, silent_since=None)
        self.urgent.update([heir.id] * (member.id in self.urgent))
        self.record_closing(member, time)
        self._put(heir)
        self.record_opening(heir)
        return heir

    def settle_all(self) -> None:
        """After a change of the excuses. An alert comes after those that may tell of it."""
        order = ["fleet", "broker", *TOLD_OF_BY]
        for was in sorted(self.active(), key=lambda alert: order.index(alert.kind)):
            # Settling one may have changed another.
            if was.kind != "fleet":
                self.settle(self.open[was.kind][was.entity], self.now - was.clock_lag)
            elif incident := self.incidents.get(was.id):
                self.settle(incident.alert, self.now)

    def _must_wait(self, alert: Alert, time: float) -> bool:
        is_held = self.aftermath.holds_page(self, alert, time)
        return is_held or leave_to_another(self, alert) or self.grouping.defers_page(alert, time)

    def advance(self, now: float) -> None:
        self.now = now
        self.aftermath.advance(self)
        self.archive.expire(now)
        if self.excuses.expire(now) | incident_mutes.release_first_movers(self):
            self.settle_all()

    def mute(self, subject: str, until: float) -> None:
        """Of an entity, an alert's id, or `FLEET` for the incidents that are open. An end that is past unmutes."""
        excuses, alert = self.excuses, self.by_id(subject)
        if subject == FLEET:
            for name in [*self.incidents, *(excuses.muted_incidents if until <= self.now else ())]:
                self.mute(name, until)
        elif alert and alert.kind == "fleet":
            excuses.muted_incidents[subject] = incident_mutes.mute_for(self, alert, until)
        elif subject in excuses.muted_incidents:  # it is no longer in the history
            excuses.muted_incidents[subject].until = until
        else:
            entity = alert.entity if alert else subject
            excuses.muted_entities[entity] = until
            for name, mute in excuses.muted_incidents.items() if until <= self.now else ():
                if not alert or name in excuses.mutes_over(alert):
                    mute.lift(entity)
        excuses.expire(self.now)
        self.settle_all()

    def close(self, entity: str, kind: Kind, time: float) -> None:
        if self.find(entity, kind):
            self.grouping.before_close(self, self.open[kind][entity])
            alert = self.open[kind].pop(entity)
            self.record_closing(alert, time)
            if kind == "silence":
                end_silence(self, entity)
            self.grouping.remove(self, alert, time + alert.clock_lag)
            for other in filter(None, (self.find(entity, kind) for kind in TOLD_OF_BY)):
                self.settle(other, max(self.now, time + alert.clock_lag) - other.clock_lag)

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
        """History tells the worst that it came to, and the incident that it was ever part of."""
        severity = alert.severity if alert.paged_at is None else "critical"
        closed = replace(alert, active=False, end=max(time, alert.start), severity=severity, incident=alert.part_of)
        self.ease(alert)
        self.excuses.held.pop(alert.id, None)
        self.aftermath.drop_hold(alert.entity, alert.kind)
        self.closed.append(closed)
        if len(self.closed) >= HISTORY + BLOCK:
            self.archive.add(self.closed[:BLOCK], self.now)
            del self.closed[:BLOCK]
        self.events.append(Event("closed", closed))

    def _put(self, alert: Alert) -> None:
        """In the place of its earlier state."""
        if not alert.active:
            places = (at for at in reversed(range(len(self.closed))) if self.closed[at].id == alert.id)
            if (at := next(places, None)) is not None:
                self.closed[at] = alert
            else:
                self.archive.revise(alert)
        elif alert.kind == "fleet":
            self.incidents[alert.id].alert = alert
        else:
            self.open[alert.kind][alert.entity] = alert
