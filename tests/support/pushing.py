"""The real routes, decoder and state, with a clock that the test moves."""

from sentinel.config import Settings
from sentinel.engine.commands import Tick
from sentinel.engine.intake import Fate
from sentinel.ingest.decode.dispatch import Dispatcher
from sentinel.runtime.entries import EntryReader, EntryWriter
from tests.support import remote_write
from tests.support.source import EngineSource

START = 1_790_000_000.0


class Receiver(EngineSource):
    def __init__(self, settings=None, **http):
        super().__init__(**http)
        self.dispatcher, self.now, self.events = Dispatcher(settings or Settings()), START, []
        self._writer, self._reader, self._pushes = EntryWriter(), EntryReader(), 0

    def push(self, push):
        receipt = self.dispatcher.decode_push(push, self.now)
        journalled = self._reader.decode(self._writer.encode(receipt.samples))
        self._pushes += 1  # every other one as a start replays it
        self.events += self.state.apply(journalled if self._pushes % 2 else receipt.samples)
        return receipt

    def write(self, entries, version=1, types=None, units=None):
        body = remote_write.encode(entries, version, types, units)
        return self.client.post("/api/v1/write", data=body, headers=remote_write.headers(version))

    def wait(self, seconds, step=1):
        for _ in range(round(seconds / step)):
            self.now += step
            self.events += self.state.apply(Tick(self.now, step))

    def series(self, entity="web1:9100", field="value"):
        registry = self.engine.registry
        members = registry.members[registry.entity_rows[entity]]
        return {name: registry.series[field][slot].item() for name, slot in members.items()}

    def entity(self, name="web1:9100"):
        return self.engine.registry.entities[self.engine.registry.entity_rows[name]]

    @property
    def fates(self):
        return {fate.name.lower(): count for fate, count in zip(Fate, self.engine.fates.tolist(), strict=True) if count}

    @property
    def active(self):
        return {(alert.entity, alert.kind, alert.severity) for alert in self.engine.alerts.active()}
