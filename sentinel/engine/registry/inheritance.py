"""Hands what a series has learned under a name that version 0.1 gave it to the series of today's name."""

import re
from collections.abc import Iterable
from itertools import compress

from sentinel.common.records import NOBODY
from sentinel.common.samples import Renaming, Shape
from sentinel.engine import rhythm
from sentinel.engine.registry.naming import Naming, shorten
from sentinel.engine.registry.records import SERIES
from sentinel.engine.registry.registry import LEARNED, Registry

# All of a series but its place, its part in its entity's verdict, and what the rules say of its new name.
_CARRIED = [
    name
    for name in SERIES.names or ()
    if name
    not in {
        "entity",
        "next",
        "forecast",
        "inherited",
        "terms",
        "judged",
        "urgent",
        "standing",
        "hint",
        "harm",
        "is_share",
        "peer_side",
    }
    | {"sensitivity", "min_deviation", "min_relative_deviation", "min_duration", "limit", "direction"}
]


def mark_all(registry: Registry) -> None:
    registry.series["inherited"] = registry.series["in_use"]


def hand_over(registry: Registry, renaming: Renaming) -> list[int]:
    """Returns the series that are no longer needed."""
    entity, members = renaming.entity, registry.members.get(registry.entity_rows.get(renaming.entity, NOBODY), {})
    is_inherited = registry.series["inherited"][list(members.values())]
    if not is_inherited.any():
        return []
    inherited = dict(compress(members.items(), is_inherited))
    if renaming.to != entity:
        row = registry.entity_rows[entity]
        registry.entities["renamed_before_row"][row] = registry.entities["rows"][row] + 1
    numbered = re.compile("|".join(rf"{re.escape(array)}\.\d+\." for array in renaming.arrays) or "(?!)")
    leaving, staying = {slot for name, slot in inherited.items() if numbered.match(name)}, {}
    stored = Naming(registry).look_up(Shape(entity, tuple(renaming.series)))  # their labels have left their names
    for (old, _), new in zip(stored, renaming.series.values(), strict=True):
        if old not in inherited:
            continue
        is_free = new and new not in staying and registry.find(renaming.to, new) == NOBODY
        if is_free and renaming.to == entity:  # in place, so that its alerts go with it
            staying[new] = inherited[old]
            continue
        leaving.add(inherited[old])
        if is_free:
            _copy(registry, inherited[old], renaming.to, new)
    if staying:
        registry.series["inherited"][list(staying.values())] = False
        registry.rename(entity, {slot: name for name, slot in staying.items()})
        shorten(registry, entity, registry.label_keys(entity))
    return sorted(leaving.difference(staying.values()))


def joined(renamings: Iterable[Renaming]) -> Iterable[Renaming]:
    """One for each pair of entities, since a format with a line for each value brings one for each line."""
    pairs: dict[tuple[str, str], Renaming] = {}
    for each in renamings:
        whole = pairs.setdefault((each.entity, each.to), Renaming(each.entity, each.to, {}))
        whole.series |= each.series
        whole.arrays += each.arrays
    return pairs.values()


def _copy(registry: Registry, old: int, entity: str, name: str) -> None:
    is_new = entity not in registry.entity_rows
    slot = registry.admit(entity, name, False)
    if slot < 0:
        return
    series, record = registry.series, registry.entities[registry.entity_rows[entity]]
    for field in _CARRIED:
        series[field][slot] = series[field][old]
    for part in (*LEARNED, "histories"):
        registry.series_table.arrays[part][slot] = registry.series_table.arrays[part][old]
    registry.models["sibling"]["slot"][slot] = 0
    for field in rhythm.FIELDS if is_new else ():
        record[field] = registry.entities[field][series["entity"][old]]
    if series["samples"][slot]:  # or it joins the chain with its first one
        if record["first"] == NOBODY:
            record["first"] = slot
        else:
            series["next"][record["last"]] = slot
        record["last"], record["series"], series["next"][slot] = slot, record["series"] + 1, NOBODY
