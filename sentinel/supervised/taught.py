"""All that users teach a daemon, the live models and the causes of alerts, and what it does to the engine's alerts."""

from collections.abc import Mapping
from functools import partial

import msgspec

from sentinel.common.records import NOBODY
from sentinel.common.samples import Batch
from sentinel.common.text import printable
from sentinel.detector import counter
from sentinel.engine.alerts.alert import Alert, Event
from sentinel.engine.alerts.episode import BLAMED
from sentinel.engine.commands import Command, Forget, ModelAlert, NameCause, Tick
from sentinel.engine.engine import Engine
from sentinel.supervised.causes import Causes
from sentinel.supervised.learners.learner import Floats
from sentinel.supervised.live_model import ModelEvent
from sentinel.supervised.live_models import LiveModels, LiveModelsSnapshot
from sentinel.supervised.spec import DeclaredModels


class Firing(msgspec.Struct, frozen=True):
    """A model whose errors call for an alert."""

    event: ModelEvent = msgspec.field(name="notice")
    arrived: float


class TaughtSnapshot(msgspec.Struct):
    """All that is not in an array."""

    declared: DeclaredModels = DeclaredModels()
    models: LiveModelsSnapshot = msgspec.field(default_factory=LiveModelsSnapshot)
    causes: Causes = msgspec.field(default_factory=Causes)
    # By entity, then model: an entity's models share one alert.
    firing: dict[str, dict[str, Firing]] = msgspec.field(default_factory=dict, name="alarms")


class Taught:
    """Each method is called after the engine has taken the same input, and returns the events that it adds."""

    def __init__(
        self, engine: Engine, snapshot: TaughtSnapshot | None = None, arrays: Mapping[str, Floats] = {}
    ) -> None:
        snapshot = snapshot or TaughtSnapshot()
        self._engine, self._firing = engine, snapshot.firing
        self.declared, self.causes = snapshot.declared, snapshot.causes
        self.models = self._live_models()
        self._routed_by = engine.namings, engine.registry.settings
        self._left_over = self.models.restore(snapshot.models, arrays, 0.0) if arrays else []

    def snapshot(self) -> tuple[TaughtSnapshot, dict[str, Floats]]:
        """Good until the next change."""
        models, arrays = self.models.snapshot()
        return TaughtSnapshot(self.declared, models, self.causes, self._firing), arrays

    def declare(self, declared: DeclaredModels, now: float) -> list[Event]:
        before, self.declared = self.models, declared
        self.models = self._live_models()
        return self._update_alerts(self.models.restore(*before.snapshot(), now), now)

    def feed(self, batch: Batch) -> list[Event]:
        if self._routed_by != (latest := (self._engine.namings, self._engine.registry.settings)):
            self._routed_by = latest
            self.models.forget_routes()
        return self._update_alerts(self.models.feed(batch, self._engine.in_maintenance), batch.arrived)

    def follow(self, command: Command) -> list[Event]:
        engine = self._engine
        match command:
            case Tick(now) | Forget(_, now):
                model_events = [msgspec.structs.replace(event, time=now) for event in self._left_over]
                model_events += self.models.keep_only(engine.registry.entity_rows, now)
                for entity in self._firing:
                    # No row will come to close its alert. One that pages stays, for it has not recovered.
                    alert = engine.alerts.find(entity, "model")
                    if engine.alerts.find(entity, "silence") and not (alert and engine.alerts.is_paging(alert)):
                        model_events += self.models.close(entity, now)
                self._left_over = []
                return self._update_alerts(model_events, now) + self._page(now)
            case NameCause(alert_id, cause) if alert := engine.alerts.by_id(alert_id):
                self.causes.teach(alert, cause)
                changed = [other for other in engine.alerts.active() if self._guess(other) != other.likely_cause]
                return engine.alerts.add_likely_causes([Event("updated", other) for other in changed], self._guess)
        return []

    def end(self, entity: str, time: float) -> list[Event]:
        """The entity has ended on purpose, so no row will come to close its alert."""
        return self._update_alerts(self.models.close(entity, time), time)

    def add_likely_causes(self, events: list[Event]) -> list[Event]:
        return self._engine.alerts.add_likely_causes(events, self._guess) if events and self.causes.examples else events

    def _live_models(self) -> LiveModels:
        registry = self._engine.registry

        def kind_of(entity: str, series: str) -> int:
            slot = registry.find(entity, series)
            return counter.GUESSED_GAUGE if slot == NOBODY else int(registry.series["kind"][slot])

        return LiveModels(self.declared.specs(), self._engine.series_of, kind_of)

    def _guess(self, alert: Alert) -> str | None:
        return (
            None
            if alert.cause
            else self.causes.likely(alert, partial(self._engine.registry.series_labels, alert.entity))
        )

    def _update_alerts(self, model_events: list[ModelEvent], arrived: float) -> list[Event]:
        events = []
        for event in model_events:
            if event.change != "drifted":
                firing = self._firing.pop(event.entity, {})
                firing.pop(event.model, None)
                if event.change == "opened":
                    firing[event.model] = Firing(event, arrived)
                if firing:
                    self._firing[event.entity] = firing
                events += self._engine.apply(_alert_of(event.entity, firing, event.time))
        return events

    def _page(self, now: float) -> list[Event]:
        events, specs = [], self.models.specs
        for entity, firing in self._firing.items():
            alert = self._engine.alerts.find(entity, "model")
            if alert and alert.historical and not self._engine.is_in_history(entity):  # it opens anew, and is heard of
                events += self._engine.apply(_alert_of(entity, firing, now))
                continue
            is_due = any(now - each.arrived >= specs[name].block.page_after_seconds for name, each in firing.items())
            if (
                is_due
                and alert
                and alert.id not in self._engine.alerts.urgent
                and not self._engine.in_maintenance(entity, now)
            ):
                events += self._engine.apply(_alert_of(entity, firing, now, pages=True))
        return events


def _alert_of(entity: str, firing: dict[str, Firing], time: float, pages: bool = False) -> ModelAlert:
    model_events = sorted((each.event for each in firing.values()), key=lambda event: -(event.score or 0))
    summary = "; ".join(f"model {printable(event.model)}: {event.summary}" for event in model_events)
    blame = {blamed.series: blamed for event in model_events for blamed in event.blame}
    return ModelAlert(
        entity, time, summary, model_events[0].score if model_events else None, tuple(blame.values())[:BLAMED], pages
    )
