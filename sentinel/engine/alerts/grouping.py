"""Groups the alerts that open together into incidents, which page once."""

import math
from bisect import bisect_left, bisect_right, insort
from itertools import chain
from operator import attrgetter, itemgetter
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from sentinel.common.units import HOUR, MINUTE
from sentinel.engine.alerts import linking, timeline
from sentinel.engine.alerts.alert import FLEET, ITSELF, Alert, Kind, fingerprint, is_incident_of, kind_of
from sentinel.engine.alerts.incident import GROUP_WINDOW, Incident, has_recovered, raging_groups
from sentinel.engine.alerts.scope import Scope

if TYPE_CHECKING:
    from sentinel.engine.alerts.store import AlertStore

_FEWEST = 3  # entities in an incident
_MANY = 5  # in a fleet of ten or more
_GROUP_WAIT = 8  # seconds: for the other hosts' batches, or several polls of a cluster's coordinator
# Seconds for a fleet's last alerts to end too. Most are urgent until one message ends them, but an anomaly eases first.
_GRACE = {"anomaly": 0, "silence": GROUP_WINDOW}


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
        return is_late and fleet_size >= _FEWEST and not alert.historical and not alert.part_of

    def add(self, store: "AlertStore", alert: Alert, fleet_size: int, cadence: float) -> None:
        """Add a new alert to the incident that is under way, or start one if enough others opened with it."""
        if self.must_wait(store, alert, fleet_size):
            self._waits[alert.id] = GroupWait(alert.entity, alert.kind)
        if alert.entity == ITSELF:
            return
        window = window_for(cadence)
        under_way = (each for each in store.incidents.values() if abs(alert.onset - each.latest_start) <= window)
        admitting = [incident for incident in under_way if admits(store, incident.alert, alert)]
        for incident in admitting:
            if incident.alert.group is None or incident.alert.group == store.directory.group_of(alert.entity):
                self.join(store, incident, [alert])
                return
        recent = store.newcomers.setdefault(alert.kind, [])
        if not (alert.part_of and (alert.onset, alert.entity) in recent):
            insort(recent, (alert.onset, alert.entity))
        # Later ones stay, or one alert from a backlog would keep all others apart.
        del recent[: bisect_left(recent, alert.onset - window, key=itemgetter(0))]
        # Chance alone opens a few together in a large fleet.
        enough, group = max(_FEWEST, min(fleet_size / 2, _MANY), fleet_size / 20), None
        wave = _take_wave(store, alert, window, enough, None)
        if not wave and enough > _MANY and (group := self._group_of(store, alert)):
            most_of_it = max(_MANY, store.directory.group_sizes()[group] / 2)
            wave = _take_wave(store, alert, window, most_of_it, group) if most_of_it < enough else []
        if wave and admitting:  # it was not one group's trouble after all
            store.revise(admitting[0].alert, group=None)
            self.join(store, admitting[0], wave)
        elif wave:
            self._open(store, wave, group)

    def _group_of(self, store: "AlertStore", alert: Alert) -> str:
        """In which it may start a wave."""
        return store.directory.group_of(alert.entity)

    def _open(self, store: "AlertStore", alerts: list[Alert], group: str | None) -> None:
        start, kind, historical = alerts[0].onset, alerts[0].kind, alerts[0].historical
        while store.by_id(fingerprint(FLEET, kind, start)):  # as that of the incident which they have left may be
            start = math.nextafter(start, math.inf)
        fleet = Alert(
            id=fingerprint(FLEET, kind, start), entity=FLEET, kind="fleet", start=start, historical=historical
        )
        store.directory.recount()
        incident = Incident(fleet := replace(fleet, group=group), set(), start)
        for alert in alerts:
            _take_note(store, incident, alert)
        incident.alert = replace(
            fleet, **timeline.describe(fleet, incident.account, len(alerts), False, store.directory)
        )
        store.incidents[fleet.id] = incident
        store.record_opening(incident.alert)
        self.join(store, incident, alerts)

    def join(self, store: "AlertStore", incident: Incident, alerts: list[Alert]) -> None:
        """For those of its wave."""
        incident.extend_to(max(alert.onset for alert in alerts))
        self.enrol(store, incident, alerts)
        for alert in alerts:
            self._end_wait(store, alert.id)

    def enrol(self, store: "AlertStore", incident: Incident, alerts: list[Alert]) -> None:
        for alert in alerts:
            incident.take(alert.kind, alert.entity)
            incident.size += 1
            if (left := store.incidents.get(alert.part_of or "")) and left is not incident:
                left.size -= 1
            member = store.revise(alert, incident=incident.alert.id, part_of=incident.alert.id)
            store.aftermath.tell_incident(store, member)
            _take_note(store, incident, member)
        self.describe(store, incident)

    def note(self, store: "AlertStore", member: Alert) -> None:
        """It has changed, or asks for a page."""
        if incident := store.incidents.get(member.incident or ""):
            _take_note(store, incident, member)
            self.describe(store, incident)

    def describe(self, store: "AlertStore", incident: Incident) -> None:
        lingers = bool(incident.leads) and has_recovered(incident.still_open, incident.size)
        told = timeline.describe(incident.alert, incident.account, incident.size, lingers, store.directory)
        store.revise(incident.alert, **told)

    def unites(self, store: "AlertStore", alert: Alert, time: float) -> bool:
        """For an alert or an incident that is about to page for the first time. True if that has been seen to."""
        if linking.join_a_page(store, alert):
            return True
        return alert.kind == "fleet" and linking.gather_leads(store, store.incidents[alert.id])

    def all_are_excused(self, store: "AlertStore", incident: Alert) -> bool:
        """Then the incident has nobody to page for."""
        return members_are_excused(store, store.incidents[incident.id])

    def rages_in(self, store: "AlertStore", incident: Incident) -> tuple[str, ...]:
        return raging_groups(incident.open_by_group(store.directory), store.directory)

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

    def forgo_wait(self, alert: Alert) -> None:
        self._waits.pop(alert.id, None)

    def _end_wait(self, store: "AlertStore", alert_id: str) -> None:
        if (wait := self._waits.pop(alert_id, None)) and wait.asked is not None:
            alert, has_eased = store.open[wait.kind][wait.entity], alert_id not in store.urgent
            store.escalate(alert, wait.asked)  # it would have paged, even if the worst is over by now
            if has_eased:
                store.ease(alert)

    def before_close(self, store: "AlertStore", alert: Alert) -> None:
        """The last chance for a page that was deferred."""
        self._end_wait(store, alert.id)

    def split(self, store: "AlertStore", incident: Incident, time: float) -> None:
        """The members that an incident's excuse does not cover leave it, and are grouped as if they were new."""
        leaving = [member for member in store.open_members(incident) if not store.excuses.cover(member)]
        freed = [store.set_free(member, time - member.clock_lag) for member in leaving]
        for member in leaving:
            incident.drop(member)
        fleet_size = store.directory.group_sizes().total()
        for alert in sorted(freed, key=attrgetter("onset")):
            if not store.open[alert.kind][alert.entity].incident:
                self.add(store, alert, fleet_size, 0.0)
        self.describe(store, incident)
        self.remove(store, leaving[0], time)
        for alert in freed:
            store.settle(store.open[alert.kind][alert.entity], time - alert.clock_lag)

    def remove(self, store: "AlertStore", alert: Alert, time: float) -> None:
        """The alert has closed, or has left its incident."""
        if alert.incident:
            incident = store.incidents[alert.incident]
            incident.drop(alert)
            if not has_recovered(incident.still_open, incident.size):
                store.settle(incident.alert, time)
                return
            self.describe(store, incident)
            if incident.leads:
                store.settle(incident.alert, time)
            else:
                dissolve(store, incident, time)


