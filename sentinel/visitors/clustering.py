"""Sorts a site's unflagged visitors into kinds, by online k-means. Kinds describe, and have no part in a score."""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.detector.evidence import kmeans
from sentinel.visitors.features import COSTS, HIGHS, LOWS, OF_WEEK

MAX_CLUSTERS = 6
HABIT_DEVIATION = 0.3  # so that one habit alone makes a kind
_NEW_CLUSTER_DISTANCE = 3.0  # deviations from every centre
_MEMORY = 2000  # updates

# Over the features of the week, and an application's numbers. The rows before those are unused.
CLUSTERS = np.dtype(
    [
        ("sizes", "f8", MAX_CLUSTERS),
        ("centres", "f8", (LOWS, MAX_CLUSTERS)),
        ("counts", "f8", (LOWS, MAX_CLUSTERS)),  # the part of `sizes` that had the feature
    ],
    align=True,
)


@kernel
def assign(clusters: Record, norm: Record, values: Rows, distances: Rows) -> int:
    """The nearest cluster."""
    for cluster in range(MAX_CLUSTERS):
        distances[cluster] = 0.0
    for feature in range(OF_WEEK, LOWS):
        deviation = HABIT_DEVIATION if OF_WEEK + COSTS <= feature < HIGHS else norm.deviations[feature]
        if deviation > 0 and not math.isnan(values[feature]):
            for cluster in range(MAX_CLUSTERS):
                if clusters.counts[feature, cluster] == 0:
                    clusters.centres[feature, cluster] = norm.centres[feature]
            kmeans.add_distances(distances, clusters.centres[feature], values[feature], deviation**-2)
    return kmeans.nearest(distances, clusters.sizes)


@kernel
def learn(clusters: Record, cluster: int, values: Rows, distances: Rows) -> int:
    """Pull `cluster` toward a visitor, or found a new one in the place of one that has died out. Returns which."""
    if distances[cluster] > _NEW_CLUSTER_DISTANCE**2:
        for other in range(MAX_CLUSTERS):
            if clusters.sizes[other] == 0:
                cluster = other
                break
    clusters.sizes[cluster] += 1
    for feature in range(OF_WEEK, LOWS):
        if not math.isnan(values[feature]):
            clusters.counts[feature, cluster] += 1
            kmeans.pull(clusters.centres[feature], cluster, values[feature], 1 / clusters.counts[feature, cluster])
    for other in range(MAX_CLUSTERS):
        kept = 1 - 1 / _MEMORY if other == cluster or clusters.sizes[other] > 0.5 else 0.0
        clusters.sizes[other] *= kept
        for feature in range(OF_WEEK, LOWS):
            clusters.counts[feature, other] *= kept
    return cluster
