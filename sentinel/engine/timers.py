"""What the passing of time does: silence, expiry, and the loss of the broker."""

from collections.abc import Callable

import msgspec
import numpy as np

from sentinel.common.records import Rows
from sentinel.common.text import listed
from sentinel.common.units import MINUTE
from sentinel.engine import liveness, turnover
from sentinel.engine.alerts import episode, feedback
from sentinel.engine.alerts.alert import ITSELF
from sentinel.engine.alerts.kept_charts import keep_charts
from sentinel.engine.alerts.store import AlertStore
from sentinel.engine.commands import Tick
from sentinel.engine.registry.registry import Registry
from sentinel.engine.rules import calendar

RECENT_SCORE_PERIOD = 2.5 * MINUTE  # the recent maximum spans one to two of these, more than any scrape interval
_GRACE = 2 * MINUTE  # publishers, too, need time to reconnect
_BROKER_PATIENCE = MINUTE
_ENTITIES_A_SECOND = 50_000  # larger fleets are swept less often, to keep the idle cost low
_EXPIRY_PERIOD = MINUTE
_NAMED = 6  # one more than a summary lists


class Clock(msgspec.Struct):
    listened: float = 0.0  # seconds in which messages could arrive, over all runs
    deaf: float = 0.0  # seconds since they last could
    grace_until: float = 0.0
    compared: float = 0.0  # the start of the latest period in which peers were compared
    warmed_at: float = 0.0  # `listened` at the latest warm start
    awaited: bytes = b""  # the rows, as 32-bit integers, of the series that it left and that have not reported since
    usual_gaps: dict[str, float] = {}  # of the silent entities: the longest before


