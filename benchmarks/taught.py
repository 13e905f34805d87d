"""rows a CPU-second of fit / predict, beside a river loop

Every contender starts from the same CSV file and ends with a model or with CSV text. Sentinel's fit also
measures its error on unseen rows; the others do not.
"""

import os
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn import cluster as sk_cluster
from sklearn import linear_model as sk_linear
from sklearn import mixture, neural_network
from sklearn import neighbors as sk_neighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks import river_loop
from benchmarks.figure import Figure, numbers, times
from benchmarks.river_loop import FEATURES
from benchmarks.stopwatch import cost_of
from sentinel.ingest.tables.options import ReadOptions
from sentinel.supervised.columns import ColumnChoice, choose
from sentinel.supervised.fit import fit
from sentinel.supervised.learners.options import OPTIONS_OF, WITHOUT_TARGET, Options
from sentinel.supervised.model import Model
from sentinel.supervised.open_table import open_table
from sentinel.supervised.predict import predict_table
from tests.support.programs import SENTINEL

NOWHERE = Path(os.devnull)
FEW = 100  # rows of the small table
RIVER_ROWS = dict.fromkeys(OPTIONS_OF, 30_000) | {"knn": 1200}  # the slower contenders are timed on fewer rows
SKLEARN_ROWS = dict.fromkeys(OPTIONS_OF, 200_000) | {"mlp": 20_000, "knn": 50_000}
FIVE_TIMES = ("gaussian", "kmeans", "linear")


SKLEARN = {
    "gaussian": lambda: mixture.GaussianMixture(covariance_type="diag", init_params="random"),
    "kmeans": lambda: sk_cluster.KMeans(3, n_init=10, random_state=0),
    "linear": sk_linear.LinearRegression,
    "logistic": sk_linear.LogisticRegression,
    "centroid": sk_neighbors.NearestCentroid,
    "knn": sk_neighbors.KNeighborsClassifier,
    "mlp": lambda: neural_network.MLPClassifier((32,), random_state=0),
}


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
        model = fit(table, Model(choose(table, kind, Options(), ColumnChoice(), print))).model
    yield
    with open_table(path, ReadOptions(), print) as table, NOWHERE.open("wb") as out:
        out.writelines(predict_table(model, table, print))
    yield


def river_run(kind, path, rows):
    model = river_loop.fit(kind, path, rows)
    yield
    with NOWHERE.open("w") as out:
        river_loop.predict(model, path, out, rows)
    yield


def sklearn_run(kind, path, rows):
    table = np.loadtxt(path, delimiter=",", skiprows=1, max_rows=rows)
    model = make_pipeline(StandardScaler(), SKLEARN[kind]()).fit(table[:, :5], *table[:, 5:].T)
    yield
    x = np.loadtxt(path, delimiter=",", skiprows=1, max_rows=rows)[:, :5]
    answers = model.score_samples(x) if kind == "gaussian" else model.predict(x)
    NOWHERE.write_text("\n".join(map(str, answers.tolist())))
    yield


def speeds(run, kind, path, rows):
    """Of fit and of predict; the best of three, for the kinds that are quick enough."""
    tries = []
    for _ in range(3 if rows == FEW or kind in FIVE_TIMES else 1):
        tries.append(np.diff([time.process_time(), *(time.process_time() for _ in run(kind, path, rows))]))
    return rows / np.min(tries, axis=0)


def contenders(kind, path, rows):
    """In this process and on one thread, with imports and compiling done."""
    return (
        speeds(sentinel_run, kind, path, rows),
        speeds(river_run, kind, path, min(rows, RIVER_ROWS[kind])),
        speeds(sklearn_run, kind, path, min(rows, SKLEARN_ROWS[kind])),
    )


def whole_commands(kind, path, model):
    ours = [(*SENTINEL, "fit", kind, path, "--out", model), (*SENTINEL, "predict", model, path)]
    theirs = [(sys.executable, river_loop.__file__, step, kind, path, f"{model}.pickle") for step in ("fit", "predict")]
    return [[FEW / cost_of(*command).cpu_seconds for command in commands] for commands in (ours, theirs)]


def goal_of(kind, ratio=1):
    return None if kind == "mlp" else times(ratio)  # river has no network to beat


def measure(quick):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory(prefix="sentinel-benchmark-") as name, threadpool_limits(1):
        folder, rows = Path(name), 20_000 if quick else 1_000_000
        files = write_tables(folder, FEW)
        ours, river, sklearn = np.median([contenders(kind, path, FEW) for kind, path in files.items()], axis=0)
        for kind, path in files.items():
            commands = whole_commands(kind, path, folder / kind)
            yield Figure(f"`{kind}`, {FEW} rows, as whole commands", *commands, goal_of(kind))
        yield Figure(f"{FEW} rows with imports done, the median kind (scikit-learn: {numbers(sklearn)})", ours, river)
        for kind, path in write_tables(folder, rows).items():
            ours, river, sklearn = contenders(kind, path, rows)
            goal = goal_of(kind, 5 if kind in FIVE_TIMES else 1)
            yield Figure(f"`{kind}`, {rows:,} rows (scikit-learn: {numbers(sklearn)})", ours, river, goal)
