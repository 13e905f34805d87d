"""One centroid for each class; a row belongs to the nearest, or to the one that points its way."""

from collections.abc import Sequence

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.detector.evidence import kmeans
from sentinel.supervised.learners import scaler
from sentinel.supervised.learners.learner import Floats, Learner, NamedMatrix, Prediction, Shapes


class Centroids(Learner):
    def shapes(self) -> Shapes:
        width, classes = self.features, self.outputs
        return {"moments": (scaler.ROWS, width), "centres": (width, classes), "sizes": (classes,)}

    @property
    def class_score(self) -> str:
        return self.options.by

    def learn(self, x: Floats, y: Floats) -> None:
        scaler.Scaler(self.state["moments"]).learn(x)
        _learn(np.ascontiguousarray(x), np.ascontiguousarray(y), self.state["centres"], self.state["sizes"])

    def predict(self, x: Floats) -> Prediction:
        moments = scaler.Scaler(self.state["moments"])
        factors = moments.factors(self.options.scale)
        # A direction is taken from the user's own zero, so that twice a row points the same way.
        origin = moments.mean if self.options.by == "distance" else np.zeros(self.features)
        rows, centres = (x - origin) * factors, (self.state["centres"].T - origin) * factors
        products = rows @ centres.T
        row_squares, centre_squares = np.einsum("ij,ij->i", rows, rows)[:, None], (centres * centres).sum(axis=1)
        if self.options.by == "distance":
            merit = 2 * products - centre_squares
            scores = np.sqrt(np.maximum(row_squares - merit, 0))
        else:
            merit = scores = products / np.sqrt(np.where(centre_squares, centre_squares, 1))
            if self.options.by == "cosine":
                scores = merit / np.sqrt(np.where(row_squares, row_squares, 1))
        winners = np.where(self.state["sizes"] > 0, merit, -np.inf).argmax(axis=1)
        return Prediction(winners[:, None].astype(np.float64), scores)

    def grids(self, features: Sequence[str], outputs: Sequence[str]) -> list[NamedMatrix]:
        values = np.column_stack([self.state["sizes"], self.state["centres"].T])
        return [NamedMatrix("centroids", outputs, ["size", *features], values)]

    def is_sound(self) -> bool:
        return scaler.Scaler(self.state["moments"]).is_sound() and bool(self.state["sizes"].min() >= 0)


@kernel
def _learn(x: Floats, y: Floats, centres: Floats, sizes: Floats) -> None:
    for row in range(len(x)):
        label = int(y[row, 0])
        sizes[label] += 1
        for at in range(len(centres)):
            kmeans.pull(centres[at], label, x[row, at], 1 / sizes[label])


LEARNER = Centroids
