"""Joins the verdict, the paging rule and the user's rules into a score for each series, and finds those to blame."""

import math

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.common.records import NOBODY, Record, Rows
from sentinel.detector import paging, verdict
from sentinel.detector.clock import Moment
from sentinel.detector.evidence import features, gaussian, joint, modes, residuals
from sentinel.detector.evidence.residuals import LASTING, LEAP, MISS
from sentinel.detector.forecast import regressors

NOTABLE = 6.0  # deviations: a series this far out is named, however much further another is
_STILL = 0.01  # of the samples differ from the one before
_FLAGGED = 2.0  # the least score of what pages, and that of a drift or a standstill


@kernel
def weigh(shared: Record, series: Record, model: Record, counts: bool, p: Record) -> None:
    """Apply the rules and the paging rule to a value that was observed, and enter it in its entity's sums."""
    deviation = series.value - series.expected
    is_out = abs(deviation) > series.band and not _is_in_a_usual_mode(series, model, shared.modes, p)
    is_outside = paging.is_outside(model.paging, series.value)
    # Back inside its band, a series can still be unusual for where it has just been.
    heading = deviation if is_out else model.residuals.lasting
    wanted = counts and heading * series.direction >= 0 and _is_large_enough(series, deviation)
    if wanted and (is_out or is_outside):
        series.strayed = min(series.strayed + series.cadence, 2 * max(p.outside_seconds, series.min_duration))
    else:
        series.strayed = max(series.strayed - 2 * series.cadence, 0)
    is_astray = wanted and is_out
    if is_astray and not is_outside:
        is_astray = _is_material(series, model, deviation, p) and not _roams(series, model)
    if model.unexplained > p.broken_relation and wanted:
        is_astray |= _is_material(series, model, _worse_relation(model).residual, p)
    paging.advance(model.paging, series, wanted, is_astray, p)
    was_counted, series.counted = series.counted, wanted and series.strayed >= series.min_duration
    if series.counted and is_out and not was_counted:  # what was excused until now begins now
        model.residuals.latest[LEAP] = model.residuals.latest[MISS]
    leap, miss = joint.terms(model) if series.counted else (0.0, 0.0)
    joint.replace(shared.joint, series, leap, miss)


@kernel
def _worse_relation(model: Record) -> Record:
    by_sibling, by_mode = model.sibling.relation, model.coordinates.relation
    return by_sibling if by_sibling.excess >= by_mode.excess else by_mode


@kernel
def _is_large_enough(series: Record, deviation: float) -> bool:
    # Without branches, since the sign of a deviation is a coin toss.
    unaccepted = (deviation <= -series.accepted_below) | (deviation >= series.accepted_above)
    return bool(unaccepted & (abs(deviation) >= least_deviation(series, series.expected)))


@kernel
def least_deviation(series: Record, expected: float) -> float:
    return float(max(series["min_deviation"], series["min_relative_deviation"] * abs(expected)))


@kernel
def _is_material(series: Record, model: Record, deviation: float, p: Record) -> bool:
    """A rule's own least deviation stands in for the share, which means little until this kind of day is known."""
    if series.min_deviation > 0 or series.min_relative_deviation > 0:
        return bool(model.regressors.days > 0)
    size = max(abs(series.expected), abs(model.level))
    return bool(model.regressors.like_days > 1 and abs(deviation) > p.flagged_share * size)


@kernel
def _roams(series: Record, model: Record) -> bool:
    """A series that moves about its range by no clock may be anywhere in it, such as memory after a restart."""
    usual, margin = model.regressors, model.paging.width / 2
    return regressors.is_erratic(usual) and usual.low - margin < series.value < usual.high + margin


@kernel
def screen(series: Record, model: Record, entity_modes: Record, now: Moment, p: Record) -> float:
    """How much of the network's score counts: none unless the value stands out, which spares most of the work."""
    prominence = features.prominence(model, now) if series.counted else 0.0
    series.score, series.blame = min(prominence, p.gate) / 100, series.strayed > series.cadence
    if prominence <= p.gate or _is_in_a_usual_mode(series, model, entity_modes, p):
        return 0.0
    normal, resolution = model.residuals, model.residuals.quantum / 2 + 1e-20
    leap = abs(normal.latest[LEAP]) / (math.sqrt(normal.leap_variance) + model.tails.typical[LEAP] / 30 + resolution)
    miss = abs(normal.latest[MISS]) / (10 * model.tails.typical[MISS] + resolution)
    series.blame = min(max(leap, miss) / normal.gain, 1e6)  # what stands out despite a discount counts in full
    return min(2.5 * (prominence - p.gate), 1.0)


