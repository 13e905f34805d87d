"""Runs the models over one series: observe the value, score it, and only then learn it."""

import math
from typing import NamedTuple

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import NOBODY, Record, Rows
from sentinel.common.units import DAY
from sentinel.detector.evidence import modes, partner, residuals, tail_scale
from sentinel.detector.evidence.residuals import MODE, PARTNER, RESIDUAL, VALUE
from sentinel.detector.forecast import season

RECOUNT = 1 << 30  # as an entity's `uncounted`: make the sums afresh at the next point
_STRAY = 1.5  # reaches. Fixed, so that what is learned does not depend on epsilon
_STILL_STRAY = 1.3
_ACCEPT_SAMPLES = 8
_ON_PROBATION = 4.0 * DAY  # for so long after a new level was accepted, the old one is normal too
_RETURN_SAMPLES = 3
_RECOVERY_SPREAD = 2.0  # for a day after a return, since the trouble has bent the regressors a little
COLLAPSE = 0.1  # of a value is left
_COLLAPSE_REACHES = 3.0
_CANDIDATES = 16  # partners tried a block

MODEL = np.dtype(
    [
        ("season", season.SEASON),
        ("residuals", residuals.RESIDUALS),
        ("partner", partner.PARTNER),
        ("coordinates", modes.COORDINATES),
        ("born", "f8"),
        ("previous", "f8"),  # the value last learned
        ("residual", "f8"),  # of the value last scored, before the spread of its time of day
        ("stray_since", "f8"),
        ("stray_residual", "f8"),
        ("shifted", "f8"),  # by all the new levels that were accepted
        ("new_level", "f8"),  # the part of that which is on probation
        ("probation_ends", "f8"),
        ("other", "f8"),  # the partner's deviation from its level; NaN if there is none to go by
        ("first_day_slots", "u8"),  # a bit for each half hour of its first day in which it strayed, or was not judged
        ("first_day_stray", "f4"),  # and how far
        ("first_day_low", "f4"),
        ("reaches", "f4"),  # of the value last scored
        ("spread", "f4"),
        ("weekly_slot", "i4"),  # in which it last began to page, unless that was within a week of the time before
        ("weekly_stray", "f4"),
        ("stray_samples", "u2"),
        ("weeks", "u1"),  # in a row that it has paged again in that slot
        ("returned_samples", "u1"),
        ("is_back", "?"),  # at the old level
        ("begun", "?"),
        ("restarted", "?"),
    ],
    align=True,
)
_BLANK_MODEL = np.zeros(1, MODEL)
_BLANK_PROFILE = np.zeros(1, season.PROFILE)


class Moment(NamedTuple):
    """A row's time, in each form that a model needs."""

    time: float
    slot: int  # of local time
    passed: float  # the share of that slot
    place: int  # in a signature
    sign: float


@kernel
def moment(time: float, local: float) -> Moment:
    slots = min(max(local / season.SLOT, -1e15), 1e15)
    place, sign = partner.projection(time)
    return Moment(time, math.floor(slots), slots - math.floor(slots), place, sign)


@kernel
def restart(models: Rows, profiles: Rows, slot: int, entity: Record) -> None:
    """Forget all that a series has learned."""
    models[slot], profiles[slot] = _BLANK_MODEL[0], _BLANK_PROFILE[0]
    entity.uncounted = RECOUNT


@kernel
def observe(series: Record, model: Record, profile: Record, entity_modes: Record, now: Moment) -> None:
    """Bring the regressors to this time, and the entity's point to this value."""
    if not model.begun:
        model.begun, model.born, model.previous, model.residuals.block_start = True, now.time, series.value, now.time
        season.begin(model.season, now.slot, series.value)
        residuals.keep_pace(model.residuals, 0.0)
        model.first_day_low = series.value
        modes.join(model.coordinates, series.value)
    if now.slot != model.season.slot:
        season.turn(model.season, profile, now.slot)
        residuals.keep_pace(model.residuals, series.cadence)
    modes.move(entity_modes, model.coordinates, series.value)


@kernel
def expect(series: Record, model: Record, now: Moment) -> None:
    """Set what time expects of the series, and its band."""
    series.expected = season.expect(model.season, now.passed, series.value)
    band = residuals.band(model.residuals)
    spread = season.spread(model.season, now.passed, band) * (_RECOVERY_SPREAD if _is_recovering(model, now) else 1.0)
    model.is_back = now.time < model.probation_ends and _is_back(model, series.value - series.expected, spread)
    if model.is_back:
        series.expected -= model.new_level
    model.residual, model.spread, series.band = series.value - series.expected, spread, spread * band


