"""An entity's point: the sum of its series' latest evidence, and who is to blame for it."""

import math

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.common.records import NOBODY, Record, Rows
from sentinel.detector import paging
from sentinel.detector.evidence import density, modes
from sentinel.detector.series_model import Moment

_FRESH_FOR = 3  # cadences, after which a series' evidence no longer counts


@kernel
def withdraw(entity: Record, series: Record) -> None:
    """Take a series' terms out of its entity's sums."""
    _count(entity, series, -1)
    series.excess = series.reaches = series.share = 0
    series.urgent = False


@kernel
def contribute(entity: Record, series: Record, model: Record, reaches: float, z_squared: float, now: Moment) -> None:
    """Add what the rules let count of a series' new verdict. Its old terms have been withdrawn."""
    deviation = series.value - series.expected
    # Back inside its band, a series can still be unusual for where it has just been.
    heading = deviation if abs(deviation) > series.band else model.residuals.slow
    wanted = heading * series.direction >= 0 and _is_large_enough(series, deviation)
    urgent = paging.advance(series, model, now, wanted and (abs(deviation) > series.band or reaches > 1))
    if wanted and series.strayed >= series.min_duration:
        series.excess, series.reaches = density.terms(reaches, z_squared)
        series.share = (min(z_squared, 1e6) + 1) * series.reaches**2
        series.urgent = urgent
    _count(entity, series, 1)


@kernel
def _is_large_enough(series: Record, deviation: float) -> bool:
    # Without branches, since the sign of a deviation is a coin toss.
    unaccepted = (deviation <= -series.accepted_below) | (deviation >= series.accepted_above)
    least = max(series.min_deviation, series.min_relative_deviation * abs(series.expected))
    return bool(unaccepted & (abs(deviation) >= least))


@kernel
def _count(entity: Record, series: Record, sign: int) -> None:
    density.add(entity.sums, float(series.excess), float(series.reaches), float(sign))
    entity.shares += sign * float(series.share)
    entity.sensitive_shares += sign * float(series.share) * series.sensitivity
    entity.judged_series += sign * int(series.judged)
    entity.urgent_series += sign * int(series.urgent)
    if sign > 0 and (series.reaches > 1 or series.excess > 2):
        entity.recount_at = min(entity.recount_at, _stale_at(series))


@kernel
def sensitivity(entity: Record, series: Record) -> float:
    """The rules' epsilons as a factor on the score, by the shares of the blame. `series` stands in if there is none."""
    return float(entity.sensitive_shares / entity.shares if entity.shares > 1e-3 else series.sensitivity)


@kernel
def _stale_at(series: Record) -> float:
    return float(series.time + max(_FRESH_FOR * series.cadence, 1.0))


@kernel
def recount(entity: Record, entity_modes: Record, all_series: Rows, models: Rows) -> None:
    """Make the sums afresh, which drops stale evidence and rounding errors. It visits every series of the entity."""
    entity.sums.excess = entity.sums.square = entity.sums.power = entity.shares = entity.sensitive_shares = 0
    entity.uncounted = entity.judged_series = entity.urgent_series = 0
    entity.recount_at = math.inf
    for mode in range(modes.COUNT):
        entity_modes.distances[mode] = 0
    slot = entity.first
    while slot != NOBODY:
        series = all_series[slot]
        if not series.time <= entity.time <= _stale_at(series):
            series.excess = series.reaches = series.share = 0
            series.urgent = False
        _count(entity, series, 1)
        for mode in range(modes.COUNT):
            entity_modes.distances[mode] += models[slot].coordinates.terms[mode]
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
    return float(series.share * series.sensitivity) if series.excess > 0 or series.reaches > 0.8 else 0.0
