"""What changed in a span of time: the series that were furthest from their usual, whether or not they alerted."""

from typing import Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from sentinel.common.quantities import told_apart
from sentinel.common.records import Rows
from sentinel.common.units import HOUR, MINUTE
from sentinel.detector.forecast import history
from sentinel.engine import change_scores, chart_history
from sentinel.engine.engine import Engine
from sentinel.engine.registry.registry import SERIES_ARRAYS
from sentinel.engine.rules import calendar

_LEAST_SCORE = 4.0  # noise reaches it in about one series of a thousand
_ARRAYS = ("series", "series_models", "histories", "hourly_histories")
_MISSED = 5  # samples, after which a series has stopped
_MOST_MISSED = 48  # that count: as many as a chart history holds


class Change(msgspec.Struct):
    entity: str
    series: str
    group: str
    direction: Literal["up", "down", "stopped"]
    score: float
    onset: float  # by Sentinel's clock
    end: float
    observed: float  # at its furthest; or its last, if it stopped
    expected: float
    unit: str
    is_hourly: bool  # the times are those of whole hours
    summary: str


def warm_up() -> None:
    """Load or compile the kernel, for which no lock need be held."""
    arrays = [np.zeros(0, SERIES_ARRAYS[name]) for name in _ARRAYS]
    _scores(arrays, np.zeros(0, np.intp), np.zeros(0), np.zeros(1, change_scores.SPAN))


def find(engine: Engine, entities: list[str], since: float, until: float, limit: int, least: float) -> list[Change]:
    """The largest first, down to the `least` score."""
    registry = engine.registry
    rows = (registry.entity_rows[name] for name in entities)
    slots = np.fromiter((slot for row in rows for slot in registry.members[row].values()), np.intp)
    lags = registry.entities["clock_lag"][registry.series["entity"][slots]]
    shift = calendar.offset_at(engine.zone, until) - engine.zone_change
    span = np.array([(since, until, shift, round(engine.zone_change / HOUR))], change_scores.SPAN)
    found = _scores([registry.series_table.arrays[name] for name in _ARRAYS], slots, lags, span)
    stops = _stop_scores(engine, slots, since - lags, until - lags)
    scores = np.maximum(found["score"], stops)
    best = [at for at in np.argsort(-scores, kind="stable")[:limit].tolist() if scores[at] >= max(least, _LEAST_SCORE)]
    return [_describe(engine, int(slots[at]), found[at], float(stops[at]), float(lags[at]), until) for at in best]


def _scores(arrays: list[Rows], slots: NDArray[np.intp], lags: NDArray[np.float64], span: Rows) -> Rows:
    (series, models, charts, pasts), found = arrays, np.zeros(len(slots), change_scores.CHANGE)
    points, scratch = np.zeros(history.HOURS, change_scores.POINT), np.zeros(history.HOURS)
    tables, ends = chart_history.read_stretches(charts[slots])
    change_scores.score_all(slots, lags, series, models, tables, ends, pasts, span, points, scratch, found)
    return found


def _stop_scores(
    engine: Engine, slots: NDArray[np.intp], since: NDArray[np.float64], until: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Each sample that has not come counts as one at the edge of its band."""
    time, heard, cadence, judged = (
        engine.registry.series[key][slots] for key in ("time", "heard", "cadence", "judged")
    )
    idle = engine.clock.listened - heard
    has_stopped = (judged > 0) & (idle > np.maximum(_MISSED * cadence, MINUTE)) & (time + cadence >= since)
    missed = np.clip(np.minimum(idle, until - time) / np.maximum(cadence, 1), 0, _MOST_MISSED)
    scores: NDArray[np.float64] = has_stopped * 4 * np.sqrt(missed)
    return scores


def _describe(engine: Engine, slot: int, found: np.void, stop: float, lag: float, until: float) -> Change:
    registry, series = engine.registry, engine.registry.series[slot]
    entity, unit = registry.entity_table.name(series["entity"]), registry.unit_of(slot)
    names = entity, registry.series_table.name(slot), registry.group_of(entity)
    score, onset, end, observed, expected, is_hourly = found.item()
    if stop > score:
        last, value = float(series["time"]) + lag, float(series["value"])
        return Change(*names, "stopped", round(stop, 1), last, until, value, value, unit, False, "stopped reporting")
    is_up, expected = observed > expected, expected if series["signed"] else max(expected, 0.0)
    summary = "{} to {} at its furthest, expected {}".format(
        "rose" if is_up else "fell", *told_apart((observed, expected), unit)
    )
    return Change(
        *names,
        "up" if is_up else "down",
        round(score, 1),
        onset + lag,
        end + lag,
        observed,
        expected,
        unit,
        bool(is_hourly),
        summary,
    )
