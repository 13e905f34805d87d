"""Everything that outlives the process. It changes only through `apply`, so the journal can make it again.

To keep something more, give it a part here, and its changes an entry in `entries`.
"""

from collections.abc import Mapping
from zoneinfo import ZoneInfo

import msgspec

from sentinel.common.activity import busy_with
from sentinel.common.requests import Requests
from sentinel.common.samples import Batch, Renamings, Samples
from sentinel.config import Settings
from sentinel.engine import format_1, notices, snapshot
from sentinel.engine.alerts.alert import Alert, Event
from sentinel.engine.alerts.pages import as_told
from sentinel.engine.commands import Forget, Tick
from sentinel.engine.engine import Engine
from sentinel.engine.intake import Fate
from sentinel.engine.registry import inheritance
from sentinel.engine.settings import DetectionSettings
from sentinel.ingest.access_logs.repeats import SETTLED
from sentinel.ingest.assembly import gatherer
from sentinel.ingest.assembly.assembler import Assembler, AssemblerSnapshot
from sentinel.ingest.assembly.classic import with_reductions
from sentinel.ingest.decode.sparkplug_nodes import SparkplugMessages, SparkplugReader, SparkplugState
from sentinel.ingest.mqtt.subscriber import Session
from sentinel.notify.outbox import Acknowledge, Outbox, Reroute
from sentinel.runtime.entries import (
    Configure,
    ConfigureModels,
    ConfigureSparkplug,
    ConfigureVisitors,
    Entry,
    EntryReader,
    PlainEntry,
    Settled,
)
from sentinel.store.checkpoint import Part, Schema
from sentinel.store.store import Store
from sentinel.supervised import live_models, taught
from sentinel.supervised.spec import DeclaredModels
from sentinel.visitors import snapshot as visitors
from sentinel.visitors.commands import ForgetVisitor, MarkKnown
from sentinel.visitors.format_1 import upgrade as upgrade_visitors
from sentinel.visitors.settings import VisitorSettings
from sentinel.visitors.tracker import Tracker

SCHEMAS = {
    "assembler": Schema(AssemblerSnapshot, gatherer.DTYPES),
    "engine": Schema(snapshot.EngineSnapshot, snapshot.DTYPES, format_1.upgrade),
    "outbox": Schema(Outbox),
    "session": Schema(Session | None),
    "sparkplug": Schema(SparkplugState),
    "taught": Schema(taught.TaughtSnapshot, live_models.DTYPES),
    "visitors": Schema(visitors.TrackerSnapshot, visitors.DTYPES, upgrade_visitors),
}


