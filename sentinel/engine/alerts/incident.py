"""An open incident, and which other trouble may be part of its story."""

from collections import Counter

import msgspec

from sentinel.common.units import MINUTE
from sentinel.engine.alerts.alert import Alert, Kind, kind_of
from sentinel.engine.alerts.audiences import MANY, trouble_of
from sentinel.engine.alerts.directory import Directory
from sentinel.engine.alerts.timeline import Account

GROUP_WINDOW = 5 * MINUTE  # shorter than it takes to page, so an incident is known before its first page
LEAD = 20 * MINUTE  # by which a first mover may be ahead
MOST_LEADS = 4  # among more, none stands out from the everyday trouble of a large fleet
_REDUNDANT = 10  # entities in a group, of which others can do without one
_PLACES = ("env", "environment", "deployment.environment.name", "region", "dc", "datacenter", "datacentre", "site")

Member = tuple[Kind, str]  # an open alert's kind and entity


class Incident(msgspec.Struct):
    """A wave of alerts of one kind that opened together on many entities, with what led up to it and what followed."""

    alert: Alert
    members: set[str]  # the entities whose alerts of the wave's kind are still open
    latest_start: float
    size: int = 0
    others: set[Member] = set()  # those of other kinds
    leads: set[Member] = set()  # of both: those that came before it, or whose page it goes on with
    account: Account = msgspec.field(default_factory=Account)
    onsets: dict[str, dict[str, float]] = {}  # by step of the account, then entity
    rages_in: tuple[str, ...] = ()  # in a cluster: the `raging_groups`, by the members in all partitions
    is_idle: bool = False  # in a cluster: the members are excused in every partition
    asked: float | None = None  # in a cluster: when it would have paged

    def everyone(self) -> list[Member]:
        kind = kind_of(self.alert)
        return sorted([*((kind, entity) for entity in self.members), *self.others])

    def take(self, kind: Kind, entity: str) -> None:
        if kind == kind_of(self.alert):
            self.members.add(entity)
        else:
            self.others.add((kind, entity))

    def drop(self, alert: Alert) -> None:
        self.others.discard((alert.kind, alert.entity))
        self.leads.discard((alert.kind, alert.entity))
        if alert.kind == kind_of(self.alert):
            self.members.discard(alert.entity)

    @property
    def still_open(self) -> int:
        """Not counting its leads."""
        return len(self.members) + len(self.others) - len(self.leads)

    def open_by_group(self, directory: Directory) -> Counter[str]:
        return Counter(map(directory.group_of, self.members.union(entity for _, entity in self.others)))

    def extend_to(self, start: float) -> None:
        # A trickle of chance alerts must not keep the door open for ever.
        self.latest_start = max(self.latest_start, min(start, self.alert.start + 2 * GROUP_WINDOW))

    def is_preceded_by(self, alert: Alert) -> bool:
        return alert.began < self.alert.start - GROUP_WINDOW

    def may_follow_from(self, alert: Alert, directory: Directory) -> bool:
        """Of an alert that asks for a page. What begins later may be another outage, and pages by itself."""
        is_in_time = self.alert.start - LEAD <= alert.began <= self.latest_start + MINUTE
        is_ahead = alert.began <= self.alert.start - MINUTE
        return is_in_time and self._is_near(alert) and (not is_ahead or self._may_be_caused_by(alert, directory))

    def has_spread_to(self, alert: Alert, directory: Directory) -> bool:
        """The alert has the trouble that most of its group has had, as a host does that is started meanwhile."""
        if not alert.blame:  # then nothing shows that it is the same
            return False
        group, trouble = directory.group_of(alert.entity), trouble_of(alert.kind, alert.blame[0])
        alike = (step for step in self.alert.timeline if trouble_of(step.kind, step.blamed) == trouble)
        is_struck = any(step.group == group and _is_most(step.count, step.group_size or 0) for step in alike)
        return is_struck and alert.began >= self.alert.start and self._is_near(alert)

    def _may_be_caused_by(self, alert: Alert, directory: Directory) -> bool:
        """Not by a disk with room left, by what has long been unlike its peers, or by one of many twins elsewhere."""
        if alert.kind == "peer" or any((one.seconds_left or 0) > LEAD for one in alert.blame[:1]):
            return False
        group = directory.group_of(alert.entity)
        is_struck = any(step.group == group for step in self.account.steps.values())
        return not group or is_struck or directory.group_sizes()[group] < _REDUNDANT

    def may_go_with(self, other: "Incident") -> bool:
        return abs(other.alert.start - self.alert.start) <= LEAD and self._is_near(other.alert)

    def _is_near(self, alert: Alert) -> bool:
        ours, theirs = self.alert.labels, alert.labels
        is_elsewhere = any(ours[key] != theirs[key] for key in _PLACES if key in ours and key in theirs)
        return alert.historical == self.alert.historical and not is_elsewhere


def raging_groups(open_by_group: Counter[str], directory: Directory) -> tuple[str, ...]:
    """Those of which most have yet to recover."""
    sizes = directory.group_sizes()
    return tuple(sorted(group for group, count in open_by_group.items() if _is_most(count, sizes[group])))


def _is_most(count: int, group_size: int) -> bool:
    return count >= MANY and count > group_size / 2


def has_recovered(still_open: int, size: int) -> bool:
    return still_open <= size // 10
