import csv
import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from evaluation import examples, forecasts, metrics, runs, synthetic, training
from evaluation.recordings import Recording, load_sets
from evaluation.runs import Run
from sentinel.detector.parameters import Parameters
from tests.support.programs import SENTINEL
from tests.support.world import MONDAY, World


def figures_of(incidents, firing, first_scored=0):
    recording = Recording("one", ("x",), np.arange(1000.0), np.zeros((1000, 1)), incidents, first_scored)
    flags = metrics.mask_of(firing, 1000)
    return metrics.figures([recording], [Run(flags.astype(float), flags, flags)])


def test_a_repeat_and_a_stray_are_noise_and_an_alert_that_was_open_catches_nothing():
    found = figures_of([(100, 199), (500, 599), (800, 809)], [(97, 110), (150, 160), (300, 309), (480, 520)])
    assert (found["caught"], found["alerts"], found["f1"]) == (1, 4, pytest.approx(2 / 7))
    assert (found["pages"], found["wanted pages"]) == (4, 3)
    assert found["firing_when_healthy"] == pytest.approx((3 + 10 + 20) / 790)


def test_the_numenta_score_runs_from_no_alerts_to_the_earliest():
    assert figures_of([(100, 199)], [(100, 100)])["nab"] == pytest.approx(100)
    assert figures_of([(100, 199)], [])["nab"] == 0
    assert figures_of([(100, 199)], [(50, 50)])["nab"] == pytest.approx(-5.5)


@pytest.mark.parametrize("seed", range(3))
def test_average_precision_is_scikit_learn_s(seed):
    random = np.random.default_rng(seed)
    labels = random.random(500) < 0.2
    score = np.round(labels + random.normal(size=500), 1)
    assert metrics.average_precision(score, labels) == pytest.approx(average_precision_score(labels, score))


def small_set(seed):
    return [synthetic.entity([seed, number], 300, 1, 20, 3) for number in range(25)]


def test_training_is_seeded_and_its_weights_work_on_other_entities():
    real, made_up = [examples.bags_of(small_set(1))], examples.bags_of(small_set(2))
    weights = training.train(real, made_up)
    assert weights == training.train(real, made_up) != training.train(real, made_up, seed=1)
    unseen = small_set(3)
    assert metrics.figures(unseen, [runs.run(one, weights) for one in unseen])["f1"] > 0.5


def test_a_parameter_changes_the_verdicts_and_there_are_at_most_40():
    recording = synthetic.entity([4, 0], 300, 1, 20, 3)
    assert runs.run(recording, parameters=Parameters(calm_samples=1)).firing.sum() < runs.run(recording).firing.sum()
    assert len(Parameters().as_record().dtype) <= 40


def test_a_set_gets_the_verdicts_of_replay(tmp_path):
    made, folder = synthetic.entity([5, 0], 300, 3, 12, 5), tmp_path / "sets/one"
    folder.mkdir(parents=True)
    table = np.column_stack([made.times, made.values])
    table = np.insert(table, 900, table[899], axis=0)  # a repeated row, which gets no verdict
    with gzip.open(folder / "host.csv.gz", "wt") as file:
        np.savetxt(file, table, "%.17g", ",", header=",".join(["time", *made.series]), comments="")
    (folder / "labels.json").write_text(json.dumps({"host": {"rows": len(table), "first_scored": 0, "incidents": []}}))
    subprocess.run([*SENTINEL, "replay", folder / "host.csv.gz", "--scores", tmp_path / "out"], check=True)
    with (tmp_path / "out/host.csv").open() as file:
        rows = list(csv.DictReader(file))
    run = runs.run(load_sets(tmp_path / "sets")["one"][0])
    assert run.firing.any()
    assert [row["firing"] == "1" for row in rows] == run.firing.tolist()
    assert [float(row["score"] or "-inf") for row in rows] == pytest.approx(run.score.tolist(), rel=1e-5)


def test_a_folder_without_sets_is_named(tmp_path):
    command = [sys.executable, "-m", "evaluation", "report", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert (done.returncode, "holds no folder with a labels.json" in done.stderr) == (1, True)


def test_forecasts_are_scored_against_copying_the_last_week():
    world = World(days=45, step=300)
    values = (world.daily() + world.noise())[:, None]
    windows = list(forecasts.windows_of(Recording("host", ("load",), MONDAY + world.t, values, []), weeks=4))
    assert [(len(one.past), len(one.actual)) for one in windows] == [(4 * 2016, 2016)] * 2
    assert forecasts.figures(lambda one: (one.past[-2016:], one.actual, one.actual), windows)[:2] == (1, 1)
    error, share, _ = forecasts.figures(forecasts.sentinel, windows)
    assert 0.68 < error < 0.75 and 0.85 < share < 0.95  # the curve itself has 0.71
