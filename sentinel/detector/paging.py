"""The paging rule. A series pages after

- five minutes flagged, and off by a fifth; or
- ten minutes out of bounds, flagged or not: beyond its usual range by twice that range's width, under a third of
  what is usual at this hour, or pinned at 100%.

The bounds come from the history's medians and quantiles alone, so neither training nor a bad past can hide an outage.
"""

import math

import numpy as np

from sentinel.common.kernel import flushed, kernel
from sentinel.common.records import Record
from sentinel.detector import harm
from sentinel.detector.clock import Moment, is_weekend
from sentinel.detector.forecast import history, regressors

NOISE_WIDTH = 4.0  # mean leaps: about three deviations
_SELDOM = 0.03  # of its samples, so that chance hardly ever gives ten minutes of zeros
_OFTEN = 0.25  # more than the zeros with which a service starts
_BURST_STEPS = 0.97, 2.0  # the most by which one burst moves the long one, which so tracks the 95% quantile
_ROOMY, _PINNED = 0.8, 0.95  # of a share's scale
_LULL = 0.8  # a collapse also lies under this share of the lows in the hours beside

PAGING = np.dtype(
    [
        ("upper", "f8"),  # the bounds for this hour
        ("lower", "f8"),
        ("level", "f8"),  # at which it became sustained
        ("rerun", "f8"),  # up to which a rise is last week's job again
        ("pinned", "f4"),  # above which a share that usually has room is full
        ("width", "f4"),  # of the usual range
        ("seconds", "f4"),  # out of bounds, less twice those back inside
        ("off_seconds", "f4"),  # the same for being off by a fifth
        ("lasted", "f4"),  # the seconds out of bounds in all
        ("far_seconds", "f4"),  # collapsed, pinned or twice as far out as the bounds, less twice those inside
        ("bursts", "f4"),
        ("long_burst", "f4"),  # the seconds that few of them exceed
        ("hours", "u2"),  # for which it has been sustained
        ("is_sustained", "?"),  # out of bounds for long enough
        ("is_astray", "?"),  # for long enough
        ("is_gross", "?"),  # it is a collapse, a flood or garbage
        ("was_flagged", "?"),
        ("has_sagged", "?"),  # for the last hours, which flags it
    ],
    align=True,
)


@kernel
def set_bounds(
    paging: Record, usual: Record, forecast: Record, residuals: Record, series: Record, now: Moment, p: Record
) -> None:
    spread, kind = usual.high - usual.low, series.harm
    paging.width = spread + NOISE_WIDTH * residuals.noise + residuals.quantum
    highest, expected = (
        max(usual.high, usual.ceiling, forecast.centre + forecast.above),
        forecast.centre + forecast.below,
    )
    least_width = p.least_width * max(abs(usual.high), abs(usual.low))
    # Once it pages, less keeps it paging, so that it does not flap.
    margin = p.page_widths * max(paging.width, least_width) / (2 if paging.is_sustained else 1)
    paging.upper, paging.lower = highest + margin, min(usual.low, usual.floor, expected) - margin
    paging.rerun = _rerun(paging, usual, forecast, residuals, kind, p)
    paging.pinned = _pinned(highest, residuals.quantum) if series.is_share else math.inf
    paging.upper = max(min(paging.upper, paging.pinned), paging.rerun)
    floor = usual.floor if usual.days > 1 else min(usual.floor, usual.low)  # one day may have been a flood
    collapse = min(p.collapse * (1.5 if paging.is_sustained else 1) * expected, _LULL * floor)
    if not regressors.keeps_hours(usual):  # any of its lows may come now
        collapse = min(collapse, max(usual.low - spread / 2, p.total_collapse * min(expected, usual.low)))
    may_rest = is_weekend(now, now.hour) or now.is_holiday
    if usual.days == 0:  # this hour may be the series' night, that of its backup, or one in which it idles again
        paging.upper = highest + p.wild_deviations * p.flood * (abs(highest) + paging.width) if kind else math.inf
        can_collapse = residuals.idleness < _OFTEN and not kind  # errors or waits that cease began in an outage
        paging.lower, collapse = -math.inf, p.total_collapse * collapse * can_collapse
    elif usual.like_days == 0 and not is_weekend(now, now.hour):  # it may have seen only a quiet weekend
        paging.upper = max(paging.upper, highest / p.collapse)
    elif usual.like_days < 2 and may_rest:  # or be about to have one, which takes more from what varies more
        paging.lower -= p.page_widths * spread
        collapse = max(collapse - spread, min(collapse, _LULL * p.collapse * expected, usual.low))
    # A noisy series must lose more, and only what stands clear of zero can collapse at all.
    noise = max(NOISE_WIDTH * residuals.noise, math.sqrt(residuals.leap_variance))
    collapse = min(collapse, max(expected - 1.5 * noise, p.total_collapse * expected))
    if usual.low >= 0 and min(expected, usual.high) > 0.6 * noise and collapse > 0:
        paging.lower = max(paging.lower, collapse)


