"""Finds the fleet's incidents in the partitions' rolls. It remembers nothing, so any worker can go on with it."""

import re
from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from sentinel.cluster.partitions.alert_store import Copy, Roll, Unite, kind_of
from sentinel.engine.alerts.store import TOGETHER, Book, Incident, window_for

SPEAKER = 0  # the partition whose owner calls the roll, and which alone notifies of what concerns them all


def reconcile(rolls: Mapping[int, Roll], partitions: int) -> dict[int, list[Unite]]:
    """What each partition has yet to hear. `rolls` may lack any but the speaker's."""
    orders: dict[int, list[Unite]] = {number: [] for number in rolls}
    ended = {alert.id: alert for alert in rolls[SPEAKER].ended}
    fleet, copies = Book(), defaultdict[str, list[tuple[int, Copy]]](list)
    # What the speaker has announced keeps its id.
    everyones = [(number, copy) for number, roll in rolls.items() for copy in roll.copies]
    for number, copy in sorted(everyones, key=lambda each: (each[0] != SPEAKER, each[1].alert.start)):
        if alert := ended.get(copy.alert.id):
            orders[number].append(Unite(alert, copy.latest_start, [], {}))
        else:
            copies[_place(fleet, copy).alert.id].append((number, copy))

    entities = sum(roll.entities for roll in rolls.values())
    newcomers = [each for roll in rolls.values() for each in zip(roll.newcomers, roll.cadences, strict=True)]
    for alert, cadence in sorted(newcomers, key=lambda each: (each[0].start, each[0].entity)):
        fleet.start(alert.entity, alert.kind, alert.start, entities, cadence, summary=alert.summary)

    for incident in fleet.incidents.values():
        if incident.alert.id not in ended:
            whole = _sum_up(incident, [copy for _, copy in copies[incident.alert.id]], len(rolls) == partitions)
            for number, roll in rolls.items():
                own = [copy for holder, copy in copies[incident.alert.id] if holder == number]
                if order := _news(whole, own, roll, incident.members):
                    orders[number].append(order)
    return {number: some for number, some in orders.items() if some}


def _place(fleet: Book, copy: Copy) -> Incident:
    """Counts the copy towards the incident that it is part of."""
    alert, window = copy.alert, window_for(copy.cadence)
    near = (
        each
        for each in fleet.incidents.values()
        if kind_of(each.alert) == kind_of(alert)
        and each.alert.start - window <= alert.start <= each.latest_start + window
    )
    incident = fleet.incidents.get(alert.id) or next(near, None)
    if incident is None:
        incident = fleet.incidents[alert.id] = Incident(alert, set(), alert.start)
    incident.size += copy.size
    incident.latest_start = min(max(incident.latest_start, copy.latest_start), incident.alert.start + 2 * TOGETHER)
    return incident


def _sum_up(incident: Incident, copies: list[Copy], all_answered: bool) -> Unite:
    """The incident's members are those that join it now."""
    still_open = len(incident.members) + sum(copy.still_open for copy in copies)
    is_over = all_answered and not incident.members and still_open <= incident.size // 10
    alert = replace(
        incident.alert,
        summary=re.sub(r"\d+", str(incident.size), incident.alert.summary, count=1),
        severity="critical" if any(copy.alert.severity == "critical" for copy in copies) else "warning",
        end=max(copy.last_end for copy in copies) if is_over else None,
    )
    return Unite(alert, incident.latest_start, [], {})


def _news(whole: Unite, own: list[Copy], roll: Roll, joining: set[str]) -> Unite | None:
    def gist(said: Copy | Unite) -> object:
        return said.alert.id, said.alert.summary, said.alert.severity, said.alert.end, said.latest_start

    kind = kind_of(whole.alert)
    newcomers = {alert.entity: alert.id for alert in roll.newcomers if alert.kind == kind and alert.entity in joining}
    if not newcomers and list(map(gist, own)) == [gist(whole)]:
        return None
    return replace(whole, absorbs=[c.alert.id for c in own if c.alert.id != whole.alert.id], newcomers=newcomers)
