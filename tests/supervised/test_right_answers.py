"""Default settings, through the commands, beside scikit-learn and SciPy."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn import cluster, datasets, linear_model, metrics, model_selection, neighbors, neural_network
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sentinel.supervised import model_file, shuffle
from sentinel.supervised.learners import backprop
from sentinel.supervised.learners.learner import make_learner
from sentinel.supervised.learners.options import Options

DATA = {name: getattr(datasets, f"load_{name}")(return_X_y=True) for name in ("iris", "wine", "digits")}
PEERS = {
    "logistic": linear_model.LogisticRegression(),
    "centroid": neighbors.NearestCentroid(),
    "knn": neighbors.KNeighborsClassifier(),
    "mlp": neural_network.MLPClassifier(random_state=0),
}


def column(rows, name):
    return np.array([float(row[name]) for row in rows])


def coefficients():
    return model_file.load(Path("model.json")).grids()[0].values[:, 0]


def houses():
    random = np.random.default_rng(0)
    x = np.column_stack([random.uniform(800, 4500, 47), random.integers(1, 6, 47)])
    return x, 90_000 + x @ [139, -8700] + random.normal(0, 60_000, 47)


def powers():
    x = np.linspace(1000, 1100, 300)
    return np.column_stack([x, x**2, x**3]), np.sin(x / 20)


@pytest.mark.parametrize("table", [houses(), powers(), datasets.load_diabetes(return_X_y=True, scaled=False)])
def test_linear_is_least_squares(desk, table):
    x, y = table
    desk.fit("linear", desk.write("data.csv", np.column_stack([x, y]).tolist()))
    peer = make_pipeline(StandardScaler(), linear_model.LinearRegression(tol=1e-14)).fit(x, y)
    assert coefficients() == pytest.approx([peer.predict(0 * x[:1])[0], *(peer[1].coef_ / peer[0].scale_)], rel=1e-6)


def test_l2_is_ridge_on_scaled_features(desk):
    x, y = houses()
    desk.fit("linear", desk.write("data.csv", np.column_stack([x, y]).tolist()), "--l2", 10)
    peer = make_pipeline(StandardScaler(), linear_model.Ridge(10)).fit(x, y)
    assert column(desk.predict("data.csv"), "prediction") == pytest.approx(peer.predict(x))


def test_logistic_coefficients_and_probabilities(desk):
    x, y = DATA["iris"][0][50:], DATA["iris"][1][50:]
    desk.fit("logistic", desk.write("data.csv", np.column_stack([x, y]).tolist()), "--l2", 1)
    peer = make_pipeline(StandardScaler(), linear_model.LogisticRegression(tol=1e-10)).fit(x, y)
    assert coefficients()[1:] == pytest.approx(peer[1].coef_[0] / peer[0].scale_, rel=1e-3)
    assert column(desk.predict("data.csv"), "probability_2") == pytest.approx(peer.predict_proba(x)[:, 1], abs=1e-4)


@pytest.mark.parametrize("covariance", ["per-feature", "full"])
def test_gaussian_densities_are_scipys(desk, covariance):
    x = DATA["wine"][0]
    desk.fit("gaussian", desk.write("data.csv", x.tolist()), "--covariance", covariance, "--epsilon", 1e-4)
    matrix = np.cov(x.T, ddof=0)
    peer = stats.multivariate_normal(x.mean(axis=0), matrix if covariance == "full" else np.diag(np.diag(matrix)))
    rows, relative = desk.predict("data.csv"), peer.pdf(x) / peer.pdf(x.mean(axis=0))
    np.testing.assert_allclose(column(rows, "density"), peer.pdf(x), rtol=1e-8)
    np.testing.assert_allclose(column(rows, "relative_density"), relative, rtol=1e-8)
    assert (column(rows, "anomaly") == (relative < 1e-4)).all()
    assert 0 < column(rows, "anomaly").sum() < len(x)


@pytest.mark.parametrize("width", [1, 5, 200])
def test_default_epsilon_flags_about_one_in_a_thousand_at_any_width(width):
    x = np.random.default_rng(0).normal(size=(40_000, width))
    learner = make_learner("gaussian", Options(), width)
    learner.learn(x, x[:, :0])
    assert 0.0005 < learner.predict(x).answer.mean() < 0.0016


def test_picked_epsilon_has_the_best_f1(desk):
    random = np.random.default_rng(0)
    x, truth = np.vstack([random.normal(size=(300, 2)), random.normal(0, 3, (40, 2))]), np.arange(340) >= 300
    desk.write("labelled.csv", np.column_stack([x, truth]).tolist())
    desk.fit("gaussian", desk.write("data.csv", random.normal(size=(300, 2)).tolist()), "--labelled", "labelled.csv")
    rows = desk.predict(desk.write("new.csv", x.tolist()))
    precision, recall, _ = metrics.precision_recall_curve(truth, -column(rows, "relative_density"))
    best = (2 * precision * recall / (precision + recall)).max()
    assert metrics.f1_score(truth, column(rows, "anomaly")) == pytest.approx(best)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "kind"), list(itertools.product(DATA, PEERS)))
def test_classifiers_are_within_two_points(desk, name, kind):
    x, y = DATA[name]
    folds, ours, theirs = model_selection.StratifiedKFold(3, shuffle=True, random_state=0).split(x, y), [], []
    for seen, unseen in itertools.islice(folds, 1 if name == "digits" else 3):  # iris and wine stay sorted by class
        desk.fit(kind, desk.write("seen.csv", np.column_stack([x, y])[seen].tolist()))
        ours.append((column(desk.predict(desk.write("unseen.csv", x[unseen].tolist())), "class") == y[unseen]).mean())
        theirs.append(make_pipeline(StandardScaler(), PEERS[kind]).fit(x[seen], y[seen]).score(x[unseen], y[unseen]))
    assert np.mean(ours) >= np.mean(theirs) - 0.02


@pytest.mark.parametrize("scale", ["--scale", "--no-scale"])
@pytest.mark.parametrize(("name", "k"), [("iris", 3), ("iris", 8), ("wine", 3), ("digits", 10)])
def test_kmeans_is_within_two_percent_of_the_best_of_ten(desk, name, k, scale):
    x = DATA[name][0]
    desk.fit("kmeans", desk.write("data.csv", x.tolist()), "--k", k, scale)
    clusters = column(desk.predict("data.csv"), "cluster")
    space = StandardScaler().fit_transform(x) if scale == "--scale" else x
    inertia = sum(space[clusters == at].var(axis=0).sum() * (clusters == at).sum() for at in range(k))
    assert inertia <= 1.02 * cluster.KMeans(k, n_init=10, random_state=0).fit(space).inertia_
    assert (
        model_file.load(Path("model.json")).learner.state["sizes"].tolist()
        == np.bincount(clusters.astype(int)).tolist()
    )


@pytest.mark.parametrize("hidden", ["sigmoid", "tanh", "linear", "gaussian", "relu"])
@pytest.mark.parametrize("output", ["softmax", "sigmoid", "tanh", "linear", "gaussian", "relu"])
def test_gradients_agree_with_finite_differences(hidden, output):
    random = np.random.default_rng(0)
    layers = [random.normal(size=shape) for shape in ((4, 5), (6, 4), (5, 2))]
    arguments = (layers, [hidden, "tanh", output], random.normal(size=(7, 3)), np.eye(2)[random.integers(0, 2, 7)])
    gradients, scratch = ([np.empty_like(layer) for layer in layers] for _ in range(2))
    backprop.loss_and_gradients(*arguments, gradients)
    for layer, gradient in zip(layers, gradients, strict=True):
        assert gradient.any()
        for place in np.ndindex(layer.shape):
            layer[place] += 1e-6
            above = backprop.loss_and_gradients(*arguments, scratch)
            layer[place] -= 2e-6
            below = backprop.loss_and_gradients(*arguments, scratch)
            layer[place] += 1e-6
            assert gradient[place] == pytest.approx((above - below) / 2e-6, abs=1e-7)


@pytest.mark.parametrize(
    "options", ["", "--layers 2", "--layers 4,3 --activation relu,gaussian,sigmoid", "--learning-rate 0.5"]
)
def test_the_network_learns_xor(desk, options):
    desk.fit("mlp", desk.write("xor.csv", [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]), *options.split())
    assert [row["class"] for row in desk.predict("xor.csv")] == ["0", "1", "1", "0"]


def test_the_network_learns_a_sine_and_a_second_output(desk):
    x = np.linspace(0, 2 * np.pi, 200)
    desk.write("data.csv", np.column_stack([x, np.sin(x), 500 * np.cos(x)]).tolist(), ["x", "sin", "cos"])
    desk.fit("mlp", "data.csv", "--target", "sin,cos")
    rows = desk.predict(desk.write("new.csv", (x[1:, None] - 0.01).tolist()))
    assert column(rows, "prediction_sin") == pytest.approx(np.sin(x[1:] - 0.01), abs=0.03)
    assert column(rows, "prediction_cos") == pytest.approx(500 * np.cos(x[1:] - 0.01), abs=15)


@pytest.mark.parametrize("kind", ["knn --k 1", "linear"])
def test_the_error_is_measured_on_unseen_rows(desk, kind):
    random = np.random.default_rng(0)
    desk.write("noise.csv", np.column_stack([random.normal(size=(200, 60)), random.integers(0, 2, 200)]).tolist())
    kind, *options = kind.split()
    figure = float(re.search(r"(?:accuracy|R²) (-?[\d.]+)", desk.fit(kind, "noise.csv", *options))[1])
    assert figure < (65 if kind == "knn" else 0)  # on seen rows: 100%, and about 0.3


@pytest.mark.parametrize("kind", ["gaussian", "kmeans", "linear", *PEERS])
def test_a_sorted_table_larger_than_memory(desk, monkeypatch, kind):
    x, y = datasets.make_blobs(6000, centers=[[0, 0], [4, 0], [0, 4]], shuffle=False, random_state=0)
    desk.write("data.csv", (x if kind in ("gaussian", "kmeans") else np.column_stack([x, y])).tolist())
    desk.fit(kind, "data.csv")
    in_memory = desk.predict("data.csv")
    monkeypatch.setattr(shuffle, "BLOCK_CELLS", 2000)
    assert "learned 6,000 rows" in desk.fit(kind, "data.csv")
    answer = next(iter(in_memory[0]))
    before, after = column(in_memory, answer), column(desk.predict("data.csv"), answer)
    if kind in ("gaussian", "linear"):
        assert after == pytest.approx(before)
    else:
        assert metrics.adjusted_rand_score(before, after) > 0.95