@kernel
def keep_floor(paging: Record, usual: Record, residuals: Record, past: Record, p: Record) -> None:
    """However noisy it is, a series that keeps above a floor and seldom idles has collapsed when it is far under it."""
    lowest = min(usual.low, usual.floor)
    if usual.days > 0 and residuals.idleness < _SELDOM and lowest > history.rounding_at(past, lowest):
        paging.lower = max(paging.lower, p.total_collapse * lowest)


@kernel
def _rerun(paging: Record, usual: Record, forecast: Record, residuals: Record, kind: int, p: Record) -> float:
    """A rise that it made at this hour a week ago is a job, unless it was of errors, a flood or garbage."""
    rise, size = usual.last_week - forecast.centre, abs(forecast.centre) + paging.width
    is_job = kind != harm.FAILURE and rise < size * (p.flood if kind else p.wild_deviations)
    stands_out = rise > max(NOISE_WIDTH * residuals.noise, paging.width / 4)
    return float(usual.last_week + rise / 2 if is_job and stands_out else -math.inf)


@kernel
def _pinned(highest: float, quantum: float) -> float:
    """A share cannot pass 1 or 100, so twice its width may be out of its reach."""
    full = 1.0 if highest < 1 else 100.0
    return _PINNED * full if highest < _ROOMY * full and quantum < (1 - _PINNED) * full else math.inf


@kernel
def _is_pinned(paging: Record, value: float) -> bool:
    """What goes well past the end of the scale is on another, such as several cores."""
    return bool(paging.pinned < value < paging.pinned / _PINNED**2)


@kernel
def is_outside(paging: Record, value: float) -> bool:
    return bool((value > paging.upper) | (value < paging.lower))


@kernel
def advance(paging: Record, series: Record, wanted: bool, is_astray: bool, p: Record) -> None:
    """Take a sample. `wanted` is False where a rule or feedback excuses it."""
    value, cadence = series.value, series.cadence
    outside, is_astray = wanted and is_outside(paging, value), is_astray and not series.expected < value <= paging.rerun
    if not (outside or is_astray or paging.seconds > 0 or paging.off_seconds > 0):
        return
    # A collapse does not end because night has lowered the bounds.
    outside |= wanted and paging.is_sustained and abs(value - paging.level) < abs(value - series.expected) / 4
    # The time counts from the first sample to the last. They are three at least, or two if that takes longer.
    needed = float(np.float32(max(p.outside_seconds + cadence / 2, 1.5 * cadence)))
    off_needed = float(np.float32(min(max(p.flagged_seconds + cadence / 2, 2.5 * cadence), needed)))
    paging.seconds = _count(paging.seconds, outside, cadence, needed)
    paging.off_seconds = _count(paging.off_seconds, is_astray, cadence, off_needed)
    paging.is_astray = paging.off_seconds >= off_needed or (paging.is_astray and paging.off_seconds > 0)
    paging.was_flagged &= paging.off_seconds > 0
    paging.lasted += cadence * outside
    if not outside or _is_far_out(paging, series, p):
        paging.far_seconds = _count(paging.far_seconds, outside, cadence, math.inf)
    if paging.seconds >= needed and not paging.is_sustained:
        paging.is_sustained, paging.level = True, value
        paging.is_gross = _has_collapsed(series, p)
    if paging.seconds == 0:
        _end_spell(paging, cadence, p)


