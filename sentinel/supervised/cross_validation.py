"""Measures a learner on rows that it has not seen, by teaching copies of it."""

from dataclasses import dataclass

import numpy as np

from sentinel.supervised.learners.learner import Block, Floats, Learner, OnProgress

FEWEST_ROWS = 5
SAMPLE_ROWS = 50_000
_FOLDS = 5
_ROWS_FOR_ONE_FOLD = 5000  # from here on, a fifth of the rows is measure enough


@dataclass(frozen=True)
class Validation:
    truth: Floats
    answer: Floats
    details: Floats

    @property
    def accuracy(self) -> float:
        return float((self.truth == self.answer).mean())

    def confusion(self, classes: int) -> Floats:
        """A row for each true class, and a column for each answer."""
        cells = (self.truth[:, 0] * classes + self.answer[:, 0]).astype(np.intp)
        return np.bincount(cells, minlength=classes**2).reshape(classes, classes).astype(np.float64)

    def rmse(self, target: int) -> float:
        return float(np.sqrt(np.mean((self.truth[:, target] - self.answer[:, target]) ** 2)))

    def r_squared(self, target: int) -> float | None:
        """None for a constant target."""
        truth = self.truth[:, target]
        return 1 - self.rmse(target) ** 2 / float(truth.var()) if np.ptp(truth) and truth.var() else None


def cross_validate(learner: Learner, sample: Block, is_fresh: bool, on_progress: OnProgress) -> Validation | None:
    """Cross-validation on rows in random order. None if they are too few."""
    x, y = sample
    order = np.argsort(y[:, 0], kind="stable") if learner.classifies else np.arange(len(x))
    folds = np.empty(len(x), np.intp)
    folds[order] = np.arange(len(x)) % _FOLDS  # each fold gets its share of every class
    if len(x) < FEWEST_ROWS or (is_fresh and (folds != 0).sum() < learner.fewest_rows):
        return None
    parts, count = [], _FOLDS if len(x) < _ROWS_FOR_ONE_FOLD else 1
    for fold in range(count):
        copy, unseen = learner.copy(), folds == fold
        copy.fit([(x[~unseen], y[~unseen])])
        parts.append((y[unseen], *copy.predict(x[unseen])))
        on_progress((fold + 1) / count)
    return Validation(*map(np.concatenate, zip(*parts, strict=True)))
