"""Lines up the same series of a group's entities, whether one engine holds them or a cluster's partitions do."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from sentinel.common.records import Rows
from sentinel.common.series_names import metric_of
from sentinel.detector import harm
from sentinel.detector.peers import FEWEST
from sentinel.engine.groups import Kin, find_groups
from sentinel.engine.registry.registry import Registry


class Census(msgspec.Struct):
    """Who is in one engine. The bytes are a 32-bit integer for each row of its series."""

    entities: list[str]
    kins: list[Kin]
    names: list[str]  # the distinct ones
    entity_of: bytes  # a place among `entities`
    name_of: bytes  # a place among `names`; -1 for a free row
    failures: bytes  # a byte for each of `names`: whether it counts errors


class Lineup(NamedTuple):
    """The rows of the censuses, end to end, in runs of one name in one group."""

    rows: Rows
    ends: Rows
    groups: Rows  # the number of each entity's group
    titles: list[str]  # by that number
    rare: Rows  # the rows of the error series that few of their group have, since many appear with the first error
    rare_owners: Rows  # the entity of each

    def pick(self, by_row: Rows) -> tuple[Rows, Rows]:
        """What is lined up, and what is rare."""
        return by_row.take(self.rows), by_row.take(self.rare)


def take_census(registry: Registry) -> Census:
    names = registry.series_table.names
    distinct = [name for name in dict.fromkeys(names) if name is not None]
    places: dict[str | None, int] = {name: at for at, name in enumerate(distinct)}
    places[None] = -1
    name_of = np.fromiter(map(places.__getitem__, names), np.int32, len(names))
    entities = [name or "" for name in registry.entity_table.names]
    entity_of = registry.series["entity"][: len(names)]
    failures = np.zeros(len(distinct) + 1, np.bool_)
    failures[name_of[registry.series["harm"][: len(names)] == harm.FAILURE]] = True
    columns = entity_of.tobytes(), name_of.tobytes(), failures[:-1].tobytes()
    return Census(entities, list(registry.kins()), distinct, *columns)


def line_up(censuses: Sequence[Census]) -> Lineup:
    numbers: dict[str, int] = {}
    kins: list[Kin] = []
    entity_parts, name_parts, failures = [], [], []
    for census in censuses:
        renumbered = np.array([*(numbers.setdefault(name, len(numbers)) for name in census.names), -1])
        name_parts.append(renumbered[np.frombuffer(census.name_of, np.int32)])
        entity_parts.append(np.frombuffer(census.entity_of, np.int32) + len(kins))
        failures.append(renumbered[:-1][np.frombuffer(census.failures, np.bool_)])
        kins += census.kins
    entities, names = np.concatenate(entity_parts), np.concatenate(name_parts)
    rows = np.flatnonzero(names >= 0)
    entities, names = entities[rows], names[rows]
    # Sets of series are told apart by the sum of their names' marks, errors aside.
    marks = np.random.default_rng(0).integers(1, 2**32, len(numbers))
    marks[np.concatenate(failures)] = 0
    found, titles = find_groups(kins, np.bincount(entities, marks[names], len(kins)).tolist())
    groups = np.array(found, np.int64)
    keys = groups[entities] * len(numbers) + names
    order = np.argsort(keys, kind="stable")
    sizes = np.diff(np.flatnonzero(np.r_[True, np.diff(keys[order]) != 0, True]))
    is_enough = sizes >= FEWEST
    is_lined_up = is_enough.repeat(sizes) if len(rows) else np.zeros(0, np.bool_)
    lone = order[~is_lined_up]
    lone = lone[(marks[names[lone]] == 0) & (np.bincount(groups)[groups[entities[lone]]] >= FEWEST)]
    rare = lone[_are_few(entities[lone], names[lone], groups, list(numbers))]
    lined_up = rows[order][is_lined_up].astype(np.int32)
    return Lineup(lined_up, np.cumsum(sizes[is_enough]), groups, titles, rows[rare], entities[rare])


def _are_few(entities: Rows, names: Rows, groups: Rows, spelt: list[str]) -> Rows:
    """Where many of a group have such series of a metric, its tags name each one's own devices or pods."""
    keys = [(group, metric_of(spelt[name])) for group, name in zip(groups[entities].tolist(), names, strict=True)]
    holders, sizes = Counter(key for key, _ in set(zip(keys, entities.tolist(), strict=True))), np.bincount(groups)
    return np.array([holders[key] <= sizes[key[0]] // 3 for key in keys], np.bool_)
