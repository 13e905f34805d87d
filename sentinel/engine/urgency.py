"""Decides whether what a series is doing is worth waking someone."""

from sentinel.engine.judge import COLLAPSE, Moment, has_collapsed
from sentinel.models import season
from sentinel.models.kernel import Record, kernel
from sentinel.models.residuals import VALUE
from sentinel.models.units import DAY, MINUTE, WEEK

SUSTAINED = 10 * MINUTE
_MATERIAL = 0.2  # of the series' size, unless a rule says otherwise
_SURGE = 2.5  # times its highest: like a collapse, gross enough for a first weekend
_FIRST_DAYS = 5 * DAY  # by then the daily regressor has learned a nightly job


@kernel
def advance(series: Record, model: Record, now: Moment, strays: bool) -> bool:
    """Take a sample's verdict. True if the series has been materially off for long enough to page."""
    pressing = strays and _is_material(series, model, now)
    series.strayed = _tally(series, series.strayed, strays)
    series.pressing = _tally(series, series.pressing, pressing)
    return bool(pressing and series.pressing >= max(SUSTAINED, 1.5 * series.cadence))


@kernel
def _tally(series: Record, seconds: float, holds: bool) -> float:
    if holds:
        return float(min(seconds + series.cadence, 2 * max(SUSTAINED, series.min_duration, series.cadence)))
    return float(max(seconds - 2 * series.cadence, 0))


@kernel
def _is_material(series: Record, model: Record, now: Moment) -> bool:
    """Large, and not just a night or a weekend that the series has yet to learn."""
    if now.time - model.born < DAY:
        return False
    deviation, level = series.value - series.expected, model.season.start[season.LEVEL]
    ruled = series.min_deviation > 0 or series.min_relative_deviation > 0
    material = 0.0 if ruled else _MATERIAL * max(abs(series.expected), abs(level))
    if abs(deviation) <= material:
        return False
    if now.time - model.born < _FIRST_DAYS and _strayed_on_first_day(model, now.slot, deviation):
        return has_collapsed(series, model)
    # A series that began between Thursday evening and Sunday noon has hardly seen a working day, either.
    first_slot = now.slot - int((now.time - model.born) / season.SLOT)
    began_late_in_the_week = season.is_weekend(first_slot + season.SLOTS_A_DAY)
    if now.time - model.born > WEEK + DAY * began_late_in_the_week or not (
        season.is_weekend(now.slot) or began_late_in_the_week
    ):
        return True
    collapsed = series.expected > 0 and series.value < COLLAPSE * series.expected
    return bool(collapsed or abs(series.value) > _SURGE * (abs(level) + model.residuals.reach[VALUE]))


@kernel
def _strayed_on_first_day(model: Record, slot: int, deviation: float) -> bool:
    near = 0
    for other in range(slot - 2, slot + 3):
        near |= 1 << other % season.SLOTS_A_DAY
    return bool(int(model.first_day_slots) & near and abs(deviation) < 2 * model.first_day_stray)
