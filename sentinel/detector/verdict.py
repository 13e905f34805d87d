"""The verdict: a small network that turns unit-free evidence into a score. `python -m evaluation train` fits it."""

import math
from functools import cache
from importlib import resources

import msgspec
import numpy as np

from sentinel.common.kernel import kernel, summing_kernel
from sentinel.common.records import Record, Rows
from sentinel.detector.evidence.features import NAMES

LOG_EPSILON = math.log(1e-6)  # the default, at which a logit of 0 is a score of 1
FEATURES = len(NAMES)
UNITS = 96
LOGIT_SCALE = 4.0  # logits for each factor e in the score
LARGEST_SCORE = 50.0  # a density of 1e-300


class Weights(msgspec.Struct):
    """A logistic regression, and a network of one hidden layer that may correct it by up to `bound` logits."""

    features: list[str]
    bias: float
    linear: list[float]
    hidden: list[list[float]]  # a row for each feature
    hidden_bias: list[float]
    output: list[float]
    output_bias: float
    bound: float

    def as_record(self) -> Rows:
        if self.features != list(NAMES):
            raise ValueError("the weights were trained on other evidence")
        network = np.zeros(1, _NETWORK)
        for name in ("bias", "hidden_bias", "output", "output_bias", "bound"):
            network[name] = getattr(self, name)
        network["linear"], network["hidden"] = self.linear, self.hidden
        return network


_NETWORK = np.dtype(
    [
        ("bias", "f4"),
        ("linear", "f4", FEATURES),
        ("hidden", "f4", (FEATURES, UNITS)),
        ("hidden_bias", "f4", UNITS),
        ("output", "f4", UNITS),
        ("output_bias", "f4"),
        ("bound", "f4"),
        ("levels", "f4", UNITS),  # room to work in, since a kernel cannot allocate
    ],
    align=True,
)


@cache
def shipped_weights() -> Weights:
    return msgspec.json.decode(resources.files(__package__).joinpath("weights.json").read_bytes(), type=Weights)


@summing_kernel
def logit(network: Record, features: Rows) -> float:
    total, correction = network.bias, network.output_bias
    for unit in range(UNITS):
        network.levels[unit] = network.hidden_bias[unit]
    for at in range(FEATURES):
        feature = features[at]
        total += network.linear[at] * feature
        for unit in range(UNITS):
            network.levels[unit] += network.hidden[at, unit] * feature
    for unit in range(UNITS):
        correction += network.output[unit] * max(network.levels[unit], np.float32(0))
    return float(total + network.bound * math.tanh(correction / network.bound))


@kernel
def score(network: Record, features: Rows) -> float:
    """log(density) / log(epsilon), at the default epsilon."""
    return min(math.exp(logit(network, features) / LOGIT_SCALE), LARGEST_SCORE)
