"""One series' models, and the order in which a value passes through them: observe, judge, and only then learn."""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows, offset_of
from sentinel.common.units import DAY, HOUR
from sentinel.detector import counter, harm, paging, robust
from sentinel.detector.clock import Moment
from sentinel.detector.evidence import drift, modes, recurrence, residuals, sibling, stillness, tails
from sentinel.detector.evidence.residuals import LEAP, MISS
from sentinel.detector.forecast import history, hourly, regressors

WARM_UP = 48  # samples before the first verdict; fewer say too little about a tail
SCRATCH = history.HOURS + 8
_HOURS_OF_AN_OUTAGE = 6 * 24  # that are written down; in a second week they would look like a weekly job

MODEL = np.dtype(
    [
        ("drift", drift.DRIFT),
        ("regressors", regressors.REGRESSORS),
        ("coordinates", modes.COORDINATES),
        ("sibling", sibling.SIBLING),
        ("frozen", stillness.SPELL),
        ("absent", stillness.SPELL),
        ("forecast", regressors.FORECAST),
        ("summary", hourly.SUMMARY),
        ("residuals", residuals.RESIDUALS),
        ("paging", paging.PAGING),
        ("level", "f8"),
        ("unexplained", "f4"),  # the larger excess of its two relations
        ("accepted_at", "u4"),  # when it last took a new level for normal
        ("first_values", "u1"),  # how many of the three from which it begins have come
        ("has_forecast", "?"),  # from a history, which takes an hour
        ("has_moved", "?"),  # since its entity's last check
        ("is_holiday", "?"),  # this hour is, and teaches nothing
        ("job", recurrence.JOB),
        ("tails", residuals.TAILS),
        ("hourly_peaks", recurrence.PEAKS),
    ],
    align=True,
)
# The fields lie so that a sample, and a check of the entity, each touch one run of bytes. Both end here.
TOUCHED_UNTIL = offset_of(MODEL, "tails") + offset_of(residuals.TAILS, "previous")
# The evidence for the network, which is mostly wanted at a check, goes on to here.
EVIDENCE_UNTIL = offset_of(MODEL, "tails") + offset_of(residuals.TAILS, "highest_block")
SAMPLE_FROM, CHECK_FROM = offset_of(MODEL, "forecast"), offset_of(drift.DRIFT, "per_day")
_BLANK_MODEL, _BLANK_HISTORY = np.zeros(1, MODEL), np.zeros(1, history.HISTORY)


@kernel
def change_kind(
    series: Record, models: Rows, histories: Rows, slot: int, change: counter.Revision, now: Moment, p: Record
) -> None:
    """The series is now taken for a counter, or no longer is, so what was learned is of another quantity."""
    hours = models[slot].regressors.hours
    models[slot], histories[slot] = _BLANK_MODEL[0], _BLANK_HISTORY[0]
    if change == counter.Revision.STEADY and hours > 0:
        _assume_steady(
            models[slot], histories[slot], 0.0 if counter.is_counter(series) else series.calm_reading, hours, now, p
        )


@kernel
def _assume_steady(model: Record, past: Record, value: float, hours: int, now: Moment, p: Record) -> None:
    """Make a blank model into one that has seen nothing but this value for so many hours."""
    _begin(model, past, value, 0.0, now)
    hours = min(hours, 24 * history.DAYS)
    for hour in range(now.hour - hours, now.hour):
        history.write(past, hour, value, value, value, history.SOUND)
    usual = model.regressors
    usual.level = usual.high = usual.low = value
    usual.hours = model.tails.blocks = hours
    model.residuals.samples = int(hours * p.block_samples)
    model.forecast.hour = now.hour - 1  # so that the next value lays this hour out
    hourly.add(model.summary, value, value, now.period, HOUR)


@kernel
def _begin(model: Record, past: Record, value: float, noise: float, now: Moment) -> None:
    model.first_values, model.forecast.hour, model.tails.block_start = 3, now.hour, now.time
    model.forecast.centre = model.level = past.origin = value
    model.paging.upper, model.paging.lower, model.paging.rerun = math.inf, -math.inf, -math.inf
    residuals.begin(model.residuals, value, noise)
    for mode in range(modes.COUNT):
        model.coordinates.centres[mode] = value