def _take_wave(store: "AlertStore", alert: Alert, window: float, enough: float, group: str | None) -> list[Alert]:
    """The newcomers that opened with the alert, in the group or anywhere, if they are enough."""
    recent, alerts = store.newcomers[alert.kind], store.open[alert.kind]
    near = bisect_right(recent, alert.onset + window, key=itemgetter(0))
    if near < enough:
        return []
    chosen = [each for each in recent[:near] if group is None or store.directory.group_of(each[1]) == group]
    still_open = (alerts[name] for onset, name in chosen if name in alerts and alerts[name].onset == onset)
    wave = [one for one in still_open if one.historical == alert.historical and not one.incident]
    kept = set() if len(wave) >= enough else {(one.onset, one.entity) for one in wave}
    gone = set(chosen) - kept
    recent[:near] = [each for each in recent[:near] if each not in gone]
    return [] if kept else wave


def _take_note(store: "AlertStore", incident: Incident, member: Alert) -> None:
    is_urgent = member.id in store.urgent
    leads = (member.kind, member.entity) in incident.leads and incident.is_preceded_by(member)
    incident.account.note_steps(incident.onsets, member, is_urgent, leads, store.directory)
    incident.account.note_owner(member, is_urgent and not store.excuses.cover(member), store.directory)


def dissolve(store: "AlertStore", incident: Incident, time: float) -> None:
    """The fleet has recovered. Those that have not are on their own again."""
    del store.incidents[incident.alert.id]
    store.record_closing(incident.alert, time)
    scope = Scope(incident.alert, store.directory)
    for member in store.open_members(incident):
        alert = store.set_free(member, time - member.clock_lag)
        if scope.shares_trouble(member) and (grace := _GRACE.get(alert.kind, _GROUP_WAIT)):
            store.excuses.held[alert.id] = max(time + grace, store.excuses.held.get(alert.id, 0))
        store.settle(alert, time - alert.clock_lag)


def members_are_excused(store: "AlertStore", incident: Incident) -> bool:
    kind = kind_of(incident.alert)
    everyone = chain(((kind, entity) for entity in incident.members), incident.others)
    return all(store.excuses.cover(store.open[kind][entity]) for kind, entity in everyone)


def admits(store: "AlertStore", incident: Alert, alert: Alert) -> bool:
    """What a person excused is what they saw, so later alerts make an incident of their own."""
    is_alike = is_incident_of(incident, alert.kind) and incident.historical == alert.historical
    return is_alike and (not store.excuses.cover(incident) or incident.id in store.excuses.mutes_over(alert))


def window_for(cadence: float) -> float:
    """How far apart two alerts may open, and still be together."""
    return max(GROUP_WINDOW, min(cadence, HOUR))
