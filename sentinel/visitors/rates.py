"""A site's clock, and its requests, visitors, errors and bytes in each minute."""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.common.units import DAY, HOUR, MINUTE

SERIES = ("requests_per_minute", "visitors_per_minute", "errors_per_minute", "bytes_per_minute")
_SERIES = len(SERIES)
OPEN_MINUTES = 2  # so a line may be a minute late
_LONGEST_SLUMP = int(DAY / MINUTE)  # a longer gap between two lines is a missing log
MOST_CLOSED = _LONGEST_SLUMP + OPEN_MINUTES  # by one call
_STRAYS_BELIEVED = 50

RATES = np.dtype(
    [
        ("clock", "f8"),  # the latest time of a request
        ("idle", "f8"),  # seconds of listening since a request arrived
        ("strays", "i8"),  # requests in a row whose times were far from the clock
        ("minute", "i8"),  # the oldest that is open
        ("partial_minute", "i8"),  # the one in which counting began
        ("counts", "f8", (OPEN_MINUTES, _SERIES)),
    ],
    align=True,
)


@kernel
def start(rates: Record, time: float) -> None:
    rates.clock, rates.strays = time, 0
    rates.minute = rates.partial_minute = int(time // MINUTE)
    for minute in range(OPEN_MINUTES):
        for series in range(_SERIES):
            rates.counts[minute, series] = 0


@kernel
def believed_time(rates: Record, time: float, arrived: float) -> float:
    """A wild time is taken for the present, unless many in a row agree that the clock was wrong."""
    rates.idle = 0
    clock_is_ahead = rates.clock > arrived + HOUR
    if time > max(rates.clock, arrived) + HOUR or time < rates.clock - (HOUR if clock_is_ahead else DAY):
        rates.strays += 1
        if rates.strays < _STRAYS_BELIEVED:
            return float(rates.clock)
        start(rates, time)
    rates.strays = 0
    return time


@kernel
def close(rates: Record, now: float, closed: Rows, filled: int) -> int:
    """Write the minutes that are over into `closed` from row `filled`, each with its end. Returns the next row."""
    oldest = int(now // MINUTE) - OPEN_MINUTES + 1
    is_gap = oldest - rates.minute > _LONGEST_SLUMP
    for minute in range(rates.minute, rates.minute + 1 if is_gap else oldest):
        if minute != rates.partial_minute:
            closed[filled, 0] = (minute + 1) * MINUTE
            for series in range(_SERIES):
                closed[filled, 1 + series] = rates.counts[minute % OPEN_MINUTES, series]
            filled += 1
        for series in range(_SERIES):
            rates.counts[minute % OPEN_MINUTES, series] = 0
    rates.minute = max(rates.minute, oldest)
    if is_gap:
        start(rates, now)
    return filled


@kernel
def count(rates: Record, status: Record, request: Record, time: float) -> bool:
    """False if the request's minute is closed already."""
    minute = math.floor(time / MINUTE)
    if minute < rates.minute:
        return False
    slot = minute % OPEN_MINUTES
    rates.counts[slot, 0] += 1
    rates.counts[slot, 1] += status.minutes[slot] != minute
    rates.counts[slot, 2] += request.status >= 400
    rates.counts[slot, 3] += request.bytes
    status.minutes[slot] = minute
    return True
