"""Finds the series that a name means, whichever labels came with it, and keeps each entity's labels.

A tag that describes the entity is left out of names, so that a series has one name whichever way it came. Each series
remembers the labels that it came with. When its name comes with others, there are three cases:

    some are missing or added, and none differs    the same series, by another way
    one differs, and the old value has stopped     the same series, whose entity was labelled anew
    both go on reporting                           two series: that label goes back into the metric's names

Between two names that both come from a Prometheus server, a missing label is one that differs, as it is there.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from sentinel.common.records import NOBODY
from sentinel.common.samples import Labels, Shape
from sentinel.common.series_names import (
    NO_SENDER,
    is_label,
    metric_of,
    shortest_names,
    split_name,
    tag_suffix,
    target_labels,
)
from sentinel.engine.registry.registry import IGNORED, MANY, Registry

_YOUNG = 5  # samples, which are too few to have been judged
_PATIENCE = 1.5  # cadences without the old label, after which it has stopped; less than makes an entity silent


class Sighting(NamedTuple):
    """Consecutive rows of one shape."""

    first: float  # the time of the first row
    last: float
    values: list[float]  # of the first row
    present: list[bool]  # whether any row has a value for each name


@dataclass
class _Family:
    """An entity's series of one metric."""

    slots: list[int] = field(default_factory=list)
    values: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # of each label
    spelt: set[str] = field(default_factory=set)  # the labels that are in its names


