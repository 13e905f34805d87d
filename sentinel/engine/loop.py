"""The compiled loop over a batch: each row is taken in, scored, and only then learned."""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import NOBODY, Record, Rows
from sentinel.detector import clock, counter, judgement, series_model, verdict
from sentinel.detector.clock import Moment
from sentinel.detector.forecast import exhaustion
from sentinel.engine import chart_history, intake, lookahead, rhythm, scoring
from sentinel.engine.alerts import episode
from sentinel.engine.alerts.episode import BLAMED, Change
from sentinel.engine.arrays import Floats, Integers, LoopArrays
from sentinel.engine.intake import Fate
from sentinel.engine.rules import calendar, derived

_JUMP = 30.0  # seconds
_FIT_THE_CACHE = 1200  # series

# The loop's terms, its place in the batch, and what made it stop.
RUN = np.dtype(
    [
        ("log_epsilon", "f8"),
        ("horizon", "f8"),
        ("arrived", "f8"),
        ("listened", "f8"),
        ("zone_change", "f8"),
        ("next_period", "f8"),  # from when on peers are to be compared again
        ("examples", "i8"),
        ("layout_at", "i8"),
        ("group", "i8"),
        ("row_in_group", "i8"),
        ("row", "i8"),
        ("value_at", "i8"),
        ("fates", "i8", len(Fate)),
        ("entity", "i8"),
        ("change", "i8"),
        ("forecast_changed", "?"),
        ("has_peers", "?"),
        ("period_began", "?"),
        ("catching_up", "?"),
    ],
    align=True,
)
TRACE = np.dtype([("score", "f4"), ("firing", "?"), ("paging", "?"), ("blame", "i4", BLAMED)], align=True)
EXAMPLE = np.dtype([("row", "i4"), ("features", "f4", verdict.FEATURES)])


@kernel
def advance(
    runs: Rows,
    layouts: Integers,
    groups: Integers,
    times: Floats,
    values: Floats,
    trace: Rows,
    detail: Rows,
    *arrays: Rows,
) -> bool:
    """Go on from where the run stands. Stops with True after a row that changes an alert, so that it can be read."""
    run, state = runs[0], LoopArrays(*arrays)
    is_large = len(state.series) > _FIT_THE_CACHE
    while run.group < len(groups):
        at = run.layout_at
        row, width, length = layouts[at], layouts[at + 1], layouts[at + 2]
        slots, programs = layouts[at + 3 : at + 3 + width], layouts[at + 3 + width : at + length]
        after = at + length
        coming = layouts[after + 3 : after + 3 + layouts[after + 1]] if is_large and after < len(layouts) else slots[:0]
        if len(coming):
            lookahead.entity(state, layouts[after])
        while run.row_in_group < groups[run.group]:
            run.entity, run.change, run.forecast_changed, run.period_began = row, Change.NONE, False, False
            _step(run, state, slots, programs, coming, times[run.row], values[run.value_at : run.value_at + width])
            if len(trace):
                _trace(trace[run.row], state, row)
            if len(detail):
                _detail(detail[run.value_at : run.value_at + width], state, slots, times[run.row])
            run.row += 1
            run.row_in_group += 1
            run.value_at += width
            is_due = row != NOBODY and 0 < state.entities[row].held_until <= state.entities[row].time
            if run.change != Change.NONE or run.forecast_changed or is_due or (run.period_began and run.has_peers):
                return True
        run.group += 1
        run.row_in_group = 0
        run.layout_at += length
    return False


@kernel
def _step(
    run: Record, state: LoopArrays, slots: Integers, programs: Integers, coming: Integers, time: float, values: Floats
) -> None:
    if run.entity == NOBODY:
        for value in values:
            run.fates[Fate.SERIES_LIMIT.value] += math.isfinite(value)
        return
    entity = state.entities[run.entity]
    own_time = math.isfinite(time) and not (entity.has_device_clock and _is_stale(state, slots, time, values))
    time = time if own_time else run.arrived
    local = calendar.local_time(state.offsets, time)
    now = clock.moment(time, local, run.zone_change, calendar.is_holiday(state.holidays, local))
    taken = _take_row(run, state, entity, slots, programs, now, own_time, values)
    if taken == 0:
        return
    first = state.series[state.taken[0]]
    rhythm.keep_time(run, entity, time, first.cadence * (first.samples >= rhythm.PACE_SAMPLES))
    _note_period(run, min(time + entity.clock_lag, run.arrived))
    if first.short_steps == intake.NEW_PACE:
        entity.cadence = min(entity.cadence, max(first.cadence, entity.longest_gap, entity.past_gap))
    paused = calendar.in_maintenance(entity, state.windows, time, local)
    # A message without a time that waited in a queue is of some earlier hour, and cannot be held to this one.
    excused = paused or (run.catching_up and not own_time)
    scoring.observe(state, run.entity, taken, now, excused, coming)
    scoring.judge(run, state, run.entity, taken, now, excused, coming)
    if entity.judged_series > 0 or entity.severity != episode.QUIET:
        run.change = episode.advance(entity, taken, state.parameters[0])
    for slot in state.taken[:taken]:
        if state.series[slot].has_value:
            chart_history.record(state.histories[slot], state.series[slot])
    if entity.severity != episode.QUIET:
        _keep_charting(run, entity, state.series[state.taken[0]].cadence)
    scoring.learn(state, run.entity, taken, now, not paused, coming)
    for slot in state.taken[:taken]:
        series = state.series[slot]
        if not (math.isnan(series.limit) or excused):
            forecast, high = state.forecasts[series.forecast], state.series_models[slot].regressors.high
            run.forecast_changed |= exhaustion.learn(forecast, time, series.reading, high, series.limit, run.horizon)


