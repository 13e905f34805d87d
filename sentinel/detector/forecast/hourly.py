"""Sums up the hour under way for the history: its mean, and the extremes that lasted a whole period."""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record
from sentinel.detector.clock import PERIOD

SUMMARY = np.dtype(
    [
        ("mean", "f8"),
        ("period_low", "f8"),
        ("period_high", "f8"),
        ("held_low", "f8"),
        ("held_high", "f8"),
        ("count", "i4"),
        ("period", "i4"),
    ],
    align=True,
)


@kernel
def add(summary: Record, value: float, previous: float, period: int, cadence: float) -> None:
    if summary.count == 0:
        summary.held_low, summary.held_high, summary.mean = math.inf, -math.inf, value
    if period != summary.period or summary.count == 0:
        if summary.count > 0:
            _end_period(summary)
        # It begins with the sample before, so that one spike is never a whole period.
        summary.period_low = summary.period_high = previous if cadence <= 2 * PERIOD else value
        summary.period = period
    summary.count += 1
    summary.mean += (value - summary.mean) / summary.count
    summary.period_low, summary.period_high = min(summary.period_low, value), max(summary.period_high, value)


@kernel
def _end_period(summary: Record) -> None:
    summary.held_high = max(summary.held_high, summary.period_low)
    summary.held_low = min(summary.held_low, summary.period_high)


@kernel
def finish(summary: Record) -> tuple[float, float, float]:
    """The hour's mean, high and low. The mean is held between the two, which no brief spike can move."""
    _end_period(summary)
    low, high = min(summary.held_low, summary.held_high), max(summary.held_low, summary.held_high)
    mean, summary.count = min(max(summary.mean, low), high), 0
    return mean, max(summary.held_high, mean), min(summary.held_low, mean)
