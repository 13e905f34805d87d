"""Takes a row through the detector. The first `taken` series in `state.taken` have new values."""

from sentinel.common.kernel import kernel
from sentinel.common.prefetch import prefetch
from sentinel.common.records import Record
from sentinel.detector import entity_model, judgement, series_model, verdict
from sentinel.detector.clock import Moment
from sentinel.detector.evidence import features, joint
from sentinel.detector.forecast import history
from sentinel.engine import chart_history
from sentinel.engine.arrays import Integers, LoopArrays
from sentinel.engine.registry.records import SERIES

_SERIES_BYTES, _MODEL_BYTES, _HISTORY_BYTES = SERIES.itemsize, series_model.MODEL.itemsize, history.HISTORY.itemsize


@kernel
def observe(state: LoopArrays, row: int, taken: int, now: Moment, excused: bool, coming: Integers) -> None:
    """Meanwhile the `coming` series are fetched, one by one, for a large fleet does not fit the processor's cache."""
    entity, shared, p = state.entities[row], state.entity_evidence[row], state.parameters[0]
    # The coming entity most likely keeps this one's rhythm.
    first = series_model.CHECK_FROM if entity_model.is_due(shared, now, 1.0) else series_model.SAMPLE_FROM
    for at, slot in enumerate(state.taken[:taken]):
        series, model = state.series[slot], state.series_models[slot]
        if at < len(coming):
            prefetch(state.series_models, coming[at], first, series_model.TOUCHED_UNTIL)
            if model.forecast.hour != now.hour:  # it has ended for that one too
                prefetch(state.hourly_histories, coming[at], 0, _HISTORY_BYTES)
                prefetch(state.series_models, coming[at], 0, _MODEL_BYTES)
        was_judged = series.judged
        series.observed = series.has_value and series_model.observe(
            series, model, state.hourly_histories[slot], now, state.scratch, p
        )
        entity.judged_series += int(series.judged) - int(was_judged)
        series.counted |= series.judged and not was_judged  # learning is no excuse that ends
    for at, slot in enumerate(state.taken[:taken]):
        series = state.series[slot]
        if at < len(coming):
            prefetch(state.series, coming[at], 0, _SERIES_BYTES)
            prefetch(state.histories, coming[at], 0, chart_history.HEAD_BYTES)
            chart_history.prepare(state.histories[slot])
        if series.has_value:
            judgement.weigh(shared, series, state.series_models[slot], series.judged and not excused, p)
    shared.rounds += taken / entity.series
    joint.measure(shared.joint, now, p)


@kernel
def judge(run: Record, state: LoopArrays, row: int, taken: int, now: Moment, excused: bool) -> None:
    """Set the score of each series, and that of the entity, which is its worst."""
    entity, shared, p = state.entities[row], state.entity_evidence[row], state.parameters[0]
    if entity_model.is_due(shared, now, 0.0):
        entity_model.check(entity, shared, state.series, state.series_models, now, excused, p)
    knows_entity = False
    for slot in state.taken[:taken]:
        series, model = state.series[slot], state.series_models[slot]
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
        worst, most = slot if ours > most else worst, max(ours, most)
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
def learn(state: LoopArrays, row: int, taken: int, now: Moment, teaches: bool) -> None:
    entity, p = state.entities[row], state.parameters[0]
    for slot in state.taken[:taken]:
        if state.series[slot].observed:
            series_model.learn(state.series[slot], state.series_models[slot], now, teaches, p)
    if teaches and entity.judged_series > 0:
        joint.learn(state.entity_evidence[row].joint, now, taken / entity.series, p)
