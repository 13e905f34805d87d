"""Times as senders write them, turned into epoch seconds."""

import math
from bisect import bisect_right
from datetime import datetime, tzinfo
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sentinel.common.samples import NO_TIME

# Of a JSON object. The first that is present is the time, and none of them is a series.
TIME_KEYS = ("time", "timestamp", "ts", "Time", "Timestamp", "@timestamp", "datetime", "last_seen")

# An epoch number below each limit counts seconds, milliseconds, microseconds; above the last, nanoseconds.
# Every unit is then read rightly from 1973 to the year 5138.
UNIT_LIMITS = (1e11, 1e14, 1e17)
UNITS_PER_SECOND = (1, 10**3, 10**6, 10**9)

# A device that was never told the time counts from 1970. This allows it five years without a restart.
CLOCKLESS_BEFORE = 5 * 365 * 86400.0

# No zone is nearer than a quarter of an hour to another, or further than 26 hours.
_LEAST_ZONE_ERROR = 10 * 60
_GREATEST_ZONE_ERROR = 27 * 3600


def epoch_seconds(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Epoch times in any usual unit, which their magnitude tells. NaN stays NaN."""
    units = np.searchsorted(UNIT_LIMITS, np.abs(numbers), side="right")
    return numbers / np.array(UNITS_PER_SECOND, np.float64)[units]


def in_seconds(number: float) -> float:
    """As `epoch_seconds`, for one number."""
    return float(number / UNITS_PER_SECOND[bisect_right(UNIT_LIMITS, abs(number))])


def live_times(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Epoch numbers from live senders as seconds, with NO_TIME for those who have no clock."""
    seconds = epoch_seconds(numbers)
    seconds[(seconds < CLOCKLESS_BEFORE) | (seconds == math.inf)] = NO_TIME
    return seconds


class Clock(NamedTuple):
    """Reads the times that live senders write."""

    zone: tzinfo
    arrived: float

    def read(self, written: object, zone_known: bool = True) -> float | None:
        """The epoch number of a number, digits or ISO 8601; NO_TIME for "on arrival"; None if it is no time."""
        try:
            return float(written) if isinstance(written, (float, int, str)) else None
        except OverflowError:
            return None
        except ValueError:
            return self._read_iso(str(written), zone_known)

    def _read_iso(self, text: str, zone_known: bool) -> float | None:
        try:
            moment = datetime.fromisoformat(text.strip().upper().replace(" UTC", "Z"))
        except ValueError:
            return None
        if moment.tzinfo:
            seconds = moment.timestamp()
        else:
            seconds = moment.replace(tzinfo=self.zone).timestamp()
            # Hours ahead is the local time of a device further east: its samples are live, not from the future.
            if not zone_known or _LEAST_ZONE_ERROR < seconds - self.arrived < _GREATEST_ZONE_ERROR:
                return NO_TIME
        return min(seconds, UNIT_LIMITS[0] - 1)  # the year 9999 must not pass for milliseconds
