"""The evidence of a set, gathered into bags to train on.

An incident is caught if any one of its rows is flagged, and a healthy stretch alerts if any one of its rows is. So
each is a bag of rows with one label, and only the strongest row of a bag counts.
"""

from dataclasses import dataclass, replace

import numpy as np

from evaluation import metrics, runs
from sentinel.common.units import HOUR
from sentinel.detector.evidence.features import NAMES

_AFTERMATH = 8  # rows after an incident, in which an alert would still be the same one
# Until there are weights, a row may be the strongest of its bag by any of these sums of features.
_RANKINGS = (
    "leap_gaussian",
    "leap_gaussian leap_rarity",
    "leap_typical",
    "leap_noise",
    "leap_record",
    "excursion_typical miss_rarity",
    "miss_typical",
    "miss_record miss_range",
    "lasting_typical",
    "joint_leap_typical joint_miss_typical leap_gaussian",
    "joint_miss_recent leap_gaussian",
)


@dataclass
class Bags:
    features: np.ndarray  # a row for each value
    bag: np.ndarray  # of each row, ascending
    is_incident: np.ndarray  # of each bag
    weight: np.ndarray  # of each bag
    incidents: int  # with those in which nothing stood out

    def strongest(self, logits):
        """The row of each bag."""
        starts = np.flatnonzero(np.diff(self.bag, prepend=-1))
        is_best = logits == np.maximum.reduceat(logits, starts)[self.bag]
        return np.maximum.reduceat(np.where(is_best, np.arange(len(logits)), 0), starts)

    def f1(self, logits):
        """As if each flagged bag were one alert."""
        flagged = logits[self.strongest(logits)] > 0
        return 2 * (flagged & self.is_incident).sum() / (self.incidents + flagged.sum())


def joined(parts):
    firsts = np.cumsum([0, *(len(part.is_incident) for part in parts)])
    return Bags(
        np.concatenate([part.features for part in parts]),
        np.concatenate([part.bag + first for part, first in zip(parts, firsts[:-1], strict=True)]),
        np.concatenate([part.is_incident for part in parts]),
        np.concatenate([part.weight for part in parts]),
        sum(part.incidents for part in parts),
    )


def bags_of(recordings, parameters=runs.DEFAULTS):
    return _thinned(joined([_bags_of_one(recording, parameters) for recording in recordings]))


def _bags_of_one(recording, parameters):
    rows, features = runs.evidence(recording, parameters)
    spans, length = metrics.targets(recording), recording.rows
    incident = np.full(length, -1)
    for number, (start, end) in enumerate(spans):
        incident[max(start, 0) : end + 1] = number
    skipped = metrics.mask_of([*recording.unjudged, *((end, end + _AFTERMATH) for _, end in spans)], length)
    skipped &= incident < 0
    skipped[: recording.first_scored] = True
    rows, features = rows[~skipped[rows]], features[~skipped[rows]]
    # A healthy stretch is about as long as one alert would last.
    step = np.median(np.diff(recording.times))
    stretch = int(np.clip(6 * HOUR / step, 6, max(24, HOUR / 2 / step)))
    label = np.where(incident[rows] >= 0, incident[rows], len(spans) + rows // stretch)
    order = np.argsort(label, kind="stable")
    labels, bag = np.unique(label[order], return_inverse=True)
    return Bags(features[order], bag, labels < len(spans), np.ones(len(labels)), len(spans))


def _thinned(bags):
    """Every bag stays. A sample of the healthy ones would be quicker, but the figures would depend on the draw."""
    strengths = (bags.features[:, list(map(NAMES.index, ranking.split()))].sum(axis=1) for ranking in _RANKINGS)
    rows = np.unique([bags.strongest(strength) for strength in strengths])
    return replace(bags, features=bags.features[rows], bag=bags.bag[rows])
