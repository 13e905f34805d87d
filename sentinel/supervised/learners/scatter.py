"""How columns vary together, kept as the triangle of a QR decomposition.

A covariance matrix would square the condition number, and lose features as alike as x, x² and x³.
"""

import math

import numpy as np

from sentinel.supervised.learners.learner import Floats, Shapes, inverse_deviations

_ROWS_IN_CACHE = 2048


def shapes(columns: int) -> Shapes:
    return {"origin": (columns,), "triangle": (columns + 1, columns + 1)}


class Scatter:
    """A view of a state with `shapes`. The triangle is that of the rows [1, row - origin]."""

    def __init__(self, state: dict[str, Floats]) -> None:
        self._origin, self._triangle = state["origin"], state["triangle"]

    @property
    def count(self) -> float:
        return float(self._triangle[0, 0] ** 2)

    @property
    def mean(self) -> Floats:
        return np.asarray(self._origin + self._triangle[0, 1:] / self._triangle[0, 0])

    def learn(self, rows: Floats) -> None:
        if not self.count:
            self._origin[:] = rows[0]
        size = len(self._triangle)
        step = max(_ROWS_IN_CACHE, 4 * size)
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            stack = np.ones((size + len(part), size), order="F")
            stack[:size] = self._triangle
            np.subtract(part, self._origin, out=stack[size:, 1:])
            self._triangle[:] = np.linalg.qr(stack, mode="r")

    def standardised(self) -> tuple[Floats, Floats]:
        """A square root of the correlation matrix, and the factors that turn gaps from the mean into deviations."""
        root = self._triangle[1:, 1:] / math.sqrt(self.count)
        factors = inverse_deviations(self.mean, np.sqrt((root * root).sum(axis=0)))
        return root * factors, factors
