"""Each column's mean and variance, and with them the scaling that makes columns comparable."""

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.detector.evidence import gaussian
from sentinel.supervised.learners.learner import Floats, inverse_deviations

ROWS = 3  # count, mean, variance
_FARTHEST = 1e50  # deviations; squares of it stay finite


class Scaler:
    """A view of an array with `ROWS` rows and a column per feature."""

    def __init__(self, moments: Floats) -> None:
        self._moments = moments
        self.mean: Floats = moments[1]
        self.variance: Floats = moments[2]

    @property
    def count(self) -> float:
        return float(self._moments[0, 0])

    def learn(self, x: Floats) -> None:
        _learn(self._moments, np.ascontiguousarray(x))

    def factors(self, wanted: bool = True) -> Floats:
        """What turns a gap from the mean into deviations; ones if scaling is not wanted."""
        return inverse_deviations(self.mean, np.sqrt(self.variance)) if wanted else np.ones_like(self.mean)

    def scaled(self, x: Floats) -> Floats:
        scaled = (x - self.mean) * self.factors()
        return scaled.clip(-_FARTHEST, _FARTHEST, out=scaled)

    def is_sound(self) -> bool:
        return self.count >= 1 and bool((self.variance >= 0).all())


@kernel
def _learn(moments: Floats, x: Floats) -> None:
    count = moments[0, 0]
    for row in range(len(x)):
        count += 1
        for at in range(x.shape[1]):
            moments[1, at], moments[2, at] = gaussian.learn(moments[1, at], moments[2, at], x[row, at], 1 / count)
    for at in range(x.shape[1]):
        moments[0, at] = count