@kernel
def observe(series: Record, model: Record, past: Record, now: Moment, scratch: Rows, p: Record) -> None:
    """Set what was expected of the series' value, and its residuals, once there is something to expect."""
    value, forecast, normal = series.value, model.forecast, model.residuals
    if model.first_values < 3:
        series.expected, series.judged = value, False
        # It begins at the median of three, since a sensor's first reading is often garbage.
        first, second = normal.recent_value, normal.previous
        normal.recent_value, normal.previous, model.first_values = second, value, model.first_values + 1
        if model.first_values < 3:
            return
        middle = min(max(value, min(first, second)), max(first, second))
        _begin(model, past, middle, min(abs(first - second), abs(value - first), abs(value - second)), now)
        residuals.keep_pace(normal, series.cadence, model.level, p)
    residuals.note_reading(normal, series.reading, 1 / max(series.cadence, 1e-3) if counter.is_counter(series) else 1.0)
    if now.hour != forecast.hour:
        _turn_hour(series, model, past, now, scratch, p)
    model.has_moved |= value != normal.previous
    line = regressors.line(forecast, now.passed, series.cadence)
    deviation, normal.gain = value - line, normal.hour_gain
    if recurrence.is_due(model.job, now.period):
        noise = model.tails.typical[LEAP] + residuals.resolution(normal)
        normal.gain = min(normal.gain, max(recurrence.discount(model.job.size, noise), 1 / p.job_discount))
    residuals.measure(normal, model.tails.typical, forecast, value, deviation, model.level, p)
    expected = line + min(max(deviation, forecast.below), forecast.above)
    series.expected, series.band = expected if series.signed else max(expected, 0.0), residuals.band(normal)
    series.judged = normal.samples >= WARM_UP - 2


@kernel
def _turn_hour(series: Record, model: Record, past: Record, now: Moment, scratch: Rows, p: Record) -> None:
    usual, forecast, normal = model.regressors, model.forecast, model.residuals
    ended = forecast.hour
    if model.summary.count > 0:
        _end_hour(series, model, past, now, scratch, p)
    else:  # nothing was learned, as in maintenance or an incident that was called real
        history.keep(past, ended)
    for hour in range(max(ended + 1, now.hour - history.HOURS), now.hour):
        history.write(past, hour, past.origin, past.origin, past.origin, history.UNKNOWN)
    forecast.hour = now.hour
    recurrence.turn(model.job, model.hourly_peaks, now.hour)
    residuals.keep_pace(normal, series.cadence, model.level, p)
    if usual.hours == 0:
        return
    model.has_forecast = True
    regressors.lay_out(usual, forecast, past, now, scratch, p)
    model.level, model.is_holiday = usual.predicted[regressors.TREND], now.is_holiday and usual.days > 0
    follows_trend = usual.days > 3 and usual.error[regressors.TREND] < usual.error[regressors.DAILY] / 2
    normal.growth = usual.slope * series.cadence / HOUR * follows_trend
    normal.hour_gain = recurrence.discount(forecast.swing, 2 * model.tails.typical[MISS] + residuals.resolution(normal))
    set_bounds(series, model, past, now, p)


@kernel
def set_bounds(series: Record, model: Record, past: Record, now: Moment, p: Record) -> None:
    paging.set_bounds(model.paging, model.regressors, model.forecast, model.residuals, series, now, p)
    if series.harm == harm.NONE:
        paging.keep_floor(model.paging, model.regressors, model.residuals, past, p)


@kernel
def _end_hour(series: Record, model: Record, past: Record, now: Moment, scratch: Rows, p: Record) -> None:
    usual, page, hour = model.regressors, model.paging, model.forecast.hour
    mean, high, low = hourly.finish(model.summary)
    was_out = page.is_sustained or page.hours > 0
    if paging.end_hour(page, series, mean, usual, model.forecast.centre, p):
        usual.stray_hours = 0
    is_untaught = model.is_holiday or _is_a_spate_of_errors(series, model, high)
    deviation, typical = mean - model.forecast.centre, model.tails.typical[MISS] + model.residuals.quantum
    # Until its kind of day has been seen, a morning is a climb too.
    miss = regressors.beyond(model.forecast, deviation) if usual.like_days > 1 else 0.0
    # What grows by chance steps wanders about its trend, but by less than it grows in an hour.
    drift.learn_hour(model.drift, mean, deviation, miss, typical + abs(usual.slope), p)
    if page.hours > _HOURS_OF_AN_OUTAGE or is_untaught:
        history.keep(past, hour)
    else:
        kind = (
            history.OUTAGE
            if page.hours > p.longest_job_hours
            else history.OUT_OF_BOUNDS
            if was_out and page.bursts < p.bursts
            else history.SOUND
        )
        history.write(past, hour, mean, high, low, kind)
    if page.hours == p.longest_job_hours + 1:  # so its first hours were no job either
        for earlier in range(hour - page.hours + 1, hour):
            if history.state(past, earlier) != history.UNKNOWN:
                history.mark(past, earlier, history.OUTAGE)
    teaches = not (was_out or page.seconds > 0 or model.is_holiday)
    regressors.learn(usual, model.forecast, mean, residuals.resolution(model.residuals), teaches, p)
    # What is still on its way, such as a leak, has no level yet.
    if usual.stray_hours >= p.new_level_hours + series.min_duration / HOUR and model.drift.climb_hours < 3:
        regressors.accept_level(usual, mean)
        paging.accept(page)
        model.accepted_at = min(max(now.time, 0), 2.0**32 - 1)
    page.has_sagged = regressors.has_sagged(usual, model.forecast, miss)
    if usual.hours == 24:  # the first day had no day before it to go by, so its misses are no records
        tails.phase_out(model.tails, MISS, p)
    if usual.hours % 24 == 0 or (usual.hours < 24 and usual.hours & (usual.hours - 1) == 0):
        step = regressors.review(usual, past, hour, scratch, p)
        drift.learn_day(model.drift, step, page.width, scratch, p)