class Naming:
    """Serves one batch. `catch_up` runs the rows before the present one, so that no verdict depends on the batching."""

    def __init__(self, registry: Registry, catch_up: Callable[[], None] = lambda: None) -> None:
        self._registry, self._catch_up = registry, catch_up
        self._metrics: dict[str, dict[str, list[int]]] = {}  # by entity, as far as they were needed
        self._families: dict[str, dict[str, _Family]] = defaultdict(dict)
        self.is_settled = True  # the latest answer holds until the registry tells of a change

    def slots(self, shape: Shape, seen: Sighting) -> list[int]:
        """A row for each name, made if need be. It is NOBODY past a limit and for a name that has had no value."""
        registry, entity = self._registry, shape.entity
        self.is_settled = True
        if (plain := registry.find_unlabelled(shape)) and registry.has_admitted(shape, plain):
            return plain
        keys, units = self._label_keys(shape), dict(shape.units)
        parts = [_part(name, shape.labels, keys) for name in shape.names]
        # A series that comes just as it did before has the first claim to its row.
        slots = [self._find(entity, *part) for part in parts]
        claimed = set(slots)
        if NOBODY not in claimed and registry.has_admitted(shape, slots):  # as a whole fleet has after a restart
            return slots
        for at, (given, (stem, labels)) in enumerate(zip(shape.names, parts, strict=True)):
            name = registry.series_table.name(slots[at]) if slots[at] >= 0 else stem
            if registry.ignores(entity, name, labels):
                slots[at] = IGNORED
                continue
            if slots[at] == NOBODY:
                if not seen.present[at]:
                    continue
                if (placed := self._place(entity, stem, labels, seen, seen.values[at], claimed)) is None:
                    slots[at], self.is_settled = IGNORED, False
                    continue
                name = placed
            is_new = registry.find(entity, name) == NOBODY
            slot = slots[at] = registry.admit(entity, name, given in shape.counters, given in shape.gauges, labels)
            claimed.add(slot)
            if given in units and slot >= 0:
                registry.declare_unit(slot, units[given])
            if is_new and slot >= 0 and entity in self._metrics:
                self._metrics[entity].setdefault(metric_of(name), []).append(slot)
                if family := self._families[entity].get(metric_of(name)):
                    self._enter(family, slot)
        return slots

    def look_up(self, shape: Shape) -> list[tuple[str, Labels]]:
        """The name and the labels of the series that each of a shape's names has led to, or else the name itself."""
        table, found = self._registry.series_table, zip(shape.names, self._known(shape), strict=True)
        return [(given, ()) if slot == NOBODY else (table.name(slot), table.labels(slot)) for given, slot in found]

    def known_slots(self, shape: Shape) -> list[int]:
        """The rows of those of its series that exist, and have all the labels that it gives them. Nothing changes."""
        return [slot for slot in self._known(shape) if slot != NOBODY]

    def _known(self, shape: Shape) -> Iterator[int]:
        registry, keys = self._registry, self._registry.label_keys(shape.entity)
        for stem, labels in (_part(name, shape.labels, keys) for name in shape.names):
            slot = registry.find(shape.entity, self._name(shape.entity, stem, labels))
            yield slot if slot != NOBODY and {*labels} <= {*registry.series_table.labels(slot)} else NOBODY

    def _label_keys(self, shape: Shape) -> frozenset[str]:
        registry = self._registry
        known = registry.label_keys(shape.entity)
        described = dict(shape.labels + tuple(tag for name in shape.names for tag in target_labels(name)))
        if not described.keys() <= known and shape.entity in registry.entity_rows:
            self._catch_up()
            registry.describe(shape.entity, described.items())
            if registry.label_keys(shape.entity) != known:
                self._drop_early_twins(shape.entity, known, known.union(described))
                shorten(registry, shape.entity, known.union(described))
                self._metrics.pop(shape.entity, None)
                self._families.pop(shape.entity, None)
        return known.union(described) if described else known

    def _drop_early_twins(self, entity: str, before: frozenset[str], now: frozenset[str]) -> None:
        """A known series may come with a new label just before `up` says that it is one, and be taken for another."""
        registry, row = self._registry, self._registry.entity_rows[entity]
        samples, by_stem = registry.series["samples"], defaultdict(list)
        for name, slot in registry.members[row].items():
            by_stem[_part(name, (), now)[0]].append((int(samples[slot]), _part(name, (), before)[0], slot))
        young = []
        for twins in by_stem.values():
            most, eldest, _ = max(twins)
            young += [slot for count, stem, slot in twins if stem != eldest and count < min(most, _YOUNG)]
        if young:
            registry.remove_series(row, young)

    def _find(self, entity: str, stem: str, labels: Labels) -> int:
        slot = self._registry.find(entity, self._name(entity, stem, labels))
        return slot if slot != NOBODY and self._registry.series_table.labels(slot) == labels else NOBODY

    def _name(self, entity: str, stem: str, labels: Labels) -> str:
        if not labels or self._describe(entity, labels):
            return stem
        return _spell(stem, labels, self._family(entity, stem).spelt)

    def _describe(self, entity: str, labels: Labels) -> bool:
        """Whether the entity has all these labels, so that none of them is in a name."""
        return set(labels).issubset(self._registry.given_labels(entity))

    def _place(
        self, entity: str, stem: str, labels: Labels, seen: Sighting, value: float, claimed: set[int]
    ) -> str | None:
        """The name under which these labels go on. It is None for a sample that does not yet tell whose it is."""
        registry, name = self._registry, self._name(entity, stem, labels)
        slot = registry.find(entity, name)
        if slot == NOBODY:
            if not labels or self._describe(entity, labels):
                return name
            family, given = self._family(entity, stem), registry.given_labels(entity)
            others = {key for key, value in set(labels).difference(given) if family.values[key] - {value}}
            return self._tell_apart(entity, stem, labels, others)
        old, new = dict(registry.series_table.labels(slot)), dict(labels)
        if old == new:
            return name
        differing = {key for key in old.keys() & new.keys() if old[key] != new[key]}
        telling = differing or old.keys() ^ new.keys()
        if slot in claimed or (differing and not self._may_change(entity, differing)):
            return self._tell_apart(entity, stem, labels, telling)
        self._catch_up()
        time, cadence, reading = registry.series[["time", "cadence", "reading"]][slot].item()
        if not differing and seen.first == time:  # one sample by two ways, unless the values differ
            return None if value == reading else self._tell_apart(entity, stem, labels, telling)
        is_exact = entity == NO_SENDER or ("job" in old and "job" in new)
        if differing or (is_exact and seen.first > time and not self._up_has(entity, new.items() - old.items())):
            if seen.first <= time or cadence == 0:
                return self._tell_apart(entity, stem, labels, telling)
            if seen.last - time <= _PATIENCE * cadence:
                has_gone_on = time >= registry.contested.setdefault(slot, seen.first)
                return self._tell_apart(entity, stem, labels, telling) if has_gone_on else None
        elif new.keys() <= old.keys():
            return name
        registry.relabel(entity, slot, (new if is_exact else old | new).items())
        self._families[entity].pop(metric_of(stem), None)
        return name

    def _up_has(self, entity: str, added: Set[tuple[str, str]]) -> bool:
        """Then the whole target has gained them, as it does its external labels after a warm start."""
        return bool(added) and all(self._family(entity, "up").values.get(key) == {value} for key, value in added)

    def _may_change(self, entity: str, keys: set[str]) -> bool:
        """Only what describes an entity can. A pod that follows another in one exporter's output is not that pod."""
        given = dict(self._registry.given_labels(entity))
        return entity != NO_SENDER and all(given.get(key) != MANY for key in keys)

    def _tell_apart(self, entity: str, stem: str, labels: Labels, keys: set[str]) -> str:
        registry, family = self._registry, self._family(entity, stem)
        if not keys <= family.spelt:
            self._catch_up()
            family.spelt |= keys
            table = registry.series_table
            registry.describe(entity, ((key, MANY) for key in keys), replace=True)
            registry.rename(entity, {slot: _spell(table.name(slot), table.labels(slot), keys) for slot in family.slots})
        return _spell(stem, labels, family.spelt)

    def _family(self, entity: str, name: str) -> _Family:
        registry, metric = self._registry, metric_of(name)
        if entity not in self._metrics:
            self._metrics[entity] = {}
            for member, slot in registry.members.get(registry.entity_rows.get(entity, NOBODY), {}).items():
                self._metrics[entity].setdefault(metric_of(member), []).append(slot)
        if metric not in self._families[entity]:
            family = self._families[entity][metric] = _Family()
            for slot in self._metrics[entity].get(metric, ()):
                self._enter(family, slot)
        return self._families[entity][metric]

    def _enter(self, family: _Family, slot: int) -> None:
        table = self._registry.series_table
        family.slots.append(slot)
        for key, value in table.labels(slot):
            family.values[key].add(value)
        family.spelt.update(key for key, _ in set(table.labels(slot)).intersection(split_name(table.name(slot))[1]))


