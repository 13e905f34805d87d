"""Logistic regression, one class against all others, by Newton's method: there is no learning rate to diverge.

Each block of rows is fitted exactly, together with a quadratic that stands for the loss on all earlier rows:
w·curvature·w / 2 - pull·w. All is kept over [1, scaled features], and converted whenever the scaling moves.
"""

from collections.abc import Sequence

import numpy as np

from sentinel.supervised.learners import scaler
from sentinel.supervised.learners.learner import (
    Floats,
    Learner,
    NamedMatrix,
    Prediction,
    Shapes,
    best_class,
    sigmoid,
    softmax,
)

_L2 = 0.1  # light: a class between two others needs steep weights to stand out
_STEPS = 60
_SETTLED = 1e-9  # of the loss, a row
_LEAST_L2 = 1e-6  # classes that a line separates would otherwise have no finite answer
_UNLIKELY = -4.0  # the log-odds that a new class gets on the rows before it
_ROWS_FOR_A_GUESS = 20_000


class Logistic(Learner):
    def shapes(self) -> Shapes:
        size, classes = self.features + 1, self.outputs
        return {
            "moments": (scaler.ROWS, self.features),
            "weights": (classes, size),
            "curvature": (classes, size, size),
            "pull": (classes, size),
            "products": (size, size),
        }

    @property
    def _scaler(self) -> scaler.Scaler:
        return scaler.Scaler(self.state["moments"])

    def learn(self, x: Floats, y: Floats) -> None:
        self._rescale(x)
        columns = np.vstack([np.ones(len(x)), self._scaler.scaled(x).T])
        self.state["products"] += columns @ columns.T
        weights, curvature, pull = (self.state[name] for name in ("weights", "curvature", "pull"))
        penalty = np.eye(len(columns)) * max(_L2 if self.options.l2 is None else self.options.l2, _LEAST_L2)
        penalty[0, 0] = _LEAST_L2
        for label in range(self.outputs == 2, self.outputs):
            truth, prior, start = y[:, 0] == label, curvature[label] + penalty, weights[label]
            if len(x) > 4 * _ROWS_FOR_A_GUESS:
                start = _newton(columns[:, :_ROWS_FOR_A_GUESS], truth[:_ROWS_FOR_A_GUESS], prior, pull[label], start)[0]
            weights[label], gradient, hessian = _newton(columns, truth, prior, pull[label], start)
            curvature[label] += hessian
            pull[label] += hessian @ weights[label] - gradient
        if self.outputs == 2:
            weights[0], curvature[0], pull[0] = -weights[1], curvature[1], -pull[1]

    def add_classes(self, total: int) -> None:
        first = self.outputs
        super().add_classes(total)
        if self._scaler.count:
            chance = 1 / (1 + np.exp(-_UNLIKELY))
            curvature = chance * (1 - chance) * self.state["products"]
            self.state["curvature"][first:], self.state["pull"][first:] = curvature, _UNLIKELY * curvature[0]
            self.state["weights"][first:, 0] = _UNLIKELY

    def predict(self, x: Floats) -> Prediction:
        weights = self.state["weights"]
        log_odds = self._scaler.scaled(x) @ weights[:, 1:].T + weights[:, 0]
        return best_class(softmax(-_softplus(-log_odds)))

    def grids(self, features: Sequence[str], outputs: Sequence[str]) -> list[NamedMatrix]:
        first = int(self.outputs == 2)
        weights = self.state["weights"][first:]
        slopes = weights[:, 1:] * self._scaler.factors()
        values = np.vstack([weights[:, 0] - slopes @ self._scaler.mean, slopes.T])
        return [NamedMatrix("coefficients", ["intercept", *features], outputs[first:], values)]

    def is_sound(self) -> bool:
        return self._scaler.is_sound()

    def _rescale(self, x: Floats) -> None:
        moments, state = self._scaler, self.state
        mean, deviation, is_first = moments.mean.copy(), np.sqrt(moments.variance), not moments.count
        moments.learn(x)
        if is_first:
            return
        factors = moments.factors()
        change = np.diag(np.append(1, deviation * factors))  # from old coordinates to new ones
        change[1:, 0] = (mean - moments.mean) * factors
        state["curvature"] = change @ state["curvature"] @ change.T
        state["products"] = change @ state["products"] @ change.T
        state["pull"] = state["pull"] @ change.T


def _softplus(values: Floats) -> Floats:
    return np.asarray(np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values))))


def _newton(
    columns: Floats, truth: np.ndarray, prior: Floats, pull: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """The best weights, and there the gradient and the Hessian of these rows' loss."""
    against = 1.0 - 2.0 * truth

    def loss(trial: Floats) -> float:
        return float(_softplus(against * (trial @ columns)).sum() + trial @ (prior @ trial / 2 - pull))

    least = loss(weights)
    for steps_left in reversed(range(_STEPS)):
        chance = sigmoid(weights @ columns)
        gradient, hessian = columns @ (chance - truth), (columns * (chance * (1 - chance))) @ columns.T
        slope = gradient + prior @ weights - pull
        step = np.linalg.solve(hessian + prior, slope)
        if slope @ step < _SETTLED * len(truth) or not steps_left:
            break
        for _ in range(_STEPS):
            if (lower := loss(weights - step)) < least:
                weights, least = weights - step, lower
                break
            step /= 2
        else:
            break
    return weights, gradient, hessian


LEARNER = Logistic
