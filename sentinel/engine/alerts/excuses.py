"""What keeps an alert from paging. Each excuse has a scope and an end, and can be taken back."""

import msgspec

from sentinel.engine.alerts.alert import Alert, Kind


class IncidentMute(msgspec.Struct):
    """It covers the members' alerts of the incident's kind, so also those that outlast it or come back."""

    until: float
    kind: Kind
    entities: set[str]
    others: set[tuple[Kind, str]] = set()  # the kinds and entities of its members of other kinds
    first_movers: set[str] = set()  # those of all these entities that it covers only as a possible cause of the wave
    raged_at: float = 0.0  # when that wave was last seen to rage

    def covers(self, alert: Alert) -> bool:
        return (self.kind == alert.kind and alert.entity in self.entities) or (alert.kind, alert.entity) in self.others

    def lift(self, entity: str) -> None:
        self.entities.discard(entity)
        self.first_movers.discard(entity)
        self.others = {other for other in self.others if other[1] != entity}


class Excuses(msgspec.Struct):
    """Ends go by Sentinel's clock, since a device's may be anywhere."""

    muted_entities: dict[str, float] = {}  # until when
    muted_incidents: dict[str, IncidentMute] = {}  # by id
    in_maintenance: set[str] = set()  # of the entities with an open alert
    held: dict[str, float] = {}  # by id: open alerts that were called normal, or that may be about to close

    def cover(self, alert: Alert) -> bool:
        if alert.entity in self.in_maintenance or alert.id in self.held:
            return True
        return self.muted_until(alert) is not None

    def muted_until(self, alert: Alert) -> float | None:
        ends = [self.muted_entities[alert.entity]] if alert.entity in self.muted_entities else []
        return max(ends + [self.muted_incidents[name].until for name in self.mutes_over(alert)], default=None)

    def mutes_over(self, alert: Alert) -> list[str]:
        """The ids of the muted incidents that cover it."""
        return [id for id, mute in self.muted_incidents.items() if id == alert.id or mute.covers(alert)]

    def expire(self, now: float) -> bool:
        """True if any has ended."""
        before = len(self.muted_entities) + len(self.muted_incidents) + len(self.held)
        if before:
            self.muted_entities = {name: until for name, until in self.muted_entities.items() if until > now}
            self.muted_incidents = {name: mute for name, mute in self.muted_incidents.items() if mute.until > now}
            self.held = {name: until for name, until in self.held.items() if until > now}
        return len(self.muted_entities) + len(self.muted_incidents) + len(self.held) < before
