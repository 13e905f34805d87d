"""A network's output, loss and gradients. A layer is a matrix with a row per input, after a first row of biases."""

from collections.abc import Callable, Sequence

import numpy as np

from sentinel.supervised.learners.learner import Floats, sigmoid, softmax

_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "linear": lambda sums: sums,
    "gaussian": lambda sums: np.exp(-sums * sums),
    "relu": lambda sums: np.maximum(sums, 0),
    "softmax": softmax,
}
_SLOPES: dict[str, Callable[[Floats, Floats], Floats | float]] = {
    "sigmoid": lambda sums, out: out * (1 - out),
    "tanh": lambda sums, out: 1 - out * out,
    "linear": lambda sums, out: 1.0,
    "gaussian": lambda sums, out: -2 * sums * out,
    "relu": lambda sums, out: np.sign(out),
}


def forward(layers: Sequence[Floats], activations: Sequence[str], x: Floats) -> tuple[list[Floats], list[Floats]]:
    """Each layer's sums, and the input followed by each layer's output."""
    sums, outputs = [], [x]
    for layer, activation in zip(layers, activations, strict=True):
        sums.append(outputs[-1] @ layer[1:] + layer[0])
        outputs.append(_FUNCTIONS[activation](sums[-1]))
    return sums, outputs


def loss_and_gradients(
    layers: Sequence[Floats], activations: Sequence[str], x: Floats, wanted: Floats, gradients: Sequence[Floats]
) -> float:
    """The mean cross-entropy after a softmax, or else the mean squared error. Fills `gradients`."""
    sums, outputs = forward(layers, activations, x)
    error = outputs[-1] - wanted
    if activations[-1] == "softmax":
        loss = -np.vdot(wanted, np.log(outputs[-1] + 1e-300)) / len(x)
        delta = error / len(x)
    else:
        loss = np.vdot(error, error) / error.size
        delta = error * (2 / error.size) * _SLOPES[activations[-1]](sums[-1], outputs[-1])
    for at in reversed(range(len(layers))):
        np.add.reduce(delta, axis=0, out=gradients[at][0])
        np.dot(outputs[at].T, delta, out=gradients[at][1:])
        if at:
            delta = (delta @ layers[at][1:].T) * _SLOPES[activations[at - 1]](sums[at - 1], outputs[at])
    return float(loss)
