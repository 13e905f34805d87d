"""What a recorded event, such as a deploy, does to the alerts that follow it: they name it, and page a little later.

It excuses nothing. The alert is shown and stays urgent, and is settled again when the wait is over. So a restart's bump
has passed by then, and a regression pages.
"""

from itertools import takewhile
from typing import TYPE_CHECKING

import msgspec

from sentinel.common.annotations import Annotation
from sentinel.common.units import MINUTE
from sentinel.engine.alerts.alert import Alert, Kind
from sentinel.engine.alerts.annotation_log import LEAD, AnnotationLog

if TYPE_CHECKING:
    from sentinel.engine.alerts.store import AlertStore

SETTLING = 15 * MINUTE  # from the event's end, and at most from the alert's start


class Hold(msgspec.Struct, array_like=True):
    """It ends by whichever clock gets there first, since a replay has no ticks and a crashed host no samples."""

    until: float  # by the alert's clock
    due: float  # by Sentinel's


class Aftermath(msgspec.Struct):
    log: AnnotationLog = msgspec.field(default_factory=AnnotationLog)
    holds: dict[str, dict[Kind, Hold]] = {}  # of open alerts, by entity

    def latest_before(self, alert: Alert) -> Annotation | None:
        return next(reversed(self.log.before(alert)), None)

    def if_kept(self, annotation: Annotation | None) -> Annotation | None:
        return annotation if annotation and annotation in self.log.during(annotation.time, annotation.time) else None

    def holds_page(self, store: "AlertStore", alert: Alert, time: float) -> bool:
        """True if the page is held back, and will be asked for again. `time` is by the alert's clock."""
        if alert.paged_at is not None:
            return False
        ends = [each.end - alert.clock_lag for each in self.log.before(alert) if each.time - alert.clock_lag <= time]
        if not ends or time >= (until := min(max(ends), alert.start) + SETTLING):
            return False
        hold = self.holds.setdefault(alert.entity, {}).get(alert.kind)
        if hold is None or hold.until != until:
            self.holds[alert.entity][alert.kind] = Hold(until, store.now + until - time)
        return True

    def next_release(self, entity: str) -> float:
        """The sample time at which to call `follow_samples`, or 0."""
        return min((hold.until for kind, hold in self.holds.get(entity, {}).items() if kind != "silence"), default=0.0)

    def follow_samples(self, store: "AlertStore", entity: str, time: float) -> None:
        for kind, hold in list(self.holds.get(entity, {}).items()):
            if kind != "silence" and hold.until <= time:
                self._release(store, entity, kind, hold.until)

    def advance(self, store: "AlertStore") -> None:
        self.log.expire(store.now)
        for entity, kind, hold in self._each_hold():
            if hold.due <= store.now:
                self._release(store, entity, kind, hold.until)

    def record(self, store: "AlertStore", annotation: Annotation) -> None:
        """The alerts that have opened since its time name it too. A page that has gone out is not taken back."""
        if self.log.add(annotation):
            self._name_anew(store, annotation)

    def delete(self, store: "AlertStore", annotation: Annotation) -> None:
        if not self.if_kept(annotation):
            return
        self.log.remove(annotation)
        self._name_anew(store, annotation)
        for entity, kind, hold in self._each_hold():
            self._release(store, entity, kind, hold.until - (hold.due - store.now))

    def drop_hold(self, entity: str, kind: Kind) -> None:
        if self.holds.get(entity, {}).pop(kind, None) and not self.holds[entity]:
            del self.holds[entity]

    def _each_hold(self) -> list[tuple[str, Kind, Hold]]:
        """Silences come last, since they depend on the anomalies."""
        every = ((entity, kind, hold) for entity, holds in self.holds.items() for kind, hold in holds.items())
        return sorted(every, key=lambda each: each[1] == "silence")

    def _release(self, store: "AlertStore", entity: str, kind: Kind, time: float) -> None:
        self.drop_hold(entity, kind)
        store.settle(store.open[kind][entity], time)

    def _name_anew(self, store: "AlertStore", changed: Annotation) -> None:
        def ended_since(alert: Alert) -> bool:
            return (alert.end or 0) + alert.clock_lag >= changed.time - LEAD

        for alert in (*store.active(), *takewhile(ended_since, reversed(store.closed))):
            if alert.kind == "fleet":
                if alert.event == changed:
                    store.revise(alert, event=None)
            elif changed.is_about(alert.entity, alert.labels):
                store.revise(alert, event=self.latest_before(alert))
        for alert in store.active():
            self.tell_incident(store, alert)

    def tell_incident(self, store: "AlertStore", member: Alert) -> None:
        """An incident names the event that the first of its members to follow one does."""
        incident = store.incidents.get(member.incident or "")
        if incident and member.event and not incident.alert.event:
            store.revise(incident.alert, event=member.event)
