"""Three regressors of a series on time: its trend, its time of day and its time of week.

Each is a median over the history. The forecast is their mean, weighted by how well each has predicted. It is laid
out once an hour as a parabola, so that a sample touches nothing but the small `FORECAST` record.
"""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.common.units import HOUR
from sentinel.detector import robust
from sentinel.detector.clock import Moment, is_weekend
from sentinel.detector.forecast import history
from sentinel.detector.forecast.history import HIGH, LOW, MEAN

TREND, DAILY, WEEKLY = range(3)
COUNT = 3
_PATTERN = 0.75  # a series keeps hours if they leave at most this share of its trend's error
_SAG, _SAG_MISSES = 0.4, 12  # of its forecast, and times its usual miss
_BIAS_LEAK = 0.1  # of a bias is let go as it learns, or it would outlast its cause

FORECAST = np.dtype(
    [
        ("centre", "f8"),  # the mean over this hour
        ("slope", "f4"),  # per hour
        ("bend", "f4"),
        # The value may lie this far under or over the parabola, where the past leaves a doubt.
        ("below", "f4"),
        ("above", "f4"),
        ("swing", "f4"),  # how far the series usually jumps about this hour, as when a job starts
        ("hour", "i4"),
    ],
    align=True,
)
REGRESSORS = np.dtype(
    [
        ("level", "f8"),  # the trend at `level_hour`
        ("predicted", "f8", COUNT),  # for this hour
        # The highest and lowest that the series usually holds around this hour, and at any hour.
        ("ceiling", "f8"),
        ("floor", "f8"),
        ("high", "f8"),
        ("low", "f8"),
        ("last_week", "f8"),  # the highest that it held in this hour a week ago; NaN unless that was brief
        ("level_hour", "f8"),
        ("new_level", "f8"),  # the latest that was accepted
        ("slope", "f4"),
        ("bias", "f4", COUNT),
        ("error", "f4", COUNT),
        ("usual_miss", "f4"),  # of the forecast, for an hour's mean
        ("shift", "f4"),  # of a new level that was accepted, until the medians have caught up with it
        ("stray", "f4"),  # the furthest miss of the latest hours that all missed widely
        ("hours", "u4"),  # learned
        ("stray_hours", "u2"),
        ("idle_hours", "u1"),  # in a row in which the shift was not needed
        ("days", "u1"),  # that have been seen at this hour
        ("like_days", "u1"),
    ],
    align=True,
)


@kernel
def line(forecast: Record, passed: float, cadence: float) -> float:
    if cadence >= HOUR:
        return float(forecast.centre)
    x = passed - 0.5 + cadence / (2 * HOUR)
    return float(forecast.centre + x * forecast.slope + (x * x - 1 / 12) * forecast.bend)


@kernel
def beyond(forecast: Record, deviation: float) -> float:
    """The part of a deviation from the line that no doubt covers."""
    return float(deviation - min(max(deviation, forecast.below), forecast.above))


