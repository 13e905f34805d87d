"""A partition's alerts, as part of a fleet's. Each partition holds a copy of every incident, with its own members."""

from collections.abc import Callable
from typing import TYPE_CHECKING, get_args

import msgspec
from msgspec.structs import replace

from sentinel.engine.alerts.alert import Alert, Event, Kind
from sentinel.engine.alerts.store import FLEET, Book, Incident, identity

_TICKS_TO_BE_CLAIMED = 8  # of a second or more; several roll calls


class Copy(msgspec.Struct):
    alert: Alert
    latest_start: float
    size: int
    still_open: int
    last_end: float  # of its members
    cadence: float  # of the first of them


class Roll(msgspec.Struct):
    """What a partition answers to a roll call."""

    entities: int
    newcomers: list[Alert]  # the latest that are open, and in no incident
    cadences: list[float]  # of those
    copies: list[Copy]
    ended: list[Alert]  # incidents


class Unite(msgspec.Struct, array_like=True, tag="unite"):
    """How an incident stands in the whole fleet. Applying it again changes nothing."""

    alert: Alert  # with an end, if it is over
    latest_start: float
    absorbs: list[str]  # the ids of the incidents under which this partition knew it
    newcomers: dict[str, str]  # the alerts that join it, by entity


class Young(msgspec.Struct, array_like=True):
    """An alert that may yet turn out to be part of an incident, and so does not page for a few seconds."""

    entity: str
    kind: Kind
    ticks: int = _TICKS_TO_BE_CLAIMED
    asked: float | None = None  # when it would have paged


def kind_of(incident: Alert) -> Kind:
    """That of its members."""
    kinds: tuple[Kind, ...] = get_args(Kind)
    return next(kind for kind in kinds if identity(FLEET, kind, incident.start) == incident.id)


class PartitionBook(Book, dict=True):
    """It has no fields of its own, so it is stored as any book. The partition's ledger stores the young alerts."""

    if TYPE_CHECKING:
        _young: dict[str, Young] = {}

    @classmethod
    def of(cls, book: Book, young: dict[str, Young]) -> "PartitionBook":
        made = cls(**msgspec.structs.asdict(book))
        made._young = young
        return made

    def roll(self, entities: int, cadence_of: Callable[[str, Kind], float]) -> Roll:
        newcomers = [
            alert
            for kind, recent in self.newcomers.items()
            for start, entity in recent
            if (alert := self.find(entity, kind)) and alert.start == start and not alert.incident
        ]
        copies = [
            Copy(each.alert, each.latest_start, each.size, len(each.members), self._last_end(each.alert), cadence)
            for each in self.incidents.values()
            for cadence in [cadence_of(min(each.members, default=FLEET), kind_of(each.alert))]
        ]
        cadences = [cadence_of(alert.entity, alert.kind) for alert in newcomers]
        return Roll(entities, newcomers, cadences, copies, [alert for alert in self.closed if alert.kind == "fleet"])

    def unite(self, order: Unite, now: float) -> None:
        word, kind = order.alert, kind_of(order.alert)
        if word.id not in self.incidents:
            if any(alert.id == word.id for alert in self.closed):
                return
            opened = replace(word, severity="warning", end=None)
            self.incidents[word.id] = Incident(opened, set(), order.latest_start)
            self._announce_new(opened)
        incident = self.incidents[word.id]
        incident.latest_start = max(incident.latest_start, order.latest_start)
        self.revise(incident.alert, summary=word.summary)
        pages = word.severity == "critical"
        for other in filter(None, (self.incidents.pop(each, None) for each in order.absorbs)):
            pages |= other.alert.severity == "critical"
            self._absorb(incident, other, kind)
        found = ((self.find(entity, kind), alert_id) for entity, alert_id in order.newcomers.items())
        if joining := [alert for alert, alert_id in found if alert and alert.id == alert_id and not alert.incident]:
            self._join(incident, joining)
            self.newcomers[kind] = [each for each in self.newcomers.get(kind, ()) if each[1] not in incident.members]
        if pages:
            self.escalate(incident.alert, now)
        if word.end is not None:
            super()._dissolve(incident, kind, word.end)

    def tick(self) -> None:
        for alert_id, young in list(self._young.items()):
            young.ticks -= 1
            if not young.ticks:
                self._release(alert_id)

    def escalate(self, alert: Alert, time: float) -> None:
        if not alert.incident and (young := self._young.get(alert.id)):
            young.asked = time
        else:
            super().escalate(alert, time)

    def finish(self, entity: str, kind: Kind, time: float) -> None:
        if alert := self.find(entity, kind):
            self._release(alert.id)
        super().finish(entity, kind, time)

    def _gather(self, alert: Alert, fleet_size: int, window: float) -> None:
        self._young[alert.id] = Young(alert.entity, alert.kind)
        super()._gather(alert, fleet_size, window)

    def _join(self, incident: Incident, alerts: list[Alert]) -> None:
        summary = incident.alert.summary  # it counts the members in all partitions
        super()._join(incident, alerts)
        self.revise(incident.alert, summary=summary)
        for alert in alerts:
            self._release(alert.id)

    def _dissolve(self, incident: Incident, kind: Kind, time: float) -> None:
        """Only a roll call can tell that the fleet has recovered."""

    def _release(self, alert_id: str) -> None:
        if (young := self._young.pop(alert_id, None)) and young.asked is not None:
            self.escalate(self.open[young.kind][young.entity], young.asked)

    def _absorb(self, incident: Incident, other: Incident, kind: Kind) -> None:
        incident.members |= other.members
        incident.size += other.size
        recovered = [alert for alert in self.closed if alert.incident == other.alert.id]
        for alert in (*(self.open[kind][entity] for entity in sorted(other.members)), *recovered):
            self.revise(alert, incident=incident.alert.id)
        self.events.append(Event("closed", replace(other.alert, active=False, end=other.alert.start)))

    def _last_end(self, incident: Alert) -> float:
        return max((a.end for a in self.closed if a.incident == incident.id and a.end), default=incident.start)
