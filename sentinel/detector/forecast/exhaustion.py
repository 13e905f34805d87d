"""The trend regressor for capacity: how long until a series reaches its limit."""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.common.units import DAY, HOUR, MINUTE, WEEK

# The trend is taken over block means at several scales, since a disk may fill in an hour or in a month.
_BLOCK_SECONDS = (5 * MINUTE, HOUR, 8 * HOUR, DAY)
_SCALES = len(_BLOCK_SECONDS)
_SLOPES = 3  # all must agree, so that one step up is no trend
_REACH = 8 * _SLOPES  # a trend is trusted for this many of its blocks ahead
_CLEAR_RISE = 1.5  # about three standard errors of a block's mean
_NOISE_MEMORY = 100  # samples
_CLEAN_UP = 0.05  # a fall by this share of the capacity
_FULL = 0.01  # of the capacity is left
_FIRST_DAY_HORIZON = 2 * HOUR  # until a night has passed, a nightly clean-up may yet come
_URGENT = 4 * HOUR
_CALM_BLOCKS = 6

CLEAR, NEAR, URGENT = range(3)

# `used` below is the distance past the limit: negative, and growing toward 0.
FORECAST = np.dtype(
    [
        ("block_start", "f8", _SCALES),
        ("time_sum", "f8", _SCALES),
        ("used_sum", "f8", _SCALES),
        ("last_time", "f8", _SCALES),
        ("last_used", "f8", _SCALES),
        ("count", "i4", _SCALES),
        ("slopes", "f4", (_SCALES, _SLOPES)),
        ("since", "f8"),
        ("used", "f8"),  # the latest
        ("step", "f4"),
        ("noise", "f4"),  # the mean change between successive steps
        ("samples", "f4"),
        ("cleaned_at", "f8"),
        ("fell_at", "f8"),  # the latest fall, whoever caused it
        ("fell_from", "f4"),
        ("cleaned_from", "f4"),  # the highest that it has come down from by itself, lately
        ("highest", "f4"),  # since then
        ("capacity", "f4"),
        ("seconds_left", "f4"),
        ("started", "u1"),
        ("urgency", "u1"),
        ("calm_blocks", "u1"),
    ],
    align=True,
)


@kernel
def learn(forecast: Record, time: float, reading: float, usual_high: float, limit: float, horizon: float) -> bool:
    """Take one reading. True if an alert has news. A limit of 0 is reached from above, any other from below."""
    used = -reading if limit == 0 else reading - limit
    if not forecast.started or time < forecast.block_start[0]:
        _start(forecast, time, used)
    if forecast.urgency == CLEAR:  # not the highest reading, which may be garbage
        forecast.capacity = abs(limit) if limit else max(usual_high, reading)
    step, forecast.used = used - forecast.used, used
    forecast.samples = min(forecast.samples + 1, _NOISE_MEMORY)
    forecast.noise += (abs(step - forecast.step) - forecast.noise) / forecast.samples
    forecast.step = step
    block_ended = False
    for scale in range(_SCALES):
        if time - forecast.block_start[scale] >= _BLOCK_SECONDS[scale]:
            _end_block(forecast, scale, time)
            block_ended = True
        forecast.time_sum[scale] += time
        forecast.used_sum[scale] += used
        forecast.count[scale] += 1
    if not block_ended:
        return False
    _note_clean_up(forecast, time)
    trusted = _extrapolate(forecast, used)
    before = forecast.urgency
    _revise_urgency(forecast, time, used, trusted, horizon)
    return bool(before != CLEAR or forecast.urgency != CLEAR)


def is_pressing(forecasts: Rows, time: float) -> bool:
    """Whether one that has been urgent still is: it is full, or still filling and not just cleaned up."""
    # The hourly trend shows a fall only when the hour after it has ended.
    is_filling = (time - forecasts["fell_at"] > 2 * HOUR) | (forecasts["slopes"][:, 0].min(axis=1) > 0)
    is_full = forecasts["used"] > -_FULL * forecasts["capacity"]
    is_soon = is_filling & (forecasts["seconds_left"] < 2 * _URGENT)
    return bool(((forecasts["urgency"] == URGENT) & (is_full | is_soon)).any())


