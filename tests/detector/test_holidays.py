"""A holiday may look like a weekend or a working day, and teaches neither."""

import numpy as np
import pytest

from sentinel.engine.settings import DetectionSettings
from tests.support.world import DAY, World, day_of, engine_with

GOOD_FRIDAY = 25  # of the world, whose Easter Monday is day 28


def traffic(w, quiet_days=()):
    day = w.t // DAY
    is_quiet = (day % 7 >= 5) | np.isin(day, quiet_days)
    return np.where(is_quiet, w.daily(300, 100), w.daily(1100, 800)) * (1 + w.noise(0.03))


@pytest.mark.parametrize("holidays", [("DE",), ("2024-03-29", "2024-04-01")])
@pytest.mark.parametrize("quiet_days", [(), (GOOD_FRIDAY, GOOD_FRIDAY + 3)])
def test_it_may_be_like_either_and_the_weeks_after_are_as_before(holidays, quiet_days):
    w = World(43, 300)
    assert not w.run(engine_with(holidays=holidays), rps=traffic(w, quiet_days)).alerts(15)


def test_a_quiet_day_that_is_no_holiday_pages():
    w = World(27, 300)
    assert day_of(w.run(rps=traffic(w, [GOOD_FRIDAY])).pages(15)[0]) == GOOD_FRIDAY


@pytest.mark.parametrize("factor", [0, 0.05, 20])
def test_an_outage_on_a_holiday_pages(factor):
    w = World(27, 300)
    values = traffic(w, [GOOD_FRIDAY]) * np.where(w.at(GOOD_FRIDAY, 12, 60), factor, 1)
    assert w.run(engine_with(holidays=("DE",)), rps=values).paging[w.at(GOOD_FRIDAY, 12, 20)].any()


def test_a_week_of_holidays_does_not_teach_that_working_days_are_quiet():
    w, days = World(37, 300), range(21, 33)
    holidays = tuple(str(np.datetime64("2024-03-04") + day) for day in days)
    run = w.run(engine_with(holidays=holidays), rps=traffic(w, [*days, 36]))
    assert {day_of(alert) for alert in run.alerts(15)} == {36}


@pytest.mark.parametrize("entry", ["Narnia", "DE-XX", "24.12.2027", ""])
def test_what_is_no_date_or_country_is_refused(entry):
    with pytest.raises(ValueError, match="neither a date"):
        DetectionSettings(holidays=(entry,))
