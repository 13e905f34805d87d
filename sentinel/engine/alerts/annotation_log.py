"""The events that users have recorded, and which of them an alert follows."""

import math
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Mapping
from operator import attrgetter

import msgspec

from sentinel.common.annotations import KEPT_SECONDS, LONGEST, MOST_KEPT, Annotation
from sentinel.common.units import HOUR, MINUTE
from sentinel.engine.alerts.alert import FLEET, ITSELF, Alert

AFTERMATH = HOUR  # in which an alert that opens follows the event
LEAD = 3 * MINUTE  # by which it may open earlier, since a deploy is often recorded once it is done

_TIME = attrgetter("time")
_ANY = ""  # stands for the patterns that may match many names


class AnnotationLog(msgspec.Struct, dict=True):
    kept: list[Annotation] = []  # by time

    def __post_init__(self) -> None:
        # So that a large fleet's deploys of single hosts are not searched for each alert.
        self._by_name = defaultdict[str, list[Annotation]](list)
        for annotation in self.kept:
            self._by_name[_name_in(annotation)].append(annotation)

    def add(self, annotation: Annotation) -> bool:
        """False if it is known. Past the limit the oldest goes."""
        alike = self._by_name[_name_in(annotation)]
        if annotation in _between(alike, annotation.time, annotation.time):
            return False
        insort(self.kept, annotation, key=_TIME)
        insort(alike, annotation, key=_TIME)
        if len(self.kept) > MOST_KEPT:
            self.remove(self.kept[0])
        return True

    def remove(self, annotation: Annotation) -> None:
        name = _name_in(annotation)
        self.kept.remove(annotation)
        self._by_name[name].remove(annotation)
        if not self._by_name[name]:
            del self._by_name[name]

    def expire(self, now: float) -> None:
        while self.kept and self.kept[0].end < now - KEPT_SECONDS:
            self.remove(self.kept[0])

    def during(self, since: float = -math.inf, until: float = math.inf) -> list[Annotation]:
        """Oldest first."""
        return _overlapping(self.kept, since, until)

    def about(self, entity: str, labels: Mapping[str, str], since: float, until: float) -> list[Annotation]:
        """Oldest first."""
        if entity in (FLEET, ITSELF):
            return []
        near = (each for name in (_ANY, entity) for each in _overlapping(self._by_name.get(name, []), since, until))
        return sorted((each for each in near if each.is_about(entity, labels)), key=_TIME)

    def before(self, alert: Alert) -> list[Annotation]:
        """Those that it follows, oldest first."""
        return self.leading_to(alert.entity, alert.labels, alert.onset)

    def leading_to(self, entity: str, labels: Mapping[str, str], onset: float) -> list[Annotation]:
        return self.about(entity, labels, onset - AFTERMATH, onset + LEAD)


def _name_in(annotation: Annotation) -> str:
    return annotation.match if set("*?[").isdisjoint(annotation.match) else _ANY


def _between(annotations: list[Annotation], first: float, last: float) -> list[Annotation]:
    return annotations[bisect_left(annotations, first, key=_TIME) : bisect_right(annotations, last, key=_TIME)]


def _overlapping(annotations: list[Annotation], since: float, until: float) -> list[Annotation]:
    return [each for each in _between(annotations, since - LONGEST, until) if each.end >= since]