@kernel
def cap(model: Record, entity_joint: Record) -> float:
    """The score if the noise were Gaussian. No real noise has lighter tails, so no verdict may be higher."""
    normal, resolution = model.residuals, residuals.resolution(model.residuals)
    leap = abs(normal.latest[LEAP]) / (math.sqrt(math.pi / 2) * normal.usual_noise + resolution)
    miss = max(abs(normal.latest[MISS]), 2 * abs(normal.latest[LASTING])) / (math.sqrt(normal.variance) + resolution)
    # Many series at once are rarer than each.
    usual = 1.5 * entity_joint.recent[joint.LEAPS] + joint.RESOLUTION
    together = max(entity_joint.latest[joint.LEAPS] / usual, 1.0) if entity_joint.tails.blocks > 2 else 1.0
    return gaussian.log_density(max(leap, miss) * together, 0.0, 1.0) / verdict.LOG_EPSILON


@kernel
def _is_in_a_usual_mode(series: Record, model: Record, entity_modes: Record, p: Record) -> bool:
    """A series that keeps no hours may switch between its entity's modes at any time."""
    near = min(2 * model.tails.typical[LEAP], model.paging.width / 8)
    return regressors.is_erratic(model.regressors) and modes.is_near(
        entity_modes, model.coordinates, series.value, near, p
    )


@kernel
def conclude(entity: Record, series: Record, model: Record, p: Record) -> None:
    """A sag and a broken relation are flagged, and so is what pages, whatever the network says."""
    if model.paging.has_sagged and series.counted and series.value < (1 - p.flagged_share) * series.expected:
        series.score, series.blame = max(series.score, _FLAGGED), max(series.blame, NOTABLE)
    is_calm = series.score <= 1 and series.held == 0 and model.unexplained == 0 and not series.urgent
    if is_calm and not (model.paging.is_sustained or model.paging.is_astray):
        return
    # What was flagged keeps its alert open until it is back in its band, or most of the way.
    deviation = series.value - series.expected
    if series.held != 0 and (deviation / series.held < 0.25 or series.strayed == 0):
        series.held = 0
    if series.score > 1 and (series.held == 0 or series.score > series.held_score):
        series.held, series.held_score = deviation, series.score
    unexplained = model.unexplained / p.broken_relation
    if unexplained > 0.5 and series.counted:
        series.score = max(series.score, min(unexplained * unexplained, verdict.LARGEST_SCORE))
        series.blame = max(series.blame, NOTABLE * unexplained)
    pages = paging.pages(model.paging, series.score > 1, p) and series.counted
    entity.urgent_series += int(pages) - int(series.urgent)
    series.held, series.urgent = 0 if series.urgent and not pages else series.held, pages
    is_out = abs(deviation) > series.band or paging.is_outside(model.paging, series.value)
    if pages and not is_out:
        series.score = max(series.score, 1.0)  # it is back, if it stays so
    elif pages:
        # A score that grows with the Gaussian's deviations, so that a very small epsilon still means something.
        deviations = abs(deviation) / max(series.band / 4, 1e-30)
        series.score = max(
            series.score, _FLAGGED, min(deviations / math.sqrt(-verdict.LOG_EPSILON), verdict.LARGEST_SCORE)
        )
        series.blame = max(series.blame, NOTABLE)
    elif model.paging.is_astray and model.paging.seconds > 0 and series.counted and model.residuals.motion < _STILL:
        # What hardly ever moves has no tail for the network to go by, so its bounds alone flag it.
        series.score, series.blame = max(series.score, _FLAGGED), max(series.blame, NOTABLE)
    elif series.held != 0 and series.counted and is_out:
        series.score = max(series.score, 1.0, series.held_score * min(deviation / series.held, 1.0))
        series.blame = max(series.blame, 1.0)


@kernel
def own_score(series: Record) -> float:
    """At the series' own epsilon."""
    return float(max(series.score, _FLAGGED * (series.standing > 0)) * series.sensitivity)


@kernel
def blame(entities: Rows, row: int, all_series: Rows, worst: NDArray[np.int32]) -> None:
    """Fill `worst` with the series that lie furthest out in their Gaussians, then with NOBODY."""
    for place in range(len(worst)):
        worst[place] = NOBODY
    slot = entities[row].first
    while slot != NOBODY:
        ours, place = _weight(all_series[slot]), len(worst)
        while ours > 0 and place > 0 and (worst[place - 1] == NOBODY or _weight(all_series[worst[place - 1]]) < ours):
            if place < len(worst):
                worst[place] = worst[place - 1]
            place -= 1
        if place < len(worst):
            worst[place] = slot
        slot = all_series[slot].next


@kernel
def _weight(series: Record) -> float:
    return float(max(series.blame, NOTABLE * (series.standing > 0)) * series.sensitivity)
