"""Fits the verdict: a logistic regression on the real sets, and then a bounded correction on those and made-up ones.

The regression has few weights, so it carries over to data that it has not seen. The network fits the sets at hand
better, and the bound keeps it from overruling what is plain.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from evaluation.examples import joined
from sentinel.detector.evidence.features import NAMES
from sentinel.detector.verdict import LOGIT_SCALE, UNITS, Weights

LINEAR = (
    "leap_gaussian",
    "leap_rarity",
    "miss_typical",
    "miss_rarity",
    "predictability",
    "joint_miss_recent",
)
SEED = 0  # of the shipped weights
BOUND = 3.0  # logits. Sets that were left out fared worse with more, and those that were not with less
_NETWORKS = 3  # from different starts. They are averaged, which makes the seed matter less
_MISS_COST = 3.0  # beside a false alert's
_MADE_UP_WEIGHT = 1.5  # beside a real set's
_MADE_UP_ALERT_COST = 2.5  # an alert on a made-up healthy series is surely false, which one on a real series is not
_HARDNESS_POWER = 4
_DECAY = 1e-3
_STEPS = 700
_LEAK = 0.15
# A second threshold, at which a miss costs far more, keeps the ranking sound for a larger epsilon.
_LENIENT_LOGIT, _LENIENT_MISS_COST, _LENIENT_WEIGHT = -LOGIT_SCALE * np.log(2), 6.0, 0.7


def train(real, made_up, seed=SEED, without=()):
    """`real` holds the bags of each set. Features that begin with a name in `without` get no weight."""
    used = np.array([not name.startswith(tuple(without)) for name in NAMES])
    with threadpool_limits(1):
        linear = _fit_linear(_weighted(real, np.ones(len(real))), [NAMES.index(name) for name in LINEAR], used)
        # The harder a set, the more it weighs, so that none is given up for the others' sake.
        shares = np.array([1 - bags.f1(_linear_logits(linear, bags)) for bags in real]) ** _HARDNESS_POWER
        made_up = replace(made_up, weight=made_up.weight * np.where(made_up.is_incident, 1, _MADE_UP_ALERT_COST))
        bags = _weighted([*real, made_up], [*np.maximum(shares / shares.mean(), 1), _MADE_UP_WEIGHT])
        # People's labels are sometimes wrong, so a confident disagreement with one counts for less.
        doubt = np.where(np.arange(len(bags.is_incident)) < len(bags.is_incident) - len(made_up.is_incident), 0.5, 0)
        networks = [_fit_network(bags, linear, doubt, used, [seed, number]) for number in range(_NETWORKS)]
    hidden, hidden_bias, output, output_bias = (np.hstack(parts) for parts in zip(*networks, strict=True))
    network = hidden, hidden_bias, output / _NETWORKS, output_bias.mean()
    return Weights(
        list(NAMES), *(np.round(part.astype(float), 4).tolist() for part in (linear[-1], linear[:-1], *network)), BOUND
    )


def _weighted(sets, shares):
    """As one, in which each set's incidents together weigh its share."""
    return joined(
        [replace(one, weight=one.weight * share / one.incidents) for one, share in zip(sets, shares, strict=True)]
    )


def _linear_logits(linear, bags):
    return bags.features @ linear[:-1] + linear[-1]


def _slope(logits, is_incident, doubt):
    """Of the loss: the logistic one, which levels off for confident errors as `doubt` grows."""
    chance = expit(logits)
    return (chance - is_incident) * np.where(is_incident, chance, 1 - chance) ** doubt


def _fit_linear(bags, columns, used):
    """By Newton's method, taking each bag's strongest row afresh at every step."""
    columns = [column for column in columns if used[column]]
    inputs = np.column_stack([bags.features[:, columns], np.ones(len(bags.bag))])
    labels, ridge = bags.is_incident, np.diag([0.02] * len(columns) + [0])
    costs = bags.weight * np.where(labels, 1.25 * _MISS_COST, 1)
    weights = np.append(np.full(len(columns), 0.3), 0)
    weights[-1] = -1 - (inputs @ weights)[bags.strongest(inputs @ weights)][labels].mean()
    for step in range(10):
        rows = inputs[bags.strongest(inputs @ weights)]
        chance = expit(rows @ weights)
        trusted = costs * np.where(labels, chance, 1 - chance) ** (0.5 * (step > 4))
        curvature = (rows.T * (trusted * chance * (1 - chance))) @ rows + ridge
        weights -= 0.8 * np.linalg.solve(curvature, rows.T @ (trusted * (chance - labels)) + ridge @ weights)
    linear = np.zeros(len(NAMES) + 1, np.float32)
    linear[[*columns, -1]] = weights
    linear[NAMES.index("crowd")] = -1  # Bonferroni: twice the series must be twice as sure
    return linear


def _fit_network(bags, linear, doubt, used, seed):
    """By Adam. Returns the hidden layer, its bias, the output layer and its bias."""
    random, units, labels = np.random.default_rng(seed), UNITS // _NETWORKS, bags.is_incident
    base = _linear_logits(linear, bags)
    centre = bags.features[bags.strongest(base)[labels]].mean(axis=0)
    inputs = (bags.features - centre) * used
    costs = bags.weight / bags.weight[labels].sum() * np.where(labels, _MISS_COST, 1)
    start = (
        random.normal(0, 0.1, (len(NAMES), units)) * used[:, None],
        np.zeros(units),
        np.resize([-0.2, 0.2], units),
        [0],
    )
    layers = hidden, hidden_bias, output, output_bias = [np.array(part, np.float32) for part in start]
    momenta, squares = [0 * layer for layer in layers], [0 * layer for layer in layers]

    def forward(rows):
        active = np.maximum(inputs[rows] @ hidden + hidden_bias, 0)
        squashed = np.tanh((active @ output + output_bias) / BOUND)
        return base[rows] + BOUND * squashed, active, squashed

    for step in range(_STEPS):
        if step % 10 == 0:
            rows = bags.strongest(forward(slice(None))[0])
        logits, active, squashed = forward(rows)
        level = doubt * (step > _STEPS // 4)
        lenient = np.where(labels, _LENIENT_MISS_COST, 1) * _slope(logits - _LENIENT_LOGIT, labels, level)
        slope = costs * (_slope(logits, labels, level) + _LENIENT_WEIGHT * lenient)
        # A correction that is stuck at the wrong bound must still feel its error.
        slope = (slope * np.maximum(1 - squashed**2, _LEAK * (slope * squashed > 0))).astype("f4")
        back = np.outer(slope, output) * (active > 0)
        gradients = (
            inputs[rows].T @ back + _DECAY * hidden,
            back.sum(0),
            active.T @ slope + _DECAY * output,
            slope.sum(),
        )
        rate = 0.05 * min(1, 2 * (1 - step / _STEPS) + 0.02)
        for layer, gradient, momentum, square in zip(layers, gradients, momenta, squares, strict=True):
            momentum += 0.1 * (gradient - momentum)
            square += 0.01 * (gradient**2 - square)
            layer -= rate * momentum / (1 - 0.9 ** (step + 1)) / (np.sqrt(square / (1 - 0.99 ** (step + 1))) + 1e-8)
    return hidden, hidden_bias - centre @ hidden, output, output_bias
