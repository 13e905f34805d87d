"""The Gaussian: running moments, and the density divided by its peak."""

import numpy as np

from sentinel.common.kernel import kernel

_TINY = float(np.finfo(np.float64).tiny)


@kernel
def learn(mean: float, variance: float, value: float, rate: float) -> tuple[float, float]:
    """The moments after `value`, which gets the share `rate` of the weight. A rate of 1/n gives the exact ones.

    >>> mean, variance = 0.0, 0.0
    >>> for n, value in enumerate([2.0, 4.0, 6.0, 8.0], 1):
    ...     mean, variance = learn(mean, variance, value, 1 / n)
    >>> mean, variance
    (5.0, 5.0)
    """
    gap = value - mean
    return mean + rate * gap, (1 - rate) * (variance + rate * gap * gap)


@kernel
def log_density(value: float, mean: float, variance: float) -> float:
    """The log of the density divided by its peak: 0 at the mean, and -2 at two deviations.

    >>> log_density(7.0, 5.0, 1.0)
    -2.0
    """
    return -0.5 * (value - mean) ** 2 / max(variance, _TINY)
