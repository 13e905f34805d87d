"""Which members an incident is about. The others may have joined by chance, so its excuse is not theirs."""

from collections import Counter
from collections.abc import Iterator
from itertools import product

from sentinel.engine.alerts.alert import Alert
from sentinel.engine.alerts.audiences import MANY, trouble_of
from sentinel.engine.alerts.directory import Directory
from sentinel.engine.alerts.timeline import HEAD_START


class Scope:
    """It goes by the timeline, which speaks for all partitions and outlasts the incident."""

    def __init__(self, incident: Alert, directory: Directory) -> None:
        steps, spread = [(trouble_of(step.kind, step.blamed), step) for step in incident.timeline], Counter[str]()
        for trouble, step in steps:
            spread[trouble] += step.count
        widespread = [(trouble, step) for trouble, step in steps if spread[trouble] >= MANY]
        # A person excuses what has paged: not another wave that has yet to, nor one odd sample in another group.
        if paged := {trouble for trouble, step in widespread if step.urgent}:
            widespread = [each for each in widespread if each[0] in paged and (each[1].urgent or each[1].count > 1)]
        self._directory, self._struck = directory, {(trouble, step.group) for trouble, step in widespread}
        self._before = min((step.onset for _, step in widespread), default=incident.start) - HEAD_START
        self._earlier = {(trouble, step.group) for trouble, step in steps if step.urgent and step.onset <= self._before}

    def covers(self, member: Alert) -> bool:
        came_first = member.began <= self._before and not self._earlier.isdisjoint(self._faults(member))
        return came_first or bool(member.grew_into) or self.shares_trouble(member)

    def shares_trouble(self, member: Alert) -> bool:
        """If no trouble is widespread, no member stands apart."""
        return not self._struck or not self._struck.isdisjoint(self._faults(member))

    def _faults(self, member: Alert) -> Iterator[tuple[str, str]]:
        """Each of its troubles with its group, and with none, since a step may stand for any group."""
        troubles = {trouble_of(member.kind, blamed) for blamed in member.blame or (None,)}
        return product(troubles, (self._directory.group_of(member.entity), ""))
