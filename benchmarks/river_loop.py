"""The loop that a user would write in place of `fit` and `predict`. It imports only what its kind needs.

python benchmarks/river_loop.py fit|predict KIND DATA.csv MODEL
"""

import csv
import pickle
import sys
from itertools import islice
from pathlib import Path

FEATURES = ["a", "b", "c", "d", "e"]


class RiverGaussian:
    def __init__(self):
        from river import proba

        self.features = {name: proba.Gaussian() for name in FEATURES}

    def learn_one(self, x):
        for name, value in x.items():
            self.features[name].update(value)

    def predict_one(self, x):
        density = 1.0
        for name, value in x.items():
            density *= self.features[name](value)
        return density


class RiverCentroid:
    """river has no such classifier, so this is one on its running means."""

    def __init__(self):
        from river import preprocessing, stats

        self.scaler, self.means, self.new_mean = preprocessing.StandardScaler(), {}, stats.Mean

    def learn_one(self, x, y):
        self.scaler.learn_one(x)
        if y not in self.means:
            self.means[y] = {name: self.new_mean() for name in x}
        for name, value in x.items():
            self.means[y][name].update(value)

    def predict_one(self, x):
        def distance(y):
            return sum((x[name] - mean.get()) ** 2 / self.scaler.vars[name] for name, mean in self.means[y].items())

        return min(self.means, key=distance)


def new_model(kind):
    if kind in ("gaussian", "centroid"):
        return RiverGaussian() if kind == "gaussian" else RiverCentroid()
    from river.preprocessing import StandardScaler

    if kind == "kmeans":
        from river.cluster import KMeans

        return StandardScaler() | KMeans(3, seed=0)
    if kind == "knn":
        from river.neighbors import KNNClassifier

        return StandardScaler() | KNNClassifier()
    from river.linear_model import LinearRegression, LogisticRegression

    # river has no network; one unit for one epoch is the nearest it comes to `mlp`.
    return StandardScaler() | (LinearRegression() if kind == "linear" else LogisticRegression())


def read(path, rows):
    with path.open() as file:
        for row in islice(csv.reader(file), 1, rows and rows + 1):
            yield dict(zip(FEATURES, map(float, row), strict=False)), *map(float, row[5:])


def fit(kind, path, rows=None):
    model = new_model(kind)
    for example in read(path, rows):
        model.learn_one(*example)
    return model


def predict(model, path, out, rows=None):
    csv.writer(out).writerows([model.predict_one(x)] for x, *_ in read(path, rows))


def main(step, kind, data, saved):
    if step == "fit":
        Path(saved).write_bytes(pickle.dumps(fit(kind, Path(data))))
    else:
        predict(pickle.loads(Path(saved).read_bytes()), Path(data), sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
