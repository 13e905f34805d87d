"""Least squares, exact after any number of rows. There is no learning rate to diverge."""

import math
from collections.abc import Sequence

import numpy as np

from sentinel.supervised.learners import scatter
from sentinel.supervised.learners.learner import Floats, Learner, NamedMatrix, Prediction, Shapes

_ALIKE = 1e-11  # columns that differ by less are copies, and share one coefficient between them


class Linear(Learner):
    """
    >>> from sentinel.supervised.learners.options import Options
    >>> line = Linear(Options(), features=1, outputs=1, classifies=False)
    >>> line.learn(np.array([[1000.0], [2000.0], [3000.0]]), np.array([[7.0], [9.0], [11.0]]))
    >>> line.state["coefficients"].round(6).tolist()
    [[5.0, 0.002]]
    """

    MINDS_ORDER = False

    def shapes(self) -> Shapes:
        return scatter.shapes(self.features + self.outputs) | {"coefficients": (self.outputs, 1 + self.features)}

    @property
    def fewest_rows(self) -> int:
        return 2 if self.options.l2 else self.features + 1

    def learn(self, x: Floats, y: Floats) -> None:
        seen, width = scatter.Scatter(self.state), self.features
        seen.learn(np.concatenate([x, y], axis=1))
        root, factors = seen.standardised()
        if self.options.l2:
            root = np.vstack([root, math.sqrt(self.options.l2 / seen.count) * np.eye(width, len(root))])
        scaled = np.linalg.lstsq(root[:, :width], root[:, width:], rcond=_ALIKE)[0]
        slopes = scaled * factors[:width, None] / np.where(factors[width:], factors[width:], np.inf)
        mean, coefficients = seen.mean, self.state["coefficients"]
        coefficients[:, 0], coefficients[:, 1:] = mean[width:] - mean[:width] @ slopes, slopes.T

    def predict(self, x: Floats) -> Prediction:
        coefficients = self.state["coefficients"]
        return Prediction(x @ coefficients[:, 1:].T + coefficients[:, 0], x[:, :0])

    def grids(self, features: Sequence[str], outputs: Sequence[str]) -> list[NamedMatrix]:
        return [NamedMatrix("coefficients", ["intercept", *features], outputs, self.state["coefficients"].T)]

    def is_sound(self) -> bool:
        return scatter.Scatter(self.state).count >= 1


LEARNER = Linear
