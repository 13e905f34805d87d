"""Finds the fleet's incidents in the partitions' alerts. It remembers nothing, so any worker can go on with it."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from sentinel.cluster.partitions.grouping import DESCRIBED, IncidentUpdate
from sentinel.cluster.partitions.incident_views import IncidentCopy, PartitionAlerts
from sentinel.engine.alerts import timeline
from sentinel.engine.alerts.alert import Alert, kind_of
from sentinel.engine.alerts.directory import Directory
from sentinel.engine.alerts.grouping import window_for
from sentinel.engine.alerts.incident import Incident, has_recovered, raging_groups
from sentinel.engine.alerts.store import AlertStore

COORDINATOR = 0  # the partition whose owner polls the others, and which alone notifies of what concerns them all


class _PolledDirectory(Directory):
    def __init__(self, views: Mapping[int, PartitionAlerts]) -> None:
        self.zone, self.route_labels = ZoneInfo(views[COORDINATOR].zone), views[COORDINATOR].route_labels
        self._groups = {entity: group for view in views.values() for entity, group in view.groups.items()}
        self._sizes = sum((Counter(view.group_sizes) for view in views.values()), Counter[str]())

    def group_of(self, entity: str) -> str:
        return self._groups.get(entity, "")

    def group_sizes(self) -> Counter[str]:
        return self._sizes


def reconcile(views: Mapping[int, PartitionAlerts], partitions: int) -> dict[int, list[IncidentUpdate]]:
    """What each partition has yet to hear. `views` may lack any but the coordinator's."""
    updates: dict[int, list[IncidentUpdate]] = {number: [] for number in views}
    ended = {alert.id: alert for alert in views[COORDINATOR].ended}
    fleet, copies = AlertStore(), defaultdict[str, list[tuple[int, IncidentCopy]]](list)
    fleet.directory = _PolledDirectory(views)
    merging = set()  # incidents that have yet to take in another everywhere
    # What the coordinator has announced keeps its id.
    everyones = [(number, copy) for number, view in views.items() for copy in view.copies]
    for number, copy in sorted(everyones, key=lambda each: (each[0] != COORDINATOR, each[1].alert.start)):
        if alert := ended.get(copy.alert.id):
            story = ended.get(alert.part_of or "")
            updates[number].append(
                IncidentUpdate(replace(alert, part_of=None) if story else alert, copy.latest_start, [], {})
            )
            merging.add(alert.part_of)
        else:
            copies[_place(fleet, copy).alert.id].append((number, copy))

    _open_the_rest(fleet, views)
    incidents = [incident for incident in fleet.incidents.values() if incident.alert.id not in ended]
    are_complete = {one.alert.id: len(views) == partitions and one.alert.id not in merging for one in incidents}
    held = {name: [copy for _, copy in some] for name, some in copies.items()}
    for incident in incidents:
        _sum_up(incident, held.get(incident.alert.id, []), are_complete[incident.alert.id])
    for incident in incidents:
        _decide_page(fleet, incident, held.get(incident.alert.id, []))
    merged = {alert.id: alert for alert in fleet.closed}
    for incident in incidents:
        name = incident.alert.id
        if name in merged:
            whole = IncidentUpdate(replace(merged[name], active=True), incident.latest_start, [], {})
        else:
            is_complete = are_complete[name] and all(alert.part_of != name for alert in fleet.closed)
            whole = _describe(fleet, incident, held.get(name, []), is_complete)
        for number, view in views.items():
            own = [copy for holder, copy in copies[name] if holder == number]
            if name in merged:
                updates[number] += _updates_to_merge(whole, own)
            elif update := _update_for(whole, own, view, fleet):
                updates[number].insert(0, update)
    return {number: some for number, some in updates.items() if some}


def _place(fleet: AlertStore, copy: IncidentCopy) -> Incident:
    """Counts the copy towards the incident that it is part of."""
    alert, window = copy.alert, window_for(copy.cadence)
    near = (
        each
        for each in fleet.incidents.values()
        if (kind_of(each.alert), each.alert.historical) == (kind_of(alert), alert.historical)
        and not (copy.is_excused or fleet.excuses.cover(each.alert) or alert.grew_from)
        and each.alert.start - window <= alert.start <= each.latest_start + window
    )
    incident = fleet.incidents.get(alert.id) or next(near, None)
    if incident is None:
        incident = fleet.incidents[alert.id] = Incident(alert, set(), alert.start)
    if copy.is_excused:
        fleet.excuses.held[incident.alert.id] = math.inf
    incident.size += copy.size
    incident.account.add(copy.account)
    if alert.id == incident.alert.id:
        incident.latest_start = max(incident.latest_start, copy.latest_start)
    incident.extend_to(copy.latest_start)
    return incident


