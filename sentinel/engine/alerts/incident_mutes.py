"""Whom the mute of an incident covers, and for how long.

What came first with another trouble may be the cause or a coincidence, so it is covered only while the wave rages.
"""

from typing import TYPE_CHECKING

from sentinel.engine.alerts.alert import Alert, kind_of
from sentinel.engine.alerts.excuses import IncidentMute
from sentinel.engine.alerts.incident import GROUP_WINDOW
from sentinel.engine.alerts.scope import Scope

if TYPE_CHECKING:
    from sentinel.engine.alerts.store import AlertStore

_GRACE = GROUP_WINDOW  # a cause may be seen to recover later than its effects


def mute_for(store: "AlertStore", incident: Alert, until: float) -> IncidentMute:
    """Whoever mutes it after the wave means what is left, so then the first movers are covered to the end."""
    scope, kind = Scope(incident, store.directory), kind_of(incident)
    covered = list(filter(scope.covers, store.members_of(incident)))
    entities = {member.entity for member in covered if member.kind == kind}
    others = {(member.kind, member.entity) for member in covered if member.kind != kind}
    if not _rages(store, incident.id):
        return IncidentMute(until, kind, entities, others)
    wave = {member.entity for member in covered if scope.shares_trouble(member)}
    return IncidentMute(until, kind, entities, others, {member.entity for member in covered} - wave, store.now)


def release_first_movers(store: "AlertStore") -> bool:
    """True if a mute has ceased to cover any."""
    has_released = False
    for incident_id, mute in store.excuses.muted_incidents.items():
        if mute.first_movers and _rages(store, incident_id):
            mute.raged_at = store.now
        elif mute.first_movers and store.now >= mute.raged_at + _GRACE:
            has_released = True
            for entity in list(mute.first_movers):
                mute.lift(entity)
    return has_released


def _rages(store: "AlertStore", incident_id: str) -> bool:
    incident = store.incidents.get(incident_id)
    return bool(incident and store.grouping.rages_in(store, incident))
