"""The evidence on one value, as the verdict takes it: logarithms of ratios, so that no unit, offset or sign matters.

docs/detection.md defines each.
"""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.detector.clock import Moment
from sentinel.detector.evidence import joint, residuals, tails
from sentinel.detector.evidence.residuals import EXCURSION, LASTING, LEAP, MISS

_OF_TAILS = (
    "leap_typical",
    "miss_typical",
    "lasting_typical",
    "excursion_typical",
    "leap_rarity",
    "leap_record",
    "miss_rarity",
    "miss_record",
)
_OF_THE_VALUE = ("leap_gaussian", "leap_noise", "miss_range", "duration")
_OF_THE_SERIES = ("predictability", "kurtosis", "spikiness", "motion", "age")
_OF_THE_ENTITY = (
    "joint_leap_typical",
    "joint_leap_recent",
    "joint_miss_typical",
    "joint_miss_recent",
    "joint_leap_record",
    "width",
    "crowd",
)
NAMES = _OF_TAILS + _OF_THE_VALUE + _OF_THE_SERIES + _OF_THE_ENTITY
_VALUE_AT, _SERIES_AT, _ENTITY_AT = (NAMES.index(part[0]) for part in (_OF_THE_VALUE, _OF_THE_SERIES, _OF_THE_ENTITY))
_COUNT = len(NAMES)
_WIDEST = 40  # series, of the real entities that are trained on; beyond that, width counts as a crowd


@kernel
def _log(size: float, scale: float, resolution: float) -> float:
    return math.log(np.float32(min(max((size + resolution) / (scale + resolution), 0.01), 1000.0)))


@kernel
def prominence(model: Record, now: Moment) -> float:
    """The largest residual in typical peaks: a cheap test of whether the rest is worth working out."""
    latest, typical, resolution = model.residuals.latest, model.tails.typical, residuals.resolution(model.residuals)
    # One step of the least size is never news by itself.
    leap = (abs(latest[LEAP]) - 3 * resolution) / (typical[LEAP] + resolution)
    if now.period == model.summary.period:  # what came without a leap is slow, and can wait for the next period
        return float(max(leap, 0.0))
    miss = (abs(latest[MISS]) - 3 * resolution) / (typical[MISS] + resolution)
    return float(max(leap, miss, abs(latest[LASTING]) / (2 * typical[LASTING] + resolution), 0.0))


@kernel
def of_series(out: Rows, series: Record, model: Record, p: Record) -> None:
    normal, scales, typical = model.residuals, model.tails, model.tails.typical
    resolution = residuals.resolution(normal)
    for residual in range(residuals.COUNT):
        # An average moves by less than a step.
        finest = (resolution / 4 if residual == LASTING else resolution) + typical[residual] / 10
        size = abs(normal.latest[residual])
        out[residual] = _log(size, typical[residual], finest)
        if residual <= MISS:
            count, record = tails.rank(scales, residual, size, finest)
            out[residuals.COUNT + 2 * residual] = -math.log(count + 0.3)
            out[residuals.COUNT + 2 * residual + 1] = _log(size, record, finest)
    resolution += typical[LEAP] / 30
    leap, deviation = abs(normal.latest[LEAP]), math.sqrt(normal.leap_variance)
    out[_VALUE_AT] = _log(leap, deviation, resolution)
    out[_VALUE_AT + 1] = _log(leap, normal.noise + typical[LEAP] / 6, resolution)
    out[_VALUE_AT + 2] = _log(abs(normal.latest[MISS]), model.paging.width + 3 * deviation, resolution)
    out[_VALUE_AT + 3] = _log(min(series.strayed, 8 * series.cadence), 0.0, series.cadence + 1e-9)
    out[_SERIES_AT] = _log(typical[EXCURSION], typical[MISS], resolution)
    out[_SERIES_AT + 1] = _log(deviation, typical[LEAP] / 2.5, resolution)
    out[_SERIES_AT + 2] = 3 * _log(typical[LEAP] / 3, normal.usual_noise, resolution)
    out[_SERIES_AT + 3] = _log(normal.motion, 1.0, 0.02)
    out[_SERIES_AT + 4] = _log(min(scales.blocks, p.tail_blocks), p.tail_blocks, 1.0)


@kernel
def of_entity(out: Rows, model: Record, width: int) -> None:
    """For an entity of one series they would say nothing new, and are zero; and so they are until they have scales."""
    for at in range(_ENTITY_AT, _COUNT):
        out[at] = 0
    if width > 1 and model.tails.blocks > 2:
        for reading in range(joint.COUNT):
            out[_ENTITY_AT + 2 * reading] = _log(model.latest[reading], model.tails.typical[reading], joint.RESOLUTION)
            out[_ENTITY_AT + 2 * reading + 1] = _log(model.latest[reading], model.recent[reading], joint.RESOLUTION)
        _, record = tails.rank(model.tails, joint.LEAPS, model.latest[joint.LEAPS], joint.RESOLUTION)
        out[_ENTITY_AT + 4] = _log(model.latest[joint.LEAPS], record, joint.RESOLUTION)
    for at in range(_ENTITY_AT, _ENTITY_AT + 5):
        out[at] *= 1 - 1 / width
    out[_ENTITY_AT + 5], out[_ENTITY_AT + 6] = math.log(min(width, _WIDEST)), math.log(max(width / _WIDEST, 1))
