"""The interface of every kind.

Features `x` have a row per example, and are finite and in the user's units. Targets `y` have a row per example too:
no column, a column per number to predict, or one column with the index of a class.
"""

import copy
import importlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sentinel.common.errors import UserError
from sentinel.supervised.learners.options import Kind, Options

Floats = NDArray[np.float64]
Block = tuple[Floats, Floats]
Shapes = dict[str, tuple[int, ...]]
OnProgress = Callable[[float], None]

ANY = -1  # in a shape: as many rows as there are
MAX_NUMBERS = 20_000_000  # in one model


class Prediction(NamedTuple):
    answer: Floats  # like `y`; a cluster, or 1 for an anomaly, where there is no target
    details: Floats  # a score for each class, or the columns named by the learner's `DETAILS`


class NamedMatrix(NamedTuple):
    """Some of what was learned, for people."""

    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    values: Floats


class Learner(ABC):
    """All that it has learned is in `state`, whose arrays have the `shapes()` that the arguments fix."""

    DETAILS: tuple[str, ...] = ()
    MINDS_ORDER = True  # of the rows that it is fitted on

    def __init__(self, options: Options, features: int, outputs: int, classifies: bool) -> None:
        self.options, self.features, self.outputs, self.classifies = options, features, outputs, classifies
        self.state: dict[str, Floats] = {}
        self._fit_state_to_shapes()

    @abstractmethod
    def shapes(self) -> Shapes: ...

    @abstractmethod
    def learn(self, x: Floats, y: Floats) -> None:
        """Add one or more examples to what `fit` began."""

    @abstractmethod
    def predict(self, x: Floats) -> Prediction:
        """Changes nothing."""

    @abstractmethod
    def grids(self, features: Sequence[str], outputs: Sequence[str]) -> list[NamedMatrix]: ...

    def fit(self, blocks: Sequence[Block], on_progress: OnProgress = lambda _: None) -> None:
        """Learn examples that come in random order, and may be read more than once."""
        for at, block in enumerate(blocks, 1):
            self.learn(*block)
            on_progress(at / len(blocks))

    @property
    def class_score(self) -> str:
        """What a classifier's details are."""
        return "probability"

    @property
    def fewest_rows(self) -> int:
        """That the first `fit` needs."""
        return 2

    def is_sound(self) -> bool:
        """Whether a state of finite numbers in the right shapes is one that learning could have left."""
        return True

    def add_classes(self, total: int) -> None:
        self.outputs = total
        self._fit_state_to_shapes()

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.state = {name: array.copy() for name, array in self.state.items()}
        return twin

    def _fit_state_to_shapes(self) -> None:
        shapes = {name: tuple(max(size, 0) for size in shape) for name, shape in self.shapes().items()}
        if sum(map(math.prod, shapes.values())) > MAX_NUMBERS:
            raise UserError(f"the model would hold over {MAX_NUMBERS:,} numbers; use fewer features, classes or units")
        for name, shape in shapes.items():
            if (old := self.state.get(name)) is None:
                self.state[name] = np.zeros(shape)
            else:
                self.state[name] = np.pad(old, [(0, max(a - b, 0)) for a, b in zip(shape, old.shape, strict=True)])


def make_learner(kind: Kind, options: Options, features: int, outputs: int = 0, classifies: bool = False) -> Learner:
    """Only the kind that is wanted is imported, which spares `linear` the start of numba."""
    learner: type[Learner] = importlib.import_module(f"sentinel.supervised.learners.{kind}").LEARNER
    return learner(options, features, outputs, classifies)


def best_class(scores: Floats) -> Prediction:
    return Prediction(scores.argmax(axis=1)[:, None].astype(np.float64), scores)


def softmax(scores: Floats) -> Floats:
    odds: Floats = np.exp(scores - scores.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def sigmoid(values: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * values)


def inverse_deviations(mean: Floats, deviation: Floats) -> Floats:
    """0 for a column that is constant but for rounding, so that it counts for nothing."""
    return 1 / np.where(deviation > 1e-14 * np.abs(mean) + 1e-100, deviation, np.inf)
