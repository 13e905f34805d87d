"""One entity's models, and the check of all its series together that comes every five minutes.

Series may report in separate messages and at different rates, so what needs them all takes their latest values then.
"""

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import NOBODY, Record, Rows
from sentinel.detector import judgement, robust
from sentinel.detector.clock import PERIOD, PERIODS_AN_HOUR, Moment
from sentinel.detector.evidence import drift, joint, modes, relation, residuals, sibling, stillness
from sentinel.detector.evidence.residuals import MISS
from sentinel.detector.findings import ABSENT, DRIFT, FROZEN
from sentinel.detector.forecast import regressors

_FRESH_FOR = 3  # cadences, after which a series' evidence no longer counts
_LARGEST_MEMORY = 3.0  # of a score, so that an alert ends soon after its cause however large that was
_CANDIDATES = 16  # siblings tried an hour

ENTITY_MODEL = np.dtype(
    [
        ("checked_at", "f8"),
        ("checks", "u4"),
        ("rounds", "f4"),  # since then; a round is a value of each series
        ("afterglow", "f4"),  # the average of its latest scores
        ("joint", joint.JOINT),
        ("modes", modes.MODES),
    ],
    align=True,
)


@kernel
def is_fresh(series: Record, time: float) -> bool:
    return bool(abs(time - series.time) <= max(_FRESH_FOR * series.cadence, 1.0))


@kernel
def score(model: Record, worst: float, rounds: float, p: Record) -> float:
    """That of its worst series. It falls gradually, and never rises above what one of them has had."""
    model.afterglow += (min(max(worst, 1e-6), _LARGEST_MEMORY) - model.afterglow) * rounds / p.afterglow_samples
    return float(max(worst, model.afterglow))


@kernel
def is_due(model: Record, now: Moment, more_rounds: float) -> bool:
    """The first checks come sooner, so that a fast entity has its modes from the start."""
    is_early = model.checks < 4 and model.rounds + more_rounds >= 16
    return bool(model.rounds + more_rounds >= 1 and (abs(now.time - model.checked_at) >= 0.99 * PERIOD or is_early))


@kernel
def check(entity: Record, model: Record, all_series: Rows, models: Rows, now: Moment, excused: bool, p: Record) -> None:
    """Make the joint sums afresh, find the mode, and hold each series against it, its sibling and its own rhythm."""
    # The entity's own silence is not its series'.
    seconds = min(abs(now.time - model.checked_at), 2 * max(PERIOD, entity.cadence))
    model.joint.sums[joint.LEAPS] = model.joint.sums[joint.MISSES] = 0
    entity.judged_series = entity.urgent_series = 0
    entity.worst = entity.first
    modes.clear_distances(model.modes)
    slot, is_out, most = entity.first, False, 0.0
    while slot != NOBODY:
        series, own = all_series[slot], models[slot]
        is_out |= own.paging.is_sustained
        fresh = is_fresh(series, now.time)
        if not fresh:
            series.terms[joint.LEAPS] = series.terms[joint.MISSES] = 0
            # Falling silent is no recovery, unless the series comes and goes anyway.
            if excused or not (series.urgent and stillness.is_unusual(own.absent, own.paging.is_gross)):
                series.score = series.blame = series.urgent = 0
        entity.judged_series += series.judged
        entity.urgent_series += series.urgent
        for reading in range(joint.COUNT):
            model.joint.sums[reading] += series.terms[reading]
        noise = own.residuals.noise + residuals.resolution(own.residuals)
        modes.add_distances(model.modes, own.coordinates, series.value, noise, max(own.paging.width, 4 * noise))
        waited = (
            0.0 if excused or (series.time > now.time and not fresh) else seconds
        )  # one may be sent ahead of others
        series.standing = _check_rhythm(series, own, fresh, waited, p) if series.judged else 0
        series.standing *= not excused
        ours = judgement.own_score(series)
        entity.worst, most = slot if ours > most else entity.worst, max(ours, most)
        slot = series.next
    modes.locate(model.modes, p)
    if not excused:
        _check_relations(entity, model, all_series, models, now, is_out, p)
    model.checked_at, model.checks, model.rounds = now.time, model.checks + 1, 0


