"""What the passing of time does: silence, expiry, and the loss of the broker."""

from collections.abc import Callable

import msgspec
import numpy as np

from sentinel.common.records import Rows
from sentinel.common.units import MINUTE
from sentinel.engine import liveness
from sentinel.engine.alerts import episode
from sentinel.engine.alerts.alert import ITSELF
from sentinel.engine.alerts.grouping import GROUP_WINDOW
from sentinel.engine.alerts.store import AlertStore
from sentinel.engine.commands import Tick
from sentinel.engine.registry.registry import Registry
from sentinel.engine.rules import calendar

RECENT_SCORE_PERIOD = 2.5 * MINUTE  # the recent maximum spans one to two of these, more than any scrape interval
_GRACE = 2 * MINUTE  # publishers, too, need time to reconnect
_BROKER_PATIENCE = MINUTE
_ENTITIES_A_SECOND = 50_000  # larger fleets are swept less often, to keep the idle cost low
_EXPIRY_PERIOD = MINUTE


class Clock(msgspec.Struct):
    listened: float = 0.0  # seconds in which messages could arrive, over all runs
    deaf: float = 0.0  # seconds since they last could
    grace_until: float = 0.0


class Timers:
    def __init__(
        self, registry: Registry, alerts: AlertStore, clock: Clock, remove: Callable[[list[int], float], None]
    ):
        self._registry, self._alerts, self._clock, self._remove = registry, alerts, clock, remove

    def tick(self, tick: Tick, offsets: Rows, windows: Rows) -> None:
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
            self._sweep_for_silence(tick.now, offsets, windows)
        if due(_EXPIRY_PERIOD):
            expire_after = registry.settings.expire_after_seconds
            self._remove(
                liveness.expired(registry.series, clock.listened, expire_after, registry.is_full).tolist(), tick.now
            )
            self._alerts.muted_until = {name: end for name, end in self._alerts.muted_until.items() if end > tick.now}
            self._ask_again(tick.now)

    def _ask_again(self, now: float) -> None:
        """Those that are still silent a while after their fleet came back page for themselves."""
        if any(alert.kind == "fleet" and now - (alert.end or 0) < GROUP_WINDOW for alert in self._alerts.closed):
            return
        for name, alert in self._alerts.open.get("silence", {}).items():
            if alert.severity != "critical" and not alert.incident:
                self._registry.entities["silent"][self._registry.entity_rows[name]] = episode.WARNING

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
        overdue = listened - entities["heard"] > liveness.patience(entities)
        for row in np.flatnonzero((entities["silent"] != episode.QUIET) & ~overdue).tolist():
            entities["silent"][row] = episode.QUIET
            alerts.close(name(row), "silence", now)
        if listened < self._clock.grace_until:
            return
        unpaged = np.flatnonzero(overdue & (entities["silent"] < episode.CRITICAL))
        pages = liveness.silence_pages(entities[unpaged], listened)
        changed = pages | (entities["silent"][unpaged] == episode.QUIET)
        for row, page in zip(unpaged[changed].tolist(), pages[changed].tolist(), strict=True):
            if calendar.in_maintenance(entities[row], windows, now, calendar.local_time(offsets, now)):
                continue
            if entities["ephemeral"][row]:
                self._remove(list(registry.members[row].values()), now)
            elif entities["silent"][row] == episode.QUIET:
                self._open_silence(row, now)
            elif page and now >= alerts.muted_until.get(name(row), now):
                entities["silent"][row] = episode.CRITICAL
                alerts.escalate(alerts.open["silence"][name(row)], now)

    def _open_silence(self, row: int, now: float) -> None:
        entity, name = self._registry.entities[row], self._registry.entity_table.name(row)
        # Nothing more will come to close an anomaly, and the silence says all there is to say.
        self._alerts.close(name, "anomaly", float(entity["time"]))
        entity["severity"], entity["silent"] = episode.QUIET, episode.WARNING
        idle = self._clock.listened - float(entity["heard"])
        summary = liveness.silence_summary(float(entity["cadence"]))
        self._alerts.fire(
            name, "silence", now - idle, len(self._registry.entity_table), float(entity["cadence"]), summary=summary
        )
