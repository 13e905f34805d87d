"""Clusters a site's visitors into kinds: online k-means over the features, standardised by the population."""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.detector.evidence import kmeans
from sentinel.visitors.features import FEATURES, Feature
from sentinel.visitors.population import variance_of

MAX_CLUSTERS = 6
_NEW_CLUSTER_DISTANCE = 3.0  # deviations from every centre
_MEMORY = 2000  # updates
_RARE = 0.03  # a cluster with less than this share of the updates excuses nobody

CLUSTERS = np.dtype(
    [
        ("sizes", "f8", MAX_CLUSTERS),
        ("centres", "f8", (FEATURES, MAX_CLUSTERS)),
        ("counts", "f8", (FEATURES, MAX_CLUSTERS)),  # the part of `sizes` that had the feature
    ],
    align=True,
)


@kernel
def assign(clusters: Record, population: Record, values: Rows, distances: Rows) -> int:
    """The nearest cluster. Sets the strangeness among `values`: the distance from the nearest common cluster."""
    total = 0.0
    for cluster in range(MAX_CLUSTERS):
        distances[cluster] = 0.0
        total += clusters.sizes[cluster]
    for feature in range(FEATURES):
        if feature != Feature.STRANGENESS.value and not math.isnan(values[feature]):
            for cluster in range(MAX_CLUSTERS):
                if clusters.counts[feature, cluster] == 0:
                    clusters.centres[feature, cluster] = population.means[feature]
            if population.weights[feature] > 1:
                weight = 1 / variance_of(population, feature)
                kmeans.add_distances(distances, clusters.centres[feature], values[feature], weight)
    least = math.inf
    for cluster in range(MAX_CLUSTERS):
        if clusters.sizes[cluster] > _RARE * total:
            least = min(least, distances[cluster])
    values[Feature.STRANGENESS.value] = math.sqrt(least) if total > 0 else math.nan
    return kmeans.nearest(distances, clusters.sizes)


@kernel
def learn(clusters: Record, cluster: int, values: Rows, distances: Rows, weight: float) -> int:
    """Pull `cluster` toward a visitor, or found a new one in the place of one that has died out. Returns which."""
    if distances[cluster] > _NEW_CLUSTER_DISTANCE**2:
        for other in range(MAX_CLUSTERS):
            if clusters.sizes[other] == 0:
                cluster = other
                break
    clusters.sizes[cluster] += weight
    for feature in range(FEATURES):
        if not math.isnan(values[feature]):
            clusters.counts[feature, cluster] += weight
            kmeans.pull(clusters.centres[feature], cluster, values[feature], weight / clusters.counts[feature, cluster])
    for other in range(MAX_CLUSTERS):
        kept = 1 - weight / _MEMORY if other == cluster or clusters.sizes[other] > 0.5 else 0.0
        clusters.sizes[other] *= kept
        for feature in range(FEATURES):
            clusters.counts[feature, other] *= kept
    return cluster
