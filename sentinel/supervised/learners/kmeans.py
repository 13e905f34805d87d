"""k-means: the best of several starts on a sample, settled on all rows, then moved by each new row."""

import math
from collections.abc import Sequence

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.detector.evidence import kmeans
from sentinel.supervised.learners import scaler
from sentinel.supervised.learners.learner import Block, Floats, Learner, NamedMatrix, OnProgress, Prediction, Shapes

_STARTS = 16
_SAMPLE_ROWS = 10_000
_ROUNDS = 100  # of one start, at most
_PASSES = 10  # over all rows, at most
_SETTLED = 1e-4  # a round that lowers the inertia by a smaller share is the last


class KMeans(Learner):
    DETAILS = ("distance",)

    @property
    def k(self) -> int:
        return self.options.k or 3

    def shapes(self) -> Shapes:
        return {"moments": (scaler.ROWS, self.features), "centres": (self.features, self.k), "sizes": (self.k,)}

    @property
    def fewest_rows(self) -> int:
        return max(self.k, 2)

    def fit(self, blocks: Sequence[Block], on_progress: OnProgress = lambda _: None) -> None:
        if self.state["sizes"].any():
            return super().fit(blocks, on_progress)
        for x, _ in blocks:
            scaler.Scaler(self.state["moments"]).learn(x)
        weights, sizes = self._weights(), self.state["sizes"]
        centres, before = self._best_start(blocks[0][0][: max(_SAMPLE_ROWS, 50 * self.k)], weights), math.inf
        for done in range(_PASSES):
            moved, in_use, inertia = centres.copy(), np.ones(self.k), 0.0
            sizes[:] = 0
            for x, _ in blocks:
                inertia += _sweep(np.ascontiguousarray(x), weights, centres, in_use, moved, sizes, np.empty(self.k))
            on_progress((done + 1) / _PASSES)
            if inertia >= before * (1 - _SETTLED) or (moved == centres).all():
                break
            centres, before = moved, inertia
        largest_first = np.argsort(-sizes, kind="stable")
        self.state["centres"][:], sizes[:] = centres[:, largest_first], sizes[largest_first]
        return None

    def learn(self, x: Floats, y: Floats) -> None:
        scaler.Scaler(self.state["moments"]).learn(x)
        centres, sizes, weights = self.state["centres"], self.state["sizes"], self._weights()
        # A cluster that found no rows, as when all were alike, takes the first that differs.
        for unused in np.flatnonzero(sizes == 0):
            found = self.predict(x)
            if found.details.max() > 0:
                centres[:, unused], sizes[unused] = x[found.details.argmax()], 1e-9
        _sweep(np.ascontiguousarray(x), weights, centres, sizes, centres, sizes, np.empty(self.k))

    def predict(self, x: Floats) -> Prediction:
        clusters, squares, state = np.empty(len(x)), np.empty(len(x)), self.state
        x = np.ascontiguousarray(x)
        _assign(x, self._weights(), state["centres"], state["sizes"], clusters, squares, np.empty(self.k))
        return Prediction(clusters[:, None], np.sqrt(squares)[:, None])

    def grids(self, features: Sequence[str], outputs: Sequence[str]) -> list[NamedMatrix]:
        values = np.column_stack([self.state["sizes"].round(), self.state["centres"].T])
        return [NamedMatrix("centroids", [f"cluster {at}" for at in range(self.k)], ["size", *features], values)]

    def is_sound(self) -> bool:
        sizes = self.state["sizes"]
        return scaler.Scaler(self.state["moments"]).is_sound() and bool(sizes.min() >= 0 and sizes.any())

    def _weights(self) -> Floats:
        return scaler.Scaler(self.state["moments"]).factors(self.options.scale) ** 2

    def _best_start(self, sample: Floats, weights: Floats) -> Floats:
        sample, k = np.ascontiguousarray(sample), self.k
        columns = np.ascontiguousarray(sample.T)
        draws = np.random.default_rng(self.options.seed).random((_STARTS, k, 2 + int(math.log(k))))
        starts, moved = np.empty((_STARTS, self.features, k)), np.zeros((self.features, k))
        per_row, per_cluster, inertias = np.empty((3, len(sample))), np.ones((3, k)), []
        for centres, draw in zip(starts, draws, strict=True):
            _seed(columns, weights, draw, centres, per_row)
            inertias.append(_lloyd(sample, weights, centres, moved, per_cluster))
        return np.asarray(starts[inertias.index(min(inertias))])


