"""Turns the visitors' part of a checkpoint of state format 1 into today's.

It kept fading averages where there are now counts. So the windows start empty, which keeps new reasons exact; the
reasons so far are kept as text; and the panel and the kinds start from what the averages say of each visitor.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sentinel.common.quantities import duration
from sentinel.common.records import Rows
from sentinel.common.requests import MAX_NUMBERS, Mark
from sentinel.visitors import panel
from sentinel.visitors.activity import WINDOWS
from sentinel.visitors.arrays import SITE_ARRAYS, SUSPICIOUS, VISITOR_ARRAYS
from sentinel.visitors.features import HIGHS, LOWS, OF_WEEK, Feature

_RENAMED = {"statuses": "standings", "activity": "habits", "reasons": "evidence", "clusters": "kinds"}
_RATE, _BURST, _PATHS, _REPEATS, _BYTES, _STAY, _VISITS, _REGULARITY, _ROBOTS_FILE = range(9)
_ERRORS, _POSTS, _BARE, _UNREFERRED, _STRANGENESS, _FIRST_NUMBER = range(9, 15)
_PHRASES: dict[int, tuple[str, Callable[[float], str]]] = {
    _RATE: ("about {} requests besides assets in 10 min", lambda value: f"{max(math.expm1(value), 1):z,.0f}"),
    _BURST: ("about {} requests besides assets in 10 s", lambda value: f"{max(math.expm1(value), 1):z,.0f}"),
    _PATHS: ("about {} distinct paths", lambda value: f"{max(math.expm1(value), 1):z,.0f}"),
    _REPEATS: ("about {} requests for each path", lambda value: f"{math.exp(value):z,.0f}"),
    _BYTES: ("about {} in 10 min", lambda value: f"{math.expm1(value):z,.0f} kB"),
    _STAY: ("about {} on the site in a day", lambda value: duration(60 * math.expm1(value))),
    _VISITS: ("about {} visits in a week", lambda value: f"{math.exp(value):z,.0f}"),
    _REGULARITY: ("pauses that vary by only {}", lambda value: f"{1 / max(value, 0.01) - 1:z.0%}"),
    _ROBOTS_FILE: ("asked for robots.txt", "{:z.0%}".format),
    _ERRORS: ("{} not found or refused", "{:z.0%}".format),
    _POSTS: ("{} POSTs", "{:z.0%}".format),
    _BARE: ("{} not assets", "{:z.0%}".format),
    _UNREFERRED: ("{} without a referrer", "{:z.0%}".format),
}


def upgrade(data: dict[str, Any], stored: Mapping[str, Rows]) -> tuple[dict[str, Any], dict[str, Rows]]:
    arrays = {}
    for dtypes, names in ((VISITOR_ARRAYS, data["visitor_names"]), (SITE_ARRAYS, data["site_names"])):
        for part, dtype in dtypes.items():
            array = arrays[part] = np.zeros(0, dtype)
            array.resize(len(names), refcheck=False)
            if (old := stored.get(_RENAMED.get(part, part))) is not None:
                for field in _kept_fields(part, old, array):
                    array[field] = old[field]
    statuses = arrays["statuses"]
    statuses["serial"] = statuses["turn"]
    statuses["is_allowed"] = (statuses["marks"] & (Mark.ALLOWED | Mark.PROXY) != 0) & ~statuses["judged"]
    arrays["reasons"]["features"] = -1
    data["old_reasons"] = {
        row: _reason(stored["evidence"][row], data["number_names"][int(statuses["site"][row])])
        for row in np.flatnonzero(statuses["peak"] >= SUSPICIOUS).tolist()
    }
    for site, name in enumerate(data["site_names"]):
        if name is not None:
            _seat_voters(site, stored, arrays)
            kinds, clusters = stored["kinds"][site], arrays["clusters"][site]
            centres = _features(np.where(kinds["counts"] > 0, kinds["centres"], np.nan).T).T[OF_WEEK:LOWS]
            clusters["centres"][OF_WEEK:] = np.nan_to_num(centres)
            clusters["counts"][OF_WEEK:] = ~np.isnan(centres) * kinds["sizes"]
    return data, arrays


def _kept_fields(part: str, old: Rows, new: Rows) -> set[str]:
    changed = {"activity": {"paths", "numbers"}, "reasons": {"features", "typical"}, "clusters": {"centres", "counts"}}
    return set(old.dtype.names or ()) & set(new.dtype.names or ()) - changed.get(part, set())


def _seat_voters(site: int, stored: Mapping[str, Rows], arrays: dict[str, Rows]) -> None:
    statuses, seats, population = arrays["statuses"], arrays["panels"][site], stored["populations"][site]
    rows = np.flatnonzero((stored["votes"]["weight"] > 0) & (statuses["site"] == site))
    rows = rows[:: math.ceil(len(rows) / panel.SEATS) or 1]
    votes, count = stored["votes"]["values"][rows], len(rows)
    statuses["ticket"][rows] = np.arange(1, count + 1)
    seats["seated"], seats["age"], seats["is_fractional"] = (
        count,
        population["age"],
        population["fractional"][-MAX_NUMBERS:],
    )
    seats["units"] = 1
    seats["values"][:count] = _features(votes)
    seats["is_browser"][:count] = (votes[:, _BARE] < 0.8) & ~(votes[:, _UNREFERRED] > 0.5)
    seats["is_robot"][:count] = (votes[:, _ROBOTS_FILE] > 0) | (votes[:, _ERRORS] > 0.5)
    seats["is_flagged"][:count] = statuses["peak"][rows] > 1
    panel.fit(seats, arrays["norms"][site])


def _features(old: Rows) -> Rows:
    """Today's for each row of format 1's, taking every window for its last ten minutes."""
    known = np.nan_to_num(old)
    requests = np.expm1(known[:, _RATE])
    window = {
        Feature.REQUESTS: known[:, _RATE],
        Feature.WRITES: np.log1p(requests * known[:, _POSTS]),
        Feature.FAILURES: np.log1p(requests * known[:, _ERRORS]),
        Feature.KILOBYTES: known[:, _BYTES],
        Feature.NO_ASSETS: known[:, _BARE] > 0.8,
        Feature.NO_REFERRER: known[:, _UNREFERRED] > 0.7,
        Feature.ROBOTS_FILE: known[:, _ROBOTS_FILE],
        Feature.STEADY: known[:, _REGULARITY] > 0.8,
        Feature.RETURNS: np.minimum(known[:, _VISITS] / math.log(6), 1),
        Feature.MOSTLY_FAILS: known[:, _ERRORS] > 0.7,
    }
    numbers = old[:, _FIRST_NUMBER:]
    values = np.column_stack([*[window[feature] for feature in Feature] * WINDOWS, numbers, -numbers])
    values[np.isnan(old[:, _RATE]), :HIGHS] = np.nan
    return values


def _reason(evidence: Rows, number_names: list[str]) -> str:
    phrases = []
    for feature, value, typical in zip(
        *(evidence[part].tolist() for part in ("features", "values", "typical")), strict=True
    ):
        if feature >= _FIRST_NUMBER:
            name = number_names[feature - _FIRST_NUMBER]
            phrases.append(f"{name} about {math.sinh(value):.3g} (typical: {math.sinh(typical):.3g})")
        elif feature in _PHRASES:
            text, spell = _PHRASES[feature]
            phrases.append(f"{text.format(spell(value))} (typical: {spell(typical)})")
    span = f"{evidence['requests']:,} requests in {duration(max(float(evidence['span']), 1))}"
    return ": ".join(filter(None, [span, ", ".join(phrases[:3])]))
