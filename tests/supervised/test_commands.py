import json
import random
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn import datasets

from sentinel.common.errors import UserError
from sentinel.supervised import model_file, shuffle
from sentinel.supervised.learners.options import OPTIONS_OF

IRIS = datasets.load_iris()
FLOWERS = [[*x, IRIS.target_names[y]] for x, y in zip(IRIS.data.tolist(), IRIS.target, strict=True)]
HOUSES = [[size, size % 7, 50 + 2 * size + 10 * (size % 7)] for size in range(1000, 1040)]
QUICK = {"mlp": ["--epochs", 30]}


def fit_any(desk, kind, *options, out="model.json"):
    desk.write("data.csv", HOUSES if kind == "linear" else FLOWERS)
    return desk.fit(kind, "data.csv", *QUICK.get(kind, ()), *options, out=out)


@pytest.mark.parametrize("kind", OPTIONS_OF)
def test_it_repeats_exactly_and_draws(desk, kind):
    assert fit_any(desk, kind, "--plot", "plot.svg") == fit_any(desk, kind, out="again.json")
    assert Path("model.json").read_bytes() == Path("again.json").read_bytes()
    assert f"{kind}, " in Path("plot.svg").read_text()


@pytest.mark.parametrize("kind", OPTIONS_OF)
def test_constant_and_copied_columns_and_missing_cells(desk, kind):
    rows = [[at, 0.1, at, at % 3, int(at >= 20)] for at in range(40)]
    rows[3][0], rows[7][3], rows[9][3] = "", "broken", "inf"
    options = ["--covariance", "full"] if kind == "gaussian" else QUICK.get(kind, [])
    printed = desk.fit(kind, desk.write("data.csv", rows, list("abcdy")), *options)
    assert "learned 37 rows" in printed and "nan" not in printed.lower()
    assert "line 5, column 'a'" in desk.notes and "'broken' is not a number" in desk.notes
    answers = desk.predict("data.csv")
    assert [at for at, row in enumerate(answers) if not any(row.values())] == [3, 7, 9]
    assert len(answers) == 40 and "nan" not in str(answers).lower()
    if "class" in answers[0]:
        assert (answers[0]["class"], answers[-1]["class"]) == ("0", "1")


def test_gaussian_names_the_unusual_feature(desk):
    noise = np.random.default_rng(0).normal(size=(300, 3))
    rows = np.column_stack([noise[:, 0], noise[:, 0] + 0.05 * noise[:, 1], 1000 * noise[:, 2], np.full(300, 7)])
    desk.fit("gaussian", desk.write("data.csv", rows.tolist(), list("abcd")), "--covariance", "full")
    rows = desk.predict(desk.write("new.csv", [[1, 1, 0, 7], [1, -1, 0, 7], [0, 0, 9000, 7], [0, 0, 0, 8]]))
    assert [row["anomaly"] for row in rows] == ["0", "1", "1", "1"]
    assert rows[1]["unusual_feature"] in "ab" and [row["unusual_feature"] for row in rows[2:]] == ["c", "d"]


@pytest.mark.parametrize(("by", "answer"), [("distance", "far"), ("cosine", "near"), ("projection", "near")])
def test_centroid_by_direction_ignores_size(desk, by, answer):
    desk.fit("centroid", desk.write("data.csv", [[1, 2, "near"], [10, 8, "far"]]), "--by", by)
    assert desk.predict("10,20")[0]["class"] == answer


def test_knn_keeps_a_rare_class_in_its_window(desk):
    rows = [[100 + at, "rare"] for at in range(4)] + [[at % 10, "common"] for at in range(2000)]
    desk.fit("knn", desk.write("data.csv", rows), "--window", 50)
    assert len(model_file.load(Path("model.json")).learner.state["examples"]) == 50
    assert desk.predict("101") == [{"class": "rare", "votes_common": "1", "votes_rare": "4"}]


def test_the_network_stops_at_its_target_error(desk):
    desk.fit("mlp", desk.write("data.csv", HOUSES), "--target-error", 0.01, "--epochs", 5000)
    losses = model_file.load(Path("model.json")).learner.state["losses"]
    assert losses[-1] <= 0.01 < losses[:-1].min()


