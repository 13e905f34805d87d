"""Decides whether a sample counts: its time, its series' cadence, and a counter's rate."""

import math
from enum import IntEnum

from sentinel.common.kernel import kernel
from sentinel.common.records import Record
from sentinel.common.units import DAY, MINUTE
from sentinel.detector import counter

_CLOCK_SKEW = 5 * MINUTE
_STEP_BACK_AFTER = 10.0  # seconds; well before the entity would be called silent
NEW_PACE = 3  # steps in a row that are far shorter than the cadence, as also after a first sample with a wrong date
_LARGEST = 1e30  # models keep 32-bit floats, which end at 3e38


class Fate(IntEnum):
    """What became of a value. All but the first are reasons in `sentinel_rejected_total`."""

    ACCEPTED = 0
    DUPLICATE = 1
    LATE = 2
    FUTURE_TIME = 3
    SERIES_LIMIT = 4


@kernel
def fate_of(series: Record, time: float, arrived: float, listened: float) -> Fate:
    """Judge a sample's own time. History of any age is welcome, the future's too, while it advances steadily."""
    if series.samples == 0:
        return Fate.ACCEPTED
    if time <= series.time:
        if clock_was_wrong(series.time, time, arrived) or resumes(series, time):
            return Fate.ACCEPTED
        if time == series.time:
            return Fate.DUPLICATE
        return Fate.ACCEPTED if _has_stepped_back(series, time, listened) else Fate.LATE
    if time > arrived + _CLOCK_SKEW:
        step = 10 * series.cadence + _CLOCK_SKEW if series.samples > 1 else DAY
        is_confirmed = series.time < series.doubted_time < time <= series.doubted_time + max(step, DAY)
        if time - series.time > step and not is_confirmed:
            series.doubted_time = time  # one more like it, and the clock has really moved
            return Fate.FUTURE_TIME
    return Fate.ACCEPTED


@kernel
def stands_still(series: Record, time: float, reading: float) -> bool:
    """Whether a new reading comes with the time of an earlier one, or with a time that has already done so."""
    if series.resumes_after > 0:
        return bool(time == series.resumes_after)
    return bool(series.samples > 0 and time == series.time and reading != series.reading)


@kernel
def _has_stepped_back(series: Record, time: float, listened: float) -> bool:
    """Late samples that keep step with their arrival come from a clock that was set back. Those sent again do not."""
    step, waited = time - series.doubted_time, listened - series.doubted_at
    is_due = series.doubted_time != 0 and waited >= _STEP_BACK_AFTER
    if is_due or step <= 0 or series.doubted_time == 0:
        series.doubted_time, series.doubted_at = time, listened
    return bool(is_due and abs(step - waited) <= waited / 4)


@kernel
def resumes(series: Record, time: float) -> bool:
    """Whether a backlog goes on, after a sample in it that had to be dated by its arrival."""
    return bool(0 < series.resumes_after < time < series.time)


@kernel
def clock_was_wrong(latest: float, time: float, arrived: float) -> bool:
    """Whether `latest` lay in the future, and `time` is its clock's return to sense."""
    return latest > arrived + _CLOCK_SKEW and (abs(time - arrived) < _CLOCK_SKEW or latest - time > 30 * DAY)


@kernel
def take(series: Record, reading: float, time: float, own_time: bool, catching_up: bool) -> counter.Revision:
    """Record an accepted sample, which may change whether the series is taken for a counter."""
    reading = min(max(reading, -_LARGEST), _LARGEST)
    first = series.samples == 0
    elapsed = 0.0 if first else time - series.time
    changed = counter.Revision.NONE if first else counter.guess_kind(series, reading, series.strayed == 0)
    value = reading
    if counter.is_counter(series):
        # Arrival times measure nothing when messages were held up on their way.
        held_up = not own_time and (catching_up or series.waited or elapsed < series.cadence / 4)
        value = math.nan if held_up else counter.rate(series, reading, elapsed)
    if elapsed > 0 and (own_time or not catching_up):
        # Capped, so that a gap is not taken for a slower pace.
        step = min(elapsed, 4 * series.cadence) if series.cadence > 0 and series.samples > 3 else elapsed
        series.short_steps = series.short_steps + 1 if 16 * step < series.cadence else 0
        rate = 1 if series.short_steps == NEW_PACE else max(1 / series.samples, 1 / 16)
        series.cadence += (step - series.cadence) * rate
    series.waited = catching_up and not own_time
    if own_time or series.resumes_after == 0:
        series.resumes_after = 0.0 if own_time else max(series.time, 1.0)
    series.reading, series.time, series.doubted_time = reading, time, 0
    series.samples = min(series.samples + 1, 1 << 31)
    series.has_value = not math.isnan(value)
    if series.has_value:
        series.value = min(value, _LARGEST)
        series.signed |= value < 0
    return changed
