"""A recording through the engine, as `sentinel replay` takes it."""

from dataclasses import dataclass

import numpy as np

from sentinel.detector.evidence.features import NAMES
from sentinel.detector.parameters import Parameters
from sentinel.detector.verdict import Weights
from sentinel.engine.engine import Engine
from sentinel.engine.settings import DetectionSettings

DEFAULTS = Parameters()
# The evidence does not depend on the verdict, and the shipped weights may be of other evidence.
_UNTRAINED = Weights(list(NAMES), 0, [0], [[0]], [0], [0], 0, 1)


@dataclass
class Run:
    """A value for each row of the file."""

    score: np.ndarray  # minus infinity where there is none
    firing: np.ndarray
    paging: np.ndarray | None = None
    blamed: np.ndarray | None = None  # the name of the worst series


def run(recording, weights=None, parameters=DEFAULTS, **settings):
    engine = Engine(DetectionSettings(**settings), parameters=parameters, weights=weights)
    verdicts = engine.feed(recording.batch(), trace=True).verdicts
    score = np.nan_to_num(recording.by_file_row(verdicts.score, np.nan), nan=-np.inf)
    firing, paging = (recording.by_file_row(column, False) for column in (verdicts.firing, verdicts.paging))
    blamed = np.array([*verdicts.names, ""], object)[recording.by_file_row(verdicts.blame[:, 0], -1)]
    return Run(score, firing, paging, blamed)


def evidence(recording, parameters=DEFAULTS):
    """The file's row and the features of each value that stands out. No weight has a part in them."""
    engine = Engine(DetectionSettings(), parameters=parameters, weights=_UNTRAINED)
    examples = engine.feed(recording.batch(), examples=True).examples
    rows = examples["row"]
    if recording.places is not None:
        file_rows, used = np.zeros(len(recording.times), int), np.flatnonzero(recording.places >= 0)[::-1]
        file_rows[recording.places[used]] = used
        rows = file_rows[rows]
    return rows, examples["features"].copy()