class Timers:
    def __init__(
        self, registry: Registry, alerts: AlertStore, clock: Clock, remove: Callable[[list[int], float], None]
    ):
        self._registry, self._alerts, self._clock, self._remove = registry, alerts, clock, remove

    def tick(self, tick: Tick, offsets: Rows, windows: Rows, has_whole_fleet: bool) -> None:
        clock, registry = self._clock, self._registry
        if not tick.listening:
            self._go_on_deaf(tick)
            return
        self._alerts.close(ITSELF, "broker", tick.now)
        clock.deaf, before = 0.0, clock.listened
        clock.listened += tick.elapsed

        def due(period: float) -> bool:
            return clock.listened // period != before // period

        if due(RECENT_SCORE_PERIOD):
            recent = registry.entities["recent_scores"]
            recent[:, 1], recent[:, 0] = recent[:, 0], registry.entities["score"]
        if due(1 + len(registry.entity_table) // _ENTITIES_A_SECOND):
            if has_whole_fleet:
                turnover.end_the_replaced(registry, self._alerts, turnover.find_replaced(registry, clock.listened))
            self._sweep_for_silence(tick.now, offsets, windows)
            self._close_stranded()
        if due(_EXPIRY_PERIOD):
            self._expire(tick.now)
            self._tell_of_the_missing(tick.now)

    def _expire(self, now: float) -> None:
        registry, listened, settings = self._registry, self._clock.listened, self._registry.settings
        feedback.expire(registry, self._alerts)
        for name in self._clock.usual_gaps.keys() - self._alerts.open.get("silence", {}).keys():
            del self._clock.usual_gaps[name]
        leaving = liveness.expired(registry.series, listened, settings.expire_after_seconds, registry.is_full)
        self._remove(leaving.tolist(), now)
        for row in np.flatnonzero(registry.entities["series"] >= settings.max_series_per_entity).tolist():
            slots = np.array(sorted(registry.members[row].values()), np.intp)
            self._remove(liveness.crowded_out(registry.series, registry.entities, slots).tolist(), now)
        if registry.is_full:
            slots = np.flatnonzero(registry.series["in_use"])
            self._remove(liveness.crowded_out(registry.series, registry.entities, slots).tolist(), now)

    def _tell_of_the_missing(self, now: float) -> None:
        """One warning for all of them, since the usual cause is one: they report under other names, or elsewhere."""
        registry, clock = self._registry, self._clock
        slots = liveness.unheard_since(registry.series, np.frombuffer(clock.awaited, np.int32), clock.warmed_at)
        clock.awaited = slots.tobytes()
        slots = liveness.left_behind(registry.series, registry.entities, slots, clock.warmed_at)
        rows = liveness.never_came(registry.entities, clock.listened)
        name = registry.entity_table.name
        names = [name(row) for row in rows[:_NAMED]]
        for slot in slots[: _NAMED - len(names)].tolist():
            names.append(f"{registry.series_table.name(slot)} on {name(registry.series['entity'][slot])}")
        if names:
            count = len(rows) + len(slots)
            summary = f"known from history, but not reporting: {listed(names, 5, 80)} ({count:,} in all)"
            self._alerts.fire(ITSELF, "silence", now, 0, summary=summary)
        else:
            self._alerts.close(ITSELF, "silence", now)

    def _go_on_deaf(self, tick: Tick) -> None:
        clock, alerts = self._clock, self._alerts
        clock.deaf += tick.elapsed
        if self._registry.entity_rows:
            clock.grace_until = clock.listened + _GRACE
        if clock.deaf >= _BROKER_PATIENCE:
            alert = alerts.fire(ITSELF, "broker", tick.now - clock.deaf, 0, summary="no connection to the broker")
            alerts.escalate(alert, tick.now)

    def _sweep_for_silence(self, now: float, offsets: Rows, windows: Rows) -> None:
        registry, alerts, listened = self._registry, self._alerts, self._clock.listened
        entities, name = registry.entities, registry.entity_table.name
        missed_for = liveness.missed_for(entities, listened)
        overdue = (missed_for > liveness.patience(entities)) | liveness.is_dead(entities)
        for row in np.flatnonzero((entities["silent"] != episode.QUIET) & ~overdue).tolist():
            entities["silent"][row], silence = episode.QUIET, alerts.open["silence"][name(row)]
            feedback.note_end(registry, alerts, silence, now - silence.start)
            usual_gap = self._clock.usual_gaps.pop(name(row), None)
            if silence.event and usual_gap:  # a reboot is no habit, and must not make the next silence look usual
                entities["longest_gap"][row] = usual_gap
            alerts.close(name(row), "silence", now)
        if listened < self._clock.grace_until:
            overdue = liveness.is_dead(entities)
        unpaged = np.flatnonzero(overdue & (entities["silent"] < episode.CRITICAL))
        pages = liveness.silence_pages(entities[unpaged], listened) | liveness.death_pages(entities[unpaged], listened)
        pages &= missed_for[unpaged] > entities["accepted_silence"][unpaged]
        changed = pages | (entities["silent"][unpaged] == episode.QUIET)
        for row in unpaged[changed].tolist():
            if calendar.in_maintenance(entities[row], windows, now, calendar.local_time(offsets, now)):
                continue
            if entities["ephemeral"][row] or liveness.is_renamed(entities[row]):
                self._remove(list(registry.members[row].values()), now)
            elif entities["silent"][row] == episode.QUIET:
                self._open_silence(row, now, float(missed_for[row]))
            else:
                entities["silent"][row] = episode.CRITICAL
                alerts.escalate(alerts.open["silence"][name(row)], now)

    def _open_silence(self, row: int, now: float, idle: float) -> None:
        entity, name = self._registry.entities[row], self._registry.entity_table.name(row)
        entity["silent"], self._clock.usual_gaps[name] = episode.WARNING, float(entity["longest_gap"])
        summary = liveness.silence_summary(float(entity["cadence"]))
        if liveness.is_dead(entity):
            idle, summary = self._clock.listened - float(entity["died"]), "reported as offline"
        alert = self._alerts.fire(
            name, "silence", now - idle, len(self._registry.entity_table), float(entity["cadence"]), summary=summary
        )
        keep_charts(self._registry, self._alerts, alert)

    def _close_stranded(self) -> None:
        """Nothing will come to close a silent entity's anomaly. One that pages stays, for it has not recovered."""
        alerts, registry = self._alerts, self._registry
        for name in sorted(alerts.open.get("anomaly", {}).keys() & alerts.open.get("silence", {}).keys()):
            anomaly, entity = alerts.open["anomaly"][name], registry.entities[registry.entity_rows[name]]
            if anomaly.historical or not (alerts.is_paging(anomaly) or anomaly.id in alerts.urgent):
                entity["severity"] = episode.QUIET
                alerts.close(name, "anomaly", float(entity["time"]))
