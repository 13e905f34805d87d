"""The times of requests, as servers write them and as tools and spreadsheets export them."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sentinel.common.units import DAY
from sentinel.ingest.access_logs.spans import Coded
from sentinel.ingest.formats.times import Clock, epoch_seconds

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_LOG_TIME = re.compile(r"(\d\d/\w{3}/\d{4}:\d\d):([0-5]\d):([0-6]\d(?:\.\d+)?)(?: ?([+-]\d\d:?\d\d))?", re.ASCII)
_SECONDS = re.compile(r"(?<=\d:\d\d):([0-6]\d(?:\.\d+)?)(?![\d,])", re.ASCII)
_LATEST_TIME = 1e11
_SPREADSHEET_1970, _MOST_DAYS = 25_569, 100_000  # a spreadsheet counts days from the end of 1899


class DayOrder:
    """Whether a log writes the day or the month first, as far as its dates have shown it."""

    def __init__(self) -> None:
        self.known: str | None = None
        self.was_missed = False  # some date could not be read without it


def dated(day: str | None, time: str | None) -> str | None:
    """A time of day with the date that stands apart from it."""
    return f"{day} {time}" if day and time and ":" in time[:3] else time


def in_utc(time: str | None) -> str | None:
    return time.replace("\t", " ") + " UTC" if time and ":" in time and not time.endswith(("Z", "UTC")) else time


def read_times(times: Coded, clock: Clock, order: DayOrder, is_csv: bool) -> NDArray[np.float64]:
    """Epoch seconds; NaN for what is no time. With none written, it is the time of arrival."""
    try:
        numbers = np.fromiter(map(float, times.values), np.float64, len(times.values))
    except (ValueError, TypeError, OverflowError):
        before, numbers = order.known, np.array([_read_time(written, clock, order) for written in times.values])
        if order.known != before:
            return read_times(times, clock, order, is_csv)
    if is_csv and (is_days := (numbers > _SPREADSHEET_1970) & (numbers < _MOST_DAYS)).any():
        wall_clocks = ((numbers[is_days] - _SPREADSHEET_1970) * DAY).round(2)
        numbers[is_days] = [_from_wall_clock(seconds, clock.zone) for seconds in wall_clocks.tolist()]
    seconds = epoch_seconds(numbers)
    return np.where((seconds >= 0) & (seconds < _LATEST_TIME), seconds, np.nan)[times.indexes]


def _read_time(written: object, clock: Clock, order: DayOrder) -> float:
    if written is None:
        return clock.arrived
    if isinstance(written, str) and written[4:5] != "-":
        if match := _LOG_TIME.fullmatch(written):
            return _start_of_hour(match[1], match[4] or "", clock.zone) + 60 * int(match[2]) + float(match[3])
        if match := _SECONDS.search(written):  # the minute repeats, and is slow to read
            minute = written[: match.start()] + written[match.end() :]
            return _read_spelled(minute, clock.zone, order) + float(match[1])
    number = clock.read(written)
    if number is None and isinstance(written, str):
        return _read_spelled(written, clock.zone, order)
    if number is None or str(written).strip(" +-").lower() == "nan":
        return math.nan
    return clock.arrived if math.isnan(number) else number


def _read_spelled(written: str, zone: tzinfo, order: DayOrder) -> float:
    readings = _readings(written[:100], zone)
    if len(readings) == 1:
        [(shown, seconds)] = readings.items()
        order.known = order.known or shown
        return seconds
    order.was_missed |= order.known not in readings
    return readings.get(order.known, math.nan)


@lru_cache(maxsize=4096)
def _readings(written: str, zone: tzinfo) -> dict[str | None, float]:
    """Of any form that tables may have, by each order of day and month that it may be in."""
    from sentinel.ingest.tables.datetimes import possible_orders, read_moment  # slow to import, and seldom needed
    from sentinel.ingest.tables.options import DateOrder

    readings: dict[str | None, float] = {}
    for order in possible_orders(written) or [None]:
        seconds, is_zoneless = read_moment(written, order or DateOrder.DMY, zone)
        if is_zoneless and 0 <= seconds < _LATEST_TIME:
            seconds = _from_wall_clock(seconds, zone)
        readings[order] = seconds
    return readings


def _from_wall_clock(seconds: float, zone: tzinfo) -> float:
    return datetime.fromtimestamp(seconds, UTC).replace(tzinfo=zone).timestamp()


@lru_cache(maxsize=256)
def _start_of_hour(hour: str, offset: str, zone: tzinfo) -> float:
    with suppress(ValueError, OverflowError):
        month = _MONTHS.index(hour[3:6]) + 1
        moment = datetime.fromisoformat(f"{hour[7:11]}-{month:02}-{hour[:2]}T{hour[12:]}:00{offset}")
        seconds = moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
        if 0 <= seconds < _LATEST_TIME:
            return seconds
    return math.nan
