"""The density of healthy examples: a Gaussian per feature, or one with full covariance."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.detector.evidence import gaussian
from sentinel.supervised.learners import scaler, scatter
from sentinel.supervised.learners.learner import Floats, Learner, NamedMatrix, Prediction, Shapes

_ONE_IN_A_THOUSAND = 3.0902  # deviations, on one side
_FLAT = 1e-7  # a direction with less deviation than this, in scaled units, has none
_LOWEST = -1e300  # stands for the log of 0


class _Frame(NamedTuple):
    """Coordinates in which the density is a product."""

    factors: Floats  # from a feature's gap to its deviations; 0 for a constant
    rotation: Floats | None  # from scaled features to independent coordinates
    variances: Floats  # of those
    log_peak: float
    freedom: int  # the coordinates that vary


class Gaussian(Learner):
    DETAILS = ("density", "relative_density", "score", "unusual_feature")
    MINDS_ORDER = False

    def shapes(self) -> Shapes:
        shapes: Shapes = {"moments": (scaler.ROWS, self.features), "picked_log_epsilon": (1,)}
        return shapes | scatter.shapes(self.features) if self._is_full else shapes

    @property
    def _is_full(self) -> bool:
        return self.options.covariance == "full"

    @property
    def moments(self) -> scaler.Scaler:
        return scaler.Scaler(self.state["moments"])

    @property
    def fewest_rows(self) -> int:
        return self.features + 1 if self._is_full else 2

    def learn(self, x: Floats, y: Floats) -> None:
        self.moments.learn(x)
        if self._is_full:
            scatter.Scatter(self.state).learn(x)

    def predict(self, x: Floats) -> Prediction:
        frame = self._frame()
        logs, unusual = self._judge(x, frame)
        log_epsilon = self._log_epsilon(frame)
        details = np.empty((len(x), 4))
        details[:, 0], details[:, 1] = np.exp(np.minimum(logs + frame.log_peak, 709)), np.exp(logs)
        details[:, 2], details[:, 3] = np.abs(logs / min(log_epsilon, -1e-6)), unusual
        return Prediction((logs < log_epsilon)[:, None].astype(np.float64), details)

    def log_densities(self, x: Floats) -> Floats:
        """Of the density divided by its peak."""
        return self._judge(x, self._frame())[0]

    @property
    def log_epsilon(self) -> float:
        return self._log_epsilon(self._frame())

    def pick_epsilon(self, logs: Floats, is_anomaly: Floats) -> float:
        """Take the epsilon that gives labelled rows the best F1, midway between two of them. Returns that F1."""
        order = np.argsort(logs, kind="stable")
        logs, caught = logs[order], np.cumsum(is_anomaly[order])
        following = np.append(logs[1:], 0.0)
        f1 = np.where(following > logs, 2 * caught / (np.arange(1, len(logs) + 1) + caught[-1]), 0)
        best = int(f1.argmax())
        # Midway to an anomaly of density 0 would excuse everything else.
        self.state["picked_log_epsilon"][0] = max((logs[best] + following[best]) / 2, 2 * following[best] - 10)
        return float(f1[best])

    def grids(self, features: Sequence[str], outputs: Sequence[str]) -> list[NamedMatrix]:
        grids = [NamedMatrix("moments", features, ["mean", "variance"], self.state["moments"][1:].T)]
        if self._is_full:
            root = scatter.Scatter(self.state).standardised()[0] * np.sqrt(self.moments.variance)
            grids.append(NamedMatrix("covariance", features, features, root.T @ root))
        return grids

    def is_sound(self) -> bool:
        has_rows = not self._is_full or scatter.Scatter(self.state).count >= 1
        return has_rows and self.moments.is_sound() and bool(self.state["picked_log_epsilon"][0] <= 0)

    def _log_epsilon(self, frame: _Frame) -> float:
        if self.options.epsilon is not None:
            return math.log(self.options.epsilon) if self.options.epsilon else -math.inf
        # Twice the negated log follows chi-squared; this is Wilson and Hilferty's estimate of its quantile.
        freedom = max(frame.freedom, 1)
        usual = -0.5 * freedom * (1 - 2 / (9 * freedom) + _ONE_IN_A_THOUSAND * math.sqrt(2 / (9 * freedom))) ** 3
        return float(self.state["picked_log_epsilon"][0]) or usual

    def _frame(self) -> _Frame:
        factors = self.moments.factors()
        rotation, variances, varies = None, np.ones(self.features), factors > 0
        log_peak = float(np.log(factors[varies]).sum())
        if self._is_full:
            _, deviations, directions = np.linalg.svd(scatter.Scatter(self.state).standardised()[0])
            rotation, variances, varies = directions.T, np.maximum(deviations, _FLAT) ** 2, deviations > _FLAT
            log_peak -= float(np.log(deviations[varies]).sum())
        freedom = int(varies.sum())
        return _Frame(factors, rotation, variances, log_peak - 0.5 * freedom * math.log(2 * math.pi), freedom)

    def _judge(self, x: Floats, frame: _Frame) -> tuple[Floats, Floats]:
        """Each row's log density, and its most unusual feature."""
        coordinates = surprise = self.moments.scaled(x)
        if frame.rotation is not None:
            coordinates = coordinates @ frame.rotation
            # How far each feature is from what the others imply, which also shows a broken relation.
            precision = (frame.rotation / frame.variances) @ frame.rotation.T
            surprise = surprise @ (precision / np.sqrt(np.diag(precision)))
        logs, unusual = np.empty(len(x)), np.empty(len(x))
        _score(coordinates, frame.variances, surprise, logs, unusual)
        for constant in np.flatnonzero(frame.factors == 0):
            moved = ~np.isclose(x[:, constant], self.moments.mean[constant], rtol=1e-12, atol=1e-98)
            logs[moved], unusual[moved] = _LOWEST, constant
        return logs, unusual


@kernel
def _score(coordinates: Floats, variances: Floats, surprise: Floats, logs: Floats, unusual: Floats) -> None:
    for row in range(len(coordinates)):
        total, worst = 0.0, 0
        for at in range(len(variances)):
            total += gaussian.log_density(coordinates[row, at], 0.0, variances[at])
            if abs(surprise[row, at]) > abs(surprise[row, worst]):
                worst = at
        logs[row], unusual[row] = total, worst


LEARNER = Gaussian
