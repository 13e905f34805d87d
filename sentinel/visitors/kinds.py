"""A site's kinds of visitor: online k-means over the features, each in units of the population's deviation."""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.detector.evidence import kmeans
from sentinel.visitors.habits import FEATURES, Feature
from sentinel.visitors.population import variance_of

MAX_KINDS = 6
_NEW_KIND_DISTANCE = 3.0  # deviations from every centre
_MEMORY = 2000  # lessons
_RARE = 0.03  # a kind with less than this share of the lessons excuses nobody

KINDS = np.dtype(
    [
        ("sizes", "f8", MAX_KINDS),
        ("centres", "f8", (FEATURES, MAX_KINDS)),
        ("counts", "f8", (FEATURES, MAX_KINDS)),  # the part of `sizes` that had the feature
    ],
    align=True,
)


@kernel
def place(kinds: Record, population: Record, values: Rows, distances: Rows) -> int:
    """The nearest kind. Sets the strangeness among `values`, which is the distance from the nearest common kind."""
    total = 0.0
    for kind in range(MAX_KINDS):
        distances[kind] = 0.0
        total += kinds.sizes[kind]
    for feature in range(FEATURES):
        if feature != Feature.STRANGENESS.value and not math.isnan(values[feature]):
            for kind in range(MAX_KINDS):
                if kinds.counts[feature, kind] == 0:
                    kinds.centres[feature, kind] = population.means[feature]
            if population.weights[feature] > 1:
                weight = 1 / variance_of(population, feature)
                kmeans.add_distances(distances, kinds.centres[feature], values[feature], weight)
    least = math.inf
    for kind in range(MAX_KINDS):
        if kinds.sizes[kind] > _RARE * total:
            least = min(least, distances[kind])
    values[Feature.STRANGENESS.value] = math.sqrt(least) if total > 0 else math.nan
    return kmeans.nearest(distances, kinds.sizes)


@kernel
def learn(kinds: Record, kind: int, values: Rows, distances: Rows, weight: float) -> int:
    """Pull `kind` toward a visitor, or found a new one in the place of one that has died out. Returns which."""
    if distances[kind] > _NEW_KIND_DISTANCE**2:
        for other in range(MAX_KINDS):
            if kinds.sizes[other] == 0:
                kind = other
                break
    kinds.sizes[kind] += weight
    for feature in range(FEATURES):
        if not math.isnan(values[feature]):
            kinds.counts[feature, kind] += weight
            kmeans.pull(kinds.centres[feature], kind, values[feature], weight / kinds.counts[feature, kind])
    for other in range(MAX_KINDS):
        kept = 1 - weight / _MEMORY if other == kind or kinds.sizes[other] > 0.5 else 0.0
        kinds.sizes[other] *= kept
        for feature in range(FEATURES):
            kinds.counts[feature, other] *= kept
    return kind
