"""Holds a series against the same series on its peers. It needs no past, so it sees what was wrong from the start."""

import re
from functools import lru_cache

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.common.series_names import metric_of
from sentinel.detector import counter, harm, robust

# A level's `kind`. The last is a number of errors that stands still: a gauge, or a counter at rest.
GAUGE, RATE, STILL = range(3)
LEVEL = np.dtype(
    [
        ("value", "f8"),  # the average of the last few; NaN without a fresh one
        ("usual", "f8"),  # over days
        ("noise", "f4"),
        ("side", "i1"),
        ("harm", "u1"),
        ("is_habit", "?"),  # its own past expects this value at this hour
        ("kind", "u1"),
    ]
)
OUTLIER = np.dtype([("at", "i8"), ("peers", "i8"), ("low", "f8"), ("median", "f8"), ("high", "f8"), ("excess", "f8")])
FEWEST = 4  # series, of which one can be told from the others; with one fewer, an outlier only stays one
LOOSELY = 0.5  # the least excess that is listed, so that an open alert does not flap
_GROSS_RATIO = 5.0  # no size of machine makes it so much slower
_ALIKE = 0.6  # peers whose range is a larger share of its top do different work
_FILLS = re.compile("mem|disk|cache|heap|rss|swap|inode|file|uptime|used|size|entries|(?<![a-z])age", re.IGNORECASE)
_EMPTIES = re.compile("free|avail|idle|left|remain", re.IGNORECASE)


@lru_cache(maxsize=4096)
def side_of(name: str) -> int:
    """1 if only more of it is a fault, -1 if only less is. A healthy newcomer's disks and caches are empty."""
    if harm.harm_of(name):
        return 1
    name = metric_of(name)
    return -1 if _EMPTIES.search(name) else 1 if _FILLS.search(name) else 0


@kernel
def take_level(level: Record, series: Record, model: Record) -> None:
    normal, is_begun = model.residuals, model.first_values == 3
    level.value, level.usual = (normal.recent_value, model.level) if is_begun else (series.value, series.value)
    level.noise, level.harm = normal.noise + 0.9 * normal.quantum, series.harm
    level.side = series.direction if series.direction else series.peer_side
    level.is_habit = model.regressors.days > 0 and abs(series.value - series.expected) <= series.band
    level.kind = RATE if counter.is_counter(series) else GAUGE
    if counter.may_be_counter(series):  # then its value is all that it ever counted, and at rest its rate is 0
        level.value, level.usual, level.side = np.nan if series.rises else 0.0, 0.0, 1
        if series.harm == harm.FAILURE and series.hint != counter.TOTALS:
            level.value = level.usual = np.nan if series.rose else series.value
            level.kind = STILL if series.value == np.floor(series.value) else GAUGE


@kernel
def _heed_twins(levels: Rows) -> None:
    """A number that stands still is of the kind that its twins have shown."""
    rates = gauges = 0
    for level in levels:
        rates, gauges = rates + (level.kind == RATE), gauges + (level.kind == GAUGE)
    are_gauges = 2 * gauges > len(levels)  # one may be a counter that was reset
    if not (are_gauges or rates):
        return
    for level in levels:
        if level.kind == STILL and are_gauges:
            level.kind = GAUGE
        elif level.kind == STILL:
            level.value, level.usual = 0 * level.value, 0.0


@kernel
def compare(levels: Rows, ends: Rows, scratch: Rows, found: Rows, p: Record) -> int:
    """Each run of `levels` up to an end is one series across a group. Lists the outliers, and counts them."""
    count, start = 0, 0
    for end in ends:
        if levels[start].harm == harm.FAILURE:
            _heed_twins(levels[start:end])
        size, lowest, highest = 0, np.inf, -np.inf
        for level in levels[start:end]:
            if np.isfinite(level.value):
                scratch[size], scratch[end - start + size] = level.value, level.usual
                size, lowest, highest = size + 1, min(lowest, level.value), max(highest, level.value)
        if size >= FEWEST - 1 and highest - lowest > LOOSELY * _least_gap(lowest, highest, p.peer_ratio):
            usual = robust.quantile(scratch[end - start :], size, 0.5, 0.0)
            run, values, before = levels[start:end], scratch[:size], count
            # More than a few that are alike are another kind of machine, unless they fail far more.
            few = size * p.mode_share * (2 if run[0].harm else 1)
            count += _find_outliers(run, values, usual, max(int(few), 1), p.peer_ratio, found[count:], p)
            if count == before and run[0].harm >= harm.LATENCY and size >= 2 * (FEWEST - 1):
                count += _find_outliers(run, values, usual, size // 3, _GROSS_RATIO, found[count:], p)
            for outlier in found[before:count]:
                outlier.at += start
        start = end
    return count


@kernel
def _least_gap(one: float, other: float, ratio: float) -> float:
    return float((ratio - 1) * min(abs(one), abs(other)) + 1e-30)


@kernel
def _find_outliers(levels: Rows, values: Rows, usual: float, few: int, ratio: float, found: Rows, p: Record) -> int:
    """Among the `few` furthest on either side."""
    size, count = len(values), 0
    median, inner, outer = robust.quantile(values, size, 0.5, 0.0), (few - 1) / (size - 1), few / (size - 1)
    for side in (1, -1):
        low = robust.quantile(values, size, inner if side > 0 else outer, 0.0)
        high = robust.quantile(values, size, 1 - (outer if side > 0 else inner), 0.0)
        if not levels[0].harm and high - low > _ALIKE * max(abs(high), abs(low)):
            continue
        # The fewer the peers, the less their range says of the next one.
        edge, margin = high if side > 0 else low, (high - low) * p.page_widths * (1 + (6 / size) ** 2)
        for at, level in enumerate(levels):
            excess = side * (level.value - edge) / max(margin, level.noise, _least_gap(level.value, edge, ratio))
            if excess > LOOSELY and level.side * side >= 0:
                if level.is_habit:  # such as a nightly backup; it counts only if it is unlike its peers all day
                    excess = min(excess, side * (level.usual - usual) / _least_gap(level.usual, usual, ratio))
                outlier = found[count]
                outlier.at, outlier.peers, outlier.low, outlier.median, outlier.high = at, size - 1, low, median, high
                outlier.excess, count = excess if size >= FEWEST else min(excess, 1.0), count + 1
    return count
