"""A partition's incidents, as part of a fleet's. Each partition holds a copy of every one, with its own members."""

import msgspec
from msgspec.structs import replace

from sentinel.engine.alerts.alert import Alert, Event, Kind
from sentinel.engine.alerts.grouping import Grouping, Incident, dissolve, kind_of
from sentinel.engine.alerts.store import AlertStore

_GROUP_WAIT = 8  # ticks of a second or more; several of the coordinator's polls


class IncidentUpdate(msgspec.Struct, array_like=True, tag="unite"):
    """How an incident stands in the whole fleet. Applying it again changes nothing."""

    alert: Alert  # with an end, if it is over
    latest_start: float
    absorbs: list[str]  # the ids of the incidents under which this partition knew it
    newcomers: dict[str, str]  # the alerts that join it, by entity
    example: str = ""  # the member that its summary names
    is_idle: bool = False


class GroupWait(msgspec.Struct, array_like=True):
    """Of an alert that may yet turn out to be part of an incident, and so does not page for a few seconds."""

    entity: str
    kind: Kind
    ticks: int = _GROUP_WAIT
    asked: float | None = None  # when it would have paged


class PartitionGrouping(Grouping):
    def __init__(self, waits: dict[str, GroupWait]) -> None:
        self._waits = waits  # by the alert's id; checkpointed by the partition

    def add(self, store: AlertStore, alert: Alert, fleet_size: int, cadence: float) -> None:
        self._waits[alert.id] = GroupWait(alert.entity, alert.kind)
        super().add(store, alert, fleet_size, cadence)

    def join(self, store: AlertStore, incident: Incident, alerts: list[Alert]) -> None:
        whole, example = incident.alert, incident.example  # they speak for all partitions
        super().join(store, incident, alerts)
        incident.example = example or incident.example
        store.revise(incident.alert, summary=whole.summary, size=whole.size)
        for alert in alerts:
            self._end_wait(store, alert.id)

    def all_are_excused(self, store: AlertStore, incident: Alert) -> bool:
        """Only the coordinator can tell."""
        return store.incidents[incident.id].is_idle

    def defers_page(self, alert: Alert, time: float) -> bool:
        if not alert.incident and (wait := self._waits.get(alert.id)):
            wait.asked = time
            return True
        return False

    def before_close(self, store: AlertStore, alert: Alert) -> None:
        self._end_wait(store, alert.id)

    def remove(self, store: AlertStore, alert: Alert, time: float) -> None:
        """Only the coordinator can tell that the fleet has recovered."""
        if alert.incident:
            store.incidents[alert.incident].members.discard(alert.entity)

    def tick(self, store: AlertStore) -> None:
        for alert_id, wait in list(self._waits.items()):
            wait.ticks -= 1
            if not wait.ticks:
                self._end_wait(store, alert_id)

    def apply(self, store: AlertStore, update: IncidentUpdate, now: float) -> None:
        whole, kind = update.alert, kind_of(update.alert)
        if whole.id not in store.incidents:
            if any(alert.id == whole.id for alert in store.closed):
                return
            opened = replace(whole, severity="warning", end=None)
            store.incidents[whole.id] = Incident(opened, set(), update.latest_start)
            store.record_opening(opened)
        incident = store.incidents[whole.id]
        incident.latest_start = max(incident.latest_start, update.latest_start)
        incident.example, incident.is_idle = update.example, update.is_idle
        paged_at = incident.alert.paged_at if whole.paged_at is None else whole.paged_at
        store.revise(incident.alert, summary=whole.summary, size=whole.size, paged_at=paged_at)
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

    def _end_wait(self, store: AlertStore, alert_id: str) -> None:
        if (wait := self._waits.pop(alert_id, None)) and wait.asked is not None:
            store.settle(store.open[wait.kind][wait.entity], wait.asked)


def _absorb(store: AlertStore, incident: Incident, other: Incident, kind: Kind) -> None:
    incident.members |= other.members
    incident.size += other.size
    recovered = [alert for alert in store.closed if alert.incident == other.alert.id]
    for alert in (*(store.open[kind][entity] for entity in sorted(other.members)), *recovered):
        store.revise(alert, incident=incident.alert.id, part_of=incident.alert.id)
    store.ease(other.alert)
    store.events.append(Event("closed", replace(other.alert, active=False, end=other.alert.start)))
