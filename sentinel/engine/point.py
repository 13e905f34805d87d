"""An entity's point: the sum of its series' latest evidence, and who is to blame for it."""

import math

import numpy as np
from numpy.typing import NDArray

from sentinel.engine.records import NOBODY
from sentinel.engine.table import Rows
from sentinel.models.kernel import Record, kernel

_FRESH_FOR = 3  # cadences, after which a series' evidence no longer counts


@kernel
def renew(entity: Record, series: Record, evidence: float, was_judged: bool) -> None:
    """Replace one series' term in its entity's sums."""
    entity.evidence -= series.evidence
    entity.weighted_evidence -= float(series.evidence) * series.weight
    series.evidence = evidence
    if evidence > 0:
        series.weight = _weight(series)
        entity.evidence += series.evidence
        entity.weighted_evidence += float(series.evidence) * series.weight
        entity.recount_at = min(entity.recount_at, _stale_at(series))
    else:
        series.straying = False
    entity.judged_series += int(series.judged) - int(was_judged)


@kernel
def _weight(series: Record) -> float:
    """How much of a series' evidence its rules let count."""
    deviation = series.value - series.expected
    outside = deviation > series.above or -deviation > series.below
    if not (outside and series.straying):
        series.strayed_at = series.time
    series.straying = outside
    if (
        deviation * series.direction < 0
        or abs(deviation) < max(series.min_deviation, series.min_relative_deviation * abs(series.expected))
        or series.time - series.strayed_at < series.min_duration
    ):
        return 0.0
    return float(series.sensitivity)


@kernel
def _stale_at(series: Record) -> float:
    return float(series.time + max(_FRESH_FOR * series.cadence, 1.0))


@kernel
def recount(entity: Record, all_series: Rows) -> None:
    """Make the sums afresh, which drops stale evidence and rounding errors. It visits every series of the entity."""
    entity.evidence = entity.weighted_evidence = entity.uncounted = entity.judged_series = 0
    entity.recount_at = math.inf
    slot = entity.first
    while slot != NOBODY:
        series = all_series[slot]
        if not entity.time <= _stale_at(series) or series.time > entity.time:
            series.evidence = 0
        if series.evidence > 0:
            entity.evidence += series.evidence
            entity.weighted_evidence += float(series.evidence) * series.weight
            entity.recount_at = min(entity.recount_at, _stale_at(series))
        entity.judged_series += series.judged
        slot = series.next


@kernel
def blame(entities: Rows, row: int, all_series: Rows, worst: NDArray[np.int32]) -> None:
    """Fill `worst` with the series that add most to the entity's score, then with NOBODY."""
    for place in range(len(worst)):
        worst[place] = NOBODY
    slot = entities[row].first
    while slot != NOBODY:
        share = _share(all_series[slot])
        place = len(worst)
        while share > 0 and place > 0 and (worst[place - 1] == NOBODY or _share(all_series[worst[place - 1]]) < share):
            if place < len(worst):
                worst[place] = worst[place - 1]
            place -= 1
        if place < len(worst):
            worst[place] = slot
        slot = all_series[slot].next


@kernel
def _share(series: Record) -> float:
    return float(series.evidence * series.weight)
