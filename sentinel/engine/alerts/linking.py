"""Makes one story of an incident and the other trouble that asks for a page around it, so that all of it pages once.

Nothing is linked for a warning, which may be chance; and nothing to an incident that does not page.
"""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from sentinel.engine.alerts import timeline
from sentinel.engine.alerts.alert import ITSELF, Alert
from sentinel.engine.alerts.incident import MOST_LEADS, Incident
from sentinel.engine.alerts.pages import routes_of

if TYPE_CHECKING:
    from sentinel.engine.alerts.store import AlertStore


def join_a_page(store: "AlertStore", alert: Alert) -> bool:
    """For an alert or an incident that is about to page. True if one that pages already has taken it in."""
    wave = store.incidents.get(alert.id)
    for incident in store.incidents.values():
        if incident.alert.severity != "critical" or store.excuses.cover(incident.alert):
            continue
        if wave and incident.may_go_with(wave):
            merge(store, incident, wave)
            return True
        has_room = len(incident.leads) < MOST_LEADS or not incident.is_preceded_by(alert)
        follows = has_room and incident.may_follow_from(alert, store.directory)
        if not wave and is_free(alert) and (follows or _has_caught(store, incident, alert)):
            link(store, incident, alert)
            return True
    return False


def _has_caught(store: "AlertStore", incident: Incident, alert: Alert) -> bool:
    """In a group that has recovered, the same trouble is a new outage, though other groups keep the page open."""
    group = store.directory.group_of(alert.entity)
    return incident.has_spread_to(alert, store.directory) and group in store.grouping.rages_in(store, incident)


def gather_leads(store: "AlertStore", incident: Incident) -> bool:
    """For an incident that is about to page. True if one of its alerts has paged, and that page is now its own."""
    found = [alert for alert in free_and_urgent(store) if incident.may_follow_from(alert, store.directory)]
    is_crowded = sum(map(incident.is_preceded_by, found)) > MOST_LEADS
    for alert in found:
        if not (is_crowded and incident.is_preceded_by(alert)):
            link(store, incident, alert)
    paging = [alert for alert in store.open_members(incident) if alert.severity == "critical"]
    if not paging:
        return False
    origin = min(paging, key=lambda alert: (alert.paged_at or alert.start) + alert.clock_lag)
    paged_at = (origin.paged_at or origin.start) + origin.clock_lag
    pass_page(store, incident, origin)
    paged = replace(incident.alert, paged_at=paged_at, routes=routes_of(origin))
    told = timeline.describe(paged, incident.account, incident.size, False, store.directory)
    routes = told.get("routes", paged.routes)
    store.revise(incident.alert, severity="critical", paged_at=paged_at, grew_from=origin.id, routes=routes)
    return True


def pass_page(store: "AlertStore", incident: Incident, origin: Alert) -> None:
    incident.leads.add((origin.kind, origin.entity))
    store.revise(origin, severity="warning", paged_at=None, grew_into=incident.alert.id)


def link(store: "AlertStore", incident: Incident, alert: Alert) -> None:
    if incident.is_preceded_by(alert):
        incident.leads.add((alert.kind, alert.entity))
    store.grouping.forgo_wait(alert)
    store.grouping.enrol(store, incident, [alert])


def merge(store: "AlertStore", incident: Incident, wave: Incident) -> None:
    absorb(store, incident, wave)
    store.record_closing(replace(wave.alert, part_of=incident.alert.id), wave.latest_start)


def absorb(store: "AlertStore", incident: Incident, other: Incident) -> None:
    """The other's alerts, open and closed, become the incident's. Its own alert is left for the caller to close."""
    members = store.members_of(other.alert)
    del store.incidents[other.alert.id]
    for kind, entity in other.everyone():
        incident.take(kind, entity)
    incident.leads |= other.leads
    incident.size += other.size
    incident.latest_start = max(incident.latest_start, other.latest_start)
    incident.account.add(other.account)
    for key, onsets in other.onsets.items():
        incident.onsets.setdefault(key, {}).update(onsets)
    for alert in members:
        store.revise(alert, incident=alert.incident and incident.alert.id, part_of=incident.alert.id)
    store.grouping.describe(store, incident)


def free_and_urgent(store: "AlertStore") -> list[Alert]:
    alerts = (alert for of_kind in store.open.values() for alert in of_kind.values() if alert.id in store.urgent)
    return sorted(filter(is_free, alerts), key=lambda alert: (alert.began, alert.id))


def is_free(alert: Alert) -> bool:
    """One that has outlasted or left an incident is a story of its own."""
    return alert.part_of is None and alert.entity != ITSELF
