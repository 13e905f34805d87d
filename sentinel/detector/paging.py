"""Decides whether what a series is doing is worth waking someone."""

from sentinel.common.kernel import kernel
from sentinel.common.records import Record
from sentinel.common.units import DAY, MINUTE, WEEK
from sentinel.detector.evidence.residuals import VALUE
from sentinel.detector.forecast import season
from sentinel.detector.series_model import COLLAPSE, Moment, has_collapsed

SUSTAINED = 10 * MINUTE
_MATERIAL = 0.2  # of the series' size, unless a rule says otherwise
_SURGE = 2.5  # times its highest: like a collapse, gross enough for a first weekend
_FIRST_DAYS = 5 * DAY  # by then the daily regressor has learned a nightly job
_SLOTS_A_WEEK = 7 * season.SLOTS_A_DAY
_EARLY_SLOTS, _JOB_SLOTS = 2, 16  # a weekly job may begin an hour early, and take eight
_AS_FAR = 1.5


@kernel
def advance(series: Record, model: Record, now: Moment, strays: bool) -> bool:
    """Take a sample's verdict. True if the series has been materially off for long enough to page."""
    pressing = strays and _is_material(series, model, now)
    series.strayed = _tally(series, series.strayed, strays)
    series.pressing = _tally(series, series.pressing, pressing)
    urgent = pressing and series.pressing >= max(SUSTAINED, 1.5 * series.cadence)
    return bool(urgent and not _is_weekly(model, now.slot, series.value - series.expected))


@kernel
def _is_weekly(model: Record, slot: int, deviation: float) -> bool:
    """Note that it would page. True if it did the same at this time in both of the last two weeks."""
    since = slot - model.weekly_slot
    if -_EARLY_SLOTS <= since - _SLOTS_A_WEEK <= _JOB_SLOTS:
        model.weekly_slot, model.weeks = model.weekly_slot + _SLOTS_A_WEEK, min(model.weeks + 1, 2)
    elif not -_EARLY_SLOTS <= since < _SLOTS_A_WEEK:
        model.weekly_slot, model.weeks, model.weekly_stray = slot, 0, deviation
    at_its_time = model.weeks == 2 and slot - model.weekly_slot <= _JOB_SLOTS
    return bool(at_its_time and abs(deviation) < _AS_FAR * abs(model.weekly_stray))


@kernel
def _tally(series: Record, seconds: float, holds: bool) -> float:
    if holds:
        return float(min(seconds + series.cadence, 2 * max(SUSTAINED, series.min_duration, series.cadence)))
    return float(max(seconds - 2 * series.cadence, 0))


@kernel
def _is_material(series: Record, model: Record, now: Moment) -> bool:
    """Large, and not just a night or a weekend that the series has yet to learn."""
    age, deviation, level = now.time - model.born, series.value - series.expected, model.season.start[season.LEVEL]
    ruled = series.min_deviation > 0 or series.min_relative_deviation > 0
    if age < DAY or abs(deviation) <= (0.0 if ruled else _MATERIAL * max(abs(series.expected), abs(level))):
        return False
    weekend = season.is_weekend(now.slot)
    may_have_closed = weekend and age >= 2 * DAY  # on the second day, a failure must page whatever day it is
    if age < _FIRST_DAYS and _strayed_on_first_day(model, now.slot, deviation):
        return has_collapsed(series, model) and not may_have_closed
    # A series that began between Thursday evening and Sunday noon has hardly seen a working day, either.
    began_late = season.is_weekend(now.slot - int(age / season.SLOT) + season.SLOTS_A_DAY)
    if age > WEEK + DAY * began_late or not (weekend or began_late):
        return True
    may_have_opened = began_late and 2 * DAY <= age < _FIRST_DAYS
    collapsed = series.expected > 0 and series.value < COLLAPSE * series.expected
    surged = abs(series.value) > _SURGE * (abs(level) + model.residuals.reach[VALUE])
    return bool((collapsed and not may_have_closed) or (surged and not may_have_opened))


@kernel
def _strayed_on_first_day(model: Record, slot: int, deviation: float) -> bool:
    near = 0
    for other in range(slot - 2, slot + 3):
        near |= 1 << other % season.SLOTS_A_DAY
    return bool(int(model.first_day_slots) & near and abs(deviation) < 2 * model.first_day_stray)
