"""Wall-clock times of a zone as epoch seconds, through the hour that daylight saving repeats."""

from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

import numpy as np
from numpy.typing import NDArray

_STEP = 900  # zones change their offset on a quarter of an hour
_EPOCH = datetime(1970, 1, 1)


@dataclass
class _Passage:
    """One series' way through one repeated hour."""

    first: float
    latest: float
    again: bool = False


class WallClock:
    """Takes a file's times in the file's order. In the repeated hour, a step back starts the second pass."""

    def __init__(self, zone: tzinfo, newest_first: bool = False) -> None:
        self._zone = zone
        self._newest_first = newest_first
        self._passages: dict[tuple[int, int], _Passage] = {}

    def to_epoch(self, wall: NDArray[np.float64], series: NDArray[np.int64]) -> NDArray[np.float64]:
        if (fixed := self._zone.utcoffset(None)) is not None:
            return wall - fixed.total_seconds()
        steps, step_of = np.unique(wall // _STEP, return_inverse=True)
        offsets = np.array([self._offsets(step * _STEP) for step in steps.tolist()]).reshape(-1, 2)
        earlier, later = offsets[step_of].T
        times: NDArray[np.float64] = wall - earlier
        for row in np.flatnonzero(earlier > later).tolist():
            if self._met_again(float(wall[row]), int(series[row])) != self._newest_first:
                times[row] = wall[row] - later[row]
        return times

    def _offsets(self, wall: float) -> tuple[float, float]:
        moment = _EPOCH + timedelta(seconds=wall)
        earlier, later = (self._zone.utcoffset(moment.replace(fold=fold)) or timedelta() for fold in (0, 1))
        return earlier.total_seconds(), later.total_seconds()

    def _met_again(self, wall: float, series: int) -> bool:
        key, onward = (series, int(wall // 86400)), -wall if self._newest_first else wall
        if (passage := self._passages.get(key)) is None:
            self._passages[key] = _Passage(onward, onward)
            return False
        # An equal time is a repeated row, unless the data is hourly and this time is all that the hour holds.
        passage.again |= onward < passage.latest or onward == passage.latest == passage.first
        passage.latest = onward
        return passage.again
