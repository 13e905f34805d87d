"""An entity's series taken together: the product of their Gaussians, and the sum of their misses beyond the usual.

The series are neither independent nor Gaussian, so each sum is held to its own tail, as a series' residuals are.
"""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record
from sentinel.detector.clock import Moment
from sentinel.detector.evidence import recurrence, residuals, tails
from sentinel.detector.evidence.residuals import LEAP, MISS

LEAPS, MISSES = range(2)
COUNT = 2
RESOLUTION = 0.5  # differences under this mean nothing
_LARGEST_TERM = 20.0  # deviations or typical peaks, so that one wild series does not outweigh many

JOINT = np.dtype(
    [
        ("sums", "f8", COUNT),  # of the series' terms, kept up to date as each reports
        ("latest", "f4", COUNT),
        ("recent", "f4", COUNT),  # the fading highest of the blocks before the last
        ("tails", tails.record_type(COUNT, ranked=1)),
        ("job", recurrence.JOB),
        ("hourly_peaks", recurrence.PEAKS),
    ],
    align=True,
)


@kernel
def terms(model: Record) -> tuple[float, float]:
    normal = model.residuals
    resolution = residuals.resolution(normal)
    square = float(np.float64(normal.latest[LEAP]) ** 2 / (normal.leap_variance + resolution * resolution))
    peaks = abs(normal.latest[MISS]) / (1.5 * model.tails.typical[MISS] + resolution)
    return min(square, _LARGEST_TERM**2), math.log(min(peaks, _LARGEST_TERM)) if peaks > 1 else 0.0


@kernel
def replace(joint: Record, series: Record, leap: float, miss: float) -> None:
    """Put a series' new terms in the place of its old ones."""
    joint.sums[LEAPS] += float(np.float32(leap)) - series.terms[LEAPS]
    joint.sums[MISSES] += float(np.float32(miss)) - series.terms[MISSES]
    series.terms[LEAPS], series.terms[MISSES] = leap, miss


@kernel
def measure(joint: Record, now: Moment, p: Record) -> None:
    if now.hour != joint.job.hour:
        recurrence.turn(joint.job, joint.hourly_peaks, now.hour)
    job = joint.job.size * recurrence.is_due(joint.job, now.period)
    gain = max(recurrence.discount(job, joint.tails.typical[LEAPS] + RESOLUTION), 1 / p.job_discount)
    for reading in range(COUNT):
        joint.latest[reading] = gain * math.sqrt(max(joint.sums[reading], 0.0))


@kernel
def learn(joint: Record, now: Moment, rounds: float, p: Record) -> None:
    """`rounds` is the share of the entity's series that the row renewed."""
    joint.tails.in_block += rounds
    recurrence.learn(joint.job, math.sqrt(max(joint.sums[LEAPS], 0.0)), now)
    for reading in range(COUNT):
        joint.tails.peak[reading] = max(joint.tails.peak[reading], joint.latest[reading])
    if tails.block_is_over(joint.tails, now.time, True, p):
        for reading in range(COUNT):
            faded = joint.recent[reading] * (1 - 1 / p.recent_blocks)
            joint.recent[reading] = max(faded, joint.tails.previous[reading], joint.tails.typical[reading])
        tails.end_block(joint.tails, now.time, RESOLUTION, p)
