"""What a partition tells the coordinator of its alerts."""

import msgspec

from sentinel.engine.alerts.alert import FLEET, Alert, Kind
from sentinel.engine.alerts.grouping import Incident, kind_of, members_are_excused
from sentinel.engine.engine import Engine
from sentinel.queries.query import Query, StateAccess


class IncidentCopy(msgspec.Struct):
    alert: Alert
    latest_start: float
    size: int
    example: str
    still_open: int
    last_end: float  # of its members
    cadence: float  # of the first of them
    is_excused: bool = False
    members_are_excused: bool = False
    is_idle: bool = False  # as it was last told


class PartitionAlerts(msgspec.Struct):
    entities: int
    newcomers: list[Alert]  # the latest that are open, and in no incident
    cadences: list[float]  # of those
    copies: list[IncidentCopy]
    ended: list[Alert]  # incidents


class PollAlerts(Query[StateAccess, PartitionAlerts]):
    """Its views are not merged, but reconciled."""

    def answer(self, state: StateAccess) -> PartitionAlerts:
        with state.reading() as engine:
            return _view_alerts(engine)


def _view_alerts(engine: Engine) -> PartitionAlerts:
    store = engine.alerts
    newcomers = [
        alert
        for kind, recent in store.newcomers.items()
        for start, entity in recent
        if (alert := store.find(entity, kind)) and alert.onset == start and not alert.incident
    ]
    cadences = [_cadence(engine, alert.entity, alert.kind) for alert in newcomers]
    copies = [_copy(engine, incident) for incident in store.incidents.values()]
    ended = [alert for alert in store.closed if alert.kind == "fleet"]
    return PartitionAlerts(len(engine.registry.entity_table), newcomers, cadences, copies, ended)


def _copy(engine: Engine, incident: Incident) -> IncidentCopy:
    alert = incident.alert
    last_end = max(
        (a.end + a.clock_lag for a in engine.alerts.closed if a.incident == alert.id and a.end), default=alert.start
    )
    cadence = _cadence(engine, min(incident.members, default=FLEET), kind_of(alert))
    still_open = len(incident.members)
    known = alert, incident.latest_start, incident.size, incident.example
    excuses = engine.alerts.excuses.cover(alert), members_are_excused(engine.alerts, incident), incident.is_idle
    return IncidentCopy(*known, still_open, last_end, cadence, *excuses)


def _cadence(engine: Engine, entity: str, kind: Kind) -> float:
    row = engine.registry.entity_rows.get(entity) if kind in ("anomaly", "silence") else None
    return 0.0 if row is None else float(engine.registry.entities["cadence"][row])
