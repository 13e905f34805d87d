"""An entity's density: the product of its series' Gaussians, calibrated against the entity's own past.

The series are neither independent nor Gaussian, so the plain product would mean something else for every entity.
Three readings of it are each measured against their own reach instead: its worst factor, the part that several
series share at once, and its slow average.
"""

import math

import numpy as np

from sentinel.common.kernel import flushed, kernel
from sentinel.common.records import Record
from sentinel.common.units import HOUR, MINUTE
from sentinel.detector.evidence import gaussian, tail_scale

WORST, JOINT, LASTING = range(3)
READINGS = 3
ALARM = 1.4  # reaches. Fixed, so that what is learned does not depend on epsilon

_Z_PER_REACH = 3.4  # sets the default epsilon at 1.55 reaches
_PACE = 5.0 * MINUTE  # slower series have fewer chances a week to be flagged, so each counts for more
_PACE_POWER = 0.12

_NOISE = 3.3  # deviations within which a series adds nothing
_SATURATION = 22.0  # deviations, so that one wild series does not outweigh many
_CROWD = 40.0  # series; more than these tend to follow one load, and must not multiply its wandering
_SOFT_REACHES = 2.0  # beyond these the worst factor grows by its logarithm
_WEIGHTS = (1.0, 0.26, 0.5)
_POWERS = (1.3, 2.1, 4.0)
_FLOORS = (1.1, 1.0, 0.18)
_CAP = 4.0
_MEMORY = 3000.0  # blocks
_BLOCK = 12.0  # rounds
_JOINT_SECONDS = 6.0 * MINUTE  # joint anomalies are often brief
_SLOW_ROUNDS = 260.0
_SLOW_SECONDS = 12.0 * HOUR
_LASTING_MOST = 3.5
_LASTING_CLIP = 8.0

SUMS = np.dtype([("excess", "f8"), ("square", "f8"), ("power", "f8")], align=True)
DENSITY = np.dtype(
    [
        ("block_start", "f8", READINGS),
        ("calm_at", "f8"),  # when it was last within its reach
        ("readings", "f4", READINGS),
        ("usual", "f4", READINGS),  # the mean of the blocks' peaks
        ("reach", "f4", READINGS),  # beyond that
        ("peak", "f4", READINGS),
        ("in_block", "f4", READINGS),
        ("blocks", "f4", READINGS),
    ],
    align=True,
)


@kernel
def terms(reaches: float, z_squared: float) -> tuple[float, float]:
    """What one series adds: its deviations beyond the noise, and its reaches."""
    if reaches > _SOFT_REACHES:
        reaches = _SOFT_REACHES * (1 + math.log(min(reaches / _SOFT_REACHES, 100.0)))
    if z_squared <= _NOISE**2:
        return 0.0, reaches
    excess = math.sqrt(min(z_squared, 1e12) - _NOISE**2)
    return excess * _SATURATION / (excess + _SATURATION), reaches


@kernel
def add(sums: Record, excess: float, reaches: float, sign: float) -> None:
    sums.excess += sign * excess
    sums.square += sign * excess * excess
    fourth = reaches * reaches * (reaches * reaches)
    sums.power += sign * fourth * fourth  # its eighth root is nearly the maximum, and a term can be taken out again


@kernel
def score(model: Record, sums: Record, width: int, rounds: float, cadence: float) -> float:
    """How unusual the entity's point is, in reaches. It renewed the share `rounds` of its `width` series."""
    square, crowd = max(sums.square, 0.0), max(width / _CROWD, 1.0)
    model.readings[WORST] = math.sqrt(math.sqrt(math.sqrt(max(sums.power, 0.0))))
    model.readings[JOINT] = math.sqrt(max(sums.excess**2 - square - 1e-6, 0.0)) / (crowd * math.sqrt(crowd))
    rate = rounds * min(max(1 / _SLOW_ROUNDS, cadence / _SLOW_SECONDS), 0.35)
    total = min(math.sqrt(square), model.usual[LASTING] + _LASTING_CLIP * max(model.reach[LASTING], 1.0))
    model.readings[LASTING] = flushed(model.readings[LASTING] + (total - model.readings[LASTING]) * rate)
    combined = 0.0
    for reading in range(READINGS):
        size = max(model.reach[reading], _FLOORS[reading])
        if reading != WORST:
            size *= tail_scale.margin(model.blocks[reading])
        beyond = _WEIGHTS[reading] * max(model.readings[reading] - model.usual[reading], 0.0) / size
        # The past only tips the scales: an alert must end with its cause.
        combined += _LASTING_MOST * beyond**2 / (_LASTING_MOST + beyond**2) if reading == LASTING else beyond**4
    return math.sqrt(math.sqrt(combined))


@kernel
def log_density(reaches: float, cadence: float) -> float:
    """That of one true Gaussian which would be as rare."""
    pace = (min(cadence, 24 * HOUR) / _PACE) ** _PACE_POWER if cadence > _PACE else 1.0
    return float(pace * gaussian.log_density(_Z_PER_REACH * reaches, 0.0, 1.0))


@kernel
def learn(model: Record, time: float, age: float, rounds: float, reaches: float) -> bool:
    """Learn the point that was last scored. True if an hourly block ended."""
    if reaches < ALARM:
        model.calm_at = time
    frozen = (
        reaches >= tail_scale.freezing(model.blocks[WORST]) and time - model.calm_at < 1.2 * tail_scale.ACCEPT_AFTER
    )
    ended = False
    for reading in range(READINGS):
        model.peak[reading] = max(model.peak[reading], model.readings[reading])
        model.in_block[reading] += rounds
        seconds = (
            min(tail_scale.block_seconds(age), _JOINT_SECONDS) if reading == JOINT else tail_scale.block_seconds(age)
        )
        if model.in_block[reading] >= _BLOCK and abs(time - model.block_start[reading]) >= seconds and not frozen:
            _end_block(model, reading)
            model.block_start[reading] = time
            ended |= reading == WORST
    return ended


@kernel
def _end_block(model: Record, reading: int) -> None:
    model.blocks[reading] = blocks = min(model.blocks[reading] + 1, 1e6)
    peak, size = model.peak[reading], max(model.reach[reading], _FLOORS[reading])
    model.peak[reading] = model.in_block[reading] = 0
    if blocks == 1 and reading != WORST:
        model.usual[reading] = peak
    size = tail_scale.learn(size, max(peak - model.usual[reading], 0.0), blocks + 1, _POWERS[reading], _MEMORY, _CAP)
    model.reach[reading] = size
    if reading != WORST:  # which is in reaches already
        usual = model.usual[reading]
        model.usual[reading] += (min(peak, usual + 2 * size) - usual) * max(1 / blocks, 1 / _MEMORY)
