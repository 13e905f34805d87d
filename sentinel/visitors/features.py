"""The numbers by which visitors are compared: each window's costs and habits, and then an application's own."""

import math
from enum import IntEnum

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.common.requests import MAX_NUMBERS
from sentinel.visitors.activity import WINDOWS, Window


class Feature(IntEnum):
    # Costs: the logarithm of one more than a count
    REQUESTS = 0
    WRITES = 1
    FAILURES = 2
    KILOBYTES = 3
    # Habits of robots: from 0 to 1
    NO_ASSETS = 4
    NO_REFERRER = 5
    ROBOTS_FILE = 6
    STEADY = 7
    RETURNS = 8
    MOSTLY_FAILS = 9


COSTS, PER_WINDOW = Feature.NO_ASSETS.value, len(Feature)
OF_WEEK = Window.WEEK.value * PER_WINDOW
# An application's numbers may be unusual both ways, so each is there twice: its asinh, and the negative of that.
HIGHS = WINDOWS * PER_WINDOW
LOWS = HIGHS + MAX_NUMBERS
FEATURES = LOWS + MAX_NUMBERS

FEWEST_REQUESTS = 5  # before behaviour says anything
_FEWEST_PAUSES = 8
_MANY_VISITS, _MANY_ARRIVALS = 6, 20


@kernel
def measure(norm: Record, activity: Record, tallies: Rows, has_paths: bool, units: Rows, values: Rows) -> bool:
    """Fill in the features, with NaN for those that cannot be told. False if none can."""
    is_enough = activity.requests >= FEWEST_REQUESTS
    if not is_enough and not activity.has_numbers:
        return False
    for feature in range(FEATURES):
        values[feature] = math.nan
    for window in range(WINDOWS if is_enough else 0):
        _measure_window(norm, tallies[window], has_paths, values[window * PER_WINDOW :])
    for slot in range(MAX_NUMBERS):
        if activity.has_numbers >> slot & 1:
            values[HIGHS + slot] = math.asinh(float(activity.numbers[slot]) / (units[slot] or 1.0))
            values[LOWS + slot] = -values[HIGHS + slot]
    return True


@kernel
def runs_pages(norm: Record, tally: Record) -> bool:
    """As a crawler does in a browser of its own: it keeps arriving anew, and loads far less than the site's people.

    A crowd behind one address has their proportions.
    """
    arrives_often = tally.unreferred >= max((2 * norm.unreferred + 0.1) * tally.own, _MANY_ARRIVALS)
    return bool(arrives_often and tally.page_assets > 0 and tally.assets < norm.page_assets / 2 * tally.own)


@kernel
def _measure_window(norm: Record, tally: Record, has_paths: bool, values: Rows) -> None:
    values[Feature.REQUESTS.value] = math.log(1.0 + tally.own)
    values[Feature.WRITES.value] = math.log(1.0 + tally.own_writes)
    values[Feature.FAILURES.value] = math.log(1.0 + tally.own_failures)
    values[Feature.KILOBYTES.value] = math.log(1.0 + tally.bytes / 1000)
    # Images alone are also what an app, a mail or another site's page takes.
    weight = has_paths * (1.0 if tally.requests > tally.assets else 0.5)
    values[Feature.NO_ASSETS.value] = weight * _ramp(tally.page_assets / max(tally.own, 1), 0.5, 0.0)
    values[Feature.NO_REFERRER.value] = _ramp(tally.unreferred / max(tally.requests, 1), 0.5, 0.9)
    if runs_pages(norm, tally):
        values[Feature.NO_ASSETS.value] = values[Feature.NO_REFERRER.value] = 1.0
    values[Feature.ROBOTS_FILE.value] = tally.robots_files > 0
    values[Feature.STEADY.value] = _ramp(tally.steady / max(tally.requests - tally.assets, _FEWEST_PAUSES), 0.4, 0.8)
    values[Feature.RETURNS.value] = _ramp(math.log(max(tally.visits, 1)), 0.0, math.log(_MANY_VISITS))
    values[Feature.MOSTLY_FAILS.value] = _ramp(tally.own_failures / max(tally.own, 1), 0.5, 0.9)


@kernel
def _ramp(value: float, at_zero: float, at_one: float) -> float:
    return min(max((value - at_zero) / (at_one - at_zero), 0.0), 1.0)