@kernel
def measure(point: Floats, weights: Floats, centres: Floats, distances: Floats) -> None:
    """The squared distance from a point to each column of `centres`."""
    for at in range(len(distances)):
        distances[at] = 0
    for at in range(len(weights)):
        kmeans.add_distances(distances, centres[at], point[at], weights[at])


@kernel
def _assign(
    x: Floats, weights: Floats, centres: Floats, sizes: Floats, clusters: Floats, squares: Floats, distances: Floats
) -> None:
    for row in range(len(x)):
        measure(x[row], weights, centres, distances)
        cluster = kmeans.nearest(distances, sizes)
        clusters[row], squares[row] = cluster, distances[cluster]


@kernel
def _sweep(
    x: Floats, weights: Floats, centres: Floats, in_use: Floats, moved: Floats, sizes: Floats, distances: Floats
) -> float:
    """Pull `moved` toward the rows nearest to each of `centres`, which may be the same array. Returns the inertia."""
    inertia = 0.0
    for row in range(len(x)):
        measure(x[row], weights, centres, distances)
        cluster = kmeans.nearest(distances, in_use)
        inertia += distances[cluster]
        sizes[cluster] += 1
        for at in range(len(weights)):
            kmeans.pull(moved[at], cluster, x[row, at], 1 / sizes[cluster])
    return inertia


@kernel
def _lloyd(x: Floats, weights: Floats, centres: Floats, moved: Floats, scratch: Floats) -> float:
    """Lloyd's rounds. The first row of `scratch` is ones."""
    in_use, sizes, distances, inertia = scratch[0], scratch[1], scratch[2], math.inf
    for _ in range(_ROUNDS):
        for cluster in range(len(sizes)):
            sizes[cluster] = 0
            for at in range(len(weights)):
                moved[at, cluster] = centres[at, cluster]
        before, inertia = inertia, _sweep(x, weights, centres, in_use, moved, sizes, distances)
        for cluster in range(len(sizes)):
            for at in range(len(weights)):
                centres[at, cluster] = moved[at, cluster]
        if inertia >= before * (1 - _SETTLED):
            break
    return inertia


@kernel
def _seed(columns: Floats, weights: Floats, draws: Floats, centres: Floats, scratch: Floats) -> None:
    """Greedy k-means++: each centre is the best of a few rows, drawn by their squared distance from those before."""
    gaps, trial, best = scratch[0], scratch[1], scratch[2]
    rows = len(gaps)
    total = float(rows)
    for row in range(rows):
        gaps[row] = 1
    for cluster in range(len(draws)):
        least = math.inf
        for draw in draws[cluster, : draws.shape[1] if cluster else 1]:
            chosen, left = 0, draw * total - gaps[0]
            while left >= 0 and chosen < rows - 1:
                chosen += 1
                left -= gaps[chosen]
            measure(columns[:, chosen], weights, columns, trial)
            inertia = 0.0
            for row in range(rows):
                trial[row] = min(trial[row], gaps[row]) if cluster else trial[row]
                inertia += trial[row]
            if inertia < least:
                least, trial, best = inertia, best, trial
                for at in range(len(weights)):
                    centres[at, cluster] = columns[at, chosen]
        total, gaps, best = least, best, gaps


LEARNER = KMeans