class State:
    def __init__(self, parts: Mapping[str, Part]) -> None:
        """A part that is missing starts empty."""
        self.assembler = Assembler(*parts.get("assembler", ()))
        self.engine = snapshot.restore(*parts["engine"]) if "engine" in parts else Engine(DetectionSettings())
        self.outbox: Outbox = parts["outbox"].data if "outbox" in parts else Outbox()
        self.session: Session | None = parts["session"].data if "session" in parts else None
        self.sparkplug = SparkplugReader(parts["sparkplug"].data if "sparkplug" in parts else SparkplugState())
        self.taught = taught.Taught(self.engine, *parts.get("taught", ()))
        self.tracker = visitors.restore(*parts["visitors"]) if "visitors" in parts else Tracker(VisitorSettings())

    def parts(self) -> dict[str, Part]:
        """Good until the next change."""
        return {
            "assembler": Part(*self.assembler.snapshot()),
            "engine": Part(*snapshot.take_snapshot(self.engine)),
            "outbox": Part(self.outbox),
            "session": Part(self.session),
            "sparkplug": Part(self.sparkplug.state),
            "taught": Part(*self.taught.snapshot()),
            "visitors": Part(*visitors.take_snapshot(self.tracker)),
        }

    def changes_for(self, settings: Settings, declared: DeclaredModels, now: float) -> list[PlainEntry]:
        """The entries that put these settings in force. `declared` is `spec.declare(settings.model)`."""
        engine, keyless = self.engine, settings.visitors.without_key()
        entries: list[PlainEntry] = []
        # What is empty has today's defaults, which a later version that reads the journal may not share.
        if (settings.detection, settings.zone) != (engine.registry.settings, engine.zone) or not engine.fates.any():
            entries.append(Configure(settings.detection, settings.timezone, now))
        if keyless != self.tracker.settings or not engine.fates.any():
            entries.append(ConfigureVisitors(keyless))
        if settings.ingest != self.sparkplug.state.settings:
            entries.append(ConfigureSparkplug(settings.ingest))
        if declared != self.taught.declared:
            entries.append(ConfigureModels(declared, now))
        return entries

    def apply(self, entry: Entry) -> list[Event]:
        events = self.taught.add_likely_causes(self._apply(entry))
        self.outbox.post(events, self._as_told)
        return events

    def _as_told(self, alert: Alert) -> list[Alert]:
        return as_told(alert)

    def _apply(self, entry: Entry) -> list[Event]:
        match entry:
            case Batch():
                return self._feed_reduced(entry, only_marked=True)
            case Samples():
                self.engine.fates[Fate.SERIES_LIMIT] += self.assembler.add(
                    entry, self.engine.registry.settings.max_series
                )
                return self._feed_gathered(self.assembler.release_if_due(entry.arrived))
            case Requests():
                return self._feed(self.tracker.feed(entry))
            case Renamings():
                return notices.rename(self.engine, entry)
            case SparkplugMessages():
                return self._feed_sparkplug(entry)
            case ConfigureSparkplug():
                self.sparkplug.configure(entry.settings)
                return []
            case Configure(settings, zone, now):
                return self.engine.configure(settings, ZoneInfo(zone), now)
            case ConfigureModels(declared, now):
                return self.taught.declare(declared, now)
            case ConfigureVisitors():
                self.tracker.configure(entry.settings)
                return []
            case MarkKnown() | ForgetVisitor():
                self.tracker.apply(entry)
                return []
            case Settled():
                self.tracker.digests += SETTLED
                return []
            case Session():
                self.session = entry
                return []
            case Reroute():
                self.outbox.reroute(entry, self.engine.alerts.active(), self._as_told)
                return []
            case Acknowledge():
                self.outbox.acknowledge(entry)
                return []
            case _:
                if isinstance(entry, Forget):
                    self.tracker.forget_site(entry.entity)
                of_rows = self._feed_what_is_due(entry) if isinstance(entry, Tick) else []
                return of_rows + self.engine.apply(entry) + self.taught.follow(entry)

    def _feed_what_is_due(self, tick: Tick) -> list[Event]:
        return self._feed(self.tracker.tick(tick)) + self._feed_gathered(self.assembler.tick(tick.now, tick.elapsed))

    def _feed_gathered(self, release: gatherer.Release | None) -> list[Event]:
        if release is None:
            return []
        events = self._feed_reduced(release.batch)
        self.engine.fates[Fate.DUPLICATE] += release.duplicates
        for shapes, time, has_left, was_down in release.endings:
            ended = [msgspec.structs.replace(shape, names=tuple(with_reductions(shape.names))) for shape in shapes]
            events += notices.end(self.engine, ended, time, has_left, was_down)
            events += self.taught.end(shapes[0].entity, time) if has_left else []
        for entity in release.failed:
            notices.note_failed_scrape(self.engine, entity)
        return events

    def _feed_reduced(self, batch: Batch, only_marked: bool = False) -> list[Event]:
        """A histogram's parts may be series already: a sum that came before its buckets, or those of an older state."""
        histograms = self.assembler.histograms
        events = self._feed(histograms.reduce(batch, only_marked))
        return events + notices.drop(self.engine, histograms.replaced, batch.arrived) if histograms.replaced else events

    def _feed_sparkplug(self, messages: SparkplugMessages) -> list[Event]:
        events = []
        for batch, dead in self.sparkplug.read(messages):
            events += self._feed(batch)
            for entity in dead:
                notices.note_death(self.engine, entity)
        return events

    def _feed(self, batch: Batch) -> list[Event]:
        return self.engine.feed(batch).events + self.taught.feed(batch) if batch.shapes else []


def recover(store: Store) -> State:
    """The events of the journal were logged when they happened; here they only fill the outbox again."""
    with busy_with("loading the checkpoint"):
        state, reader = State(store.load(SCHEMAS)), EntryReader()
    with busy_with("replaying the journal"):
        store.replay(
            lambda record: state.apply(reader.decode(record)), lambda: inheritance.mark_all(state.engine.registry)
        )
    state.sparkplug.take_refusals()
    return state
