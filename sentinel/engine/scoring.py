"""Scores an entity's point, and then learns it. The first `taken` series in `state.taken` have new values."""

from sentinel.common.kernel import kernel
from sentinel.common.prefetch import prefetch
from sentinel.common.records import NOBODY
from sentinel.detector import entity_score, series_model
from sentinel.detector.evidence import density, modes, recurrence, residuals
from sentinel.detector.forecast import season
from sentinel.detector.series_model import Moment
from sentinel.engine import chart_history
from sentinel.engine.alerts import episode
from sentinel.engine.arrays import Integers, LoopArrays
from sentinel.engine.registry.records import SERIES

_SERIES_BYTES, _MODEL_BYTES, _PROFILE_BYTES = SERIES.itemsize, series_model.MODEL.itemsize, season.PROFILE.itemsize
_HABIT = 0.8  # reaches: the most that a habitual mode scores
_RECOUNT_ROUNDS = 64  # an entity's sums are made afresh after this many values per series


@kernel
def score_series(state: LoopArrays, row: int, taken: int, now: Moment, excused: bool, coming: Integers) -> None:
    """Meanwhile the `coming` series are fetched, one by one, for a large fleet does not fit the processor's cache."""
    entity, entity_modes = state.entities[row], state.entity_models[row].modes
    for at, slot in enumerate(state.taken[:taken]):
        if at < len(coming) and state.models[slot].season.slot != now.slot:
            prefetch(state.profiles, coming[at], _PROFILE_BYTES)  # the half hour has ended for that one too
        if state.series[slot].has_value:
            series_model.observe(state.series[slot], state.models[slot], state.profiles[slot], entity_modes, now)
    modes.locate(entity_modes, now.time, taken / entity.series)
    recurrence.observe(state.entity_models[row].recurrence, now.slot)
    # Short loops, in which the processor can work on several series at once.
    for at, slot in enumerate(state.taken[:taken]):
        if at < len(coming):
            prefetch(state.series, coming[at], _SERIES_BYTES)
            prefetch(state.histories, coming[at], chart_history.HEAD_BYTES)
        if state.series[slot].has_value:
            series_model.expect(state.series[slot], state.models[slot], now)
    for at, slot in enumerate(state.taken[:taken]):
        if at < len(coming):
            chart_history.prepare(state.histories[slot])
        if state.series[slot].has_value:
            series_model.look(state.series, state.models, slot, entity_modes, now)
    for at, slot in enumerate(state.taken[:taken]):
        series = state.series[slot]
        if at < len(coming):
            prefetch(state.models, coming[at], _MODEL_BYTES)
        entity_score.withdraw(entity, series)
        reaches = z_squared = 0.0
        if series.has_value:
            reaches, z_squared = series_model.score(series, state.models[slot], now)
        if excused:
            reaches = z_squared = series.strayed = series.pressing = 0
        entity_score.contribute(entity, series, state.models[slot], reaches, z_squared, now)


@kernel
def score_entity(state: LoopArrays, row: int, taken: int, log_epsilon: float) -> float:
    """Set the entity's density and score. Returns how unusual its point is, in reaches."""
    entity, model, series = state.entities[row], state.entity_models[row], state.series[state.taken[0]]
    entity.uncounted += taken
    if entity.uncounted >= _RECOUNT_ROUNDS * entity.series or entity.time > entity.recount_at:
        entity_score.recount(entity, model.modes, state.series, state.models)
    reaches = density.score(model.density, entity.sums, entity.series, taken / entity.series, series.cadence)
    model.modes.alarmed |= reaches > density.ALARM
    held = reaches if entity.urgent_series else recurrence.score(model.recurrence, reaches)
    held = min(held, _HABIT) if modes.is_habit(model.modes) else held
    entity.log_density = density.log_density(held, series.cadence)
    entity.score = entity.log_density / log_epsilon * entity_score.sensitivity(entity, series)
    if episode.is_aftershock(entity):
        entity.log_density, entity.score = entity.log_density / entity.score, 1.0
    entity.recent_scores[0] = max(entity.recent_scores[0], entity.score)
    return reaches


@kernel
def follow(state: LoopArrays, taken: int) -> None:
    """In place of learning, so that an episode which teaches nothing still ends with its cause."""
    for slot in state.taken[:taken]:
        if state.series[slot].has_value:
            residuals.follow(state.models[slot].residuals)


@kernel
def learn(state: LoopArrays, row: int, taken: int, now: Moment, reaches: float) -> None:
    entity, model, rounds = state.entities[row], state.entity_models[row], taken / state.entities[row].series
    for slot in state.taken[:taken]:
        series = state.series[slot]
        if series.has_value and series_model.learn(series, state.models[slot], state.profiles[slot], model.modes, now):
            series_model.end_block(state.series, state.models, state.profiles, slot, entity, now.time)
    if entity.judged_series == 0:
        return
    recurrence.learn(model.recurrence, reaches)
    if modes.learn(model.modes, rounds):
        slot = entity.first
        while slot != NOBODY:
            modes.found(model.modes, state.models[slot].coordinates, state.series[slot].value)
            slot = state.series[slot].next
    if density.learn(model.density, now.time, now.time - entity.born, rounds, reaches):
        modes.end_block(model.modes)
