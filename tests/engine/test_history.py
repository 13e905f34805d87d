import numpy as np
import pytest

from sentinel.common.samples import Batch, Shape
from sentinel.engine import chart_history
from tests.support.world import DAY, HOUR, MONDAY, NOW, World, engine_with


def test_a_spike_stays_in_the_history_and_for_ever_with_its_alert():
    w = World(3, 10)
    values = 1e12 + w.noise() + 50 * w.at(2, 20, 0.1) + 70 * w.at(1, 5, 20)
    run = w.run(x=values)
    recent = chart_history.read(run.engine.registry.series_table.arrays["histories"][0])
    assert (np.diff(recent["time"]) > 0).all()
    assert recent["time"][-1] == MONDAY + w.t[-1]
    assert recent["time"][0] < MONDAY + 2 * DAY + 15 * HOUR
    assert recent["value"].max() == pytest.approx(values[w.at(2, 20, 0.1)][0], abs=0.01)

    alert = run.alerts(1)[0]
    chart = np.frombuffer(run.engine.alerts.charts[alert.id]["x"], chart_history.POINT)
    assert chart["time"][0] < alert.start - 8 * HOUR
    assert chart["time"][-1] == alert.end
    outside = chart["time"][np.abs(chart["value"] - chart["expected"]) > 3 * chart["band"]]
    assert alert.start == outside[0] < outside[-1] < alert.start + 20 * 60
    assert len(outside) == 20 * 6


def test_detail_gives_each_value_its_band():
    w, batch = World(0.1), Batch(NOW)
    values = np.column_stack([40 + w.noise(), np.where(w.t == 6000, np.nan, 7)])
    batch.add_table(Shape("host", ("a", "b")), MONDAY + w.t, values)
    points = engine_with().feed(batch, detail=True).points.reshape(values.shape)
    np.testing.assert_array_equal(points["value"], values)
    assert np.isnan(points["expected"][:48]).all()
    assert points["expected"][-1] == pytest.approx([40, 7], abs=0.5)
