"""The vote of the k nearest among the latest examples."""

import math
from collections.abc import Sequence

import numpy as np

from sentinel.common.errors import UserError
from sentinel.common.kernel import kernel
from sentinel.supervised.learners import scaler
from sentinel.supervised.learners.kmeans import measure
from sentinel.supervised.learners.learner import ANY, MAX_NUMBERS, Floats, Learner, NamedMatrix, Prediction, Shapes


class Neighbours(Learner):
    @property
    def class_score(self) -> str:
        return "votes"

    @property
    def k(self) -> int:
        return self.options.k or min(5, self.options.window)

    def shapes(self) -> Shapes:
        return {"moments": (scaler.ROWS, self.features), "examples": (ANY, self.features + 1)}

    @property
    def fewest_rows(self) -> int:
        return max(self.k, 2)

    def learn(self, x: Floats, y: Floats) -> None:
        examples = np.vstack([self.state["examples"], np.hstack([x, y])])
        if len(examples) > self.options.window:
            examples = examples[self._staying(examples[:, -1].astype(np.intp))]
        if examples.size > MAX_NUMBERS:
            raise UserError(f"the window would hold over {MAX_NUMBERS:,} numbers; choose a smaller one")
        scaler.Scaler(self.state["moments"]).learn(x)
        self.state["examples"] = examples

    def _staying(self, labels: np.ndarray) -> np.ndarray:
        """The latest examples; but a rare class keeps its last k, or the common ones would push it out."""
        rank = np.arange(len(labels))
        reserved = min(self.k, self.options.window // (2 * self.outputs))
        for label in range(self.outputs if reserved else 0):
            rank[np.flatnonzero(labels == label)[-reserved:]] += len(labels)
        return np.sort(np.argpartition(rank, -self.options.window)[-self.options.window :])

    def predict(self, x: Floats) -> Prediction:
        examples = self.state["examples"]
        weights = scaler.Scaler(self.state["moments"]).factors(self.options.scale) ** 2
        winners, votes = np.empty(len(x)), np.zeros((len(x), self.outputs))
        columns, nearest = np.ascontiguousarray(examples.T), np.empty((min(self.k, len(examples)), 2))
        _vote(np.ascontiguousarray(x), weights, columns, winners, votes, nearest, np.empty(len(examples)))
        return Prediction(winners[:, None], votes)

    def grids(self, features: Sequence[str], outputs: Sequence[str]) -> list[NamedMatrix]:
        counts = np.bincount(self.state["examples"][:, -1].astype(np.intp), minlength=self.outputs)
        return [NamedMatrix("window", outputs, ["examples"], counts[:, None].astype(np.float64))]

    def is_sound(self) -> bool:
        labels = self.state["examples"][:, -1]
        known = bool(np.isin(labels, np.arange(self.outputs)).all())
        return known and 0 < len(labels) <= self.options.window and scaler.Scaler(self.state["moments"]).is_sound()


@kernel
def _vote(
    x: Floats, weights: Floats, columns: Floats, winners: Floats, votes: Floats, nearest: Floats, distances: Floats
) -> None:
    """The last of `columns` is the class. `nearest` holds distance and class, in order. A tie goes to the nearer."""
    labels, k = columns[-1], len(nearest)
    for row in range(len(x)):
        measure(x[row], weights, columns, distances)
        for place in range(k):
            nearest[place, 0], nearest[place, 1] = math.inf, 0
        farthest = math.inf
        for example in range(len(distances)):
            if distances[example] < farthest:
                place = k - 1
                while place and nearest[place - 1, 0] > distances[example]:
                    nearest[place, 0], nearest[place, 1] = nearest[place - 1, 0], nearest[place - 1, 1]
                    place -= 1
                nearest[place, 0], nearest[place, 1] = distances[example], labels[example]
                farthest = nearest[k - 1, 0]
        winner = int(nearest[0, 1])
        for place in range(k):
            votes[row, int(nearest[place, 1])] += 1
        for place in range(k):
            if votes[row, int(nearest[place, 1])] > votes[row, winner]:
                winner = int(nearest[place, 1])
        winners[row] = winner


LEARNER = Neighbours
