"""Runs the models over one series, and over its entity: score first, then learn."""

import math

import numpy as np

from sentinel.models import gaussian
from sentinel.models.kernel import Record, kernel

MODES = 6
WARM_UP = 48  # samples before the first verdict

MODEL = np.dtype(
    [("origin", "f8"), ("mean", "f8"), ("variance", "f8"), ("error", "f4"), ("seen", "u4"), ("centres", "f4", MODES)],
    align=True,
)
PROFILE = np.dtype([("daily", "f4", 48)], align=True)
ENTITY_MODEL = np.dtype([("sizes", "f4", MODES)], align=True)


@kernel
def restart(model: Record) -> None:
    model.seen = 0


@kernel
def score(series: Record, model: Record) -> float:
    """Set the series' expectation and band, and return its evidence."""
    series.judged = model.seen >= WARM_UP
    series.expected = model.mean
    series.below = series.above = 5 * math.sqrt(model.variance)
    if not series.judged:
        return 0.0
    return max(min(-gaussian.log_density(series.value, model.mean, model.variance), 1e9) - 6, 0)


@kernel
def learn(series: Record, model: Record) -> None:
    model.seen += 1
    value = series.value
    if series.judged:
        value = min(max(value, series.expected - series.below), series.expected + series.above)
    model.mean, model.variance = gaussian.learn(model.mean, model.variance, value, max(1 / model.seen, 1e-3))
    model.error = math.sqrt(model.variance)


@kernel
def accept(series: Record, model: Record, value: float) -> None:
    """Take `value` as normal from now on."""
    model.variance = max(model.variance, (value - model.mean) ** 2 / 9)