@kernel
def _is_a_spate_of_errors(series: Record, model: Record, high: float) -> bool:
    """That is no job, however regularly it comes, unless a person has called it normal or its level was accepted."""
    usual = model.regressors
    is_excused = series.accepted_above > 0 or usual.shift > 0 or usual.days == 0
    return bool(
        series.harm == harm.FAILURE and not is_excused and high > max(usual.high, usual.ceiling) + model.paging.width
    )


@kernel
def learn(series: Record, model: Record, now: Moment, teaches: bool, p: Record) -> None:
    """Learn the value that was last observed."""
    value, normal = series.value, model.residuals
    # What a person called a real incident teaches nothing until the series is most of the way back.
    if series.confirmed != 0 and (value - series.expected) / series.confirmed < 0.25:
        series.confirmed = 0
    teaches &= series.confirmed == 0
    if teaches:
        hourly.add(model.summary, value, normal.previous, now.period, series.cadence)
        recurrence.learn(model.job, abs(normal.latest[LEAP]) / normal.gain, now)
    # Neither a long outage nor what a rule calls harmless may widen the scales by which the next trouble is judged.
    # Nor may a holiday, or an hour in which they are discounted, narrow them.
    is_harmless = series.judged and -normal.latest[MISS] * series.direction > series.band
    is_ordinary = model.paging.hours < p.longest_job_hours and normal.gain > 0.5 and not model.is_holiday
    if teaches and is_ordinary and not is_harmless:
        residuals.learn(normal, model.tails, value, model.paging.seconds > 0, p)
        if tails.block_is_over(model.tails, now.time, abs(normal.latest[MISS]) <= series.band, p):
            tails.end_block(model.tails, now.time, residuals.resolution(normal), p)
    if teaches and not model.has_forecast:  # until there is a history, the forecast is the mean so far
        step = robust.clip(normal.deviation, p.outlier * normal.noise + normal.quantum)
        model.forecast.centre = model.level = model.level + step / (normal.samples + 1)
    residuals.follow(normal, value, p)


def unlearn(model: Record, past: Record, hours: range, first_block: int) -> None:
    """A person called these hours a real incident, so they must not make the next one look usual."""
    latest = int(model["forecast"]["hour"])
    past["cells"][[hour % history.HOURS for hour in hours[-history.HOURS :] if hour > latest - history.HOURS]] = 0
    if hours.stop >= latest:
        model["summary"]["count"] = 0
    scales, usual = model["tails"], model["regressors"]
    if first_block:
        scales["highest"][(scales["highest_block"].astype(int) - first_block - 1) % 0x10000 < len(hours)] = 0
        scales["peak"] *= scales["blocks"] >= first_block + len(hours)
    model["job"]["peak"] = model["hourly_peaks"] = 0
    # If its level was accepted, that is a leap again.
    model["residuals"]["recent_value"] -= usual["shift"]
    model["residuals"]["recent_deviation"] -= usual["shift"]
    usual["shift"] = usual["stray_hours"] = usual["bias"] = 0
    model["forecast"]["below"] = model["forecast"]["above"] = 0


def accept_standstill(model: Record, accepted: bool) -> None:
    """A person called it normal that the series is frozen or absent, if it is; or took that back."""
    for spell in (model["frozen"], model["absent"]):
        if spell["seconds"] > max(spell["longest"], HOUR) + DAY * (not accepted):
            spell["seconds"] += DAY if accepted else -DAY