@kernel
def learn(model: Record, forecast: Record, mean: float, resolution: float, teaches: bool, p: Record) -> None:
    """Take the mean of the hour that has ended."""
    model.hours += 1
    if model.hours == 1:
        return
    deviation = mean - forecast.centre
    miss, limit = beyond(forecast, deviation), p.outlier * model.usual_miss + resolution
    if abs(miss) <= limit or miss * model.stray < 0:
        model.stray_hours = model.stray = 0
    if abs(miss) > limit:
        model.stray_hours = min(model.stray_hours + 1, 1000)
        model.stray = deviation if abs(deviation) > abs(model.stray) else model.stray
    if not teaches:
        return
    # A shift goes at once when the series is back, and a day after the medians have caught up.
    lull = min(abs(forecast.centre) / (abs(model.high) + 1e-30), 1.0)  # a load that has doubled adds less at night
    is_needed = model.shift != 0 and deviation / model.shift > 0.2 * lull
    model.idle_hours = 0 if is_needed else min(model.idle_hours + 1, 24)
    if model.idle_hours == 24 or (model.idle_hours and abs(mean - model.new_level) > abs(model.shift) / 2):
        model.shift = 0
    # The first day had no day before it to go by, so its misses are left behind.
    hours = model.hours - 1 if model.hours <= 24 else model.hours - 22
    least = min(abs(deviation), abs(deviation - model.shift))
    model.usual_miss = robust.track_median(model.usual_miss, least, hours, resolution)
    # What none of them foresaw such as a first weekend, is no bias.
    is_foreseen = (
        min(abs(mean - model.predicted[TREND]), abs(mean - model.predicted[DAILY]), abs(mean - model.predicted[WEEKLY]))
        <= limit
    )
    for regressor in range(COUNT):
        error = mean - model.predicted[regressor]
        size = min(abs(error), limit + model.high - model.low)
        model.error[regressor] += (size - model.error[regressor]) / min(hours, p.error_hours)
        if is_foreseen:
            model.bias[regressor] += (robust.clip(error, limit) - _BIAS_LEAK * model.bias[regressor]) / p.bias_hours


@kernel
def keeps_hours(model: Record) -> bool:
    return bool(model.error[WEEKLY] <= _PATTERN * model.error[TREND])


@kernel
def is_erratic(model: Record) -> bool:
    """Whether it moves about its range by no clock."""
    return bool(model.error[WEEKLY] > (model.high - model.low) / 5)


@kernel
def has_sagged(model: Record, forecast: Record, miss: float) -> bool:
    """Whether a load that keeps hours has lost much for two of them. At night that is little beside the day's noise."""
    return bool(
        model.stray_hours >= 2
        and keeps_hours(model)
        and -miss > max(_SAG * forecast.centre, _SAG_MISSES * model.usual_miss)
        and forecast.centre > 0
    )


@kernel
def accept_level(model: Record, mean: float) -> None:
    """From now on the series may be at the level to which it strayed, at the old one, or in between."""
    model.shift, model.new_level, model.stray, model.stray_hours = model.stray, mean, 0, 0


