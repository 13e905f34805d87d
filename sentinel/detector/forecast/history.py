"""Two weeks of a series, an hour to a cell. All that is asked of it is a median or a quantile, so a bad past is
outvoted at once and gone in two weeks.

A cell holds the hour's mean, and the highest and lowest level that the series held for five minutes on end.
"""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.detector import robust
from sentinel.detector.clock import Moment, is_weekend

HIGH, LOW, MEAN = range(3)
DAYS = 14
HOURS = 24 * DAYS + 2  # and the hour before the oldest, beside the present one
# The state of a cell. One that was out of bounds is left out of the range, and a long outage out of the days too.
UNKNOWN, SOUND, OUTAGE, OUT_OF_BOUNDS = range(4)
_LIKE_DAYS = 5
_MANY_TURNS = HOURS << 20  # more hours than any clock may lie before 1970

HISTORY = np.dtype(
    [
        ("origin", "f8"),  # cells are relative to it, since they keep only three digits
        ("cells", "u2", (HOURS, 2)),  # the high and the low
        ("means", "u1", HOURS),  # as a place between those two
    ],
    align=True,
)


@kernel
def _cell(hour: int) -> int:
    """Without a sign, a remainder takes half the time."""
    return int(np.uint32(hour + _MANY_TURNS) % np.uint32(HOURS))


@kernel
def state(history: Record, hour: int) -> int:
    """It is kept in the last bit of the high and of the low, which the noise would fill otherwise."""
    return int((history.cells[_cell(hour), HIGH] & 1) + 2 * (history.cells[_cell(hour), LOW] & 1))


@kernel
def read(history: Record, hour: int, part: int) -> float:
    at = _cell(hour)
    if part != MEAN:
        return float(history.origin + robust.unpack(history.cells[at, part] & 0xFFFE))
    first, step = _places(history, at)
    return float(history.origin + (first + step * history.means[at]))


@kernel
def _places(history: Record, at: int) -> tuple[float, float]:
    """The first, and the step between them. They reach beyond the high and the low by what rounding took off those."""
    high, low = robust.unpack(history.cells[at, HIGH] & 0xFFFE), robust.unpack(history.cells[at, LOW] & 0xFFFE)
    rounding = (abs(high) + abs(low)) / 64
    return low - rounding, (high - low + 2 * rounding) / 255


@kernel
def rounding_at(history: Record, value: float) -> float:
    """The most by which a high or a low near this value is off."""
    return float(abs(value - history.origin) / 64)


@kernel
def write(history: Record, hour: int, mean: float, high: float, low: float, kind: int) -> None:
    at = _cell(hour)
    history.cells[at, HIGH] = robust.pack(high - history.origin)
    history.cells[at, LOW] = robust.pack(low - history.origin)
    mark(history, hour, kind)
    first, step = _places(history, at)
    history.means[at] = min(max((mean - history.origin - first) / step + 0.5, 0), 255) if step > 0 else 0


@kernel
def mark(history: Record, hour: int, kind: int) -> None:
    at = _cell(hour)
    history.cells[at, HIGH] = history.cells[at, HIGH] & 0xFFFE | kind & 1
    history.cells[at, LOW] = history.cells[at, LOW] & 0xFFFE | kind >> 1


@kernel
def keep(history: Record, hour: int) -> None:
    """In place of writing an hour, let the one of two weeks before stand for it."""
    at, before = _cell(hour), (hour - 24 * DAYS) % HOURS
    history.cells[at, HIGH], history.cells[at, LOW] = history.cells[before, HIGH], history.cells[before, LOW]
    history.means[at] = history.means[before]


@kernel
def move_origin(history: Record, origin: float) -> None:
    before = history.origin
    for hour in range(HOURS):
        history.origin = before
        mean, high, low = read(history, hour, MEAN), read(history, hour, HIGH), read(history, hour, LOW)
        history.origin = origin
        write(history, hour, mean, high, low, state(history, hour))


@kernel
def quantile(
    history: Record, last: int, hours: int, part: int, share: float, slope: float, prior: float, scratch: Rows
) -> float:
    """Of the sound cells among so many hours up to `last`, less a slope about their middle; NaN if there are none."""
    count = 0
    for hour in range(last - hours + 1, last + 1):
        scratch[count] = read(history, hour, part) - slope * (hour - last + (hours - 1) / 2)
        count += state(history, hour) == SOUND
    return robust.quantile(scratch, count, share, prior) if count else math.nan


@kernel
def usual(
    history: Record, now: Moment, hour: int, part: int, prior: float, scratch: Rows
) -> tuple[float, float, int, int]:
    """What is usual at this hour of the day, and of the week; and how many days, and days of its kind, say so.

    The week's value is the median of three: the last two weeks, and the recent days of the same kind, working or
    weekend. So what came at this time in both weeks is usual, even if it paged.
    """
    return usual_on(history, now, hour, is_weekend(now, hour), part, prior, scratch)


@kernel
def usual_on(
    history: Record, now: Moment, hour: int, weekend: bool, part: int, prior: float, scratch: Rows
) -> tuple[float, float, int, int]:
    """As if the hour were of a weekend, or of a working day."""
    days, like, like_days = 0, scratch[DAYS:], 0
    last_week = week_before = math.nan
    for day in range(1, DAYS + 1):
        then = hour - 24 * day
        kind = state(history, then)
        if kind == UNKNOWN:
            continue
        value = _around(history, then, part, kind)
        last_week, week_before = value if day == 7 else last_week, value if day == 14 else week_before
        if kind != OUTAGE and days < 7:
            days = robust.insert(scratch, days, value)
        if kind != OUTAGE and like_days < _LIKE_DAYS and is_weekend(now, then) == weekend:
            like_days = robust.insert(like, like_days, value)
    daily = robust.median(scratch, days, prior)
    # One day may have been an accident: it can excuse a rise, but does not set what is expected.
    weekly = robust.median(like, like_days if like_days > 1 or part == HIGH else 0, daily)
    if weekend == is_weekend(now, hour) and not math.isnan(last_week + week_before):
        weekly = min(max(weekly, min(last_week, week_before)), max(last_week, week_before))
    return daily, weekly, days, like_days


@kernel
def job_at(history: Record, hour: int, longest: int, usual: float) -> float:
    """The high of an hour, if the series was much nearer to `usual` so many hours before and after; else NaN."""
    high = read(history, hour, HIGH)
    beside = max(read(history, hour - longest, MEAN), read(history, hour + longest, MEAN))
    return high if state(history, hour) in (SOUND, OUT_OF_BOUNDS) and beside < (high + usual) / 2 else math.nan


@kernel
def _around(history: Record, hour: int, part: int, kind: int) -> float:
    """A high or a low takes in the hours beside it, since jobs and mornings do not start on the minute."""
    value = read(history, hour, part)
    if part != MEAN:
        for beside in (hour - 1, hour + 1):
            other = (
                read(history, beside, part)
                if state(history, beside) & 1 == kind & 1 and state(history, beside)
                else value
            )
            value = max(value, other) if part == HIGH else min(value, other)
    return value
