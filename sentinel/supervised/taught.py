"""All that users teach a daemon, the live models and the causes of alerts, and what it does to the engine's alerts."""

from collections.abc import Mapping
from functools import lru_cache, partial
from zoneinfo import ZoneInfo

import msgspec

from sentinel.common.records import Rows
from sentinel.common.samples import Batch
from sentinel.common.text import printable
from sentinel.engine.alerts.alert import Alert, Event
from sentinel.engine.commands import Command, Forget, NameCause, Report, Tick
from sentinel.engine.engine import Engine
from sentinel.engine.loop import BLAMED
from sentinel.engine.rules import calendar
from sentinel.engine.settings import DetectionSettings
from sentinel.supervised import streams
from sentinel.supervised.causes import Causes
from sentinel.supervised.learners.learner import Floats
from sentinel.supervised.live import Notice
from sentinel.supervised.plan import Declared
from sentinel.supervised.streams import Streams


class Alarm(msgspec.Struct, frozen=True):
    notice: Notice
    arrived: float


class Ledger(msgspec.Struct):
    """All that is not in an array."""

    declared: Declared = Declared()
    models: streams.Ledger = msgspec.field(default_factory=streams.Ledger)
    causes: Causes = msgspec.field(default_factory=Causes)
    alarms: dict[str, dict[str, Alarm]] = {}  # by entity, then model: an entity's models share one alert


class Taught:
    """Each method is called after the engine has taken the same input, and returns the events that it adds."""

    def __init__(self, engine: Engine, ledger: Ledger | None = None, arrays: Mapping[str, Floats] = {}) -> None:
        ledger = ledger or Ledger()
        self._engine, self._alarms = engine, ledger.alarms
        self.declared, self.causes = ledger.declared, ledger.causes
        self.streams = Streams(self.declared.plans())
        self._left_over = self.streams.restore(ledger.models, arrays, 0.0) if arrays else []

    def snapshot(self) -> tuple[Ledger, dict[str, Floats]]:
        """Good until the next change."""
        models, arrays = self.streams.snapshot()
        return Ledger(self.declared, models, self.causes, self._alarms), arrays

    def declare(self, declared: Declared, now: float) -> list[Event]:
        before, self.declared, self.streams = self.streams, declared, Streams(declared.plans())
        return self._report(self.streams.restore(*before.snapshot(), now), now)

    def feed(self, batch: Batch) -> list[Event]:
        return self._report(self.streams.feed(batch, partial(_is_paused, self._engine)), batch.arrived)

    def follow(self, command: Command) -> list[Event]:
        engine = self._engine
        match command:
            case Tick(now) | Forget(_, now):
                notices = [msgspec.structs.replace(notice, time=now) for notice in self._left_over]
                notices += self.streams.keep_only(engine.registry.entity_rows, now)
                for entity in self._alarms:
                    if engine.book.find(entity, "silence"):  # no row will come to close its alert
                        notices += self.streams.close(entity, now)
                self._left_over = []
                return self._report(notices, now) + self._page(now)
            case NameCause(alert_id, cause) if alert := engine.book.by_id(alert_id):
                self.causes.teach(alert, cause)
                changed = [other for other in engine.book.active() if self._guess(other) != other.likely_cause]
                return engine.book.add_likely_causes([Event("updated", other) for other in changed], self._guess)
        return []

    def add_likely_causes(self, events: list[Event]) -> list[Event]:
        return self._engine.book.add_likely_causes(events, self._guess) if events and self.causes.lessons else events

    def _guess(self, alert: Alert) -> str | None:
        return None if alert.cause else self.causes.likely(alert)

    def _report(self, notices: list[Notice], arrived: float) -> list[Event]:
        events = []
        for notice in notices:
            if notice.change != "drifted":
                alarms = self._alarms.pop(notice.entity, {})
                alarms.pop(notice.model, None)
                if notice.change == "opened":
                    alarms[notice.model] = Alarm(notice, arrived)
                if alarms:
                    self._alarms[notice.entity] = alarms
                events += self._engine.apply(_report_of(notice.entity, alarms, notice.time))
        return events

    def _page(self, now: float) -> list[Event]:
        """Asks on every tick, since a mute may have ended."""
        events, plans = [], self.streams.plans
        for entity, alarms in self._alarms.items():
            alert = self._engine.book.find(entity, "model")
            is_due = any(now - alarm.arrived >= plans[name].block.page_after_seconds for name, alarm in alarms.items())
            if is_due and alert and alert.severity != "critical" and not _is_paused(self._engine, entity, now):
                events += self._engine.apply(_report_of(entity, alarms, now, pages=True))
        return events


def _report_of(entity: str, alarms: dict[str, Alarm], time: float, pages: bool = False) -> Report:
    notices = sorted((alarm.notice for alarm in alarms.values()), key=lambda notice: -(notice.score or 0))
    summary = "; ".join(f"model {printable(notice.model)}: {notice.summary}" for notice in notices)
    blame = {blamed.series: blamed for notice in notices for blamed in notice.blame}
    return Report(entity, time, summary, notices[0].score if notices else None, tuple(blame.values())[:BLAMED], pages)


def _is_paused(engine: Engine, entity: str, time: float) -> bool:
    registry = engine.registry
    row = registry.entity_rows.get(entity)
    if row is None or not (registry.settings.maintenance or registry.entities["paused_until"][row] > time):
        return False
    offsets, windows = _calendar(registry.settings, engine.zone)
    return bool(calendar.in_maintenance(registry.entities[row], windows, time, calendar.local_time(offsets, time)))


@lru_cache(maxsize=1)
def _calendar(settings: DetectionSettings, zone: ZoneInfo) -> tuple[Rows, Rows]:
    return calendar.offset_table(zone), calendar.window_table(settings.maintenance, zone)
