"""A site's clock, when some of its lines are dated wrongly."""

import random

import pytest

from sentinel.engine.commands import Tick
from sentinel.visitors import views
from sentinel.visitors.settings import VisitorSettings
from sentinel.visitors.tracker import Tracker
from tests.support.traffic import NOW, START, Hit, feed, flood, people, tracked
from tests.visitors.test_tracker import LATER, ODD, minutes, verdict

STEADY = range(0, 1200, 5)  # twelve lines a minute
DELAYS = {"live": lambda at: 0, "two hours behind": lambda at: 7200, "from history": lambda at: NOW - START - at}


def requests_per_minute(errors, delay=DELAYS["live"], times=STEADY):
    """`errors` are seconds by which lines are misdated, by their true times. Also returns how many were late."""
    tracker, batches, before = Tracker(VisitorSettings()), [], START + delay(0)
    for at in times:
        arrived = START + at + delay(at)
        batches.append(tracker.tick(Tick(arrived, arrived - before)))
        batches.append(feed(tracker, [Hit(START + at + errors.get(at, 0), ODD)], arrived=arrived))
        before = arrived
    return {row[0] - START: row[1] for row in minutes(*batches)}, views.sites(tracker)[0].late_requests


@pytest.mark.parametrize("at", [0, 5])
def test_a_backdated_line_among_the_first_makes_no_slump(at):
    assert requests_per_minute({at: -3000})[0] == requests_per_minute({})[0]


@pytest.mark.parametrize("delay", DELAYS)
@pytest.mark.parametrize("ahead", [150, 3000, 5000, 10**6, 10**9])
@pytest.mark.parametrize("at", [0, 5, 320, STEADY[-1]])
def test_one_line_that_is_dated_ahead_has_no_effect(at, ahead, delay):
    assert requests_per_minute({at: ahead}, DELAYS[delay]) == requests_per_minute({}, DELAYS[delay])


@pytest.mark.parametrize("seed", range(5))
def test_nor_have_many_among_live_ones(seed):
    chance = random.Random(seed)
    rates, late = requests_per_minute({at: chance.uniform(130, 4000) for at in chance.sample(STEADY, 60)})
    assert (rates, late) == requests_per_minute({})


def test_a_clock_that_is_set_ahead_and_then_right_again_is_followed_without_a_slump():
    rates, late = requests_per_minute(dict.fromkeys(range(300, 900, 5), 3000), times=range(0, 1800, 5))
    assert (set(rates.values()), late) == ({12}, 0)
    assert 3780 in rates and list(rates)[-1] == 1680


def test_a_true_gap_in_history_is_still_a_slump():
    rates, _ = requests_per_minute({}, DELAYS["from history"], [*range(0, 180, 5), *range(480, 725, 5)])
    assert list(rates.values()) == [12, 12, 0, 0, 0, 0, 0, 12, 12, 12]


@pytest.mark.parametrize("arrived", [LATER + 10, NOW])
def test_a_line_that_is_dated_ahead_does_not_hide_its_visitor(arrived):
    plain, misdated = tracked(people()), tracked(people())
    for tracker, first in ((plain, LATER), (misdated, LATER + 3000)):
        feed(tracker, [*flood("192.0.2.1", LATER, 2), Hit(first, ODD), *flood(ODD, LATER)], arrived=arrived)
    assert verdict(misdated).flagged and verdict(misdated).score == pytest.approx(verdict(plain).score, rel=0.1)
