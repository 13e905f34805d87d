"""The engine: batches and commands in, events out. The same input gives the same output, however it is batched."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import assert_never
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from sentinel.common.annotations import Annotate
from sentinel.common.records import Record, Rows
from sentinel.common.samples import Batch, Labels, Shape
from sentinel.common.units import HOUR
from sentinel.detector import judgement, peers, series_model, verdict
from sentinel.detector.clock import PERIOD
from sentinel.detector.parameters import Parameters
from sentinel.engine import chart_history, liveness, loop, membership, turnover
from sentinel.engine.alerts import explain, feedback, outliers, renaming
from sentinel.engine.alerts.alert import Event
from sentinel.engine.alerts.directory import RegistryDirectory
from sentinel.engine.alerts.episode import Change
from sentinel.engine.alerts.kept_charts import keep_charts
from sentinel.engine.alerts.store import AlertStore
from sentinel.engine.arrays import Integers, LoopArrays
from sentinel.engine.commands import (
    Command,
    Compared,
    DeleteAnnotation,
    Forget,
    Judge,
    ModelAlert,
    Mute,
    NameCause,
    Pause,
    RolledOut,
    Tick,
)
from sentinel.engine.comparison import Comparison, compare_across, take_levels
from sentinel.engine.intake import Fate
from sentinel.engine.registry import naming
from sentinel.engine.registry.layout import Layouts
from sentinel.engine.registry.registry import MANY, Registry
from sentinel.engine.rules import calendar
from sentinel.engine.settings import DetectionSettings
from sentinel.engine.timers import Clock, Timers

_UTC = ZoneInfo("UTC")
_PARAMETERS = Parameters()
_NO_EXAMPLES = np.zeros(0, loop.EXAMPLE)
_NO_TRACE = np.zeros(0, loop.TRACE)
_MAINTENANCE_PERIOD = 10.0  # seconds, within which open alerts learn that a window has begun or ended
_FORMULA_DEPTH = 512  # more terms than the longest formula allowed


@dataclass(frozen=True)
class Verdicts:
    """One entry for each row of a batch."""

    score: NDArray[np.float32]  # NaN while the entity is learning
    firing: NDArray[np.bool_]
    paging: NDArray[np.bool_]
    blame: NDArray[np.int32]  # a row of up to five indexes into `names`, worst first, then -1
    names: list[str | None]  # valid until the engine's next tick or command


@dataclass(frozen=True)
class Outcome:
    events: list[Event]
    verdicts: Verdicts | None = None
    points: Rows | None = None
    examples: Rows | None = None


class Engine:
    """Not thread-safe: a shell that reads it from other threads holds a lock."""

    def __init__(
        self,
        settings: DetectionSettings,
        zone: ZoneInfo = _UTC,
        parameters: Parameters = _PARAMETERS,
        weights: verdict.Weights | None = None,
        alerts: AlertStore | None = None,
    ) -> None:
        self.zone, self.zone_change = zone, 0.0
        self._parameters, self._network = parameters.as_record(), (weights or verdict.shipped_weights()).as_record()
        self._scratch, self._features = np.zeros(series_model.SCRATCH), np.zeros(verdict.FEATURES, np.float32)
        self.registry = Registry(settings)
        self.registry.on_naming = self._follow_naming
        self.alerts = alerts or AlertStore()
        self.namings = 0  # rises whenever an answer of `series_of` may have changed
        self.clock = Clock()
        self.comparison: Comparison | None = Comparison(self.registry)  # None where the peers are in other engines
        self.fates = np.zeros(len(Fate), np.int64)  # how many values met each `Fate`
        self._run = np.zeros(1, loop.RUN)
        self._stack = np.zeros(_FORMULA_DEPTH)
        self.configure(settings, zone, now=0.0)

    @property
    def entity_names(self) -> Collection[str]:
        """Oldest first. It is no copy."""
        return self.registry.entity_rows.keys()

    def configure(self, settings: DetectionSettings, zone: ZoneInfo, now: float) -> list[Event]:
        """Take new settings, and keep all state that they do not invalidate."""
        listed = self.registry.label_tags
        ignored = self.registry.configure(settings) if settings != self.registry.settings else []
        if (now_listed := self.registry.label_tags) != listed:
            for entity in self.entity_names:
                naming.shorten(self.registry, entity, self.registry.label_keys(entity) - listed | now_listed)
        if self.registry.entity_rows:  # what was learned stays at the moments at which it happened
            latest = float(self.registry.entities["time"].max())
            self.zone_change += calendar.offset_at(zone, latest) - calendar.offset_at(self.zone, latest)
        self.layouts, self.zone = Layouts(self.registry), zone
        self.alerts.directory = RegistryDirectory(self.registry, zone)
        self._offsets = calendar.offset_table(zone)
        self._windows = calendar.window_table(settings.maintenance, zone)
        self._holidays = calendar.holiday_table(settings.holidays)
        self._taken = np.zeros(0, np.uint32)
        self.remove(ignored, now)
        return self.alerts.take_events()

    def await_series(self) -> None:
        """After history alone has been fed: tell of the series that never go on live."""
        registry, clock = self.registry, self.clock
        clock.warmed_at = clock.listened
        clock.awaited = liveness.current(registry.series, registry.entities).astype(np.int32).tobytes()

    def warm_up(self) -> None:
        """Load or compile the kernels, so that the first message does not wait for them."""
        scratch, batch = Engine(DetectionSettings()), Batch(0.0)
        batch.add_row(Shape("", ("",)), 0.0, (0.0,))
        scratch.feed(batch)
        explain.suspects(scratch.registry, 0, 1)
        compare_across([take_levels(scratch.registry, 0.0)], 0.0)
        judgement.least_deviation(scratch.registry.series[0], 0.0)
        calendar.in_maintenance(
            scratch.registry.entities[0], self._windows, 0.0, calendar.local_time(self._offsets, 0.0)
        )

    def in_maintenance(self, entity: str, time: float) -> bool:
        registry = self.registry
        row = registry.entity_rows.get(entity)
        if row is None or not (registry.settings.maintenance or registry.entities["paused_until"][row] > time):
            return False
        local = calendar.local_time(self._offsets, time)
        return bool(calendar.in_maintenance(registry.entities[row], self._windows, time, local))

    def series_of(self, shape: Shape) -> list[tuple[str, Labels]]:
        """The name and labels here of each series of a shape that has been fed."""
        return naming.Naming(self.registry).look_up(shape)

    def is_in_history(self, entity: str) -> bool:
        row = self.registry.entity_rows.get(entity)
        return row is not None and bool(self.registry.entities["in_history"][row])

    def feed(self, batch: Batch, trace: bool = False, detail: bool = False, examples: bool = False) -> Outcome:
        """`trace` asks for a verdict on each row, `detail` for a `chart_history.DETAIL` for each value, and `examples`
        for the evidence on each value that the network was asked about.
        """
        times, values = np.frombuffer(batch.times), np.frombuffer(batch.values)
        rows = np.zeros(len(times), loop.TRACE) if trace else _NO_TRACE
        points = np.zeros(len(values) if detail else 0, chart_history.DETAIL)
        kept = np.zeros(len(values), loop.EXAMPLE) if examples else _NO_EXAMPLES
        groups, run = np.array(batch.rows, np.int32), self._start_run(batch)

        def advance(layouts: Integers, shapes: int) -> None:
            arguments = (self._run, layouts, groups[:shapes], times, values, rows, points, *self._arrays(layouts, kept))
            run["has_peers"] = bool(self.comparison) and len(self.entity_names) >= peers.FEWEST
            while loop.advance(*arguments):
                self._report(run)
                if trace:
                    rows["paging"][run["row"] - 1] = self.registry.entities["paging"][run["entity"]]

        self.layouts.resolve(batch, advance)
        self.fates += run["fates"]
        self.clock.compared = float(run["next_period"]) - PERIOD
        names = self.registry.series_table.names
        verdicts = Verdicts(rows["score"], rows["firing"], rows["paging"], rows["blame"], names) if trace else None
        return Outcome(
            self.alerts.take_events(),
            verdicts,
            points if detail else None,
            kept[: run["examples"]] if examples else None,
        )

    def _report(self, run: Record) -> None:
        known = len(self.alerts.events)
        if run["change"] != Change.NONE:
            explain.report_episode(self.registry, self.alerts, int(run["entity"]), Change(run["change"]))
        if run["forecast_changed"]:
            explain.report_forecasts(self.registry, self.alerts, int(run["entity"]))
        entity, name = self.registry.entities[run["entity"]], self.registry.entity_table.name(run["entity"])
        self.alerts.aftermath.follow_samples(self.alerts, name, float(entity["time"]))
        entity["held_until"] = self.alerts.aftermath.next_release(name)
        if run["period_began"] and run["has_peers"] and self.comparison:
            self._report_outliers(self.comparison.run(float(run["next_period"]) - PERIOD, self._parameters))
        self.mark_paging(self.entities_of(self.alerts.events[known:]))

    def _report_outliers(self, compared: Compared) -> None:
        membership.note(self.registry, self.alerts, compared)
        outliers.report(self.registry, self.alerts, compared, self.in_maintenance, self._parameters[0])

    def _follow_naming(self, entity: str, names: dict[str, str]) -> None:
        self.layouts.drop(entity)
        self.namings += 1
        if names:
            renaming.rename_series(self.alerts, entity, names, self.registry.labels_of(entity))

    def apply(self, command: Command) -> list[Event]:
        """A command about an alert or an entity that is gone does nothing."""
        registry, alerts = self.registry, self.alerts
        match command:
            case Tick(now, elapsed):
                if elapsed >= _MAINTENANCE_PERIOD or now % _MAINTENANCE_PERIOD < elapsed:
                    self._note_maintenance(now)
                self.clock.compared = min(self.clock.compared, now)  # the clock may have been set back
                alerts.advance(now)
                alerts.grouping.tick(alerts, elapsed)
                timers = Timers(registry, alerts, self.clock, self.remove)
                timers.tick(command, self._offsets, self._windows, has_whole_fleet=bool(self.comparison))
            case Judge(alert_id, word):
                if alert := alerts.by_id(alert_id):
                    feedback.apply(registry, alerts, alert, word, self._hour_of)
            case NameCause(alert_id, cause):
                if alert := alerts.by_id(alert_id):
                    alerts.revise(alert, cause=cause, likely_cause=None)
            case ModelAlert(entity, time, ""):
                alerts.close(entity, "model", time)
            case ModelAlert(entity, time, summary, score, blame, pages):
                alert = explain.fire(registry, alerts, entity, "model", time, summary=summary, score=score, blame=blame)
                keep_charts(registry, alerts, alert)
                if pages:
                    alerts.escalate(alert, time - alert.clock_lag)
            case Forget(entity, now):
                alerts.excuses.muted_entities.pop(entity, None)
                if entity in registry.entity_rows:
                    registry.note_retirement(entity, now)
                    self.remove(list(registry.members[registry.entity_rows[entity]].values()), now)
            case Mute(subject, until, now):
                alerts.now = now or alerts.now
                alerts.mute(subject, until)
            case Pause(_, start, _):
                registry.pause(command)
                self._note_maintenance(max(start, alerts.now))
            case Annotate(annotation):
                alerts.aftermath.record(alerts, annotation)
            case DeleteAnnotation(annotation):
                alerts.aftermath.delete(alerts, annotation)
            case Compared():
                self._report_outliers(command)
            case RolledOut(replaced, bumps):
                turnover.end_the_replaced(registry, alerts, replaced)
                alerts.aftermath.hear_of(bumps)
            case _:
                assert_never(command)
        self.mark_paging(self.entities_of(alerts.events))
        return self.alerts.take_events()

    def _note_maintenance(self, now: float) -> None:
        alerts, registry = self.alerts, self.registry
        has_windows = registry.settings.maintenance or any(pause.end > now for pause in registry.pauses)
        names = set[str]().union(*alerts.open.values()) if has_windows else ()
        paused = {name for name in names if self.in_maintenance(name, now)}
        if paused != alerts.excuses.in_maintenance:
            alerts.excuses.in_maintenance, alerts.now = paused, now
            alerts.settle_all()

    def _hour_of(self, time: float) -> int:
        return int((time + calendar.offset_at(self.zone, time) - self.zone_change) // HOUR)

    def mark_paging(self, entities: set[str]) -> None:
        """Bring the flags that traces show up to date with the alert store."""
        for name in entities & self.registry.entity_rows.keys():
            entity = self.registry.entities[self.registry.entity_rows[name]]
            entity["paging"], entity["unlike_peers"] = self.alerts.pages(name), bool(self.alerts.find(name, "peer"))

    def entities_of(self, events: list[Event]) -> set[str]:
        changed = [
            event.alert for event in events if event.alert.id in self.alerts.incidents and event.change != "updated"
        ]
        members = (entity for one in changed for _, entity in self.alerts.incidents[one.id].everyone())
        return {event.alert.entity for event in events}.union(members)

    def _start_run(self, batch: Batch) -> Record:
        settings = self.registry.settings
        self._run.view(np.uint8)[:] = 0
        run: Record = self._run[0]
        run["log_epsilon"], run["horizon"] = math.log(settings.epsilon), settings.exhaustion_horizon_seconds
        run["arrived"], run["listened"], run["catching_up"] = batch.arrived, self.clock.listened, batch.catching_up
        run["zone_change"], run["next_period"] = self.zone_change, self.clock.compared + PERIOD
        return run

    def _arrays(self, layouts: Integers, examples: Rows) -> LoopArrays:
        if len(self._taken) < len(layouts):
            self._taken = np.zeros(len(layouts), np.uint32)
        return LoopArrays(
            **self.registry.entity_table.arrays,
            **self.registry.series_table.arrays,
            **self.registry.forecast_table.arrays,
            parameters=self._parameters,
            network=self._network,
            scratch=self._scratch,
            features=self._features,
            examples=examples,
            offsets=self._offsets,
            windows=self._windows,
            holidays=self._holidays,
            constants=self.layouts.constants,
            stack=self._stack,
            taken=self._taken,
        )

    def remove(self, slots: list[int], now: float) -> None:
        """Forget these series, and each entity that has no other."""
        registry = self.registry
        by_entity = defaultdict(list)
        if slots:
            self.layouts.drop_refusals()
        for slot, row in zip(slots, registry.series["entity"][slots].tolist(), strict=True):
            by_entity[row].append(slot)
        for row, leaving in by_entity.items():
            name = registry.entity_table.name(row)
            self.layouts.drop(name)
            registry.remove_series(row, leaving)
            if name not in registry.entity_rows:
                self.alerts.words.pop(name, None)
                for kind in list(self.alerts.open):
                    self.alerts.close(name, kind, now)
                continue
            if MANY in dict(registry.given_labels(name)).values():  # the label may now tell nothing apart
                naming.shorten(registry, name, registry.label_keys(name))
            if registry.entities["exhausting"][row]:
                explain.report_forecasts(registry, self.alerts, row)
