"""rows a CPU-second of fit / predict, beside a river loop

Every contender starts from the same CSV file and ends with a model or with CSV text, in this process and on one
thread, with imports and compiling done. Sentinel's fit also measures its error on unseen rows; the others do not.
"""

import csv
import io
import sys
import tempfile
import time
import warnings
from itertools import islice
from pathlib import Path

import numpy as np
from river import cluster, linear_model, neighbors, preprocessing, proba, stats
from sklearn import cluster as sk_cluster
from sklearn import linear_model as sk_linear
from sklearn import mixture, neural_network
from sklearn import neighbors as sk_neighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.figure import Figure, numbers, times
from benchmarks.stopwatch import cost_of
from sentinel.ingest.files.options import ReadOptions
from sentinel.models.taught.options import OPTIONS_OF, WITHOUT_TARGET, Options
from sentinel.taught.columns import Choice, choose
from sentinel.taught.fit import fit
from sentinel.taught.model import Model
from sentinel.taught.predict import predict_table
from sentinel.taught.reading import open_table
from tests.support.programs import SENTINEL

FEATURES = ["a", "b", "c", "d", "e"]
RIVER_ROWS = dict.fromkeys(OPTIONS_OF, 30_000) | {"knn": 1200}  # the slower contenders are timed on fewer rows
SKLEARN_ROWS = dict.fromkeys(OPTIONS_OF, 200_000) | {"mlp": 20_000, "knn": 50_000}
TEN_TIMES = ("gaussian", "kmeans", "linear")


class RiverGaussian:
    def __init__(self):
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
        self.scaler, self.means = preprocessing.StandardScaler(), {}

    def learn_one(self, x, y):
        self.scaler.learn_one(x)
        if y not in self.means:
            self.means[y] = {name: stats.Mean() for name in x}
        for name, value in x.items():
            self.means[y][name].update(value)

    def predict_one(self, x):
        def distance(y):
            return sum((x[name] - mean.get()) ** 2 / self.scaler.vars[name] for name, mean in self.means[y].items())

        return min(self.means, key=distance)


RIVER = {
    "gaussian": RiverGaussian,
    "kmeans": lambda: preprocessing.StandardScaler() | cluster.KMeans(3, seed=0),
    "linear": lambda: preprocessing.StandardScaler() | linear_model.LinearRegression(),
    "logistic": lambda: preprocessing.StandardScaler() | linear_model.LogisticRegression(),
    "centroid": RiverCentroid,
    "knn": lambda: preprocessing.StandardScaler() | neighbors.KNNClassifier(),
}
RIVER["mlp"] = RIVER["logistic"]  # river has no network; one unit for one epoch is the nearest it comes
SKLEARN = {
    "gaussian": lambda: mixture.GaussianMixture(covariance_type="diag", init_params="random"),
    "kmeans": lambda: sk_cluster.KMeans(3, n_init=10, random_state=0),
    "linear": sk_linear.LinearRegression,
    "logistic": sk_linear.LogisticRegression,
    "centroid": sk_neighbors.NearestCentroid,
    "knn": sk_neighbors.KNeighborsClassifier,
    "mlp": lambda: neural_network.MLPClassifier((32,), random_state=0),
}
RIVER_SCRIPT = """
import sys
from river import linear_model, preprocessing, stream
model = preprocessing.StandardScaler() | linear_model.LinearRegression()
for x, y in stream.iter_csv(sys.argv[1], target="y", converters=dict.fromkeys("abcdey", float)):
    model.learn_one(x, y)
"""


def write_tables(folder, rows):
    """A file for each kind."""
    random = np.random.default_rng(0)
    group = random.integers(0, 3, rows)
    x = (random.normal(size=(rows, 5)) + 2 * np.eye(3, 5)[group]) * [1, 10, 100, 1000, 5]
    lines = [",".join(["%.6g"] * 5) % tuple(row) for row in x.tolist()]
    targets = {"numbers": (x @ [3, 2, 1, 0.1, 4] + random.normal(size=rows)).round(3), "classes": (group == 0) * 1}
    (folder / "plain.csv").write_text("\n".join([",".join(FEATURES), *lines, ""]))
    for name, y in targets.items():
        body = (f"{line},{value}" for line, value in zip(lines, y.tolist(), strict=True))
        (folder / f"{name}.csv").write_text("\n".join([",".join([*FEATURES, "y"]), *body, ""]))
    names = dict.fromkeys(OPTIONS_OF, "classes") | dict.fromkeys(WITHOUT_TARGET, "plain") | {"linear": "numbers"}
    return {kind: folder / f"{name}.csv" for kind, name in names.items()}


def sentinel_run(kind, path, _):
    with open_table(path, ReadOptions(), print) as table:
        model = fit(table, Model(choose(table, kind, Options(), Choice(), print))).model
    yield
    with open_table(path, ReadOptions(), print) as table:
        io.BytesIO().writelines(predict_table(model, table, print))
    yield


def river_run(kind, path, rows):
    def read():
        with path.open() as file:
            for row in islice(csv.reader(file), 1, rows + 1):
                yield dict(zip(FEATURES, map(float, row), strict=False)), *map(float, row[5:])

    model = RIVER[kind]()
    for example in read():
        model.learn_one(*example)
    yield
    csv.writer(io.StringIO()).writerows([model.predict_one(x)] for x, *_ in read())
    yield


def sklearn_run(kind, path, rows):
    table = np.loadtxt(path, delimiter=",", skiprows=1, max_rows=rows)
    model = make_pipeline(StandardScaler(), SKLEARN[kind]()).fit(table[:, :5], *table[:, 5:].T)
    yield
    x = np.loadtxt(path, delimiter=",", skiprows=1, max_rows=rows)[:, :5]
    answers = model.score_samples(x) if kind == "gaussian" else model.predict(x)
    io.StringIO().write("\n".join(map(str, answers.tolist())))
    yield


def speeds(run, kind, path, rows):
    """Of fit and of predict; the best of three on a small table."""
    tries = []
    for _ in range(3 if rows < 1000 else 1):
        tries.append(np.diff([time.process_time(), *(time.process_time() for _ in run(kind, path, rows))]))
    return rows / np.min(tries, axis=0)


def compare(files, rows):
    for kind, path in files.items():
        ours = speeds(sentinel_run, kind, path, rows)
        river = speeds(river_run, kind, path, min(rows, RIVER_ROWS[kind]))
        sklearn = speeds(sklearn_run, kind, path, min(rows, SKLEARN_ROWS[kind]))
        goal = times(10 if kind in TEN_TIMES and rows > 100 else 1)
        yield Figure(f"`{kind}`, {rows:,} rows (scikit-learn: {numbers(sklearn)})", ours, river, goal)


def measure(quick):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory(prefix="sentinel-benchmark-") as name, threadpool_limits(1):
        folder, rows = Path(name), 20_000 if quick else 1_000_000
        files = write_tables(folder, 100)
        yield from compare(files, 100)
        ours = cost_of(*SENTINEL, "fit", "linear", files["linear"], "--out", folder / "model")
        theirs = cost_of(sys.executable, "-c", RIVER_SCRIPT, files["linear"])
        yield Figure("Seconds for the whole command `fit linear`, 100 rows", ours.seconds, theirs.seconds)
        yield from compare(write_tables(folder, rows), rows)
