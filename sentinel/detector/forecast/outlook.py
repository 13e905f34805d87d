"""The next hours to weeks of a series, with a band for nine samples in ten. It works on a copy of what was learned.

The level's own path is taken out of the history. The regressors then lay out one hour after another, as they would for
the detector, and each is written into the history as if it had come true.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.common.units import HOUR
from sentinel.detector import clock, series_model
from sentinel.detector.forecast import history, levels, regressors
from sentinel.detector.forecast.history import HIGH, LOW, MEAN
from sentinel.detector.forecast.levels import Floats
from sentinel.detector.forecast.misses import LATEST_HOURS, NORMAL_REACH, Misses

_PAST, _WEEK = 24 * history.DAYS, 7 * 24  # hours
_NOISE = 1.2  # standard deviations of a sample in a mean leap
_STEEP = 1.3  # the most by which a curve hides noise from the leaps
_SPAN = 0.3  # the same in the span between the levels that an hour holds, as when a job runs for part of it
_DOUBT_OF_A_SLOPE = 0.1  # its standard deviation, as a share of it


class Calendar(NamedTuple):
    """Of the series' present hour and the coming ones."""

    zone_change: float
    is_holiday: NDArray[np.bool_]


class Outlook(NamedTuple):
    expected: Floats
    low: Floats
    high: Floats


def hours_needed(hours: Floats) -> int:
    """The length of the calendar for a look this far ahead."""
    return max(int(hours.max(initial=0)) + 2, _WEEK)


def past_means(model: Rows, past: Rows) -> Floats:
    """Of the two weeks before the present hour, with NaN for those that are not known."""
    return _cells_of(model, past)[0][:, MEAN]


def steady_growth(model: Rows, past: Rows, zone_change: float) -> float:
    """A second, over those two weeks; 0 unless it is clear."""
    return levels.steady_slope(past_means(model, past), _weekends(model, zone_change)) / HOUR


def look_ahead(series: Record, model: Rows, past: Rows, hours: Floats, calendar: Calendar, p: Rows) -> Outlook:
    """At so many `hours` from the start of the series' present one. `model`, `past` and `p` are of one row each."""
    model, past, cadence = model.copy(), past.copy(), float(series["cadence"])
    cells, states = _cells_of(model, past)
    means = np.where(states == history.OUTAGE, np.nan, cells[:, MEAN])
    path, slope = levels.path(means, _weekends(model, calendar.zone_change), _new_level_since(series, model[0], p[0]))
    means -= path
    _level_out(model, past, cells - path[:, None], means)
    if path.any():
        _weigh_again(model["regressors"][0], means)
    forecasts = np.zeros(len(calendar.is_holiday), regressors.FORECAST)
    _roll(model, past, calendar.zone_change, calendar.is_holiday, forecasts, np.zeros(series_model.SCRATCH), p)

    # A young series is fitted by its own few days, so only the detector's misses tell how good that is.
    is_young = bool(model["regressors"]["hours"][0] < _WEEK)
    fitted = _fitted(forecasts)
    misses = Misses(means - fitted, is_young * float(model["regressors"]["usual_miss"][0]))
    hour, expected = hours.astype(np.intp), np.zeros(len(hours))
    _trace(forecasts, hours, cadence, expected)
    leads = hours + 0.5  # from the middle of the last hour that is known
    expected += slope * (hours - 0.5 + min(cadence / HOUR, 1) / 2) + misses.departure(leads)

    by_hour = misses.by_hour_of_day()
    of_the_hour = misses.deviation(leads) * by_hour[hour % 24]
    within = _scatter(model[0], cells, fitted + path, by_hour, cadence)[hour % 24]
    of_the_course = _DOUBT_OF_A_SLOPE * abs(slope) * leads + _unseen_part_of_the_day(means, leads)
    reach = NORMAL_REACH * np.sqrt(of_the_hour**2 + within**2 + of_the_course**2)
    # The misses so far say nothing of a holiday, or of a day of the week that has not been seen.
    in_doubt = calendar.is_holiday[hour] | is_young
    below, above = in_doubt * forecasts["below"][hour], in_doubt * forecasts["above"][hour]
    least = -np.inf if series["signed"] else 0.0
    most = 100.0 if series["limit"] == 100 >= series["value"] else np.inf  # a full disk gets no fuller
    return Outlook(*np.clip([expected, expected + below - reach, expected + above + reach], least, most))


def _cells_of(model: Rows, past: Rows) -> tuple[Floats, NDArray[np.uint8]]:
    cells, states = np.zeros((_PAST, 3)), np.zeros(_PAST, np.uint8)
    _read(past, int(model["forecast"]["hour"][0]) - _PAST, cells, states)
    cells[states == history.UNKNOWN] = np.nan
    return cells, states


