"""How far each series was from its usual in a span of time, read from the two histories that it keeps anyway.

Each sample or hour counts as so many standard deviations. The score is that of the best unbroken run of them: their
sum over the root of their number. So a small shift that lasts can outrank a spike, and noise stays under about four.
Of older samples only the furthest is kept. It counts once for each minute that the series was out of its band with it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.common.units import HOUR, MINUTE
from sentinel.detector import robust
from sentinel.detector.clock import Moment, is_weekend
from sentinel.detector.forecast import history

CHANGE = np.dtype(
    [
        ("score", "f8"),
        ("onset", "f8"),
        ("end", "f8"),
        ("observed", "f8"),  # at its furthest
        ("expected", "f8"),
        ("is_hourly", "?"),
    ],
    align=True,
)
SPAN = np.dtype([("since", "f8"), ("until", "f8"), ("shift", "f8"), ("calendar_hours", "i8")])  # shift: to local time
POINT = np.dtype([(name, "f8") for name in ("start", "end", "weight", "value", "expected", "deviations")])

_BAND = 4.0  # standard deviations
_SLACK = 1.0  # a run goes on while it averages more deviations than this
_DAYS = 7  # that say what is usual at an hour


@kernel
def score_all(
    slots: NDArray[np.intp],
    lags: NDArray[np.float64],
    all_series: Rows,
    models: Rows,
    charts: NDArray[np.float64],
    ends: NDArray[np.float64],
    pasts: Rows,
    spans: Rows,
    points: Rows,
    scratch: NDArray[np.float64],
    changes: Rows,
) -> None:
    """`lags`, `charts`, `ends` and the blank `changes` go by `slots`. `points` and `scratch` are `HOURS` long."""
    span = spans[0]
    for at in range(len(slots)):
        slot, since, until = slots[at], span.since - lags[at], span.until - lags[at]
        count = _samples(charts[at], ends[at], all_series[slot].cadence, since, until, points, scratch)
        _keep_best_run(points, count, False, changes[at])
        count = _hours(all_series[slot], models[slot], pasts[slot], span, lags[at], count == 0, points, scratch)
        _keep_best_run(points, count, True, changes[at])


@kernel
def _samples(
    chart: NDArray[np.float64],
    ends: NDArray[np.float64],
    cadence: float,
    since: float,
    until: float,
    points: Rows,
    scratch: NDArray[np.float64],
) -> int:
    """Both rings as one, in the order of time."""
    count = 0
    for at in range(len(chart)):
        if chart[at, 0] <= min(ends[at], until) and since <= ends[at] and chart[at, 3] >= 0:
            count = robust.insert(scratch, count, chart[at, 0] * len(chart) + at)
    for place in range(count):
        at, point = int(scratch[place] % len(chart)), points[place]
        start, value, expected, band = chart[at]
        point.start, point.end, point.value, point.expected = max(start, since), min(ends[at], until), value, expected
        point.weight = 1 + (point.end - point.start) // max(cadence, MINUTE)
        point.deviations = _deviations(value - expected, band / _BAND)
    return count


@kernel
def _hours(
    series: Record,
    model: Record,
    past: Record,
    span: Record,
    lag: float,
    is_only_source: bool,
    points: Rows,
    scratch: NDArray[np.float64],
) -> int:
    """Those that lie mostly within the span; or that touch it, if no sample does."""
    now = Moment(series.time, model.forecast.hour, 0.0, 0, span.calendar_hours, False)
    margin, count = 0.0 if is_only_source else 0.5, 0
    oldest = now.hour - history.HOURS + 1
    first = max(math.floor((span.since - lag + span.shift) / HOUR + margin), oldest)
    for hour in range(first, min(math.ceil((span.until - lag + span.shift) / HOUR - margin), now.hour)):
        if history.state(past, hour) == history.UNKNOWN:
            continue
        usual, spread = _usual(past, now, hour, oldest, first, scratch)
        if not math.isnan(usual):
            point, mean = points[count], history.read(past, hour, history.MEAN)
            high, low = history.read(past, hour, history.HIGH), history.read(past, hour, history.LOW)
            # A cell keeps few digits, and no mean is steadier than its samples allow.
            least = max(abs(usual - past.origin) / 200, series.band / _BAND * math.sqrt(min(series.cadence / HOUR, 1)))
            point.start, point.end, point.weight = hour * HOUR - span.shift, (hour + 1) * HOUR - span.shift, 1
            point.value, point.expected = high if mean > usual else low, usual
            point.deviations = _deviations(mean - usual, max(2 * model.regressors.usual_miss, 1.5 * spread, 2 * least))
            count += 1
    return count


@kernel
def _usual(
    past: Record, now: Moment, hour: int, oldest: int, first: int, scratch: NDArray[np.float64]
) -> tuple[float, float]:
    """The median and spread of this hour on days of its kind, or else on any. Days before the span come first."""
    count = 0
    for attempt in range(3):
        count = 0
        for day in range(1, history.DAYS + 1):
            then = hour - 24 * day if hour - 24 * day >= oldest else hour - 24 * day + 24 * (history.DAYS + 1)
            is_alike = is_weekend(now, then) == is_weekend(now, hour)
            is_wanted = (is_alike or attempt == 2) and (then < first or attempt > 0)
            if is_wanted and count < _DAYS and oldest <= then < now.hour and history.state(past, then) == history.SOUND:
                count = robust.insert(scratch, count, history.read(past, then, history.MEAN))
        if count > 2 or (count > 0 and attempt > 0):
            break
    if count == 0:
        return math.nan, math.nan
    quarter = (count + 1) // 4
    return (scratch[(count - 1) // 2] + scratch[count // 2]) / 2, (scratch[count - 1 - quarter] - scratch[quarter]) / 2


@kernel
def _deviations(miss: float, scale: float) -> float:
    """Far out they grow by the logarithm, and a series that never moves has no scale: neither may drown the rest."""
    return 0.0 if miss == 0 else _BAND * math.asinh(miss / max(scale, abs(miss) / 1000) / _BAND)


@kernel
def _keep_best_run(points: Rows, count: int, is_hourly: bool, change: Record) -> None:
    for sign in (1.0, -1.0):
        first, furthest, total, length = 0, 0, 0.0, 0.0
        for at in range(count):
            deviations = sign * points[at].deviations
            if total <= _SLACK * length or (total < _BAND * length / 2 and deviations > 2 * _BAND):
                first, furthest, total, length = at, at, 0.0, 0.0
            total, length = total + deviations * points[at].weight, length + points[at].weight
            furthest = at if deviations > sign * points[furthest].deviations else furthest
            if total / math.sqrt(length) > change.score:
                change.score, change.is_hourly = total / math.sqrt(length), is_hourly
                change.onset, change.end = points[first].start, points[at].end
                change.observed, change.expected = points[furthest].value, points[furthest].expected