@kernel
def review(model: Record, past: Record, hour: int, scratch: Rows, p: Record) -> float:
    """Take the usual range and the trend afresh, from the history up to `hour`. Returns the latest daily step."""
    hours = min(model.hours + model.hours // 2, 24 * history.DAYS) if model.hours < 24 else 24 * history.DAYS
    span = min(max(model.hours // 3, 1), 24)
    # With a known slope taken out, a missing hour does not move a median.
    slope = model.slope if model.hours > 3 * 24 else 0.0
    found = scratch[history.HOURS :]
    for at in range(6):  # the range's two ends, the median of each of the last three spans, and that of all three
        part = HIGH if at == 0 else LOW if at == 1 else MEAN
        share = p.usual_quantile if at == 0 else 1 - p.usual_quantile if at == 1 else 0.5
        last, length = (hour, hours) if at < 2 else (hour, 3 * span) if at == 5 else (hour - span * (at - 2), span)
        found[at] = history.quantile(past, last, length, part, share, slope * (part == MEAN), model.level, scratch)
    if math.isnan(found[2]):
        return math.nan
    model.high, model.low, latest = found[0], found[1], found[2]
    middle = latest if math.isnan(found[3]) else found[3]
    oldest = middle if math.isnan(found[4]) else found[4]
    # Tukey's resistant line, with no slope unless both steps agree: a new level or a bad day makes only one.
    model.level = found[5]
    model.slope, model.level_hour = robust.agreed(latest - middle, middle - oldest) / span, hour - (3 * span - 1) / 2
    if abs(model.level - past.origin) > 8 * (model.high - model.low):
        history.move_origin(past, model.level)
    return float(latest - middle) if span == 24 else math.nan


@kernel
def lay_out(model: Record, forecast: Record, past: Record, now: Moment, scratch: Rows, p: Record) -> None:
    """Set the forecast for the hour that begins."""
    least = min(model.error[TREND], model.error[DAILY], model.error[WEEKLY]) + 1e-30
    by_trend = (least / (model.error[TREND] + 1e-30)) ** p.trust_power
    by_day = (least / (model.error[DAILY] + 1e-30)) ** p.trust_power
    by_week = (least / (model.error[WEEKLY] + 1e-30)) ** p.trust_power
    blended, weeks, daily_ones = scratch[2 * history.DAYS :], scratch[3 * history.DAYS :], scratch[4 * history.DAYS :]
    for at in range(5):  # the means of the hour before, this one and the next; then this one's high and low
        hour, part = (now.hour + at - 1, MEAN) if at < 3 else (now.hour, HIGH if at == 3 else LOW)
        trend = model.level + model.slope * min(max(hour - model.level_hour, -168), 168)
        daily, weekly, days, like_days = history.usual(past, now, hour, part, model.level, scratch)
        daily, weekly = (daily, weekly) if days else (trend, trend)
        weeks[at], daily_ones[at] = weekly, daily
        trend, daily, weekly = trend + model.bias[TREND], daily + model.bias[DAILY], weekly + model.bias[WEEKLY]
        blended[at] = trend + (by_day * (daily - trend) + by_week * (weekly - trend)) / (by_trend + by_day + by_week)
        if at == 1:
            model.predicted[TREND], model.predicted[DAILY], model.predicted[WEEKLY] = trend, daily, weekly
            model.days, model.like_days = days, like_days
    model.ceiling, model.floor = max(weeks[3], daily_ones[3]), min(weeks[4], daily_ones[4])
    model.last_week = history.job_at(past, now.hour - 7 * 24, int(p.longest_job_hours), model.high)
    forecast.centre, forecast.slope = blended[1], (blended[2] - blended[0]) / 2
    forecast.bend = (blended[0] + blended[2]) / 2 - blended[1]

    week = model.predicted[WEEKLY] - forecast.centre
    # One day is no pattern yet, so the series may also keep to its level or its trend.
    level = model.level - forecast.centre if model.days == 1 else 0.0
    trend = model.predicted[TREND] - forecast.centre if model.days == 1 else 0.0
    # Two regressors that have done about equally well are both believed.
    day = model.predicted[DAILY] - forecast.centre if by_day > by_week / 2 else 0.0
    forecast.below = min(week, day, level, trend, 0.0) + min(model.shift, 0.0)
    forecast.above = max(week, day, level, trend, 0.0) + max(model.shift, 0.0)
    span = max(daily_ones[3] - daily_ones[4], weeks[3] - weeks[4] if model.like_days != 1 else 0.0)
    smooth = min(1.5 * abs(weeks[2] - weeks[0]), 0.7 * (model.high - model.low))  # what a day's own curve explains
    swing = max(span - smooth, abs(weeks[0] + weeks[2] - 2 * weeks[1])) - (model.high - model.low) / 8
    forecast.swing = max(swing, 0.0) if model.days else 0.0
    if now.is_holiday and model.days:
        _allow_the_other_kind_of_day(model, forecast, past, now, scratch)


@kernel
def _allow_the_other_kind_of_day(model: Record, forecast: Record, past: Record, now: Moment, scratch: Rows) -> None:
    for at in range(5):  # as in `lay_out`; the hours beside stand for this one's start and end
        hour, part = (now.hour + at - 1, MEAN) if at < 3 else (now.hour, HIGH if at == 3 else LOW)
        _, other, _, days = history.usual_on(past, now, hour, not is_weekend(now, now.hour), part, model.level, scratch)
        model.like_days = min(model.like_days, days)
        if part == MEAN:
            deviation = other - (forecast.centre + (at - 1) * forecast.slope + (at - 1) ** 2 * forecast.bend)
            forecast.below, forecast.above = min(forecast.below, deviation), max(forecast.above, deviation)
        else:
            model.ceiling, model.floor = max(model.ceiling, other), min(model.floor, other)
