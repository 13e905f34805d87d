"""Takes a row through the detector. The first `taken` series in `state.taken` have new values."""

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record
from sentinel.detector import entity_model, judgement, series_model, verdict
from sentinel.detector.clock import Moment
from sentinel.detector.evidence import features, joint
from sentinel.engine import chart_history, lookahead
from sentinel.engine.arrays import Integers, LoopArrays


@kernel
def observe(state: LoopArrays, row: int, taken: int, now: Moment, excused: bool, coming: Integers) -> None:
    entity, shared, p = state.entities[row], state.entity_evidence[row], state.parameters[0]
    for at, slot in enumerate(state.taken[:taken]):
        series, model = state.series[slot], state.series_models[slot]
        lookahead.model_head(state, coming, at)
        if model.forecast.hour != now.hour:
            lookahead.for_an_hour(state, coming, at)
        was_judged = series.judged
        if series.has_value:
            series_model.observe(series, model, state.hourly_histories[slot], now, state.scratch, p)
        if series.judged != was_judged:
            entity.judged_series += int(series.judged) - int(was_judged)
            series.counted |= series.judged  # learning is no excuse that ends
            if model.has_forecast:  # this hour's bounds may rest on a handful of samples
                series_model.set_bounds(series, model, state.hourly_histories[slot], now, p)
    for at, slot in enumerate(state.taken[:taken]):
        series = state.series[slot]
        lookahead.model_tail(state, coming, at)
        if series.has_value:
            judgement.weigh(shared, series, state.series_models[slot], series.judged and not excused, p)
    shared.rounds += taken / entity.series
    joint.measure(shared.joint, now, p)


@kernel
def judge(run: Record, state: LoopArrays, row: int, taken: int, now: Moment, excused: bool, coming: Integers) -> None:
    """Set the score of each series, and that of the entity, which is its worst."""
    entity, shared, p = state.entities[row], state.entity_evidence[row], state.parameters[0]
    if entity_model.is_due(shared, now, 0.0):
        entity_model.check(entity, shared, state.series, state.series_models, now, excused, p)
    knows_entity = False
    for at, slot in enumerate(state.taken[:taken]):
        series, model = state.series[slot], state.series_models[slot]
        lookahead.chart(state, coming, at)
        chart_history.prepare(state.histories[slot])
        weight = judgement.screen(series, model, shared.modes, now, p) if series.has_value else 0.0
        if weight > 0:
            if not knows_entity:
                features.of_entity(state.features, shared.joint, entity.series)
                knows_entity = True
            features.of_series(state.features, series, model, p)
            score = min(verdict.score(state.network[0], state.features), judgement.cap(model, shared.joint))
            series.score = max(series.score, weight * score)
            if run.examples < len(state.examples):
                _keep_example(state.examples[run.examples], state, run.row)
                run.examples += 1
        if series.has_value:
            judgement.conclude(entity, series, model, p)
    worst = entity.worst
    most = judgement.own_score(state.series[worst])
    for slot in state.taken[:taken]:
        ours = judgement.own_score(state.series[slot])
        worst, most = np.int32(slot) if ours > most else worst, max(ours, most)
    most = entity_model.score(shared, most, taken / entity.series, p)
    entity.worst, entity.log_density = worst, most / state.series[worst].sensitivity * verdict.LOG_EPSILON
    entity.score = most * verdict.LOG_EPSILON / run.log_epsilon
    entity.recent_scores[0] = max(entity.recent_scores[0], entity.score)


@kernel
def _keep_example(example: Record, state: LoopArrays, row: int) -> None:
    example.row = row
    for at in range(verdict.FEATURES):
        example.features[at] = state.features[at]


@kernel
def learn(state: LoopArrays, row: int, taken: int, now: Moment, teaches: bool, coming: Integers) -> None:
    entity, p = state.entities[row], state.parameters[0]
    was_checked = state.entity_evidence[row].checked_at == now.time
    for at, slot in enumerate(state.taken[:taken]):
        lookahead.series(state, coming, at)
        if was_checked:
            lookahead.for_a_check(state, coming, at)
        if state.series[slot].has_value and state.series_models[slot].first_values == 3:
            series_model.learn(state.series[slot], state.series_models[slot], now, teaches, p)
    if teaches and entity.judged_series > 0:
        joint.learn(state.entity_evidence[row].joint, now, taken / entity.series, p)
