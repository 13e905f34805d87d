"""The compiled loop over a batch: each row is taken in, scored, and only then learned."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sentinel.engine import calendar, derived, episode, intake, judge, point
from sentinel.engine.episode import Change
from sentinel.engine.intake import Fate
from sentinel.engine.records import NOBODY
from sentinel.engine.table import Rows
from sentinel.models import exhaustion
from sentinel.models.kernel import Record, kernel

Floats = NDArray[np.float64]
Integers = NDArray[np.int32]

BLAMED = 5  # series named for a row or an alert
_RECOUNT_ROUNDS = 16  # an entity's sums are made afresh after this many values per series

# The loop's terms, its place in the batch, and what made it stop.
RUN = np.dtype(
    [
        ("log_epsilon", "f8"),
        ("horizon", "f8"),
        ("arrived", "f8"),
        ("listened", "f8"),
        ("layout_at", "i8"),
        ("group", "i8"),
        ("row_in_group", "i8"),
        ("row", "i8"),
        ("value_at", "i8"),
        ("fates", "i8", len(Fate)),
        ("entity", "i8"),
        ("change", "i8"),
        ("forecast_changed", "?"),
        ("catching_up", "?"),
    ],
    align=True,
)
TRACE = np.dtype([("score", "f4"), ("firing", "?"), ("blame", "i4", BLAMED)], align=True)


class State(NamedTuple):
    entities: Rows
    entity_models: Rows
    series: Rows
    models: Rows
    profiles: Rows
    forecasts: Rows
    offsets: Floats
    windows: Rows
    constants: Floats
    stack: Floats  # scratch for derived series
    taken: Integers  # scratch: the series that the current row renewed


@kernel
def advance(
    runs: Rows, layouts: Integers, groups: Integers, times: Floats, values: Floats, trace: Rows, *arrays: Rows
) -> bool:
    """Go on from where the run stands. Stops with True after a row that changes an alert, so that it can be read."""
    run, state = runs[0], State(*arrays)
    while run.group < len(groups):
        at = run.layout_at
        row, width, length = layouts[at], layouts[at + 1], layouts[at + 2]
        slots, programs = layouts[at + 3 : at + 3 + width], layouts[at + 3 + width : at + length]
        while run.row_in_group < groups[run.group]:
            run.entity, run.change, run.forecast_changed = row, Change.NONE, False
            _step(run, state, slots, programs, times[run.row], values[run.value_at : run.value_at + width])
            if len(trace):
                _trace(trace[run.row], state, row)
            run.row += 1
            run.row_in_group += 1
            run.value_at += width
            if run.change != Change.NONE or run.forecast_changed:
                return True
        run.group += 1
        run.row_in_group = 0
        run.layout_at += length
    return False


@kernel
def _step(run: Record, state: State, slots: Integers, programs: Integers, time: float, values: Floats) -> None:
    if run.entity == NOBODY:
        for value in values:
            run.fates[Fate.SERIES_LIMIT.value] += math.isfinite(value)
        return
    entity = state.entities[run.entity]
    own_time = math.isfinite(time)
    time = time if own_time else run.arrived
    taken = _take_row(run, state, entity, slots, programs, time, own_time, values)
    if taken == 0:
        return
    _keep_time(run, entity, time)
    local = calendar.local_time(state.offsets, time)
    paused = calendar.in_maintenance(entity, state.windows, time, local)
    # A message without a time that waited in a queue is of some earlier hour, and cannot be held to this one.
    excused = paused or (run.catching_up and not own_time)
    for slot in state.taken[:taken]:
        series = state.series[slot]
        was_judged = series.judged
        evidence = judge.score(series, state.models[slot]) if series.has_value else 0.0
        point.renew(entity, series, 0.0 if excused else evidence, was_judged)
    _score_entity(run, state, entity, taken)
    if entity.judged_series > 0 or entity.severity != episode.QUIET:
        run.change = episode.advance(entity, taken)
    if paused:
        return
    for slot in state.taken[:taken]:
        series = state.series[slot]
        if series.has_value and not entity.confirmed:
            judge.learn(series, state.models[slot])
        if not math.isnan(series.limit) and not excused:
            run.forecast_changed |= exhaustion.learn(
                state.forecasts[slot], time, series.reading, series.limit, run.horizon
            )


@kernel
def _take_row(
    run: Record,
    state: State,
    entity: Record,
    slots: Integers,
    programs: Integers,
    time: float,
    own_time: bool,
    values: Floats,
) -> int:
    """Record the row's values, then the series derived from them. Lists them in `state.taken`, and counts them."""
    taken = 0
    for column in range(len(slots)):
        slot = slots[column]
        if not math.isfinite(values[column]) or slot < NOBODY:
            continue
        if slot == NOBODY:
            fate = Fate.SERIES_LIMIT
        else:
            fate = intake.fate_of(state.series[slot], time, run.arrived) if own_time else Fate.ACCEPTED
        run.fates[fate.value] += 1
        if fate == Fate.ACCEPTED:
            _take(run, state, entity, slot, values[column], time, own_time)
            state.taken[taken] = slot
            taken += 1
    at = 0
    while taken > 0 and at < len(programs):
        slot, end = programs[at], at + 2 + programs[at + 1]
        series = state.series[slot]
        since = series.time if series.samples > 0 and series.time <= time else -math.inf
        value = derived.evaluate(programs[at + 2 : end], state.series, since, state.constants, state.stack)
        if math.isfinite(value):
            _take(run, state, entity, slot, value, time, own_time)
            state.taken[taken] = slot
            taken += 1
        at = end
    return taken