@kernel
def _check_rhythm(series: Record, model: Record, fresh: bool, seconds: float, p: Record) -> int:
    """Returns the finding, if there is one that lasts."""
    is_absent = stillness.extend(model.absent, not fresh, seconds, series.cadence, p)
    is_frozen = stillness.extend(model.frozen, fresh and not model.has_moved, seconds, series.cadence, p)
    is_frozen &= model.residuals.motion > 0.5
    model.has_moved = False
    drifts = drift.is_news(model.drift, p) and model.drift.per_day * series.direction >= 0
    return ABSENT if is_absent else FROZEN if is_frozen else DRIFT if drifts else 0


@kernel
def _check_relations(
    entity: Record, model: Record, all_series: Rows, models: Rows, now: Moment, is_out: bool, p: Record
) -> None:
    normal_mode, (place, sign) = model.modes.normal, sibling.projection(model.checks)
    pull, merged, share = 0.0, NOBODY, 0.0
    if not is_out:  # an outage is no mode
        # Until a day has passed, the widths by which distances go are still changing.
        pull, merged, share = modes.learn(model.modes, model.rounds, models[entity.first].regressors.days > 0, p)
    slot = entity.first
    while slot != NOBODY:
        series, own = all_series[slot], models[slot]
        off_centre = series.value - own.coordinates.centres[normal_mode]
        modes.move(model.modes, own.coordinates, series.value, pull, merged, share)
        if series.judged:
            typical, resolution = _usual_miss(own), residuals.resolution(own.residuals)
            relation.check(own.coordinates.relation, off_centre, typical, own.paging.width, resolution, p)
            sibling.sign(own.sibling, place, sign * robust.clip(series.value - own.level, own.paging.width))
            _check_sibling(all_series, models, slot, now, p)
            # Where it keeps hours they say more, and it takes a week to see every mode.
            own.coordinates.relation.excess *= regressors.is_erratic(own.regressors) and own.regressors.hours > 7 * 24
            own.unexplained = max(own.coordinates.relation.excess, own.sibling.relation.excess)
            if model.checks % PERIODS_AN_HOUR == 0:
                _seek_sibling(entity, all_series, models, slot, p)
        slot = series.next


@kernel
def _usual_miss(model: Record) -> float:
    return float(max(model.tails.typical[MISS], model.regressors.error[regressors.WEEKLY]))


@kernel
def _check_sibling(all_series: Rows, models: Rows, slot: int, now: Moment, p: Record) -> None:
    series, model = all_series[slot], models[slot]
    other = model.sibling.slot - 1
    # A sibling that is out of its own bounds is to blame itself, and predicts nothing.
    if other == NOBODY or all_series[other].entity != series.entity or models[other].paging.seconds > 0:
        model.sibling.relation.excess = 0
    elif is_fresh(all_series[other], now.time) and model.paging.seconds == 0:
        residual = series.value - sibling.predict(model.sibling, all_series[other].value)
        resolution = residuals.resolution(model.residuals)
        relation.check(model.sibling.relation, residual, _usual_miss(model), model.paging.width, resolution, p)
        if model.sibling.relation.excess < 2:
            sibling.learn(model.sibling, series.value, all_series[other].value)


@kernel
def _seek_sibling(entity: Record, all_series: Rows, models: Rows, slot: int, p: Record) -> None:
    ours, row = models[slot].sibling, all_series[slot].entity
    least = p.sibling_unexplained
    if ours.slot > 0 and all_series[ours.slot - 1].entity == row:  # a change costs all that was learned
        least = min(least, sibling.unexplained(ours.signature, models[ours.slot - 1].sibling.signature) / 3)
    candidate = ours.cursor - 1
    if candidate == NOBODY or all_series[candidate].entity != row or all_series[candidate].samples == 0:
        candidate = slot
    for _ in range(min(_CANDIDATES, entity.series)):
        candidate = entity.first if all_series[candidate].next == NOBODY else all_series[candidate].next
        unexplained = sibling.unexplained(ours.signature, models[candidate].sibling.signature)
        if candidate != slot and unexplained < least:
            least = unexplained
            sibling.choose(ours, candidate)
    ours.cursor = candidate + 1