@kernel
def _start(forecast: Record, time: float, used: float) -> None:
    for scale in range(_SCALES):
        forecast.block_start[scale] = time
        forecast.last_time[scale] = math.nan
        forecast.time_sum[scale] = forecast.used_sum[scale] = forecast.count[scale] = 0
    forecast.started, forecast.since, forecast.highest, forecast.used = True, time, used, used
    forecast.cleaned_at, forecast.seconds_left = -math.inf, math.inf


@kernel
def _end_block(forecast: Record, scale: int, now: float) -> None:
    time, used = forecast.time_sum[scale] / forecast.count[scale], forecast.used_sum[scale] / forecast.count[scale]
    if time > forecast.last_time[scale]:
        for age in range(_SLOPES - 1, 0, -1):
            forecast.slopes[scale, age] = forecast.slopes[scale, age - 1]
        rise = used - forecast.last_used[scale]
        clear = rise > _CLEAR_RISE * forecast.noise / math.sqrt(forecast.count[scale])
        forecast.slopes[scale, 0] = rise / (time - forecast.last_time[scale]) if clear else 0
    forecast.last_time[scale], forecast.last_used[scale], forecast.block_start[scale] = time, used, now
    forecast.time_sum[scale] = forecast.used_sum[scale] = forecast.count[scale] = 0


@kernel
def _note_clean_up(forecast: Record, time: float) -> None:
    used = forecast.last_used[0]
    if used < forecast.highest - _CLEAN_UP * forecast.capacity:
        stale = time - forecast.cleaned_at > WEEK + DAY
        again = 0 < time - forecast.fell_at < DAY + HOUR and forecast.highest < -_FULL * forecast.capacity
        again &= abs(forecast.highest - forecast.fell_from) < _CLEAN_UP * forecast.capacity
        if time - forecast.fell_at > HOUR / 2:
            forecast.fell_at, forecast.fell_from = time, forecast.highest
        # A fall during an alert may be a person's rescue, unless it comes again within a day.
        by_itself = forecast.urgency == CLEAR or again
        if by_itself and (stale or forecast.highest >= forecast.cleaned_from):
            forecast.cleaned_from, forecast.cleaned_at = forecast.highest, time
        elif by_itself and forecast.highest > forecast.cleaned_from - _CLEAN_UP * forecast.capacity:
            forecast.cleaned_at = time
        forecast.highest = used
    forecast.highest = max(forecast.highest, used)


@kernel
def _extrapolate(forecast: Record, used: float) -> bool:
    """Set `seconds_left` from the shortest steady trend that reaches that far. False if none does."""
    forecast.seconds_left = math.inf
    for scale in range(_SCALES):
        least, mean = math.inf, 0.0
        for age in range(_SLOPES):
            least = min(least, forecast.slopes[scale, age])
            mean += forecast.slopes[scale, age] / _SLOPES
        if least > mean / 3 > 0:
            forecast.seconds_left = max(-used, 0) / mean
            if forecast.seconds_left <= _REACH * _BLOCK_SECONDS[scale]:
                return True
    return False


@kernel
def _revise_urgency(forecast: Record, time: float, used: float, trusted: bool, horizon: float) -> None:
    before = forecast.urgency
    if time - forecast.cleaned_at <= WEEK + DAY and used < 0.75 * forecast.cleaned_from:
        forecast.seconds_left = math.inf  # it has come back from about here before
    if time - forecast.since < DAY + HOUR:
        horizon = min(horizon, _FIRST_DAY_HORIZON)
    if trusted and forecast.seconds_left < horizon:
        forecast.urgency = max(before, URGENT if forecast.seconds_left < _URGENT else NEAR)
    if forecast.seconds_left < 2 * horizon or used > -_FULL * forecast.capacity:
        forecast.calm_blocks = 0
    elif before != CLEAR:
        forecast.calm_blocks += 1
        if forecast.calm_blocks >= _CALM_BLOCKS:
            forecast.urgency = CLEAR
