"""Hands what a series has learned under a name that version 0.1 gave it to the series of today's name."""

import re

from sentinel.common.records import NOBODY
from sentinel.common.samples import Renaming
from sentinel.engine import rhythm
from sentinel.engine.registry.records import SERIES
from sentinel.engine.registry.registry import LEARNED, Registry

# All of a series but its place, its part in its entity's verdict, and what the rules say of its new name.
_CARRIED = [
    name
    for name in SERIES.names or ()
    if name
    not in {"entity", "next", "forecast", "inherited", "terms", "judged", "urgent", "standing", "hint", "is_harm"}
    | {"sensitivity", "min_deviation", "min_relative_deviation", "min_duration", "limit", "direction"}
]


def hand_over(registry: Registry, renaming: Renaming) -> list[int]:
    """Returns the series that are no longer needed."""
    row = registry.entity_rows.get(renaming.entity)
    if row is None:
        return []
    inherited = {name: slot for name, slot in registry.members[row].items() if registry.series["inherited"][slot]}
    if inherited and renaming.to != renaming.entity:
        registry.entities["renamed_before_row"][row] = registry.entities["rows"][row] + 1
    numbered = re.compile("|".join(rf"{re.escape(array)}\.\d+\." for array in renaming.arrays) or "(?!)")
    leaving = [slot for name, slot in inherited.items() if name in renaming.series or numbered.match(name)]
    for old, new in renaming.series.items():
        if new and old in inherited and registry.find(renaming.to, new) == NOBODY:
            _copy(registry, inherited[old], renaming.to, new)
    return leaving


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
