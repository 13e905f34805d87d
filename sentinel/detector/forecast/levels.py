"""How a series' level has moved beneath its daily and weekly pattern, which medians alone would follow days late.

Each function takes hourly means, oldest first, in whole days up to the present, with NaN for what is not known.
"""

import math

import numpy as np
from numpy.typing import NDArray

from sentinel.detector import robust

Floats = NDArray[np.float64]

_WEEK = 7 * 24
_FEWEST_DAYS = 4
_BLOCK, _FEWEST_BLOCKS = 3, 9  # hours; a shorter climb may end with the night's clean-up
_DAILY_STEPS = 2.5  # standard errors, under which their median is chance
_BLOCK_STEPS = 4.5  # the same for the best of many spans
_NEW_LEVEL = 6.0  # usual changes from one day to the next; smaller steps of real series mostly pass
_DEVIATIONS_A_MAD = 1.48


def median(values: Floats) -> float:
    """Of those that are known, or NaN."""
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else math.nan


def medians(table: Floats) -> Floats:
    """The same for each row."""
    ordered, counts = np.sort(table), np.count_nonzero(~np.isnan(table), axis=1)
    rows = np.arange(len(table))
    middle: Floats = (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2
    return middle


def path(means: Floats, is_weekend: NDArray[np.bool_], new_since: int | None) -> tuple[Floats, float]:
    """The level of each hour beside the present one, and the slope an hour with which it goes on.

    `new_since` is the place at which a new level began that the detector has accepted.
    """
    ago = np.arange(len(means), 0, -1.0)
    steady = steady_slope(means, is_weekend)
    recent, hours = _recent_slope(means + steady * ago)
    levels = -steady * ago - recent * np.minimum(ago, hours)
    if new_since is not None:
        since = min(new_since, len(means) - hours)  # a climb is accepted bit by bit
        levels[:since] -= _step(means - levels, since)
    return levels, steady + recent


def steady_slope(means: Floats, is_weekend: NDArray[np.bool_]) -> float:
    """From each day to the next of its kind. A new level or a bad day is one step of many, and so no trend."""
    steps = np.where(is_weekend[24:] == is_weekend[:-24], means[24:] - means[:-24], np.nan)
    daily = medians(steps.reshape(-1, 24))
    daily = daily[~np.isnan(daily)]
    if len(daily) < _FEWEST_DAYS:
        return 0.0
    step = median(daily)
    error = _DEVIATIONS_A_MAD * median(np.abs(daily - step)) * math.sqrt(math.pi / 2 / (len(daily) - 2))
    weekly = median(means[_WEEK:] - means[:-_WEEK]) / 7  # what is cleaned up every week does not grow
    # The weeks tell the slope far more closely, once the days have shown that there is one.
    step = step if math.isnan(weekly) else robust.agreed(weekly, step + math.copysign(error, step))
    return _believed(step, _DAILY_STEPS * error) / 24


def _recent_slope(means: Floats) -> tuple[float, int]:
    """An even climb of over a day, such as a leak, that is no weekly habit; and the hours that it has lasted."""
    blocks = medians(means.reshape(-1, _BLOCK))
    places = np.flatnonzero(~np.isnan(blocks))[::-1]
    steps = np.diff(blocks[places]) / np.diff(places)
    counts = np.arange(1, len(steps) + 1)
    mean = np.cumsum(steps) / counts
    # No climb counts as more even than to a thousandth, so that of a straight line the whole is the clearest.
    error = np.sqrt(np.maximum(np.cumsum(steps**2) / counts - mean**2, 1e-6 * mean**2) / counts)
    clarity = np.divide(np.abs(mean), error, np.zeros(len(steps)), where=(counts >= _FEWEST_BLOCKS) & (error > 0))
    if clarity.max(initial=0) < _BLOCK_STEPS:
        return 0.0, 0
    best = int(clarity.argmax())
    slope, hours = float(mean[best]) / _BLOCK, int(len(blocks) - places[best + 1]) * _BLOCK - _BLOCK // 2
    a_week_ago = median(np.diff(means[-_WEEK - hours : -_WEEK])) if hours <= _WEEK else math.nan
    return (slope if math.isnan(a_week_ago) else robust.agreed(slope, slope - a_week_ago)), hours


def _step(means: Floats, since: int) -> float:
    """From the same hours before it began to the latest ones. It is nothing if the series has come back."""
    latest = np.arange(max(since, len(means) - 24), len(means))
    for period in (_WEEK, 24):
        before = latest - period * ((latest - since) // period + 1)
        if not math.isnan(step := median(means[latest[before >= 0]] - means[before[before >= 0]])):
            return _believed(step, _NEW_LEVEL * median(np.abs(means[24:] - means[:-24])))
    return 0.0


def _believed(change: float, chance: float) -> float:
    return change * (1 - (chance / change) ** 6) if abs(change) > chance else 0.0
