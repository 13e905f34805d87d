"""Remembers a residual's peak in each hour of the last two days, for jobs that are too brief for the forecast."""

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record
from sentinel.detector import robust

_HOURS = 50  # two days, and room for the hours beside

RECURRENCE = np.dtype([("hour", "i4"), ("usual", "f4"), ("peaks", "u2", _HOURS)], align=True)


@kernel
def turn(model: Record, hour: int, peak: float) -> None:
    """Move on to an hour after one with this peak, and set `usual` to what was reached about now on both days."""
    for past in range(max(model.hour, hour - _HOURS), hour):
        model.peaks[past % _HOURS] = robust.pack(peak) if past == model.hour else 0
    model.hour = hour
    model.usual = robust.unpack(min(_around(model, hour - 24), _around(model, hour - 48)))


@kernel
def _around(model: Record, hour: int) -> int:
    return int(max(model.peaks[(hour - 1) % _HOURS], model.peaks[hour % _HOURS], model.peaks[(hour + 1) % _HOURS]))
