"""A site's clock, and its requests, visitors, errors and bytes in each minute."""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.common.units import DAY, MINUTE

SERIES = ("requests_per_minute", "visitors_per_minute", "errors_per_minute", "bytes_per_minute")
_SERIES = len(SERIES)
OPEN_MINUTES = 2  # so a line may be a minute late
_LONGEST_SLUMP = int(DAY / MINUTE)  # a longer gap between two lines is a missing log
MOST_CLOSED = 2 * (_LONGEST_SLUMP + OPEN_MINUTES)  # by one request: up to the leap before it, and up to itself
_STRAYS_BELIEVED = 50
SLACK = (OPEN_MINUTES - 1) * MINUTE  # a line that is no further ahead cannot close the present minute

RATES = np.dtype(
    [
        ("clock", "f8"),  # the latest time of a request that is believed
        ("idle", "f8"),  # seconds of listening since a request arrived
        ("strays", "i8"),  # requests in a row whose times were far from the clock
        ("minute", "i8"),  # the oldest that is open
        ("partial_minute", "i8"),  # the one in which counting began
        ("counts", "f8", (OPEN_MINUTES, _SERIES)),
        ("lead", "f8"),  # by which the site's clock is known to run ahead of arrivals
        ("leap", "f8"),  # the time of a request that is ahead of the clock, until the next one; else 0
        ("held", "f8", _SERIES),  # that request's counts
    ],
    align=True,
)


@kernel
def start(rates: Record, time: float) -> None:
    rates.clock, rates.strays, rates.idle, rates.leap = time, 0, 0, 0
    rates.minute = rates.partial_minute = int(time // MINUTE)
    for minute in range(OPEN_MINUTES):
        for series in range(_SERIES):
            rates.counts[minute, series] = 0


@kernel
def believed_time(rates: Record, time: float, arrived: float) -> float:
    """A wild time is taken for the present, unless many in a row agree that the clock was wrong."""
    is_future = time > max(rates.clock, arrived + rates.lead) + SLACK
    clock_is_ahead = rates.clock > arrived + SLACK
    if is_future or time < rates.clock - (SLACK if clock_is_ahead else DAY):
        rates.strays += 1
        if rates.strays < _STRAYS_BELIEVED:
            return float(rates.clock + rates.idle)
        start(rates, time)
        rates.lead = max(time - arrived, 0.0)
    rates.strays = 0
    return time


@kernel
def would_close(now: float, time: float) -> bool:
    """Whether the minute of `time` is over for good at `now`."""
    return now // MINUTE - time // MINUTE >= OPEN_MINUTES


@kernel
def close(rates: Record, now: float, closed: Rows, filled: int) -> int:
    """Write the minutes that are over into `closed` from row `filled`, each with its end. Returns the next row."""
    oldest = int(now // MINUTE) - OPEN_MINUTES + 1
    is_gap = oldest - rates.minute > _LONGEST_SLUMP
    for minute in range(rates.minute, rates.minute + 1 if is_gap else oldest):
        if rates.leap < (minute + 1) * MINUTE:
            release(rates, minute)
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
    """False if the request's minute is closed already. One that leaps is only held."""
    minute = math.floor(time / MINUTE)
    if minute < rates.minute:
        return False
    slot = minute % OPEN_MINUTES
    is_new, status.minutes[slot] = status.minutes[slot] != minute, minute
    amounts = (1.0, 1.0 if is_new else 0.0, 1.0 if request.status >= 400 else 0.0, np.float64(request.bytes))
    for series in range(_SERIES):
        if rates.leap:
            rates.held[series] = amounts[series]
        else:
            rates.counts[slot, series] += amounts[series]
    return True


@kernel
def release(rates: Record, minute: int) -> None:
    """Count the request that leapt, if there is one, in this minute or else the oldest that is open."""
    if rates.leap:
        for series in range(_SERIES):
            rates.counts[max(minute, rates.minute) % OPEN_MINUTES, series] += rates.held[series]
        rates.leap = 0