@kernel
def _is_recovering(model: Record, now: Moment) -> bool:
    return bool(now.time < model.probation_ends and model.new_level == 0)


@kernel
def look(all_series: Rows, models: Rows, slot: int, entity_modes: Record, now: Moment) -> None:
    """Set the views of the series' value."""
    series, model = all_series[slot], models[slot]
    normal, level = model.residuals, model.season.start[season.LEVEL]
    deviation = series.value - (level - model.new_level if model.is_back else level)
    residuals.look(normal, model.residual / model.spread, deviation)
    model.other = _partner_deviation(all_series, models, slot, now.time)
    normal.views[PARTNER] = 0 if math.isnan(model.other) else deviation - partner.predict(model.partner, model.other)
    given_mode = model.coordinates.centres[entity_modes.regular]
    normal.views[MODE] = series.value - given_mode if modes.is_out_of_place(entity_modes) else 0


@kernel
def score(series: Record, model: Record, now: Moment) -> tuple[float, float]:
    """The series' furthest view in reaches, and its z squared."""
    normal = model.residuals
    series.judged = residuals.is_ready(normal)
    if not series.judged:
        return 0.0, 0.0
    model.reaches, z_squared = residuals.score(normal)
    if (_is_recovering(model, now) or DAY <= now.time - model.born < 4 * DAY) and has_collapsed(series, model):
        model.reaches = max(model.reaches, _COLLAPSE_REACHES)
    if model.reaches > 1 and abs(model.residual) <= series.band:
        # Time has no quarrel with it, so say what the partner or the mode expected.
        for view in (PARTNER, MODE):
            if abs(normal.views[view]) * normal.gain[view] >= model.reaches:
                series.expected, series.band = series.value - normal.views[view], normal.reach[view]
    series.expected = series.expected if series.signed else max(series.expected, 0.0)
    return model.reaches, z_squared


@kernel
def has_collapsed(series: Record, model: Record) -> bool:
    """For some days the reaches hold the errors of the first, which are so wide that a fall to nothing fits in."""
    keeps_off_zero = model.first_day_low > COLLAPSE * series.expected > 0 and series.expected > model.first_day_low / 2
    return bool(keeps_off_zero and max(series.value, model.previous) < COLLAPSE * model.first_day_low)


@kernel
def _is_back(model: Record, residual: float, spread: float) -> bool:
    """A recovery is no new incident, however long the trouble lasted."""
    usual = max(spread * model.residuals.reach[RESIDUAL], abs(model.new_level) / 5)
    return bool(abs(residual + model.new_level) < min(abs(residual) / 2, usual))


@kernel
def _partner_deviation(all_series: Rows, models: Rows, slot: int, time: float) -> float:
    other = models[slot].partner.slot - 1
    if other == NOBODY:
        return math.nan
    series, model = all_series[other], models[other]
    deviation = series.value - model.season.start[season.LEVEL]
    fresh = series.entity == all_series[slot].entity and abs(time - series.time) <= 3 * series.cadence
    fresh &= time >= max(model.probation_ends, models[slot].probation_ends)  # their levels must be sure
    # A partner that is out of its own range is to blame itself, and predicts nothing.
    return deviation if fresh and abs(deviation) <= residuals.limit(model.residuals, VALUE) else math.nan


