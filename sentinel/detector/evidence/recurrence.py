"""Knows a job that is too brief for the forecast: a peak that came at the same minutes on both of the last two days."""

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.detector import robust
from sentinel.detector.clock import PERIODS_AN_HOUR, Moment

_HOURS = 50  # two days, and room for the hours beside
_PERIOD_BITS = 4  # the last of a packed peak hold its period within the hour
_SLACK = 2  # periods, by which a job may come early or late

PEAKS = np.dtype(("u2", _HOURS))
JOB = np.dtype(
    [
        ("peak", "f4"),  # in this hour, and the period in which it came
        ("peak_period", "i4"),
        ("size", "f4"),  # of the peak that is due in this hour, and the periods that it may take
        ("first_period", "i4"),
        ("last_period", "i4"),
        ("hour", "i4"),
    ],
    align=True,
)


@kernel
def discount(usual: float, noise: float) -> float:
    """The factor that brings a usual jump well within the noise."""
    return noise / (noise + 2 * max(usual - noise, 0.0))


@kernel
def is_due(job: Record, period: int) -> bool:
    return bool((job.first_period <= period) & (period <= job.last_period))


@kernel
def learn(job: Record, size: float, now: Moment) -> None:
    """The job that was due keeps its place as the hour's peak, unless another is clearly larger."""
    takes_over = size * (1 + is_due(job, now.period) / 2) > job.peak * (1 + is_due(job, job.peak_period) / 2)
    job.peak_period, job.peak = now.period if takes_over else job.peak_period, size if takes_over else job.peak


@kernel
def turn(job: Record, peaks: Rows, hour: int) -> None:
    """Move on to an hour, and find the largest job that reaches into it."""
    for past in range(max(job.hour, hour - _HOURS), hour):
        code = (robust.pack(job.peak) >> _PERIOD_BITS - 1 << _PERIOD_BITS) + job.peak_period % PERIODS_AN_HOUR
        peaks[past % _HOURS] = code if past == job.hour else 0
    job.hour, job.peak, job.size, job.last_period = hour, 0, 0, job.first_period - 1
    for one in range(hour - 1, hour + 2):
        size, period = _peak(peaks, one, 1)
        for other in range(hour - 1, hour + 2):
            other_size, other_period = _peak(peaks, other, 2)
            first, last = max(period, other_period) - _SLACK, min(period, other_period) + _SLACK + 1
            reaches = first // PERIODS_AN_HOUR <= hour <= last // PERIODS_AN_HOUR
            if abs(period - other_period) <= _SLACK and reaches and min(size, other_size) > job.size:
                job.size, job.first_period, job.last_period = min(size, other_size), first, last


@kernel
def _peak(peaks: Rows, hour: int, days: int) -> tuple[float, int]:
    """That of so many days before this hour, and the period at which it would come again."""
    code = int(peaks[(hour - 24 * days) % _HOURS])
    return robust.unpack(code >> _PERIOD_BITS << _PERIOD_BITS - 1), hour * PERIODS_AN_HOUR + code % (1 << _PERIOD_BITS)