def _weekends(model: Rows, zone_change: float) -> NDArray[np.bool_]:
    marks = np.zeros(_PAST, np.bool_)
    _mark_weekends(int(model["forecast"]["hour"][0]) - _PAST, zone_change, marks)
    return marks


def _new_level_since(series: Record, model: Record, p: Record) -> int | None:
    place = _PAST - int((series["time"] - model["accepted_at"]) / HOUR + p["new_level_hours"])
    return place if 0 < place < _PAST else None


def _level_out(model: Rows, past: Rows, cells: Floats, means: Floats) -> None:
    """Make the model one of a series that has always been at its present level."""
    usual = model["regressors"]
    for level in (levels.median(means[-72:]), levels.median(means), usual["level"][0]):
        if not np.isnan(level):
            usual["level"] = past["origin"] = level
            break
    usual["slope"] = usual["bias"] = usual["shift"] = 0
    _write(past, int(model["forecast"]["hour"][0]) - _PAST, cells)


def _weigh_again(usual: Record, means: Floats) -> None:
    """The level's moves have added to every regressor's error, which hides the best of them."""
    by_trend, by_day, by_week = means - usual["level"], *(means[lag:] - means[:-lag] for lag in (24, _WEEK))
    misses = [np.abs(each[~np.isnan(each)]) for each in (by_trend, by_day, by_week)]
    errors = [np.minimum(each, np.quantile(each, 0.95)).mean() for each in misses if len(each) >= 24]
    if len(errors) > 1:
        usual["error"] = (*errors[:2], errors[-1])


def _fitted(forecasts: Rows) -> Floats:
    """The coming week stands for the two that are past. Their last hours are joined to the present one's curve."""
    fitted: Floats = forecasts["centre"][np.arange(_PAST) % _WEEK]
    now = forecasts[0]
    fitted[-LATEST_HOURS:] += now["centre"] - now["slope"] + now["bend"] - fitted[-1]
    return fitted


def _unseen_part_of_the_day(means: Floats, leads: Floats) -> Floats:
    """On its first day, a series may go on moving as fast as it has."""
    known = np.flatnonzero(~np.isnan(means))
    if not len(known) or (age := _PAST - known[0]) >= 24:
        return 0 * leads
    moved: Floats = np.ptp(means[known]) / max(age - 1, 1) * np.minimum(leads, 24 - age)
    return moved


def _scatter(model: Record, cells: Floats, fitted: Floats, by_hour: Floats, cadence: float) -> Floats:
    """The standard deviation of the samples about their hour's line, for each of the next 24 hours."""
    spans = np.maximum(cells[:, HIGH] - cells[:, LOW] - np.abs(np.gradient(fitted)), 0)
    usual = levels.medians(spans.reshape(-1, 24).T)
    # Leaps understate the noise on a steep curve, and the variance of the misses overstates it where there are spikes.
    by_leaps = _NOISE * model["residuals"]["usual_noise"]
    noise = np.clip(np.sqrt(model["residuals"]["variance"]), by_leaps, _STEEP * by_leaps)
    scatter: Floats = np.fmax(noise * by_hour, _SPAN * usual) * np.sqrt(max(1 - cadence / HOUR, 0))
    return scatter


@kernel
def _read(past: Rows, first: int, cells: Rows, states: Rows) -> None:
    for at in range(len(cells)):
        states[at] = history.state(past[0], first + at)
        for part in range(3):
            cells[at, part] = history.read(past[0], first + at, part)


@kernel
def _write(past: Rows, first: int, cells: Rows) -> None:
    history.mark(past[0], first - 1, history.UNKNOWN)
    for at in range(len(cells)):
        kind = history.state(past[0], first + at)
        if kind != history.UNKNOWN:
            history.write(past[0], first + at, cells[at, MEAN], cells[at, HIGH], cells[at, LOW], kind)


@kernel
def _mark_weekends(first: int, zone_change: float, marks: Rows) -> None:
    now = clock.moment(0.0, 0.0, zone_change, False)
    for at in range(len(marks)):
        marks[at] = clock.is_weekend(now, first + at)


@kernel
def _roll(model: Rows, past: Rows, zone_change: float, holidays: Rows, forecasts: Rows, scratch: Rows, p: Rows) -> None:
    first = model[0].forecast.hour
    for at in range(len(forecasts)):
        now = clock.moment(0.0, (first + at + 0.5) * HOUR + zone_change, zone_change, holidays[at])
        regressors.lay_out(model[0].regressors, forecasts[at], past[0], now, scratch, p[0])
        mean = forecasts[at].centre
        history.write(past[0], now.hour, mean, mean, mean, history.SOUND)


@kernel
def _trace(forecasts: Rows, hours: Rows, cadence: float, expected: Rows) -> None:
    for at in range(len(hours)):
        expected[at] = regressors.line(forecasts[int(hours[at])], hours[at] % 1, cadence)