@kernel
def learn(series: Record, model: Record, profile: Record, entity_modes: Record, now: Moment) -> bool:
    """Learn the value that was just scored. True if its block is over, and `end_block` is due."""
    normal, value = model.residuals, series.value
    model.returned_samples = model.returned_samples + 1 if model.is_back else 0
    if model.returned_samples >= _RETURN_SAMPLES:
        season.shift_back(model.season, profile)
        model.shifted -= model.new_level
        model.probation_ends, model.new_level, model.returned_samples = now.time + DAY, 0, 0
    near = residuals.limit(normal, RESIDUAL) * model.spread
    far = max(near, residuals.limit(normal, VALUE))
    deviation = min(max(normal.views[VALUE], -far), far)
    model.partner.signature[now.place] += now.sign * deviation * (normal.samples >= 8)
    model.partner.heard |= not math.isnan(model.other)
    if not math.isnan(model.other) and abs(normal.views[PARTNER]) * normal.gain[PARTNER] <= 1:
        partner.learn(model.partner, deviation, model.other)
    if modes.is_at_home(entity_modes):
        normal.views[MODE] = value - model.coordinates.centres[entity_modes.current]
    modes.pull(entity_modes, model.coordinates, value)
    # What a rule calls harmless must not widen the reach in the other direction.
    unwanted = model.residual * series.direction < 0 and model.reaches > _STRAY
    residuals.learn(normal, abs(value - model.previous), series.urgent or unwanted)
    rate = season.level_rate(normal.samples, series.cadence)
    season.learn(model.season, now.passed, value, model.residual, near, far, rate)
    model.previous = value
    if now.time - model.born < DAY:
        _note_first_day(series, model, now)

    if model.reaches > (_STILL_STRAY if model.stray_samples else _STRAY):
        _stray(series, model, profile, entity_modes, now)
    else:
        model.stray_samples = 0
    if not residuals.block_is_over(normal, now.time, now.time - model.born):
        return False
    frozen = model.stray_samples > 0 and model.reaches >= tail_scale.freezing(normal.blocks)
    return bool(normal.adapting or not frozen)


@kernel
def _note_first_day(series: Record, model: Record, now: Moment) -> None:
    model.first_day_low = min(model.first_day_low, series.value)
    if model.reaches > _STILL_STRAY or not series.judged:
        model.first_day_slots |= np.uint64(1 << now.slot % season.SLOTS_A_DAY)
        model.first_day_stray = max(model.first_day_stray, abs(model.residual))


@kernel
def _stray(series: Record, model: Record, profile: Record, entity_modes: Record, now: Moment) -> None:
    if model.stray_samples == 0:
        model.stray_since = now.time
    model.stray_samples = min(model.stray_samples + 1, 1000)
    model.stray_residual += (model.residual - model.stray_residual) * max(1 / model.stray_samples, 0.2)
    if (
        now.time - model.stray_since > tail_scale.ACCEPT_AFTER + series.min_duration
        and model.stray_samples >= _ACCEPT_SAMPLES
    ):
        _accept_level(model, profile, now)
        modes.accept(entity_modes)


@kernel
def _accept_level(model: Record, profile: Record, now: Moment) -> None:
    if now.time >= model.probation_ends:
        season.keep_shifts(profile)
        model.new_level = 0
    season.shift(model.season, profile, model.stray_residual)
    model.shifted += model.stray_residual
    model.new_level += model.stray_residual
    model.probation_ends, model.stray_samples = now.time + _ON_PROBATION, 0
    residuals.start_over(model.residuals, now.time)
    partner.choose(model.partner, model.partner.slot - 1)  # their relation may be what changed
    model.residuals.gain[PARTNER] = 0


@kernel
def end_block(all_series: Rows, models: Rows, profiles: Rows, slot: int, entity: Record, time: float) -> None:
    model = models[slot]
    normal = model.residuals
    if residuals.is_false_start(normal) and not model.restarted:
        restart(models, profiles, slot, entity)
        model.restarted = True
        return
    partner.end_block(model.partner)
    residuals.end_block(normal, time, time - model.born, model.season.start[season.LEVEL], model.partner.blocks)
    model.coordinates.scale = normal.gain[VALUE]
    if entity.series > 1:
        _seek_partner(all_series, models, slot, entity)


@kernel
def _seek_partner(all_series: Rows, models: Rows, slot: int, entity: Record) -> None:
    ours, row = models[slot].partner, all_series[slot].entity
    incumbent = 1.0
    if ours.slot > 0 and all_series[ours.slot - 1].entity == row:
        incumbent = partner.unexplained(ours.signature, models[ours.slot - 1].partner.signature)
    best, least, candidate = NOBODY, 1.0, ours.cursor - 1
    if candidate == NOBODY or all_series[candidate].entity != row or all_series[candidate].samples == 0:
        candidate = slot
    for _ in range(min(_CANDIDATES, entity.series)):
        candidate = entity.first if all_series[candidate].next == NOBODY else all_series[candidate].next
        if candidate != slot:
            unexplained = partner.unexplained(ours.signature, models[candidate].partner.signature)
            if unexplained < least:
                best, least = candidate, unexplained
    ours.cursor = candidate + 1
    if best != ours.slot - 1 and partner.is_better(least, incumbent):
        partner.choose(ours, best)
        models[slot].residuals.gain[PARTNER] = 0
