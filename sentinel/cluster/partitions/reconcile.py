"""Finds the fleet's incidents in the partitions' alerts. It remembers nothing, so any worker can go on with it."""

import math
from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from sentinel.cluster.partitions.grouping import IncidentUpdate
from sentinel.cluster.partitions.incident_views import IncidentCopy, PartitionAlerts
from sentinel.engine.alerts.grouping import Incident, has_recovered, kind_of, summarize, window_for
from sentinel.engine.alerts.store import AlertStore

COORDINATOR = 0  # the partition whose owner polls the others, and which alone notifies of what concerns them all


def reconcile(views: Mapping[int, PartitionAlerts], partitions: int) -> dict[int, list[IncidentUpdate]]:
    """What each partition has yet to hear. `views` may lack any but the coordinator's."""
    updates: dict[int, list[IncidentUpdate]] = {number: [] for number in views}
    ended = {alert.id: alert for alert in views[COORDINATOR].ended}
    fleet, copies = AlertStore(), defaultdict[str, list[tuple[int, IncidentCopy]]](list)
    # What the coordinator has announced keeps its id.
    everyones = [(number, copy) for number, view in views.items() for copy in view.copies]
    for number, copy in sorted(everyones, key=lambda each: (each[0] != COORDINATOR, each[1].alert.start)):
        if alert := ended.get(copy.alert.id):
            updates[number].append(IncidentUpdate(alert, copy.latest_start, [], {}))
        else:
            copies[_place(fleet, copy).alert.id].append((number, copy))

    entities = sum(view.entities for view in views.values())
    newcomers = [each for view in views.values() for each in zip(view.newcomers, view.cadences, strict=True)]
    for alert, cadence in sorted(newcomers, key=lambda each: (each[0].onset, each[0].entity)):
        details = {"summary": alert.summary, "historical": alert.historical}
        fleet.fire(alert.entity, alert.kind, alert.onset, entities, cadence, **details)

    for incident in fleet.incidents.values():
        if incident.alert.id not in ended:
            whole = _sum_up(incident, [copy for _, copy in copies[incident.alert.id]], len(views) == partitions)
            for number, view in views.items():
                own = [copy for holder, copy in copies[incident.alert.id] if holder == number]
                if update := _update_for(whole, own, view, incident.members):
                    updates[number].append(update)
    return {number: some for number, some in updates.items() if some}


def _place(fleet: AlertStore, copy: IncidentCopy) -> Incident:
    """Counts the copy towards the incident that it is part of."""
    alert, window = copy.alert, window_for(copy.cadence)
    near = (
        each
        for each in fleet.incidents.values()
        if (kind_of(each.alert), each.alert.historical) == (kind_of(alert), alert.historical)
        and not (copy.is_excused or fleet.excuses.cover(each.alert))
        and each.alert.start - window <= alert.start <= each.latest_start + window
    )
    incident = fleet.incidents.get(alert.id) or next(near, None)
    if incident is None:
        incident = fleet.incidents[alert.id] = Incident(alert, set(), alert.start)
    if copy.is_excused:
        fleet.excuses.held[incident.alert.id] = math.inf
    incident.size += copy.size
    incident.example = incident.example or copy.example
    incident.extend_to(copy.latest_start)
    return incident


def _sum_up(incident: Incident, copies: list[IncidentCopy], all_answered: bool) -> IncidentUpdate:
    """The incident's members are those that join it now."""
    still_open = len(incident.members) + sum(copy.still_open for copy in copies)
    is_over = all_answered and not incident.members and has_recovered(still_open, incident.size)
    example = incident.example  # without one, no member has joined since the summary was stored
    alert = replace(
        incident.alert,
        summary=summarize(kind_of(incident.alert), incident.size, example) if example else incident.alert.summary,
        size=incident.size,
        event=next(filter(None, (copy.alert.event for copy in copies)), None),
        paged_at=min((copy.alert.paged_at for copy in copies if copy.alert.paged_at is not None), default=None),
        severity="critical" if any(copy.alert.severity == "critical" for copy in copies) else "warning",
        end=max(copy.last_end for copy in copies) if is_over else None,
    )
    is_idle = all_answered and not incident.members and all(copy.members_are_excused for copy in copies)
    return IncidentUpdate(alert, incident.latest_start, [], {}, example, is_idle and not is_over)


def _update_for(
    whole: IncidentUpdate, own: list[IncidentCopy], view: PartitionAlerts, joining: set[str]
) -> IncidentUpdate | None:
    def gist(said: IncidentCopy | IncidentUpdate) -> object:
        alert = said.alert
        told = alert.id, alert.summary, alert.size, alert.severity, alert.paged_at, alert.end, alert.event
        return *told, said.latest_start, said.is_idle

    kind = kind_of(whole.alert)
    newcomers = {alert.entity: alert.id for alert in view.newcomers if alert.kind == kind and alert.entity in joining}
    if not newcomers and list(map(gist, own)) == [gist(whole)]:
        return None
    return replace(whole, absorbs=[c.alert.id for c in own if c.alert.id != whole.alert.id], newcomers=newcomers)
