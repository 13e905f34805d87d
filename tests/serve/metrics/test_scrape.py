"""To renew the golden scrape: UPDATE_GOLDEN=1 pytest tests/serve/metrics/test_scrape.py"""

import dataclasses
import math
import os
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from sentinel.common.exposition import family, label_set
from sentinel.engine import views
from sentinel.engine.commands import Forget
from tests.support.prometheus import GOLDEN, promtool
from tests.support.source import AWKWARD_NAMES, EngineSource

ROOT = Path(__file__).parents[3]


def scrape(source):
    return source.client.get("/metrics").text


def samples(text, name):
    families = text_string_to_metric_families(text)
    return [sample for family in families for sample in family.samples if sample.name == f"sentinel_{name}"]


def by_entity(text, name):
    return {sample.labels["entity"]: sample.value for sample in samples(text, name)}


@pytest.fixture
def two_modes(monkeypatch):
    """How many modes there are is the detector's business, so these tests say."""

    def fix(view, column):
        def fixed(registry, rows):
            return dataclasses.replace(view(registry, rows), **{column: np.tile([3, np.nan, 5], (len(rows), 1))})

        monkeypatch.setattr(views, view.__name__, fixed)

    fix(views.view_entities, "mode_sizes")
    fix(views.view_series, "centres")


def test_the_scrape_matches_the_golden_file(two_modes):
    source = EngineSource()
    load = {"name": "load", "kind": "linear", "inputs": ["cpu"], "target": "disk_used_percent"}
    source.configure(model=[load, {"name": "modes", "kind": "kmeans", "k": 1, "inputs": ["cpu"], "entity": "db"}])
    source.publish("visitors/shop", *(b'{"visitor": "%d", "posts": 1}' % number for number in range(20)))
    source.feed("db", cpu=20, disk_used_percent=50)
    source.feed("newcomer", 3, cpu=20)
    source.break_down("web")
    source.publish("sentinel/events", b'{"match": "db", "text": "v2"}')
    text = scrape(source)
    promtool("check", "metrics", text=text)
    own = [line for line in text.splitlines() if re.match(r"(# \w+ )?sentinel_", line)]
    outline = "".join(f"{line if line[0] == '#' else line.rpartition(' ')[0]}\n" for line in own)
    outline = re.sub(r'version="[^"]+"', 'version="VERSION"', outline)
    outline = re.sub(r'\{id="\w+"', '{id="ID"', outline)
    outline = re.sub(r'(title|description)="[^"]+"', r'\1="WORDS"', outline)
    if os.environ.get("UPDATE_GOLDEN"):
        GOLDEN.write_text(outline)
    assert outline == GOLDEN.read_text()


def test_the_manual_lists_exactly_the_metrics_and_their_labels():
    listed = re.findall(r"^\| `(sentinel_\w+)` \|([^|]*)\|", (ROOT / "docs" / "metrics.md").read_text(), re.M)
    golden = GOLDEN.read_text()
    served = {
        name: set(re.findall(r'(\w+)="', re.search(rf"^{name}\b(.*)", golden, re.M)[1]))
        for name in re.findall(r"^# TYPE (\w+)", golden, re.M)
    }
    assert {name: set(re.findall(r"`(\w+)`", labels)) for name, labels in listed} == served


def test_the_numbers_are_the_engines():
    source = EngineSource()
    source.feed("calm", cpu=20)
    source.feed("newcomer", 3, cpu=20)
    alert = source.break_down("web")
    text = scrape(source)
    scores, progress = by_entity(text, "anomaly_score"), by_entity(text, "learning_progress_ratio")
    assert scores.keys() == {"calm", "web"}
    assert scores["calm"] < 1 < scores["web"] <= by_entity(text, "anomaly_score_max")["web"]
    log_epsilon = math.log(samples(text, "epsilon")[0].value)
    assert by_entity(text, "log_density")["web"] / log_epsilon == pytest.approx(scores["web"], rel=1e-3)
    assert 0 < progress["newcomer"] < progress["calm"] == 1
    low, expected, high = (by_entity(text, f"series_{name}") for name in ("lower_bound", "expected", "upper_bound"))
    assert low["calm"] < expected["calm"] == pytest.approx(20, abs=2)
    assert expected["calm"] < high["calm"]
    assert by_entity(text, "series_value")["web"] == pytest.approx(900, abs=1)
    assert by_entity(text, "alert_start_time_seconds") == {"web": alert.start}
    assert samples(text, "points_total")[0].value == 808


def test_an_empty_daemon_has_its_counters_at_zero():
    text = scrape(EngineSource())
    promtool("check", "metrics", text=text)
    assert {sample.value for sample in samples(text, "alerts_total")} == {0}


def test_awkward_names_come_back_unchanged(two_modes):
    source = EngineSource()
    for name in AWKWARD_NAMES:
        source.break_down(name, series=name)
    text = scrape(source)
    promtool("check", "metrics", text=text)
    for metric in ("series_value", "alert_blame_rank", "mode_centre"):
        pairs = {(sample.labels["entity"], sample.labels["series"]) for sample in samples(text, metric)}
        assert pairs == {(name, name) for name in AWKWARD_NAMES}


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text(st.sampled_from('\\"\n{},=n é#')), st.floats(allow_nan=False))
def test_any_label_and_number_can_be_read_back(name, value):
    [sample] = samples(family("x", "Text.", [label_set(entity=name)], [value]), "x")
    assert (sample.labels, sample.value) == ({"entity": name}, value)


@pytest.mark.parametrize("budget", [0, 1, 10])
def test_budgets_hold_and_leave_room_for_what_alerts(budget, two_modes):
    source = EngineSource(entity_budget=budget, series_budget=budget)
    for number in range(30):
        source.feed(f"calm-{number}", cpu=20, disk_used_percent=50)
    source.break_down("last")
    text = scrape(source)
    entities, series = by_entity(text, "learning_progress_ratio"), samples(text, "series_value")
    assert "last" in entities
    assert {"entity": "last", "series": "cpu"} in [sample.labels for sample in series]
    assert len(entities) == len(series) == max(budget, 1)
    assert samples(text, "entities_omitted")[0].value == 31 - len(entities)
    assert samples(text, "series_omitted")[0].value == 61 - len(series)
    assert len(samples(text, "mode_centre")) == 2 * budget
    assert len(samples(text, "mode_size")) <= 2 * budget
    assert len(samples(text, "series_time_until_full_seconds")) == budget


def test_a_forgotten_entity_leaves_the_scrape():
    source = EngineSource()
    source.break_down("web")
    assert 'entity="web"' in scrape(source)
    source.submit(Forget("web", 0))
    assert 'entity="web"' not in scrape(source)
