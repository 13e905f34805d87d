"""Online k-means, a coordinate at a time, so that a point need not arrive whole.

A model is a matrix of centres with a row per coordinate and a column per cluster, and a size per cluster.
A cluster of size 0 is unused.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel

Floats = NDArray[np.floating[Any]]


@kernel
def add_distances(distances: Floats, centres: Floats, value: float, weight: float) -> None:
    """Add one coordinate's term to the squared distance from each centre. A negative weight takes it out again."""
    for cluster in range(len(distances)):
        distances[cluster] += weight * (value - centres[cluster]) ** 2


@kernel
def nearest(distances: Floats, sizes: Floats) -> int:
    """The nearest cluster in use; 0 if there is none."""
    best, least = 0, math.inf
    for cluster in range(len(distances)):
        if sizes[cluster] > 0 and distances[cluster] < least:
            best, least = cluster, distances[cluster]
    return best


@kernel
def pull(centres: Floats, cluster: int, value: float, rate: float) -> None:
    """Move one coordinate of a centre toward a value. A rate of 1/size keeps it the mean of its points."""
    centres[cluster] += rate * (value - centres[cluster])