def _open_the_rest(fleet: AlertStore, views: Mapping[int, PartitionAlerts]) -> None:
    """The alerts that are in no incident yet are grouped as a daemon would."""
    for view in views.values():
        fleet.urgent.update(alert.id for alert in view.candidates)
        fleet.excuses.held |= dict.fromkeys(view.excused, math.inf)
    entities = sum(view.entities for view in views.values())
    newcomers = [each for view in views.values() for each in zip(view.newcomers, view.cadences, strict=True)]
    for alert, cadence in sorted(newcomers, key=lambda each: (each[0].onset, each[0].entity)):
        fleet.open.setdefault(alert.kind, {})[alert.entity] = alert
        fleet.grouping.add(fleet, alert, entities, cadence)
    for alert in (alert for view in views.values() for alert in view.candidates):
        fleet.open.setdefault(alert.kind, {}).setdefault(alert.entity, alert)


def _sum_up(incident: Incident, copies: list[IncidentCopy], is_complete: bool) -> None:
    """The incident's members are those that join it now."""
    pages = any(copy.alert.severity == "critical" for copy in copies)
    paged_at = min((copy.alert.paged_at for copy in copies if copy.alert.paged_at is not None), default=None)
    event = next(filter(None, (copy.alert.event for copy in copies)), incident.alert.event)
    paged_at = incident.alert.start if pages and paged_at is None else paged_at  # version 0.1 did not note it
    incident.alert = replace(
        incident.alert, severity="critical" if pages else "warning", paged_at=paged_at, event=event
    )
    is_left = any(copy.still_open or copy.leads for copy in copies)
    incident.is_idle = is_complete and is_left and not incident.members and all(c.members_are_excused for c in copies)
    incident.asked = min((copy.asked for copy in copies if copy.asked is not None), default=None)


def _decide_page(fleet: AlertStore, incident: Incident, copies: list[IncidentCopy]) -> None:
    """Its first, which may be one that is out already."""
    if incident.alert.paged_at is not None or incident.asked is None:
        return
    if incident.is_idle or fleet.excuses.cover(incident.alert):
        return
    for member in (member for copy in copies for member in copy.paging):
        fleet.open.setdefault(member.kind, {})[member.entity] = member
        incident.take(member.kind, member.entity)
    fleet.grouping.describe(fleet, incident)
    if not fleet.grouping.unites(fleet, incident.alert, incident.asked):
        fleet.revise(incident.alert, severity="critical", paged_at=incident.asked)


def _describe(fleet: AlertStore, incident: Incident, copies: list[IncidentCopy], is_complete: bool) -> IncidentUpdate:
    is_growing = bool(incident.members or incident.others)
    still_open = sum(copy.still_open for copy in copies)
    has_eased = is_complete and not is_growing and has_recovered(still_open, incident.size)
    is_over = has_eased and not any(copy.leads for copy in copies)
    told = timeline.describe(
        incident.alert, incident.account, incident.size, has_eased and not is_over, fleet.directory
    )
    alert = replace(incident.alert, **told, end=max(copy.last_end for copy in copies) if is_over else None)
    open_by_group = incident.open_by_group(fleet.directory)
    for copy in copies:
        open_by_group.update(copy.open_by_group)
    rages_in = raging_groups(open_by_group, fleet.directory)
    return IncidentUpdate(alert, incident.latest_start, [], {}, incident.is_idle and not is_over, rages_in=rages_in)


def _updates_to_merge(whole: IncidentUpdate, own: list[IncidentCopy]) -> list[IncidentUpdate]:
    """Each copy goes straight into the incident that pages, under whichever id the partition knows it."""
    ended = (replace(copy.alert, part_of=whole.alert.part_of, end=whole.alert.end) for copy in own)
    return [replace(whole, alert=alert) for alert in ended]


def _update_for(
    whole: IncidentUpdate, own: list[IncidentCopy], view: PartitionAlerts, fleet: AlertStore
) -> IncidentUpdate | None:
    def gist(said: IncidentCopy | IncidentUpdate) -> object:
        names = *DESCRIBED, "id", "severity", "paged_at", "end", "event", "grew_from"
        return [getattr(said.alert, name) for name in names], said.latest_start, said.is_idle, said.rages_in

    def joins(alert: Alert) -> bool:
        return fleet.open[alert.kind][alert.entity].incident == whole.alert.id

    kind = kind_of(whole.alert)
    newcomers = {alert.entity: alert.id for alert in view.newcomers if alert.kind == kind and joins(alert)}
    others = (alert for alert in (*view.candidates, *view.newcomers) if newcomers.get(alert.entity) != alert.id)
    linked = sorted({(alert.kind, alert.entity, alert.id) for alert in others if joins(alert)})
    if not newcomers and not linked and list(map(gist, own)) == [gist(whole)]:
        return None
    absorbs = [copy.alert.id for copy in own if copy.alert.id != whole.alert.id]
    return replace(whole, absorbs=absorbs, newcomers=newcomers, linked=linked)
