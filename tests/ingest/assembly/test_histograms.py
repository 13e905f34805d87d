import math

import numpy as np
import pytest

from sentinel.common.samples import Batch, Histogram, Samples, Shape
from sentinel.common.series_names import tag_suffix
from sentinel.ingest.assembly import buckets
from sentinel.ingest.assembly.histograms import Histograms

BOUNDS = (0.1, 0.2, 0.4, math.inf)


def classic(observations, tags=(), bounds=BOUNDS):
    found = {
        f"wait_bucket{tag_suffix((*tags, ('le', str(bound).replace('inf', '+Inf'))))}": sum(
            each <= bound for each in observations
        )
        for bound in bounds
    }
    return found | {
        f"wait_sum{tag_suffix(tags)}": sum(observations),
        f"wait_count{tag_suffix(tags)}": len(observations),
    }


def reduce(histograms, time, row, **kinds):
    batch = Batch(0.0)
    batch.add_row(Shape("web", tuple(row), **kinds), time, row.values())
    reduced = histograms.reduce(batch)
    values = zip(reduced.shapes[0].names, np.frombuffer(reduced.values).tolist(), strict=True)
    return {name: value for name, value in values if not math.isnan(value)}, reduced.shapes[0]


@pytest.mark.parametrize("tags", [(), (("code", "200"),), (("a", "x,le=3"), ("path", '/{"le"}'))])
def test_only_what_is_new_counts_towards_the_mean_and_the_quantile(tags):
    histograms, past, suffix = Histograms(), [0.05] * 1000, tag_suffix(tags)
    assert reduce(histograms, 10, {"load": 1} | classic(past, tags))[0] == {"load": 1, f"wait_count{suffix}": 1000}
    found, shape = reduce(histograms, 20, {"load": 2} | classic(past + [0.3] * 20, tags))
    expected = {"load": 2, f"wait_count{suffix}": 1020, f"wait:mean{suffix}": 0.3, f"wait:p95{suffix}": 0.39}
    assert found == pytest.approx(expected)
    assert (shape.counters, shape.gauges) == ({f"wait_count{suffix}"}, {f"wait:mean{suffix}", f"wait:p95{suffix}"})


def test_an_idle_interval_a_repeat_a_reset_and_new_bounds_give_the_count_alone():
    histograms = Histograms()
    reduce(histograms, 10, classic([0.05] * 9))
    assert reduce(histograms, 20, classic([0.05] * 9))[0] == {"wait_count": 9}
    assert reduce(histograms, 10, classic([0.05] * 5))[0] == {"wait_count": 5}
    assert reduce(histograms, 30, classic([0.05] * 9 + [0.15]))[0]["wait:mean"] == pytest.approx(0.15)
    assert reduce(histograms, 40, classic([0.3] * 20))[0] == {"wait_count": 20}
    assert reduce(histograms, 50, classic([0.3] * 30, bounds=(1, math.inf)))[0] == {"wait_count": 30}


def test_a_quantile_beyond_the_buckets_is_the_last_bound():
    histograms = Histograms()
    reduce(histograms, 10, classic([]))
    assert reduce(histograms, 20, classic([9, 11]))[0] == {"wait_count": 2, "wait:mean": 10, "wait:p95": 0.4}


def test_a_gauge_histogram_is_read_as_it_stands():
    row = classic([0.3] * 20)
    found, shape = reduce(Histograms(), 10, row, gauges=frozenset(row))
    assert found == pytest.approx({"wait_count": 20, "wait:mean": 0.3, "wait:p95": 0.39}) and not shape.counters


def test_what_only_looks_like_a_histogram_is_left_alone():
    row = {"gc_sum": 1, "gc_count": 2, "s3_bucket{name=logs}": 3, "x_bucket{le=soon}": 4, "y_bucket{role=1}": 5}
    assert reduce(Histograms(), 10, row)[0] == row


@pytest.mark.parametrize("seed", range(5))
def test_an_exponential_histogram_that_grows_and_loses_resolution_gives_the_new_observations(seed):
    random, histograms, out = np.random.default_rng(seed), Histograms(), Samples(0.0)
    shapes = tuple(Shape("web", (f"wait{ending}",)) for ending in buckets.ENDINGS)
    old, new = random.normal(0, 1, 5000), random.lognormal(3, 1, 2000)
    for time, scale, seen in ((10, 5, old), (20, 4, np.concatenate([old, new]))):
        negative, positive = (
            dict(zip(*(part.tolist() for part in np.unique(indexes.astype(int), return_counts=True)), strict=True))
            for indexes in (np.ceil(np.log2(side) * 2**scale) for side in (-seen[seen < 0], seen[seen > 0]))
        )
        parts = buckets.exponential(scale, negative, 0.0, 0, positive)
        histograms.reduce_whole(Histogram(shapes, time, seen.sum(), *parts), out)
    count, mean, upper = np.frombuffer(out.values)[3:]
    assert (count, mean) == pytest.approx((7000, new.mean()))
    assert upper == pytest.approx(np.quantile(new, 0.95), rel=2 ** (1 / 16) - 1)
