"""Turns the engine's part of a checkpoint of state format 1 into today's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sentinel.common.records import Rows
from sentinel.detector import counter, format_1, paging, robust
from sentinel.engine.snapshot import DTYPES

_AT_ONCE = 2000  # series, each of which is played out into several times its size


def upgrade(data: dict[str, Any], stored: Mapping[str, Rows]) -> tuple[dict[str, Any], dict[str, Rows]]:
    for suspects in data["book"]["suspects"].values():
        for name, suspect in suspects.items():
            suspects[name] = {field: suspect[field] for field in ("below", "above", "lowest")}
    sizes = dict.fromkeys(("series_models", "hourly_histories"), len(stored["series"]))
    sizes |= {"entity_evidence": len(stored["entities"])} | {name: len(stored[name]) for name in stored.keys() & DTYPES}
    arrays = {name: np.zeros(0, DTYPES[name]) for name in sizes}
    for name, array in arrays.items():
        array.resize(sizes[name], refcheck=False)
        if name in stored:
            _copy_shared_fields(stored[name], array)

    series, entities, evidence = arrays["series"], arrays["entities"], arrays["entity_evidence"]
    names = [name or "" for name in data["series_names"]]
    series["hint"], series["is_harm"] = list(map(counter.hint_of, names)), list(map(paging.measures_harm, names))
    series["calm_reading"] = series["reading"]
    series["confirmed"] = (series["value"] - series["expected"]) * stored["entities"]["confirmed"][series["entity"]]
    entities["worst"] = np.maximum(entities["first"], 0)
    evidence["checked_at"], evidence["afterglow"] = entities["time"], np.minimum(entities["score"], 2)
    _copy_shared_fields(stored["entity_models"]["modes"][["sizes", "current"]], evidence["modes"])
    evidence["modes"]["checks"] = 10 * (evidence["modes"]["sizes"] > 0)
    places, old_places = arrays["histories"]["places"], stored["histories"]["places"]
    places["miss"] = robust.pack_all(old_places["value"] - old_places["expected"])
    places["band"] = robust.pack_all(old_places["band"])
    for first in range(0, len(series), _AT_ONCE):
        rows = slice(first, first + _AT_ONCE)
        parts = series, stored["models"], stored["profiles"], arrays["series_models"], arrays["hourly_histories"]
        format_1.upgrade(*(part[rows] for part in parts))
    return data, arrays


def _copy_shared_fields(stored: Rows, into: Rows) -> None:
    for name in set(stored.dtype.names or ()) & set(into.dtype.names or ()):
        if into.dtype[name].base.names:
            _copy_shared_fields(stored[name], into[name])
        elif stored.dtype[name] == into.dtype[name]:
            into[name] = stored[name]
