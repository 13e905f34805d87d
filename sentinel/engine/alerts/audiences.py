"""Who must hear of an incident, and when they must hear of it again.

Linking goes by time, so what joins a page may be another outage. Alertmanager tells of new labels at once, and of new
words only hours later, and a silence goes by labels too. So a fault that a page has not told of gets its own route.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping

import msgspec

from sentinel.common.series_names import metric_of
from sentinel.common.units import MINUTE
from sentinel.engine.alerts.alert import FLEET, Alert, Blamed, Kind, Route, Step
from sentinel.engine.alerts.directory import Directory

MANY = 3  # entities with the same trouble are no chance
_EVERYWHERE = 5  # groups with the same trouble have one fault
_MOST_FAULTS = 100  # that are told apart by their groups
_TOGETHER = 5 * MINUTE


class Audience(msgspec.Struct, frozen=True):
    """The members that have the same owner."""

    labels: dict[str, str]  # that they share
    entity: str = ""  # if they are all of one
    # Of those that have asked for a page, by their group and worst trouble: all the troubles that they have.
    faults: dict[str, frozenset[str]] = {}

    def joined(self, other: "Audience") -> "Audience":
        faults = dict(self.faults)
        for key, troubles in other.faults.items():
            if key not in faults and len(faults) >= _MOST_FAULTS:
                key = _key("", key.rpartition("\n")[2])
            if key in faults or len(faults) < 2 * _MOST_FAULTS:
                faults[key] = troubles.union(faults.get(key, ()))
        return Audience(shared([self.labels, other.labels]), self.entity * (self.entity == other.entity), faults)


def audience_of(member: Alert, asks: bool, directory: Directory) -> Audience:
    troubles = [trouble_of(member.kind, blamed) for blamed in member.blame or (None,)]
    faults = {_key(directory.group_of(member.entity), troubles[0]): frozenset(troubles)} if asks else {}
    return Audience(member.labels, member.entity, faults)


class Faults:
    """Tells an incident's faults apart. Two are the same if they have a name in common: a trouble in one group, or one
    that has struck many groups at that time.
    """

    def __init__(self, steps: Collection[Step], main: Step, shown: Collection[Step]) -> None:
        """Only the steps that are `shown` in the timeline can be counted by its title."""
        troubles = [(trouble_of(step.kind, step.blamed), step) for step in steps]
        groups = Counter(trouble for trouble, _ in {(trouble, step.group) for trouble, step in troubles})
        began = {trouble: step.onset for trouble, step in sorted(troubles, key=lambda each: -each[1].onset)}
        self._waves = {_key("", trouble): f"{trouble} 0" for trouble, count in groups.items() if count >= _EVERYWHERE}
        for trouble, step in troubles:
            if groups[trouble] >= _EVERYWHERE and step.count >= MANY:
                self._waves[_key(step.group, trouble)] = f"{trouble} {(step.onset - began[trouble]) // _TOGETHER:.0f}"
        self._main = trouble_of(main.kind, main.blamed)
        counted = (step for step in shown if trouble_of(step.kind, step.blamed) == self._main)
        self._in_title = {name for step in counted for name in self._names(step.group, [self._main])}

    def told(self, audience: Audience) -> tuple[str, ...]:
        """By a page that goes out now."""
        return tuple(sorted(self._in_title.union(*self._each(audience)))) if audience.faults else ()

    def are_news(self, audience: Audience, told: Collection[str]) -> bool:
        each = list(self._each(audience))
        known = set(told).union(*(names for names in each if not names.isdisjoint(told)))
        return any(map(known.isdisjoint, each))

    def one_step_each(self, steps: list[Step], audiences: Collection[Audience]) -> list[Step]:
        """The first of these steps for each fault, and for each group that the title counts."""
        faults, named, chosen = {k: v for one in audiences for k, v in one.faults.items()}, set[str](), []
        for step in steps:
            trouble = trouble_of(step.kind, step.blamed)
            troubles = faults.get(_key(step.group, trouble), [trouble] * (trouble == self._main))
            if (names := self._names(step.group, troubles)) and named.isdisjoint(names):
                chosen.append(step)
            named |= names
        return chosen

    def _each(self, audience: Audience) -> Iterator[set[str]]:
        return (self._names(key.rpartition("\n")[0], troubles) for key, troubles in audience.faults.items())

    def _names(self, group: str, troubles: Collection[str]) -> set[str]:
        waves = (self._waves.get(_key(group, one)) or self._waves.get(_key("", one)) for one in troubles)
        return {*(_key(group, trouble) for trouble in troubles), *filter(None, waves)}


def routes(
    paged: tuple[Route, ...], audiences: Mapping[str, Audience], faults: Faults, directory: Directory
) -> tuple[Route, ...]:
    """One for each owner, and one more whenever there is news for it. Those that have paged stay as they are."""
    anyone_asks, before, due = any(one.faults for one in audiences.values()), defaultdict(list), []
    for route in paged:
        before[owner_of(route.labels, directory)].append(route)
    for owner, audience in sorted(audiences.items()):
        if (sent := before[owner]) and audience.entity == sent[0].entity:  # its own page tells of all but its death
            is_silent = any("silence" in troubles for troubles in audience.faults.values())
            is_due = is_silent and not any(route.kind in ("silence", "fleet") for route in sent)
        elif sent:
            is_due = faults.are_news(audience, sent[-1].told)
        else:
            is_due = bool(audience.faults) == anyone_asks
        if is_due:
            due.append(Route(FLEET, "fleet", audience.labels, len(sent), faults.told(audience)))
    return *paged, *due


def trouble_of(kind: Kind, blamed: Blamed | None) -> str:
    """A metric that has moved one way, in one line."""
    return f"{kind} {metric_of(blamed.series)!r} {'up' if blamed.miss > 0 else 'down'}" if blamed else kind


def owner_of(labels: dict[str, str], directory: Directory) -> str:
    return "\n".join(labels.get(key, "") for key in directory.route_labels)


def shared(each: list[dict[str, str]]) -> dict[str, str]:
    return {key: value for key, value in each[0].items() if all(other.get(key) == value for other in each)}


def _key(group: str, trouble: str) -> str:
    return f"{group}\n{trouble}"
