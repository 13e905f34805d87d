"""Lines up the same series of a group's entities, whether one engine holds them or a cluster's partitions do."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from sentinel.common.records import Rows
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


class Lineup(NamedTuple):
    """The rows of the censuses, end to end, in runs of one name in one group."""

    rows: Rows
    ends: Rows
    groups: Rows  # the number of each entity's group
    titles: list[str]  # by that number


def take_census(registry: Registry) -> Census:
    names = registry.series_table.names
    distinct = [name for name in dict.fromkeys(names) if name is not None]
    places: dict[str | None, int] = {name: at for at, name in enumerate(distinct)}
    places[None] = -1
    name_of = np.fromiter(map(places.__getitem__, names), np.int32, len(names))
    entities = [name or "" for name in registry.entity_table.names]
    entity_of = registry.series["entity"][: len(names)]
    return Census(entities, list(registry.kins()), distinct, entity_of.tobytes(), name_of.tobytes())


def line_up(censuses: Sequence[Census]) -> Lineup:
    numbers: dict[str, int] = {}
    kins: list[Kin] = []
    entity_parts, name_parts = [], []
    for census in censuses:
        renumbered = np.array([*(numbers.setdefault(name, len(numbers)) for name in census.names), -1])
        name_parts.append(renumbered[np.frombuffer(census.name_of, np.int32)])
        entity_parts.append(np.frombuffer(census.entity_of, np.int32) + len(kins))
        kins += census.kins
    entities, names = np.concatenate(entity_parts), np.concatenate(name_parts)
    rows = np.flatnonzero(names >= 0)
    entities, names = entities[rows], names[rows]
    # Sets of series are told apart by the sum of their names' marks.
    marks = np.random.default_rng(0).integers(1, 2**32, len(numbers))
    found, titles = find_groups(kins, np.bincount(entities, marks[names], len(kins)).tolist())
    groups = np.array(found, np.int64)
    keys = groups[entities] * len(numbers) + names
    order = np.argsort(keys, kind="stable")
    sizes = np.diff(np.flatnonzero(np.r_[True, np.diff(keys[order]) != 0, True]))
    is_enough = sizes >= FEWEST
    rows = rows[order][is_enough.repeat(sizes)] if len(rows) else rows
    return Lineup(rows.astype(np.int32), np.cumsum(sizes[is_enough]), groups, titles)