@kernel
def _has_collapsed(series: Record, p: Record) -> bool:
    return bool(series.value < p.total_collapse * series.expected > 0)


@kernel
def _is_far_out(paging: Record, series: Record, p: Record) -> bool:
    beyond = max(series.value - paging.upper, paging.lower - series.value)
    return bool(beyond > p.page_widths * paging.width or _has_collapsed(series, p) or _is_pinned(paging, series.value))


@kernel
def _end_spell(paging: Record, cadence: float, p: Record) -> None:
    is_spike = paging.lasted <= max(min(1.5 * cadence, p.outside_seconds), p.flagged_seconds / 2)
    is_brief = paging.lasted < max(p.burst_seconds, 2.5 * cadence)
    if not is_spike and (is_brief or paging.bursts >= p.bursts):
        down, up = _BURST_STEPS
        most = max(up * paging.long_burst, p.outside_seconds, cadence)
        paging.long_burst = min(max(paging.lasted, down * paging.long_burst), most)
        paging.bursts += is_brief
    paging.is_sustained, paging.is_gross, paging.lasted, paging.far_seconds = False, False, 0, 0


@kernel
def _count(seconds: float, holds: bool, cadence: float, most: float) -> float:
    return min(seconds + cadence, most) if holds else max(seconds - 2 * cadence, 0.0)


@kernel
def pages(paging: Record, is_flagged: bool, p: Record) -> bool:
    """Take the verdict on the sample."""
    paging.was_flagged |= is_flagged and paging.off_seconds > 0
    # A series whose nature is to burst out of bounds needs more than that.
    is_no_burst = paging.far_seconds > p.overrun * paging.long_burst or (paging.is_astray and paging.is_gross)
    is_out = paging.is_sustained and (paging.bursts < p.bursts or is_no_burst)
    return bool(is_out or (paging.is_astray and paging.was_flagged))


@kernel
def end_hour(paging: Record, series: Record, mean: float, usual: Record, expected: float, p: Record) -> bool:
    """True if the hour was a collapse, a flood, garbage or pinned, which no length of time makes normal."""
    was_out = paging.is_sustained or paging.hours > 0
    paging.hours = min(paging.hours + 1, 1000) if paging.is_sustained else 0
    paging.bursts = flushed(paging.bursts * (1 - 1 / (24 * history.DAYS)))
    # A load that grows tenfold may be a success, and one that rises from nothing a launch. Errors and waits are not.
    reach = max(abs(expected), abs(usual.high), abs(usual.low))
    is_garbage = abs(mean - expected) > p.wild_deviations * max(reach, paging.width / NOISE_WIDTH) and reach > 0
    is_flood = series.harm > 0 and mean - expected > p.flood * (abs(expected) + paging.width)
    share = 0.75 * p.collapse if usual.usual_miss < expected / 20 else p.total_collapse
    is_collapse = mean < min(share * expected, paging.lower) > 0 and not series.harm
    is_gross = was_out and (is_garbage or is_flood or is_collapse or _is_pinned(paging, mean))
    paging.is_gross |= is_gross and paging.is_sustained
    return bool(is_gross)


@kernel
def accept(paging: Record) -> None:
    """The level that it is at has been taken for normal."""
    paging.seconds = paging.off_seconds = paging.far_seconds = paging.lasted = paging.hours = 0
    paging.is_sustained = paging.is_astray = paging.is_gross = paging.was_flagged = False
