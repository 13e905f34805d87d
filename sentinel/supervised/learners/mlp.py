"""A neural network, trained in small batches. Steps have momentum and are sized for each weight, as in Adam."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from sentinel.common.errors import UserError
from sentinel.supervised.learners import backprop, scaler
from sentinel.supervised.learners.learner import (
    ANY,
    Block,
    Floats,
    Learner,
    NamedMatrix,
    OnProgress,
    Prediction,
    Shapes,
    best_class,
)

_STEPS = {True: 1000, False: 3000}  # at least, unless the epochs are given; classes need less precision than numbers
_L2 = {True: 0.2, False: 0.001}
_FEWEST_EPOCHS = 3
_FEW_WEIGHTS, _STARTS, _GOOD_LOSS = 40, 6, 0.1
_ONLINE_PACE = 0.1  # of the learning rate, for rows that come one by one
_MEMORY = 0.99  # of the mean squared gradient
_GAINS = {"sigmoid": 4.0, "relu": math.sqrt(2)}  # of the first weights, so that units start out neither flat nor alike
_ROWS_IN_CACHE = 2048
_CURVE_POINTS = 100_000
_PARTS = ("layer", "velocity", "energy")


class Network(Learner):
    def shapes(self) -> Shapes:
        shapes: Shapes = {"moments": (scaler.ROWS, self.features), "steps": (1,), "losses": (ANY,)}
        if not self.classifies:
            shapes |= {"target_moments": (scaler.ROWS, self.outputs), "target_range": (2, self.outputs)}
        for at, (inputs, units) in enumerate(pairwise([self.features, *self.options.layers, self.outputs]), 1):
            shapes |= {f"{part}{at}": (inputs + 1, units) for part in _PARTS}
        return shapes

    @property
    def activations(self) -> list[str]:
        given: list[str] = list(self.options.activation)
        hidden = len(self.options.layers)
        if len(given) > max(hidden, 1):
            return given
        return [*(given * hidden)[:hidden], "softmax" if self.classifies else "linear"]

    def fit(self, blocks: Sequence[Block], on_progress: OnProgress = lambda _: None) -> None:
        rows = sum(self._learn_scales(*block) for block in blocks)
        seed, steps = self.options.seed, int(self.state["steps"][0])
        random = np.random.default_rng([seed, steps])
        # A network with few weights often sticks in a poor valley, and costs little to start again.
        is_small = sum(layer.size for layer in self.arrays("layer")) <= _FEW_WEIGHTS and rows <= 1000
        tries = []
        for _ in range(_STARTS if is_small and not steps else 1):
            if not steps:
                self._start(random)
            tries.append(self._train(blocks, rows, random, on_progress))
            if tries[-1][1][-1] <= max(self.options.target_error, _GOOD_LOSS):
                break
        descent, losses = min(tries, key=lambda attempt: attempt[1][-1])
        self._refuse_divergence(losses[-1:] if steps else losses, blocks[0])
        descent.finish()
        self.state["losses"] = np.append(self.state["losses"], losses)[-_CURVE_POINTS:]

    def _train(
        self, blocks: Sequence[Block], rows: int, random: np.random.Generator, on_progress: OnProgress
    ) -> tuple["_Descent", list[float]]:
        batch = min(max(rows // 100, 64), 256)
        epochs = self.options.epochs or max(_STEPS[self.classifies] // math.ceil(rows / batch), _FEWEST_EPOCHS)
        descent, seen = _Descent(self), 0
        losses: list[float] = []
        only = [self._prepared(*blocks[0])] if len(blocks) == 1 else None
        with np.errstate(all="ignore"):
            while len(losses) < epochs and (not losses or self.options.target_error < losses[-1] < math.inf):
                total = 0.0
                for x, wanted in only or (self._prepared(*block) for block in blocks):
                    order = random.permutation(len(x))
                    count = math.ceil(len(x) / batch)
                    for part in (order[at::count] for at in range(count)):
                        # The rate falls to nothing over the second half, to let the weights come to rest.
                        pace = min(1, 2 * (1 - seen / (rows * epochs)))
                        total += len(part) * descent.step(x[part], wanted[part], pace)
                        seen += len(part)
                    on_progress(seen / (rows * epochs))
                losses.append(total / rows)
        return descent, losses

    def learn(self, x: Floats, y: Floats) -> None:
        self._learn_scales(x, y)
        descent = _Descent(self)
        x, wanted = self._prepared(x, y)
        for at in range(0, len(x), 64):
            descent.step(x[at : at + 64], wanted[at : at + 64], _ONLINE_PACE)
        descent.finish()

    def predict(self, x: Floats) -> Prediction:
        layers, x = self.arrays("layer"), scaler.Scaler(self.state["moments"]).scaled(x)
        parts = (x[at : at + _ROWS_IN_CACHE] for at in range(0, len(x) or 1, _ROWS_IN_CACHE))
        out = np.concatenate([backprop.forward(layers, self.activations, part)[1][-1] for part in parts])
        if self.classifies:
            shares = out.clip(1e-300)
            return Prediction(best_class(out).answer, shares / shares.sum(axis=1, keepdims=True))
        offset, unit = self._target_scale()
        return Prediction(offset + unit * out, x[:, :0])

    def grids(self, features: Sequence[str], outputs: Sequence[str]) -> list[NamedMatrix]:
        hidden = [[f"unit {at + 1}" for at in range(size)] for size in self.options.layers]
        layers = zip(self.arrays("layer"), pairwise([features, *hidden, outputs]), strict=True)
        return [
            NamedMatrix(f"weights of layer {at}", units, ["bias", *inputs], layer.T)
            for at, (layer, (inputs, units)) in enumerate(layers, 1)
        ]

    def arrays(self, part: str) -> list[Floats]:
        return [self.state[f"{part}{at + 1}"] for at in range(len(self.options.layers) + 1)]

    def is_sound(self) -> bool:
        scalers = [scaler.Scaler(array) for name, array in self.state.items() if name.endswith("moments")]
        counts = [self.state["steps"], *self.arrays("energy")]
        return all(one.is_sound() for one in scalers) and all(array.min() >= 0 for array in counts)

    def _start(self, random: np.random.Generator) -> None:
        layers = self.arrays("layer")
        for layer, activation in zip(layers[:-1], self.activations, strict=False):
            layer[:] = random.normal(0, _GAINS.get(activation, 1) / math.sqrt(len(layer) - 1), layer.shape)
        layers[-1][1:] = random.normal(0, 0.1 / math.sqrt(len(layers[-1])), layers[-1][1:].shape)
        layers[-1][0] = 0.5 * (self.activations[-1] in ("relu", "gaussian"))  # both are flat at 0

    def _learn_scales(self, x: Floats, y: Floats) -> int:
        scaler.Scaler(self.state["moments"]).learn(x)
        if not self.classifies:
            targets, bounds = scaler.Scaler(self.state["target_moments"]), self.state["target_range"]
            values = np.vstack([y, bounds]) if targets.count else y
            bounds[:] = values.min(axis=0), values.max(axis=0)
            targets.learn(y)
        return len(x)

    def _target_scale(self) -> tuple[Floats, Floats]:
        """A target is offset + unit * output. An output that is not linear must reach it between 0.1 and 0.9."""
        if self.activations[-1] == "linear":
            targets = scaler.Scaler(self.state["target_moments"])
            return targets.mean, np.sqrt(targets.variance)
        low, high = self.state["target_range"]
        return low - (high - low) / 8, (high - low) / 0.8

    def _prepared(self, x: Floats, y: Floats) -> Block:
        x = scaler.Scaler(self.state["moments"]).scaled(x)
        if self.classifies:
            return x, (y == np.arange(self.outputs)).astype(np.float64)
        offset, unit = self._target_scale()
        return x, (y - offset) / np.where(unit, unit, 1)

    def _refuse_divergence(self, losses: list[float], block: Block) -> None:
        """As the rate falls, a network that has blown up sinks back to guessing, which must not pass for a result."""
        if self.activations[-1] == "softmax":
            guessing = math.log(max(self.outputs, 2))
        else:
            guessing = float(self._prepared(*block)[1].var(axis=0).mean()) + 0.02
        if not losses[-1] < guessing * (0.8 if max(losses) > 5 * guessing else 1.25):
            rate = self.options.learning_rate
            raise UserError(f"the network diverged; choose a learning rate below {rate:g}, or more epochs")


class _Descent:
    """Works on all weights as one vector, which takes far fewer calls to numpy. `finish` hands them back."""

    def __init__(self, network: Network) -> None:
        self._network, self._options, self._activations = network, network.options, network.activations
        self._flat = [np.concatenate([array.ravel() for array in network.arrays(part)]) for part in _PARTS]
        self._gradient = np.empty_like(self._flat[0])
        self._layers, self._gradients = self._split(self._flat[0]), self._split(self._gradient)
        self._steps = float(network.state["steps"][0])
        l2 = _L2[network.classifies] if self._options.l2 is None else self._options.l2
        # Four rows of XOR would otherwise be outweighed by the penalty.
        self._decay = np.full_like(self._gradient, l2 / max(scaler.Scaler(network.state["moments"]).count, 100))
        for layer in self._split(self._decay):
            layer[0] = 0

    def step(self, x: Floats, wanted: Floats, pace: float) -> float:
        loss = backprop.loss_and_gradients(self._layers, self._activations, x, wanted, self._gradients)
        (weights, velocity, energy), gradient, momentum = self._flat, self._gradient, self._options.momentum
        self._steps += 1
        gradient += self._decay * weights
        velocity += (1 - momentum) * (gradient - velocity)
        energy += (1 - _MEMORY) * (gradient * gradient - energy)
        unbiased = math.sqrt(1 - _MEMORY**self._steps) / (1 - momentum**self._steps)
        weights -= pace * self._options.learning_rate * unbiased * velocity / (np.sqrt(energy) + 1e-8)
        return loss

    def finish(self) -> None:
        self._network.state["steps"][0] = self._steps
        for part, flat in zip(_PARTS, self._flat, strict=True):
            for array, values in zip(self._network.arrays(part), self._split(flat), strict=True):
                array[:] = values

    def _split(self, flat: Floats) -> list[Floats]:
        views, start = [], 0
        for layer in self._network.arrays("layer"):
            views.append(flat[start : start + layer.size].reshape(layer.shape))
            start += layer.size
        return views


LEARNER = Network
