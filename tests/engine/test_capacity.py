"""The list of what runs out first."""

import pytest

from sentinel.engine import capacity
from tests.support.world import DAY, World


@pytest.mark.parametrize("hour", [7, 9, 11])
def test_memory_that_rises_each_morning_is_not_running_out_and_a_slow_disk_is(hour):
    world = World(days=9 + hour / 24)
    memory, disk = world.daily(55, 3) + world.noise(0.1), 50 + 0.1 * world.t / DAY + world.noise(0.01)
    engine = world.run(memory_percent=memory, disk_used_percent=disk).engine
    soonest = capacity.ranked(*capacity.candidates(engine, 10), 10).series[0]
    assert (soonest.series, soonest.seconds_left) == ("disk_used_percent", pytest.approx(490 * DAY, rel=0.1))
