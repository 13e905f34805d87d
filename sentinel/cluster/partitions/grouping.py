"""A partition's incidents, as part of a fleet's. Each partition holds a copy of every one, with its own members."""

import msgspec
from msgspec.structs import replace

from sentinel.engine.alerts import linking
from sentinel.engine.alerts.alert import Alert, Event, Kind, kind_of
from sentinel.engine.alerts.grouping import Grouping, dissolve
from sentinel.engine.alerts.incident import Incident
from sentinel.engine.alerts.store import AlertStore

DESCRIBED = ("size", "title", "summary", "timeline", "runbook", "labels", "routes", "group")  # by the coordinator


class IncidentUpdate(msgspec.Struct, array_like=True, tag="unite"):
    """How an incident stands in the whole fleet. Applying it again changes nothing."""

    alert: Alert  # with an end, if it is over
    latest_start: float
    absorbs: list[str]  # the ids of the incidents under which this partition knew it
    newcomers: dict[str, str]  # the alerts that join it, by entity
    is_idle: bool = False
    linked: list[tuple[Kind, str, str]] = []  # the kind, entity and id of the others that join it
    rages_in: tuple[str, ...] = ()


class PartitionGrouping(Grouping):
    def must_wait(self, store: AlertStore, alert: Alert, fleet_size: int) -> bool:
        return True

    def tick(self, store: AlertStore, seconds: float) -> None:
        """However long a tick of the log was, the coordinator has had little time to see it."""
        super().tick(store, 1)

    def _group_of(self, store: AlertStore, alert: Alert) -> str:
        """Only the coordinator knows how large a group is."""
        return ""

    def describe(self, store: AlertStore, incident: Incident) -> None:
        """Its words and its size speak for all partitions."""

    def unites(self, store: AlertStore, alert: Alert, time: float) -> bool:
        """Only the coordinator can tell whether an incident is part of a page that is out, so it waits for that."""
        if not (incident := store.incidents.get(alert.id)):
            return super().unites(store, alert, time)
        incident.asked = time if incident.asked is None else incident.asked
        return True

    def all_are_excused(self, store: AlertStore, incident: Alert) -> bool:
        """Only the coordinator can tell."""
        return store.incidents[incident.id].is_idle

    def rages_in(self, store: AlertStore, incident: Incident) -> tuple[str, ...]:
        """Only the coordinator can tell."""
        return incident.rages_in

    def remove(self, store: AlertStore, alert: Alert, time: float) -> None:
        """Only the coordinator can tell that the fleet has recovered."""
        if alert.incident:
            store.incidents[alert.incident].drop(alert)

    def apply(self, store: AlertStore, update: IncidentUpdate, now: float) -> None:
        whole = update.alert
        if whole.id not in store.incidents:
            if whole.part_of or any(alert.id == whole.id for alert in store.closed):
                return
            opened = replace(whole, severity="warning", end=None, event=None, paged_at=None, grew_from=None)
            store.incidents[whole.id] = Incident(opened, set(), update.latest_start)
            store.record_opening(opened)
            store.directory.recount()
        incident = store.incidents[whole.id]
        incident.latest_start, incident.is_idle = max(incident.latest_start, update.latest_start), update.is_idle
        incident.rages_in = update.rages_in
        pages = whole.severity == "critical"
        for other in filter(None, map(store.incidents.get, update.absorbs)):
            pages |= other.alert.severity == "critical"
            incident.asked = other.asked if incident.asked is None else incident.asked
            linking.absorb(store, incident, other)
            store.ease(other.alert)
            store.events.append(Event("closed", replace(other.alert, active=False, end=other.alert.start)))
        if whole.part_of and whole.end is not None:
            if story := store.incidents.get(whole.part_of):
                linking.merge(store, story, incident)
            return
        self._take_in(store, incident, update)
        self._take_over(store, incident, whole)
        if pages:
            store.urgent.add(whole.id)
        store.settle(incident.alert, now)
        if whole.end is not None:
            dissolve(store, incident, whole.end)

    def _take_in(self, store: AlertStore, incident: Incident, update: IncidentUpdate) -> None:
        def if_free(kind: Kind, entity: str, alert_id: str) -> Alert | None:
            alert = store.find(entity, kind)
            return alert if alert and alert.id == alert_id and not alert.incident else None

        kind = kind_of(update.alert)
        if joining := [alert for each in update.newcomers.items() if (alert := if_free(kind, *each))]:
            self.join(store, incident, joining)
            store.newcomers[kind] = [each for each in store.newcomers.get(kind, ()) if each[1] not in incident.members]
        for each in update.linked:
            if alert := if_free(*each):
                linking.link(store, incident, alert)

    def _take_over(self, store: AlertStore, incident: Incident, whole: Alert) -> None:
        """What the coordinator says of it, unless that is from before its page."""
        if whole.paged_at is None and incident.alert.paged_at is not None:
            return
        told = {name: getattr(whole, name) for name in (*DESCRIBED, "paged_at", "grew_from")}
        if whole.grew_from and not incident.alert.grew_from:
            told["severity"] = "critical"  # in the same step, so that the page is never taken back
            origin = store.find(whole.routes[0].entity, whole.routes[0].kind)
            if origin and origin.id == whole.grew_from:
                if not origin.incident:
                    linking.link(store, incident, origin)
                linking.pass_page(store, incident, store.open[origin.kind][origin.entity])
        store.revise(incident.alert, **told, event=store.aftermath.if_kept(whole.event) or incident.alert.event)