@kernel
def _note_period(run: Record, time: float) -> None:
    if time >= run.next_period:
        run.next_period, run.period_began = (np.floor(time / clock.PERIOD) + 1) * clock.PERIOD, True


@kernel
def _is_stale(state: LoopArrays, slots: Integers, time: float, values: Floats) -> bool:
    is_stale = False
    for column in range(len(slots)):
        if slots[column] >= 0 and math.isfinite(values[column]):
            is_stale |= intake.stands_still(state.series[slots[column]], time, values[column])
    return is_stale


@kernel
def _take_row(
    run: Record,
    state: LoopArrays,
    entity: Record,
    slots: Integers,
    programs: Integers,
    now: Moment,
    own_time: bool,
    values: Floats,
) -> int:
    """Record the row's values, then the series derived from them. Lists them in `state.taken`, and counts them."""
    taken, time = 0, now.time
    for column in range(len(slots)):
        slot = slots[column]
        if not math.isfinite(values[column]) or slot < NOBODY:
            continue
        if slot == NOBODY:
            fate = Fate.SERIES_LIMIT
        else:
            fate = intake.fate_of(state.series[slot], time, run.arrived, run.listened) if own_time else Fate.ACCEPTED
        run.fates[fate.value] += 1
        if fate == Fate.ACCEPTED:
            _take(run, state, entity, slot, values[column], now, own_time)
            state.taken[taken] = slot
            taken += 1
        elif fate in (Fate.LATE, Fate.FUTURE_TIME):
            state.series[slot].untimely += 1
            state.series[slot].untimely_fate = fate.value
    at = 0
    while taken > 0 and at < len(programs):
        slot, end = programs[at], at + 2 + programs[at + 1]
        series = state.series[slot]
        since = series.time if series.samples > 0 and series.time <= time else -math.inf
        value = derived.evaluate(programs[at + 2 : end], state.series, since, state.constants, state.stack)
        if math.isfinite(value):
            _take(run, state, entity, slot, value, now, own_time)
            state.taken[taken] = slot
            taken += 1
        at = end
    return taken


@kernel
def _take(
    run: Record, state: LoopArrays, entity: Record, slot: int, reading: float, now: Moment, own_time: bool
) -> None:
    series, time = state.series[slot], now.time
    if series.samples == 0:
        # It joins only now, so that the chain's order does not depend on how rows were batched.
        if entity.first == NOBODY:
            entity.first = slot
        else:
            state.series[entity.last].next = slot
        entity.last, series.next = slot, NOBODY
        entity.series += 1
    # Without a time of its own, a sample is dated by the wall clock, which may have jumped.
    jumped = not own_time and abs(time - series.time - (run.listened - series.heard)) > _JUMP + series.cadence / 4
    series.heard = run.listened
    if (series.samples > 0 and time < series.time == entity.time) or intake.clock_was_wrong(
        entity.time, time, run.arrived
    ):
        rhythm.step_back(entity, time)
    change = intake.take(series, reading, time, own_time, run.catching_up or jumped)
    if change != counter.Revision.NONE:
        series_model.change_kind(
            series, state.series_models, state.hourly_histories, slot, change, now, state.parameters[0]
        )
        state.histories[slot].filled[0] = state.histories[slot].filled[1] = 0


@kernel
def _keep_charting(run: Record, entity: Record, cadence: float) -> None:
    if run.change == Change.NONE and entity.time - entity.charted_at >= chart_history.fine_span(cadence):
        run.change = Change.GOES_ON
    if run.change != Change.NONE:
        entity.charted_at = entity.time


@kernel
def _trace(trace: Record, state: LoopArrays, row: int) -> None:
    if row == NOBODY or state.entities[row].judged_series == 0:
        trace.score = math.nan
        for place in range(BLAMED):
            trace.blame[place] = NOBODY
    else:
        trace.score = state.entities[row].score
        judgement.blame(state.entities, row, state.series, trace.blame)
    entity = state.entities[max(row, 0)]
    trace.firing = row != NOBODY and (entity.severity != episode.QUIET or entity.exhausting or entity.unlike_peers)
    trace.paging = row != NOBODY and state.entities[row].paging


@kernel
def _detail(points: Rows, state: LoopArrays, slots: Integers, time: float) -> None:
    for column in range(len(slots)):
        entry = points[column]
        entry.time, entry.value, entry.expected, entry.band = time, math.nan, math.nan, math.nan
        if slots[column] >= 0 and state.series[slots[column]].time == time and state.series[slots[column]].has_value:
            series = state.series[slots[column]]
            entry.value, entry.is_rate = series.value, counter.is_counter(series)
            if series.judged:
                entry.expected, entry.band = series.expected, series.band
