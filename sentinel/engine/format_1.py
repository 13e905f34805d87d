"""Turns the engine's part of a checkpoint of state format 1 into today's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sentinel.common.records import Rows
from sentinel.detector import counter, format_1, harm, peers
from sentinel.engine import chart_history
from sentinel.engine.alerts import episode
from sentinel.engine.alerts.alert import FLEET
from sentinel.engine.alerts.feedback import LIFETIME
from sentinel.engine.snapshot import DTYPES

_AT_ONCE = 2000  # series, each of which is played out into several times its size


def upgrade(data: dict[str, Any], stored: Mapping[str, Rows]) -> tuple[dict[str, Any], dict[str, Rows]]:
    now = float(stored["entities"]["time"].max(initial=0))
    _upgrade_alerts(data["book"], now)
    sizes = dict.fromkeys(("series_models", "hourly_histories"), len(stored["series"]))
    sizes |= {"entity_evidence": len(stored["entities"])} | {name: len(stored[name]) for name in stored.keys() & DTYPES}
    arrays = {name: np.zeros(0, DTYPES[name]) for name in sizes}
    for name, array in arrays.items():
        array.resize(sizes[name], refcheck=False)
        if name in stored:
            _copy_shared_fields(stored[name], array)

    series, entities, evidence = arrays["series"], arrays["entities"], arrays["entity_evidence"]
    names = [name or "" for name in data["series_names"]]
    series["hint"], series["harm"] = list(map(counter.hint_of, names)), list(map(harm.harm_of, names))
    series["is_share"], series["peer_side"] = list(map(harm.is_share, names)), list(map(peers.side_of, names))
    series["inherited"] = series["in_use"]
    series["calm_reading"] = series["reading"]
    series["confirmed"] = (series["value"] - series["expected"]) * stored["entities"]["confirmed"][series["entity"]]
    entities["worst"] = np.maximum(entities["first"], 0)
    entities["silent"] = np.minimum(entities["silent"], episode.WARNING)  # so that each silence asks to page again
    entities["rows"] = entities["arrivals"]
    # It kept one longest gap, by sample time too, and counted no arrival in a warm start.
    entities["past_gap"] = entities["longest_gap"] * (entities["arrivals"] <= 1)
    entities["longest_gap"] -= entities["past_gap"]
    entities["arrivals"] *= entities["past_gap"] == 0
    data["book"]["words"] = _words(data, series, now)
    evidence["checked_at"], evidence["afterglow"] = entities["time"], np.minimum(entities["score"], 2)
    _copy_shared_fields(stored["entity_models"]["modes"][["sizes", "current"]], evidence["modes"])
    evidence["modes"]["checks"] = 10 * (evidence["modes"]["sizes"] > 0)
    places, old_places = arrays["histories"]["places"], stored["histories"]["places"]
    chart_history.pack_bands(places, old_places["value"] - old_places["expected"], old_places["band"])
    for first in range(0, len(series), _AT_ONCE):
        rows = slice(first, first + _AT_ONCE)
        parts = series, stored["models"], stored["profiles"], arrays["series_models"], arrays["hourly_histories"]
        format_1.upgrade(*(part[rows] for part in parts))
    return data, arrays


def _upgrade_alerts(book: dict[str, Any], now: float) -> None:
    for suspects in book["suspects"].values():
        for name, suspect in suspects.items():
            suspects[name] = {field: suspect[field] for field in ("below", "above", "lowest")}
    own = [alert for alerts in book["open"].values() for alert in alerts.values()]
    for alert in (*own, *book["closed"]):
        alert["part_of"] = alert["incident"]
    muted, muted_incidents = book.pop("muted_until"), {}
    until = muted.pop(FLEET, None)  # it lay on all incidents, and now lies on those that were open
    for name, incident in book["incidents"].items():
        incident["alert"]["size"] = incident["size"]
        members = [alert for alert in own if alert["incident"] == name]
        if until and members:
            muted_incidents[name] = {"until": until, "kind": members[0]["kind"], "entities": incident["members"]}
    fleet = [incident["alert"] for incident in book["incidents"].values()]
    held = {alert["id"]: now + LIFETIME for alert in own + fleet if alert["feedback"] == "normal"}
    book["excuses"] = {"muted_entities": muted, "muted_incidents": muted_incidents, "held": held}
    book["urgent"] = [alert["id"] for alert in own + fleet if alert["severity"] == "critical"]


def _words(data: dict[str, Any], series: Rows, now: float) -> dict[str, Any]:
    """It kept only the sum of what was called normal. That becomes the word on the entity's latest such alert."""
    book, words = data["book"], dict[str, Any]()
    alerts = [*book["closed"], *book["open"].get("anomaly", {}).values()]
    latest = {alert["entity"]: alert["id"] for alert in alerts if alert["feedback"] == "normal"}
    for slot in np.flatnonzero(series["accepted_below"] + series["accepted_above"]).tolist():
        entity, blank = data["entity_names"][series["entity"][slot]], {"feedback": "normal", "until": now + LIFETIME}
        word = words.setdefault(entity, {latest.get(entity, ""): blank | {"deviations": {}}})[latest.get(entity, "")]
        word["deviations"][data["series_names"][slot]] = series[["accepted_below", "accepted_above"]][slot].item()
    return words


def _copy_shared_fields(stored: Rows, into: Rows) -> None:
    for name in set(stored.dtype.names or ()) & set(into.dtype.names or ()):
        if into.dtype[name].base.names:
            _copy_shared_fields(stored[name], into[name])
        elif stored.dtype[name] == into.dtype[name]:
            into[name] = stored[name]
