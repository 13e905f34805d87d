"""Groups the alerts that open together into incidents, which page once."""

from bisect import bisect_left, bisect_right, insort
from operator import itemgetter
from typing import TYPE_CHECKING, get_args

import msgspec
from msgspec.structs import replace

from sentinel.common.units import HOUR, MINUTE
from sentinel.engine.alerts.alert import FLEET, ITSELF, Alert, Kind, fingerprint

if TYPE_CHECKING:
    from sentinel.engine.alerts.store import AlertStore

GROUP_WINDOW = 5 * MINUTE  # shorter than it takes to page, so an incident is known before its first page
_FEWEST = 3  # entities in an incident
_GROUP_WAIT = 8  # seconds: for the other hosts' batches, or several polls of a cluster's coordinator


class Incident(msgspec.Struct):
    """Alerts of one kind that opened together on many entities."""

    alert: Alert
    members: set[str]  # the entities whose alerts are still open
    latest_start: float
    size: int = 0
    example: str = ""  # the member that its summary names; empty if version 0.1.0 stored the incident
    is_idle: bool = False  # in a cluster: the members are excused in every partition

    def extend_to(self, start: float) -> None:
        # A trickle of chance alerts must not keep the door open for ever.
        self.latest_start = min(max(self.latest_start, start), self.alert.start + 2 * GROUP_WINDOW)


class GroupWait(msgspec.Struct, array_like=True):
    """Of an alert that may yet turn out to be part of an incident, and so does not page for a few seconds."""

    entity: str
    kind: Kind
    seconds: int = _GROUP_WAIT
    asked: float | None = None  # when it would have paged


class Grouping:
    """The strategy of an alert store that sees the whole fleet. One that sees only a part refines these methods."""

    def __init__(self, waits: dict[str, GroupWait]) -> None:
        self._waits = waits  # by the alert's id; stored by their owner

    def must_wait(self, store: "AlertStore", alert: Alert, fleet_size: int) -> bool:
        """One host's batch can open an alert and make it urgent, before the next host's is read."""
        is_late = alert.kind != "silence" and store.now - alert.start > MINUTE
        return is_late and fleet_size >= _FEWEST and not alert.historical

    def add(self, store: "AlertStore", alert: Alert, fleet_size: int, cadence: float) -> None:
        """Add a new alert to the incident that is under way, or start one if enough others opened with it."""
        if self.must_wait(store, alert, fleet_size):
            self._waits[alert.id] = GroupWait(alert.entity, alert.kind)
        if alert.entity == ITSELF:
            return
        alerts, window = store.open[alert.kind], window_for(cadence)
        for incident in store.incidents.values():
            if abs(alert.onset - incident.latest_start) <= window and admits(store, incident.alert, alert):
                self.join(store, incident, [alert])
                return
        recent = store.newcomers.setdefault(alert.kind, [])
        insort(recent, (alert.onset, alert.entity))
        # Later ones stay, or one alert from a backlog would keep all others apart.
        del recent[: bisect_left(recent, alert.onset - window, key=itemgetter(0))]
        near = bisect_right(recent, alert.onset + window, key=itemgetter(0))
        # Chance alone opens a few together in a large fleet.
        enough = max(_FEWEST, min(fleet_size / 2, 5), fleet_size / 20)
        if near < enough:
            return
        still_open = [(onset, name) for onset, name in recent[:near] if name in alerts and alerts[name].onset == onset]
        recent[:near] = alike = [each for each in still_open if alerts[each[1]].historical == alert.historical]
        if len(alike) >= enough:
            del recent[: len(alike)]
            start, example = alike[0][0], as_example(alert)
            fleet_id, summary = fingerprint(FLEET, alert.kind, start), summarize(alert.kind, len(alike), example)
            fleet = Alert(id=fleet_id, entity=FLEET, kind="fleet", start=start, summary=summary)
            fleet = replace(fleet, size=len(alike), historical=alert.historical)
            incident = store.incidents[fleet_id] = Incident(fleet, set(), start, example=example)
            store.record_opening(fleet)
            self.join(store, incident, [alerts[name] for _, name in alike])

    def join(self, store: "AlertStore", incident: Incident, alerts: list[Alert]) -> None:
        for alert in alerts:
            incident.members.add(alert.entity)
            incident.size += 1
            incident.extend_to(alert.onset)
            store.revise(alert, incident=incident.alert.id, part_of=incident.alert.id)
            store.aftermath.tell_incident(store, store.open[alert.kind][alert.entity])
        self._describe(store, incident, alerts[-1])
        for alert in alerts:
            self._end_wait(store, alert.id)

    def _describe(self, store: "AlertStore", incident: Incident, newest: Alert) -> None:
        incident.example = as_example(newest)
        summary = summarize(newest.kind, incident.size, incident.example)
        store.revise(incident.alert, summary=summary, size=incident.size)

    def all_are_excused(self, store: "AlertStore", incident: Alert) -> bool:
        """Then the incident has nobody to page for."""
        return members_are_excused(store, store.incidents[incident.id])

    def defers_page(self, alert: Alert, time: float) -> bool:
        """True if the strategy holds the page back, and will itself ask for it again."""
        if not alert.incident and (wait := self._waits.get(alert.id)):
            wait.asked = time if wait.asked is None else wait.asked
            return True
        return False

    def tick(self, store: "AlertStore", seconds: float) -> None:
        for alert_id, wait in list(self._waits.items()):
            wait.seconds -= max(1, round(seconds))
            if wait.seconds <= 0:
                self._end_wait(store, alert_id)

    def _end_wait(self, store: "AlertStore", alert_id: str) -> None:
        if (wait := self._waits.pop(alert_id, None)) and wait.asked is not None:
            alert, has_eased = store.open[wait.kind][wait.entity], alert_id not in store.urgent
            store.escalate(alert, wait.asked)  # it would have paged, even if the worst is over by now
            if has_eased:
                store.ease(alert)

    def before_close(self, store: "AlertStore", alert: Alert) -> None:
        """The last chance for a page that was deferred."""
        self._end_wait(store, alert.id)

    def remove(self, store: "AlertStore", alert: Alert, time: float) -> None:
        """The alert has closed, or has left its incident."""
        if alert.incident:
            incident = store.incidents[alert.incident]
            incident.members.discard(alert.entity)
            if has_recovered(len(incident.members), incident.size):
                dissolve(store, incident, time)
            else:
                store.settle(incident.alert, time)


