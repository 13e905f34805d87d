"""Times as senders write them, turned into epoch seconds."""

import math
from datetime import datetime, tzinfo

import numpy as np
from numpy.typing import NDArray

from sentinel.samples import NO_TIME

# An epoch number below each limit counts seconds, milliseconds, microseconds; above the last, nanoseconds.
# Every unit is then read rightly from 1973 to the year 5138.
UNIT_LIMITS = (1e11, 1e14, 1e17)
UNITS_PER_SECOND = (1, 10**3, 10**6, 10**9)

# A device that was never told the time counts from 1970. This allows it five years without a restart.
CLOCKLESS_BEFORE = 5 * 365 * 86400.0

# No zone is nearer than a quarter of an hour to another, or further than 26 hours.
_LEAST_ZONE_ERROR = 10 * 60
_GREATEST_ZONE_ERROR = 27 * 3600


def epoch_seconds(number: float) -> float:
    """An epoch time in any usual unit, which its magnitude tells."""
    size = abs(number)
    if size < UNIT_LIMITS[0]:
        return float(number)
    return number / UNITS_PER_SECOND[1 if size < UNIT_LIMITS[1] else 2 if size < UNIT_LIMITS[2] else 3]


def epoch_seconds_array(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """`epoch_seconds` of each element. NaN stays NaN."""
    units = np.searchsorted(UNIT_LIMITS, np.abs(numbers), side="right")
    return numbers / np.array(UNITS_PER_SECOND, np.float64)[units]


def live_times(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Epoch numbers from live senders as seconds, with NO_TIME for those who have no clock."""
    seconds = epoch_seconds_array(numbers)
    seconds[(seconds < CLOCKLESS_BEFORE) | (seconds == math.inf)] = NO_TIME
    return seconds


def written_time(text: str, zone: tzinfo, arrived: float) -> float:
    """The epoch number that a live sender's text spells, in digits or ISO 8601. Raises ValueError otherwise."""
    try:
        return float(text)
    except ValueError:
        moment = datetime.fromisoformat(text.strip().upper().removesuffix(" UTC") + "Z" * text.endswith(" UTC"))
    if moment.tzinfo:
        seconds = moment.timestamp()
    else:
        seconds = moment.replace(tzinfo=zone).timestamp()
        if _LEAST_ZONE_ERROR < seconds - arrived < _GREATEST_ZONE_ERROR:
            return NO_TIME  # the local time of a device further east: its samples are live, not from the future
    return seconds if abs(seconds) < UNIT_LIMITS[0] else NO_TIME
