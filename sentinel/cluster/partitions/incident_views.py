"""What a partition tells the coordinator of its alerts."""

import msgspec

from sentinel.engine import turnover
from sentinel.engine.alerts import linking
from sentinel.engine.alerts.alert import FLEET, Alert, Kind, kind_of
from sentinel.engine.alerts.grouping import members_are_excused
from sentinel.engine.alerts.incident import Incident
from sentinel.engine.alerts.timeline import Account
from sentinel.engine.engine import Engine
from sentinel.queries.query import Query, StateAccess

_MOST_CANDIDATES = 100


class IncidentCopy(msgspec.Struct):
    alert: Alert
    latest_start: float
    size: int
    account: Account
    still_open: int
    leads: int
    last_end: float  # of its members
    cadence: float  # of the first of them
    is_excused: bool = False
    members_are_excused: bool = False
    is_idle: bool = False  # as it was last told
    asked: float | None = None  # when it would have paged
    paging: list[Alert] = []  # until it pages: the members that do so themselves
    rages_in: tuple[str, ...] = ()  # as it was last told
    open_by_group: dict[str, int] = {}


class PartitionAlerts(msgspec.Struct):
    entities: int
    newcomers: list[Alert]  # the latest that are open, and in no incident
    cadences: list[float]  # of those
    copies: list[IncidentCopy]
    ended: list[Alert]  # incidents
    candidates: list[Alert]  # the latest that are urgent and in no incident, which may have led to one
    excused: list[str]  # the ids of those that are
    groups: dict[str, str]  # of the entities of those and the newcomers
    group_sizes: dict[str, int]
    zone: str
    route_labels: tuple[str, ...]
    bumps: list[tuple[str, str, float]]
    vanished: list[turnover.Vanished]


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
    directory, candidates = store.directory, linking.free_and_urgent(store)[-_MOST_CANDIDATES:]
    groups = {alert.entity: directory.group_of(alert.entity) for alert in newcomers + candidates}
    named = {
        *groups.values(),
        *(step.group for copy in copies for step in (*copy.alert.timeline, *copy.account.steps.values())),
    }
    return PartitionAlerts(
        *(len(engine.registry.entity_table), newcomers, cadences, copies, ended, candidates),
        excused=[alert.id for alert in candidates if store.excuses.cover(alert)],
        groups=groups,
        group_sizes={name: size for name, size in directory.group_sizes().items() if size > 1 or name in named},
        zone=directory.zone.key,
        route_labels=directory.route_labels,
        bumps=store.aftermath.bumps_by_minute(),
        vanished=turnover.vanished(engine.registry, engine.clock.listened),
    )


def _copy(engine: Engine, incident: Incident) -> IncidentCopy:
    alert = incident.alert
    last_end = max(
        (a.end + a.clock_lag for a in engine.alerts.closed if a.incident == alert.id and a.end), default=alert.start
    )
    cadence = _cadence(engine, min(incident.members, default=FLEET), kind_of(alert))
    account = Account()
    account.add(incident.account)
    known = alert, incident.latest_start, incident.size, account, incident.still_open, len(incident.leads)
    excuses = engine.alerts.excuses.cover(alert), members_are_excused(engine.alerts, incident), incident.is_idle
    members = engine.alerts.open_members(incident) if alert.paged_at is None else []
    paging = [member for member in members if member.severity == "critical"]
    groups = incident.rages_in, dict(incident.open_by_group(engine.alerts.directory))
    return IncidentCopy(*known, last_end, cadence, *excuses, incident.asked, paging, *groups)


def _cadence(engine: Engine, entity: str, kind: Kind) -> float:
    row = engine.registry.entity_rows.get(entity) if kind in ("anomaly", "silence") else None
    return 0.0 if row is None else float(engine.registry.entities["cadence"][row])