def dissolve(store: "AlertStore", incident: Incident, time: float) -> None:
    """The fleet has recovered. Those that have not are on their own again."""
    del store.incidents[incident.alert.id]
    store.record_closing(incident.alert, time)
    kind = kind_of(incident.alert)
    for entity in sorted(incident.members):
        store.revise(alert := store.open[kind][entity], incident=None)
        if kind == "silence":  # it ends with one message, and the last of a fleet may be seconds behind
            store.excuses.held[alert.id] = max(time + GROUP_WINDOW, store.excuses.held.get(alert.id, 0))
        store.settle(store.open[kind][entity], time - alert.clock_lag)


def members_are_excused(store: "AlertStore", incident: Incident) -> bool:
    alerts = store.open.get(kind_of(incident.alert), {})
    return all(store.excuses.cover(alerts[entity]) for entity in incident.members)


def admits(store: "AlertStore", incident: Alert, alert: Alert) -> bool:
    """What a person excused is what they saw, so later alerts make an incident of their own."""
    is_alike = is_incident_of(incident, alert.kind) and incident.historical == alert.historical
    return is_alike and (not store.excuses.cover(incident) or incident.id in store.excuses.mutes_over(alert))


def has_recovered(still_open: int, size: int) -> bool:
    return still_open <= size // 10


def window_for(cadence: float) -> float:
    """How far apart two alerts may open, and still be together."""
    return max(GROUP_WINDOW, min(cadence, HOUR))


def is_incident_of(incident: Alert, kind: Kind) -> bool:
    return incident.id == fingerprint(FLEET, kind, incident.start)


def kind_of(incident: Alert) -> Kind:
    """That of its members."""
    kinds: tuple[Kind, ...] = get_args(Kind)
    return next(kind for kind in kinds if is_incident_of(incident, kind))


def summarize(kind: Kind, size: int, example: str) -> str:
    return f"{kind} on {size} entities at once, such as {example}"


def as_example(member: Alert) -> str:
    return f"{member.entity!r}: {member.summary}"
