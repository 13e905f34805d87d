"""The daemon's state, with incidents that span the partitions."""

from collections.abc import Mapping

from sentinel.cluster.partitions.grouping import IncidentUpdate, PartitionGrouping
from sentinel.cluster.partitions.log_reader import LogReader
from sentinel.engine.alerts.alert import Alert, Event
from sentinel.runtime.entries import Entry
from sentinel.runtime.state import State
from sentinel.store.checkpoint import Part


class PartitionState(State):
    def __init__(self, parts: Mapping[str, Part], coordinates: bool) -> None:
        """Only the one that `coordinates` logs, counts and notifies of incidents."""
        super().__init__(parts)
        self.reader: LogReader = parts["partition"].data
        self._grouping = self.engine.alerts.grouping = PartitionGrouping(self.reader.group_waits)
        self.engine.comparison = None
        self._coordinates = coordinates

    def parts(self) -> dict[str, Part]:
        return super().parts() | {"partition": Part(self.reader)}

    def _apply(self, entry: Entry | IncidentUpdate) -> list[Event]:
        if isinstance(entry, IncidentUpdate):
            self._grouping.apply(self.engine.alerts, entry, self.reader.position.time)
            return self._own_events(self.engine.alerts.take_events())
        return self._own_events(super()._apply(entry))

    def _own_events(self, events: list[Event]) -> list[Event]:
        if self._coordinates:
            return events
        self.engine.alerts.opened_total.pop("fleet", None)
        return [event for event in events if event.alert.kind != "fleet" or self._has_its_page(event.alert)]

    def _as_told(self, alert: Alert) -> list[Alert]:
        if alert.kind != "fleet":
            return super()._as_told(alert)
        own, *grown = super()._as_told(alert)
        return [own] * self._coordinates + grown * self._has_its_page(alert)

    def _has_its_page(self, incident: Alert) -> bool:
        """A page that grows into an incident's stays with the partition that has sent it."""
        return bool(incident.grew_from and self.engine.alerts.by_id(incident.grew_from))
