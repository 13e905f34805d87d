"""Remembers how unusual an entity was in each hour of the last two days.

A job that takes two minutes each night is too brief for the daily regressor, whose knots are half an hour apart.
"""

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record
from sentinel.detector.forecast.season import SLOTS_A_DAY

_HOURS = 50  # two days, and room for the hours beside

RECURRENCE = np.dtype([("slot", "i8"), ("peak", "f4"), ("usual", "f4"), ("peaks", "f4", _HOURS)], align=True)


@kernel
def score(model: Record, reaches: float) -> float:
    """A point's reaches, in those that the entity had at this time on both of the last two days."""
    return float(reaches / max(model.usual, 1.0))


@kernel
def observe(model: Record, slot: int) -> None:
    """Move on to a half hour of local time."""
    if slot == model.slot:
        return
    for hour in range(max(model.slot // 2, slot // 2 - _HOURS), slot // 2):
        model.peaks[hour % _HOURS], model.peak = model.peak * (hour == model.slot // 2), 0
    model.slot = slot
    model.usual = min(_peak_around(model, slot - SLOTS_A_DAY), _peak_around(model, slot - 2 * SLOTS_A_DAY))


@kernel
def _peak_around(model: Record, slot: int) -> float:
    """In its own hour, or the nearer one beside it."""
    return float(max(model.peaks[(slot - 1) // 2 % _HOURS], model.peaks[(slot + 1) // 2 % _HOURS]))


@kernel
def learn(model: Record, reaches: float) -> None:
    model.peak = max(model.peak, reaches)
