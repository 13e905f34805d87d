"""Local time, holidays and maintenance windows, as tables that kernels can read."""

import bisect
import datetime
import itertools
from collections.abc import Sequence
from functools import cache
from typing import get_args
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.common.records import Record
from sentinel.common.units import DAY, WEEK
from sentinel.engine.rules.holiday_dates import dates_of
from sentinel.engine.settings import Maintenance, Weekday

_END_OF_TABLE = 4_102_444_800  # the year 2100
_EPOCH_WEEKDAY = 3  # 1970 began on a Thursday

# `days` is 0 for a window that comes once, in epoch seconds. Otherwise its bits are weekdays, Monday first,
# and `start` counts from local midnight.
WINDOW = np.dtype([("start", "f8"), ("length", "f8"), ("days", "i8")])


@cache
def offset_table(zone: ZoneInfo) -> NDArray[np.float64]:
    """Two rows: the moments at which the zone's offset from UTC changes, and the offset from then on."""

    def offset(time: int) -> float:
        return (datetime.datetime.fromtimestamp(time, zone).utcoffset() or datetime.timedelta()).total_seconds()

    changes = [(-np.inf, offset(0))]
    for before, after in itertools.pairwise(range(0, _END_OF_TABLE, int(WEEK))):
        if offset(after) != changes[-1][1]:
            change = before + bisect.bisect(range(before, after), False, key=lambda t: offset(t) != changes[-1][1])
            changes.append((change, offset(after)))
    return np.ascontiguousarray(np.array(changes).T)


def offset_at(zone: ZoneInfo, time: float) -> float:
    changes, offsets = offset_table(zone)
    return float(offsets[np.searchsorted(changes, time, side="right") - 1])


@kernel
def local_time(offsets: NDArray[np.float64], time: float) -> float:
    low, high = 0, offsets.shape[1]
    while high - low > 1:
        middle = (low + high) // 2
        if offsets[0, middle] <= time:
            low = middle
        else:
            high = middle
    local: float = time + offsets[1, low]
    return local


@cache
def holiday_table(entries: tuple[str, ...]) -> NDArray[np.bool_]:
    """For each local day since 1970, whether it is one."""
    table = np.zeros(_END_OF_TABLE // int(DAY), np.bool_)
    days = np.array([day for entry in entries for day in dates_of(entry)], "datetime64[D]").astype(int)
    table[days[(days >= 0) & (days < len(table))]] = True
    return table


@kernel
def is_holiday(table: NDArray[np.bool_], local: float) -> bool:
    return bool(0 <= local < _END_OF_TABLE and table[int(local / DAY)])


def window_table(windows: Sequence[Maintenance], zone: ZoneInfo) -> NDArray[np.void]:
    def seconds(moment: datetime.datetime | datetime.time) -> float:
        if isinstance(moment, datetime.datetime):
            return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
        return 3600 * moment.hour + 60 * moment.minute + moment.second

    rows = []
    for window in windows:
        start, end = map(seconds, window.bounds)
        if isinstance(window.bounds[0], datetime.datetime):
            rows.append((start, end - start, 0))
        else:
            days = sum(1 << n for n, day in enumerate(get_args(Weekday)) if day in window.days or not window.days)
            rows.append((start, (end - start) % DAY or DAY, days))
    return np.array(rows, WINDOW)


@kernel
def in_maintenance(entity: Record, windows: NDArray[np.void], time: float, local: float) -> bool:
    if entity.paused_from <= time < entity.paused_until:
        return True
    for number in range(len(windows)):
        window: Record = windows[number]
        if not entity.windows >> np.uint64(number) & np.uint64(1):
            continue
        if window.days == 0:
            if 0 <= time - window.start < window.length:
                return True
        else:
            day, into_window = divmod(local - window.start, DAY)
            if into_window < window.length and window.days >> int((day + _EPOCH_WEEKDAY) % 7) & 1:
                return True
    return False