def test_predict_finds_columns_by_name_or_position(desk):
    desk.fit(
        "linear", desk.write("data.csv", [[c, a, b] for a, b, c in HOUSES], ["price", "size", "rooms"]), "--target", 1
    )
    for arguments in (
        [desk.write("a.csv", [["x", 3, 100]], ["note", "ROOMS", "size"])],
        [desk.write("b.csv", [[100, 3]])],
        [desk.write("c.csv", [[0, 100, 3]])],
        ["100,3"],
        ["--row", "rooms=3, size=100"],
        ["--row", "100,0;3", "--decimal", ","],
    ):
        assert float(desk.predict(*arguments)[0]["prediction"]) == pytest.approx(280)
    for arguments, message in (
        ([desk.write("d.csv", [[1, 2]], ["size", "floors"])], "no column 'rooms'"),
        ([desk.write("e.csv", [[1, 2, 3, 4]])], "has 4 columns, and the model needs 2"),
        (["100"], "has 1 values"),
        (["--row", "100,many"], "'many' is not a number"),
    ):
        with pytest.raises(UserError, match=message):
            desk.predict(*arguments)


def test_row_numbers_times_and_text_are_no_features(desk):
    rows = [[at, 1_700_000_000 + at, f"web{at}", *row] for at, row in enumerate(FLOWERS)]
    desk.fit("knn", desk.write("data.csv", rows, ["", "time", "host", *"abcd", "species"]))
    assert model_file.load(Path("model.json")).info.features == list("abcd")


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["CAFÉ", "café", "café", "cafe\u0301", "café.", "none", "n/a"], ["café", "none"]),
        (["A", "a"], ["A", "a"]),
        (["10", "2.0", "2", "2.000000000000000000e+00", "-1"], ["-1", "2", "10"]),
        (["yes", "no", "yes"], ["no", "yes"]),
    ],
)
def test_spellings_of_a_class(desk, cells, classes):
    desk.fit("mlp", desk.write("data.csv", enumerate(cells), ["x", "y"]), "--epochs", 20)
    assert model_file.load(Path("model.json")).info.classes == classes


