"""A partition's incidents, as part of a fleet's. Each partition holds a copy of every one, with its own members."""

import msgspec
from msgspec.structs import replace

from sentinel.engine.alerts.alert import Alert, Event, Kind
from sentinel.engine.alerts.grouping import Grouping, Incident, as_example, dissolve, kind_of
from sentinel.engine.alerts.store import AlertStore


class IncidentUpdate(msgspec.Struct, array_like=True, tag="unite"):
    """How an incident stands in the whole fleet. Applying it again changes nothing."""

    alert: Alert  # with an end, if it is over
    latest_start: float
    absorbs: list[str]  # the ids of the incidents under which this partition knew it
    newcomers: dict[str, str]  # the alerts that join it, by entity
    example: str = ""  # the member that its summary names
    is_idle: bool = False


class PartitionGrouping(Grouping):
    def must_wait(self, store: AlertStore, alert: Alert, fleet_size: int) -> bool:
        return True

    def tick(self, store: AlertStore, seconds: float) -> None:
        """However long a tick of the log was, the coordinator has had little time to see it."""
        super().tick(store, 1)

    def _describe(self, store: AlertStore, incident: Incident, newest: Alert) -> None:
        """Its summary and its size speak for all partitions."""
        incident.example = incident.example or as_example(newest)

    def all_are_excused(self, store: AlertStore, incident: Alert) -> bool:
        """Only the coordinator can tell."""
        return store.incidents[incident.id].is_idle

    def remove(self, store: AlertStore, alert: Alert, time: float) -> None:
        """Only the coordinator can tell that the fleet has recovered."""
        if alert.incident:
            store.incidents[alert.incident].members.discard(alert.entity)

    def apply(self, store: AlertStore, update: IncidentUpdate, now: float) -> None:
        whole, kind = update.alert, kind_of(update.alert)
        if whole.id not in store.incidents:
            if any(alert.id == whole.id for alert in store.closed):
                return
            opened = replace(whole, severity="warning", end=None, event=None)
            store.incidents[whole.id] = Incident(opened, set(), update.latest_start)
            store.record_opening(opened)
        incident = store.incidents[whole.id]
        incident.latest_start = max(incident.latest_start, update.latest_start)
        incident.example, incident.is_idle = update.example, update.is_idle
        paged_at = incident.alert.paged_at if whole.paged_at is None else whole.paged_at
        event = store.aftermath.if_kept(whole.event) or incident.alert.event
        store.revise(incident.alert, summary=whole.summary, size=whole.size, paged_at=paged_at, event=event)
        pages = whole.severity == "critical"
        for other in filter(None, (store.incidents.pop(each, None) for each in update.absorbs)):
            pages |= other.alert.severity == "critical"
            _absorb(store, incident, other, kind)
        found = ((store.find(entity, kind), alert_id) for entity, alert_id in update.newcomers.items())
        if joining := [alert for alert, alert_id in found if alert and alert.id == alert_id and not alert.incident]:
            self.join(store, incident, joining)
            store.newcomers[kind] = [each for each in store.newcomers.get(kind, ()) if each[1] not in incident.members]
        if pages:
            store.urgent.add(whole.id)
        store.settle(incident.alert, now)
        if whole.end is not None:
            dissolve(store, incident, whole.end)


def _absorb(store: AlertStore, incident: Incident, other: Incident, kind: Kind) -> None:
    incident.members |= other.members
    incident.size += other.size
    recovered = [alert for alert in store.closed if alert.incident == other.alert.id]
    for alert in (*(store.open[kind][entity] for entity in sorted(other.members)), *recovered):
        store.revise(alert, incident=incident.alert.id, part_of=incident.alert.id)
    store.ease(other.alert)
    store.events.append(Event("closed", replace(other.alert, active=False, end=other.alert.start)))
