"""The daemon's state, with incidents that span the partitions."""

from collections.abc import Mapping

from sentinel.cluster.partitions.alert_store import PartitionBook, Unite
from sentinel.cluster.partitions.log_reader import Ledger
from sentinel.engine.alerts.alert import Event
from sentinel.engine.commands import Tick
from sentinel.notify.outbox import Reroute
from sentinel.runtime.entries import Entry
from sentinel.runtime.state import State
from sentinel.store.checkpoint import Part


class PartitionState(State):
    def __init__(self, parts: Mapping[str, Part], speaks: bool) -> None:
        """Only the one that `speaks` logs, counts and notifies of incidents."""
        super().__init__(parts)
        self.ledger: Ledger = parts["partition"].data
        self.book = self.engine.book = PartitionBook.of(self.engine.book, self.ledger.young)
        self._speaks = speaks

    def parts(self) -> dict[str, Part]:
        return super().parts() | {"partition": Part(self.ledger)}

    def unite(self, order: Unite) -> list[Event]:
        self.book.unite(order, self.ledger.position.time)
        events, self.book.events = self.book.events, []
        events = self.taught.add_likely_causes(self._spoken(events))
        self.outbox.post(events)
        return events

    def _apply(self, entry: Entry) -> list[Event]:
        if isinstance(entry, Reroute):
            self.outbox.reroute(entry, (a for a in self.book.active() if self._speaks or a.kind != "fleet"))
            return []
        if isinstance(entry, Tick):
            self.book.tick()  # the engine collects its events
        return self._spoken(super()._apply(entry))

    def _spoken(self, events: list[Event]) -> list[Event]:
        if self._speaks:
            return events
        self.book.opened_total.pop("fleet", None)
        return [event for event in events if event.alert.kind != "fleet"]