@kernel
def _take(run: Record, state: State, entity: Record, slot: int, reading: float, time: float, own_time: bool) -> None:
    series = state.series[slot]
    if series.samples == 0:
        # It joins only now, so that the chain's order does not depend on how rows were batched.
        if entity.first == NOBODY:
            entity.first = slot
        else:
            state.series[entity.last].next = slot
        entity.last, series.next = slot, NOBODY
        entity.series += 1
    series.heard = run.listened
    if intake.take(series, reading, time, own_time, run.catching_up):
        judge.restart(state.models[slot])


@kernel
def _keep_time(run: Record, entity: Record, time: float) -> None:
    if entity.arrivals == 0 or intake.clock_was_wrong(entity.time, time, run.arrived):
        entity.time = time
        entity.born = time if entity.arrivals == 0 else min(entity.born, time)
    # Silence goes by arrival, but a burst of history arrives faster than what follows it.
    gap = max(run.listened - entity.heard, time - entity.time)
    if entity.arrivals > 0 and gap > 0:
        gap = min(gap, 4 * entity.longest_gap) if entity.arrivals > 8 and entity.longest_gap > 0 else gap
        entity.longest_gap = max(gap, entity.longest_gap * 0.998)
        entity.cadence += (gap - entity.cadence) * (1 / 32 if entity.cadence > 0 else 1)
    if entity.arrivals == 0 or run.listened > entity.heard:
        entity.arrivals = min(entity.arrivals + 1, 1 << 31)
    entity.time, entity.heard = max(entity.time, time), run.listened


@kernel
def _score_entity(run: Record, state: State, entity: Record, taken: int) -> None:
    entity.uncounted += taken
    # Stale evidence matters only when it could flag, and finding it costs a visit to every series.
    if entity.uncounted >= _RECOUNT_ROUNDS * entity.series or (entity.evidence > 1 and entity.time > entity.recount_at):
        point.recount(entity, state.series)
    entity.log_density = -max(entity.weighted_evidence, 0)
    entity.score = entity.log_density / run.log_epsilon
    entity.recent_scores[0] = max(entity.recent_scores[0], entity.score)


@kernel
def _trace(trace: Record, state: State, row: int) -> None:
    if row == NOBODY or state.entities[row].judged_series == 0:
        trace.score = math.nan
        for place in range(BLAMED):
            trace.blame[place] = NOBODY
    else:
        trace.score = state.entities[row].score
        point.blame(state.entities, row, state.series, trace.blame)
    trace.firing = row != NOBODY and (state.entities[row].severity != episode.QUIET or state.entities[row].exhausting)
