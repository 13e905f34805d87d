"""Lets the pages of a replay meet its silences, which are found only afterwards, so that they too make one story."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from sentinel.engine.alerts.alert import Alert
from sentinel.engine.alerts.grouping import dissolve
from sentinel.engine.alerts.incident import Incident
from sentinel.engine.alerts.store import AlertStore


class Pages:
    """Each is put into the store of the silences for as long as it paged."""

    def __init__(self, store: AlertStore, alerts: Mapping[str, Alert]) -> None:
        self._store, self._alerts, self._members = store, alerts, defaultdict[str | None, list[Alert]](list)
        for alert in alerts.values():
            if alert.kind != "fleet":
                self._members[alert.part_of].append(alert)
        self.each = [alert for alert in alerts.values() if alert.paged_at is not None and alert.part_of is None]

    def ends(self) -> Iterator[tuple[float, str]]:
        """When each page ended, and each of its members: one that has recovered tells of no later silence."""
        for page in self.each:
            for alert in (page, *self._members[page.id]):
                if alert.end is not None:
                    yield max(alert.end + alert.clock_lag, (page.paged_at or 0) + page.clock_lag), alert.id

    def begin(self, page: Alert, time: float) -> None:
        store = self._store
        if page.kind != "fleet":
            self._open([page])
            store.escalate(store.open[page.kind][page.entity], time)
            return
        members = self._open(self._members[page.id])
        opened = replace(_as_new(page), grew_from=None)
        incident = store.incidents[page.id] = Incident(opened, set(), page.start)
        incident.extend_to(max((member.onset for member in members), default=page.start))
        incident.leads = {(member.kind, member.entity) for member in members if incident.is_preceded_by(member)}
        store.urgent.update(member.id for member in members if any(blamed.urgent for blamed in member.blame))
        store.grouping.enrol(store, incident, members)
        store.escalate(incident.alert, time)

    def end(self, page: Alert, time: float) -> None:
        store = self._store
        for alert in self._members[page.id] if page.kind == "fleet" else [page]:
            if (known := store.find(alert.entity, alert.kind)) and known.id == alert.id:
                store.ease(known)
                store.close(alert.entity, alert.kind, time)
        if (incident := store.incidents.get(page.id)) and not incident.everyone():
            dissolve(store, incident, time)

    def joined_with(self, found: Mapping[str, Alert]) -> dict[str, Alert]:
        """Of what the store came to: the silences and their incidents, and the alerts that share a story with one."""
        told = {name: alert for name, alert in found.items() if name not in self._alerts}
        told = {name: alert for name, alert in told.items() if alert.kind in ("silence", "fleet")}
        stories = {alert.part_of or alert.id for alert in told.values()}
        for name, alert in found.items():
            if (was := self._alerts.get(name)) and (alert.part_of or name) in stories:
                own_end = {} if alert.kind == "fleet" else {"active": was.active, "end": was.end}
                told[name] = replace(alert, historical=was.historical, **own_end)
        return told

    def _open(self, alerts: Iterable[Alert]) -> list[Alert]:
        opened = []
        for alert in alerts:
            if not self._store.find(alert.entity, alert.kind):
                opened.append(_as_new(alert))
                self._store.open.setdefault(alert.kind, {})[alert.entity] = opened[-1]
        return opened


def _as_new(alert: Alert) -> Alert:
    as_live = replace(alert, active=True, end=None, historical=False)  # as the silences are
    return replace(as_live, severity="warning", paged_at=None, incident=None, grew_into=None)
