"""What a user would pick instead. Each peer gets the threshold that does best on a set's own labels."""

import numpy as np

from evaluation import metrics
from evaluation.runs import Run

_HOLD = 12  # rows for which a peer's alert stays open after its last flagged one
_SHARES_FLAGGED = np.geomspace(0.1, 1e-4, 25)


def gaussian(table):
    """The mean squared z of each row, by the moments of all rows before it."""
    counts = np.arange(1, len(table) + 1)[:, None]
    mean, square = table.cumsum(axis=0) / counts, (table**2).cumsum(axis=0) / counts
    z_squared = (table[1:] - mean[:-1]) ** 2 / np.maximum(square - mean**2, 1e-6)[:-1]
    return np.append(0, z_squared.mean(axis=1))


def gaussian_on_steps(table):
    return gaussian(table - np.vstack([table[:1], table[:-1]]))


def half_space_trees(table):
    from river import anomaly, preprocessing

    model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=1)
    return _score_then_learn((dict(enumerate(row)) for row in table.tolist()), model.score_one, model.learn_one)


def random_cut_forest(table):
    """OpenSearch's detector. It needs the package krcf."""
    from krcf import RandomCutForest

    width = table.shape[1]
    sizes = {"dimensions": width, "shingle_size": 1 if width > 1 else 8, "num_trees": 50, "sample_size": 256}
    forest = RandomCutForest(sizes | {"random_seed": 1})
    return _score_then_learn(table.tolist(), forest.score, forest.update)


def _score_then_learn(rows, score, learn):
    return np.array([(score(row), learn(row))[0] for row in rows])


QUICK = {"Gaussian on values": gaussian, "Gaussian on steps": gaussian_on_steps}
SLOW = {"Half-space trees": half_space_trees, "Random Cut Forest": random_cut_forest}


def at_its_best(peer, recordings):
    scores = [one.by_file_row(np.nan_to_num(peer(np.nan_to_num(one.values))), 0.0) for one in recordings]
    pooled = np.concatenate([score[one.first_scored :] for one, score in zip(recordings, scores, strict=True)])

    def figures(threshold, with_precision=False):
        runs = [Run(score, np.convolve(score >= threshold, np.ones(_HOLD))[: len(score)] > 0) for score in scores]
        return metrics.figures(recordings, runs, with_precision)

    return figures(max(np.quantile(pooled, 1 - _SHARES_FLAGGED), key=lambda one: figures(one)["f1"]), True)
