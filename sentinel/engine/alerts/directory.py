"""What the alert store may ask about the entities that it names."""

import math
from collections import Counter
from itertools import compress
from zoneinfo import ZoneInfo

from sentinel.engine import liveness
from sentinel.engine.alerts.alert import Alert
from sentinel.engine.registry.registry import Registry

_UTC = ZoneInfo("UTC")


class Directory:
    """This one knows nothing."""

    zone = _UTC  # of the times in titles
    route_labels: tuple[str, ...] = ()

    def labels_of(self, entity: str) -> dict[str, str]:
        return {}

    def group_of(self, entity: str) -> str:
        return ""

    def group_sizes(self) -> Counter[str]:
        return Counter()

    def recount(self) -> None:
        """For a new incident, since hosts come and go without a change of the registry."""

    def runbook_for(self, alert: Alert) -> str | None:
        return None


class RegistryDirectory(Directory):
    def __init__(self, registry: Registry, zone: ZoneInfo) -> None:
        self._registry, self.zone, self.route_labels = registry, zone, registry.settings.route_labels
        self._sizes, self._counted_at = Counter[str](), -math.inf
        self._groups: dict[str, str] = {}
        self._grouped_at = -1

    def labels_of(self, entity: str) -> dict[str, str]:
        return self._registry.labels_of(entity)

    def group_of(self, entity: str) -> str:
        if self._grouped_at != self._registry.version:
            self._groups, self._grouped_at = {}, self._registry.version
        if entity not in self._groups:
            self._groups[entity] = self._registry.group_of(entity)
        return self._groups[entity]

    def group_sizes(self) -> Counter[str]:
        """A large fleet is not counted again for every change."""
        if self._registry.version - self._counted_at > len(self._registry.entity_rows) // 1000:
            self._counted_at = self._registry.version
            kins = self._registry.kins()
            is_present = liveness.is_in_service(self._registry.entities[: len(kins)])
            self._sizes = Counter(kin.name for kin in compress(kins, is_present.tolist()))
        return self._sizes

    def recount(self) -> None:
        self._counted_at = -math.inf

    def runbook_for(self, alert: Alert) -> str | None:
        """That of the worst series to have one. Without a series, that of a rule for all."""
        names = [blamed.series for blamed in alert.blame] or [""]
        return next(filter(None, (self._registry.rule_for(alert.entity, name).runbook for name in names)), None)
