"""A sample's time, in each form that the models need."""

import math
from typing import NamedTuple

from sentinel.common.kernel import kernel
from sentinel.common.units import HOUR, MINUTE

PERIOD = 5 * MINUTE  # any ten minutes hold a whole one
PERIODS_AN_HOUR = 12
_EPOCH_WEEKDAY = 3  # 1970 began on a Thursday


class Moment(NamedTuple):
    time: float
    hour: int  # the number of the local hour, which does not jump when the time zone is changed
    passed: float  # the share of that hour
    period: int
    calendar_hours: int  # from `hour` to the hour on the wall
    is_holiday: bool


@kernel
def moment(time: float, local: float, zone_change: float, is_holiday: bool) -> Moment:
    """`zone_change` is how far changes of the time zone have moved the clock on the wall."""
    hours = min(max((local - zone_change) / HOUR, -1e8), 1e8)
    hour = math.floor(hours)
    return Moment(time, hour, hours - hour, math.floor(hours * PERIODS_AN_HOUR), round(zone_change / HOUR), is_holiday)


@kernel
def is_weekend(now: Moment, hour: int) -> bool:
    return ((hour + now.calendar_hours) // 24 + _EPOCH_WEEKDAY) % 7 >= 5