def shorten(registry: Registry, entity: str, keys: frozenset[str]) -> None:
    """Name the entity's series anew, with the tags of these keys as labels. They keep all that they have learned."""
    table, members = registry.series_table, registry.members[registry.entity_rows[entity]]
    named = shortest_names({name: table.labels(slot) for name, slot in members.items()}, keys)
    labels: dict[str, str] = {}
    for old, (new, own) in named.items():
        table.set_labels(members[old], own)
        spelt = set(own).intersection(split_name(new)[1])
        labels |= {key: MANY if (key, value) in spelt else labels.get(key, value) for key, value in own}
    for key, value in registry.given_labels(entity):
        if (key in keys or key in labels) and value != MANY and labels.get(key) != MANY:
            labels[key] = value
    registry.entity_table.set_labels(registry.entity_rows[entity], ())
    registry.describe(entity, labels.items())
    registry.rename(entity, {members[old]: new for old, (new, _) in named.items()})


def _part(name: str, labels: Labels, keys: frozenset[str]) -> tuple[str, Labels]:
    """The name without its labels, and all of those."""
    if "{" not in name:
        return name, labels
    metric, tags = split_name(name)
    own = {tag[0]: tag[1] for tag in tags if is_label(tag, keys)}
    if not own:
        return name, labels
    return metric + tag_suffix(tag for tag in tags if tag[0] not in own), tuple(sorted((dict(labels) | own).items()))


def _spell(name: str, labels: Labels, keys: Iterable[str]) -> str:
    metric, tags = split_name(name)
    return metric + tag_suffix((dict(tags) | {key: value for key, value in labels if key in keys}).items())
