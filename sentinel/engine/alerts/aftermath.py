"""What a recorded event, such as a deploy, does to the alerts that follow it: they name it, and page a little later.

It excuses nothing. The alert is shown and stays urgent, and is settled again when the wait is over. So a restart's bump
has passed by then, and a regression pages.
"""

from itertools import takewhile
from typing import TYPE_CHECKING

import msgspec

from sentinel.common.annotations import Annotation
from sentinel.common.units import HOUR, MINUTE
from sentinel.engine.alerts.alert import Alert, Kind
from sentinel.engine.alerts.annotation_log import AFTERMATH, LEAD, AnnotationLog

if TYPE_CHECKING:
    from sentinel.engine.alerts.store import AlertStore

SETTLING = 15 * MINUTE  # from the event's end, and at most from the alert's start
_LOOP = 2 * HOUR  # in which only so many of an entity's silences wait
_RESTARTS = 2


class Hold(msgspec.Struct, array_like=True):
    """It ends by whichever clock gets there first, since a replay has no ticks and a crashed host no samples."""

    until: float  # by the alert's clock
    due: float  # by Sentinel's


class Aftermath(msgspec.Struct):
    log: AnnotationLog = msgspec.field(default_factory=AnnotationLog)
    holds: dict[str, dict[Kind, Hold]] = {}  # of open alerts, by entity
    restarts: dict[str, list[float]] = {}  # by entity: the onsets of its latest silences that followed an event
    bumps: dict[str, dict[str, float]] = {}  # by event and entity: the onset of trouble that has passed unpaged

    def latest_before(self, alert: Alert) -> Annotation | None:
        return next(reversed(self.log.before(alert)), None)

    def if_kept(self, annotation: Annotation | None) -> Annotation | None:
        return annotation if annotation and annotation in self.log.during(annotation.time, annotation.time) else None

    def holds_page(self, store: "AlertStore", alert: Alert, time: float) -> bool:
        """True if the page is held back, and will be asked for again. `time` is by the alert's clock."""
        if alert.paged_at is not None:
            return False
        events = [each for each in self.log.before(alert) if each.time - alert.clock_lag <= time]
        if not events or (alert.kind == "silence" and self._note_restart(alert) > _RESTARTS):
            return False
        until = min(max(each.end for each in events) - alert.clock_lag, alert.start) + SETTLING
        if until <= time < alert.start + SETTLING and self._is_rolling(events[-1], alert):
            until = alert.start + SETTLING
        if time >= until:
            return False
        hold = self.holds.setdefault(alert.entity, {}).get(alert.kind)
        if hold is None or hold.until != until:
            self.holds[alert.entity][alert.kind] = Hold(until, store.now + until - time)
        return True

    def note_passing(self, alert: Alert) -> None:
        if alert.event and alert.kind != "fleet" and alert.paged_at is None:
            self.bumps.setdefault(alert.event.id, {})[alert.entity] = alert.onset

    def hear_of(self, bumps: dict[str, dict[str, float]]) -> None:
        """Those of other partitions."""
        for event, onsets in bumps.items():
            self.bumps.setdefault(event, {}).update(onsets)

    def bumps_by_minute(self) -> list[tuple[str, str, float]]:
        """The event, entity and onset of one in each minute, which is enough to tell that a deploy still rolls."""
        each = ((event, entity, onset) for event, onsets in self.bumps.items() for entity, onset in onsets.items())
        return list({(bump[0], bump[2] // MINUTE): bump for bump in each}.values())

    def _is_rolling(self, event: Annotation, alert: Alert) -> bool:
        """The event has only now reached this entity: it has had no bump yet, and another's has lately passed."""
        bumps = self.bumps.get(event.id, {})
        return alert.entity not in bumps and any(0 < alert.onset - onset <= SETTLING for onset in bumps.values())

    def _note_restart(self, silence: Alert) -> int:
        """Returns how many it makes lately. A host that records each of its reboots must not wait for ever."""
        earlier = [onset for onset in self.restarts.get(silence.entity, ()) if 0 < silence.onset - onset < _LOOP]
        self.restarts[silence.entity] = [*earlier[-_RESTARTS:], silence.onset]
        return len(earlier) + 1

    def next_release(self, entity: str) -> float:
        """The sample time at which to call `follow_samples`, or 0."""
        return min((hold.until for kind, hold in self.holds.get(entity, {}).items() if kind != "silence"), default=0.0)

    def follow_samples(self, store: "AlertStore", entity: str, time: float) -> None:
        for kind, hold in list(self.holds.get(entity, {}).items()):
            if kind != "silence" and hold.until <= time:
                self._release(store, entity, kind, hold.until)

    def advance(self, store: "AlertStore") -> None:
        self.log.expire(store.now)
        self.restarts = {name: onsets for name, onsets in self.restarts.items() if store.now - onsets[-1] < 2 * _LOOP}
        recent = self.log.during(store.now - 2 * AFTERMATH) if self.bumps else ()
        self.bumps = {event.id: self.bumps[event.id] for event in recent if event.id in self.bumps}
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
