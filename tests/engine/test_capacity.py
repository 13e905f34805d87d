"""The list of what runs out first."""

import numpy as np
import pytest

from sentinel.engine import capacity
from tests.support.world import DAY, HOUR, World


@pytest.mark.parametrize("hour", [7, 9, 11])
def test_memory_that_rises_each_morning_is_not_running_out_and_a_slow_disk_is(hour):
    world = World(days=9 + hour / 24)
    memory, disk = world.daily(55, 3) + world.noise(0.1), 50 + 0.1 * world.t / DAY + world.noise(0.01)
    engine = world.run(memory_percent=memory, disk_used_percent=disk).engine
    soonest = capacity.ranked(*capacity.candidates(engine, 10), 10).series[0]
    assert (soonest.series, soonest.seconds_left) == ("disk_used_percent", pytest.approx(490 * DAY, rel=0.1))


@pytest.mark.parametrize(("name", "garbage"), [("disk_used_percent", -9999), ("disk_free_bytes", 2.0**64)])
@pytest.mark.parametrize(("day", "minutes"), [(0, 1), (1, 180)])
def test_a_disk_that_was_cleaned_stops_paging_whatever_garbage_it_once_read(name, garbage, day, minutes):
    w = World(7)
    used = 40 + w.noise(0.01) + w.at(5, 6, 600) * np.minimum(8 * (w.t - 5.25 * DAY) / HOUR, 59.9)
    run = w.run(**{name: np.where(w.at(day, 0, minutes), garbage, used if "used" in name else 1e9 * (100 - used))})
    assert run.paging[w.at(5, 12, 240)].all()
    assert not run.firing[w.after(5, 20)].any()