def test_text_stays_text(desk):
    names = ["=cmd()", "-1", 'a,"b"', "\x1b[2J$\\x$"]
    desk.write("data.csv", [[at // 5, names[at // 5]] for at in range(20)], ["@x", "y"])
    assert "\x1b" not in desk.fit("centroid", "data.csv", "--plot", "plot.png")
    assert [row["class"] for row in desk.predict("data.csv")[::5]] == ["'=cmd()", "-1", 'a,"b"', " [2J$\\x$"]
    desk.fit("gaussian", "data.csv")
    assert desk.predict("9")[0]["unusual_feature"] == "'@x"


@pytest.mark.parametrize("kind", ["linear", "gaussian", "centroid"])
def test_continuing_equals_one_fit(desk, kind):
    rows = HOUSES if kind == "linear" else FLOWERS
    desk.fit(kind, desk.write("all.csv", rows), out="whole.json")
    desk.fit(kind, desk.write("first.csv", rows[: 2 * len(rows) // 3]))
    desk.fit(kind, desk.write("rest.csv", rows[2 * len(rows) // 3 :]), "--resume", "model.json")
    whole, continued = (model_file.load(Path(name)).grids()[0].values for name in ("whole.json", "model.json"))
    assert continued == pytest.approx(whole)
    assert "had seen these rows" in desk.fit(kind, "rest.csv", "--resume", "model.json")


@pytest.mark.parametrize("kind", ["logistic", "knn"])
def test_continuing_with_only_a_new_class_keeps_the_old_ones(desk, kind):
    desk.fit(kind, desk.write("first.csv", FLOWERS[50:]))
    desk.fit(kind, desk.write("rest.csv", FLOWERS[:50]), "--resume", "model.json")
    answers = desk.predict(desk.write("all.csv", FLOWERS))
    assert np.mean([answer["class"] == row[-1] for answer, row in zip(answers, FLOWERS, strict=True)]) > 0.9


@pytest.mark.parametrize(
    ("kind", "rows", "options", "message"),
    [
        ("linear", HOUSES[:2], "", "too few rows"),
        ("kmeans", HOUSES[:3], "--k 4", "needs at least 4"),
        ("linear", FLOWERS, "", "holds text"),
        ("logistic", FLOWERS[:50], "", "the one class 'setosa'"),
        ("knn", HOUSES, "", "40 classes in 40 rows"),
        ("mlp", HOUSES, "--learning-rate 1000 --activation relu --epochs 50", "diverged"),
        ("mlp", FLOWERS, "--learning-rate 50", "diverged"),
        ("mlp", FLOWERS, "--learning-rate 50 --activation sigmoid,sigmoid", "diverged"),
        ("linear", HOUSES, "--k 3", "--k is not an option of linear"),
        ("gaussian", HOUSES, "--epsilon 2", "bad --epsilon"),
        ("gaussian", HOUSES, "--epsilon nan", "bad --epsilon"),
        ("mlp", HOUSES, "--activation swish", "bad --activation"),
        ("mlp", HOUSES, "--layers 9000,9000", "would hold over"),
        ("kmeans", HOUSES, "--target 1", "has no target"),
        ("linear", HOUSES, "--plot data.csv", "--plot takes"),
        ("linear", HOUSES, "--out data.csv", "is not a model"),
        ("linear", [[at, at if at < 5 else "", at] for at in range(20)], "", "'column2' has none in 15 of 20"),
    ],
)
def test_clear_messages(desk, kind, rows, options, message):
    with pytest.raises(UserError, match=message):
        desk.fit(kind, desk.write("data.csv", rows), *options.split())
    assert [path.name for path in desk.folder.iterdir()] == ["data.csv"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version":1', '"version":2', "version 2"),
        ('"sentinel-model"', '"other"', "not a Sentinel model"),
        ('"examples"', '"others"', "'examples' is missing"),
        ("[150,5]", "[125,6]", "wrong shape"),
        ("[150,5]", "[1000000000,5]", "do not fill"),
        (',"virginica"', "", "not ones that learning can leave"),
        ("]}}}", "", "truncated"),
    ],
)
def test_a_damaged_model_is_named(desk, old, new, message):
    fit_any(desk, "knn")
    Path("model.json").write_text(Path("model.json").read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        desk.predict("data.csv")


@pytest.mark.parametrize("kind", OPTIONS_OF)
def test_any_edit_of_a_model_gives_answers_or_a_message(desk, kind):
    fit_any(desk, kind, *(["--covariance", "full"] if kind == "gaussian" else []))
    text, dice, refused = Path("model.json").read_text(), random.Random(0), 0
    for _ in range(40):
        node = document = json.loads(text)
        node = node[dice.choice(["model", "arrays", "arrays"])]
        while (key := dice.choice([*node] if isinstance(node, dict) else range(len(node)))) is not None:
            if not isinstance(node[key], dict | list) or not node[key] or dice.random() < 0.1:
                break
            node = node[key]
        node[key] = dice.choice([0, -1, 1e308, -1e308, 1e-320, 10**6, None, "x", []])
        Path("edited.json").write_text(json.dumps(document, sort_keys=True, indent=1))
        try:
            assert "nan" not in desk.run("predict", "edited.json", "1,2" if kind == "linear" else "1,2,3,4")
        except UserError:
            refused += 1
    assert 0 < refused < 40


@pytest.mark.parametrize("rows", [1, 49, 50, 51, 100, 1234])
def test_the_shuffle_gives_every_row_once(monkeypatch, rows):
    monkeypatch.setattr(shuffle, "BLOCK_CELLS", 50)
    with shuffle.Shuffle(1, seed=0) as deck:
        for part in np.array_split(np.arange(rows, dtype=float)[:, None], 7):
            deck.add(part)
        deck.finish()
        blocks = [deck.block(at) for at in range(len(deck))]
    assert sorted(np.concatenate(blocks)[:, 0]) == list(range(rows))
    assert all(len(block) <= 75 and abs(block.mean() - rows / 2) <= rows / 5 + 1 for block in blocks)


def test_the_manuals_model_file_loads(desk):
    manual = (Path(__file__).parents[2] / "docs/taught-models.md").read_text()
    Path("model.json").write_text(re.search(r"```json(.*?)```", manual, re.DOTALL)[1])
    assert desk.predict("140")[0]["class"] == "house"


def test_the_numbered_header_of_pandas_is_no_row(desk):
    rows = [[a + 0.5, b + 0.25, 2 * a + 3 * b + 100.0] for a in range(5) for b in range(5)]
    numbered = desk.write("numbered.csv", [[1.5, 2.25, 0.5]], header=[0, 1, 2])
    for header in ([0, 1, 2], ["a", "b", "y"]):
        desk.fit("linear", desk.write("rows.csv", rows, header=header))
        assert [float(row["prediction"]) for row in desk.predict(numbered)] == pytest.approx([108])
