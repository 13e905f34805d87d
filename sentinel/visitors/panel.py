"""A sample of a site's visitors, and the norm that is fitted to the people among them.

A visitor has one seat however much it asks, and seats are given out at a limited pace, so a flood gets few.
"""

import math
from statistics import NormalDist

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.common.requests import MAX_NUMBERS
from sentinel.common.units import DAY
from sentinel.visitors.activity import WINDOWS
from sentinel.visitors.features import COSTS, FEATURES, HIGHS, LOWS, PER_WINDOW, Feature

SEATS = 1000
FEWEST_SEATED = 10  # before a site has finished learning
GRADES = 4  # of a habit, between which its surprisal is interpolated
_FREE_SEATS = 100
_SURGE = 2  # seats are given out at up to this multiple of the pace so far
_TURNOVER = 2 * DAY  # of a full panel, at the fastest
_FLAGGED_SHARE = 10  # one in so many flagged visitors counts, so that a lasting change of the site is learned
_FEWEST_PEOPLE = 3
_FEWEST_BROWSERS = 0.05  # of the panel; with fewer, it is a site without assets
_LONGEST_FIT = 4096  # updates

# People differ, however alike a site's have been so far. For a minute, a visit and a week, in the order of `Feature`:
_LEAST_DEVIATIONS = np.array([(0.6, 0.65, 0.6, 2.2), (0.75, 0.75, 0.62, 2.0), (0.9, 0.9, 0.9, 2.0)])
# Some people have the assets in their cache, or send no referrers, and so were not taken for people. By habit:
_LEAST_SHARES = np.array([0.08, 0.08, 0.02, 0.02, 0.04, 0.1])
# The share of visitors beyond the quantile that sets a deviation, and the deviations at which that quantile lies.
_COST_TAIL, _COST_DEVIATIONS = 0.05, 1.645
_NUMBER_TAIL, _NUMBER_DEVIATIONS = 0.007, 2.2  # further out, since posts and purchases are zero for nearly all
_NUMBERS_DOUBT = 5  # times the visitors are needed for a number, since nothing is known of its tail beforehand
_ALIKE = 30  # the factor by which two people's purchases may differ

PANEL = np.dtype(
    [
        ("seated", "i8"),  # ever; a visitor's ticket is this count as it sat down
        ("age", "f8"),
        ("next_seat", "f8", 2),  # the age from which there is one; and one for a flagged visitor
        ("updates", "i8"),  # since the fit
        ("fitted_seats", "i8"),
        ("values", "f4", (SEATS, FEATURES)),  # each one's highest costs and numbers, and its latest habits
        ("unreferred", "f4", SEATS),  # for each request of its own in the week
        ("page_assets", "f4", SEATS),  # likewise
        ("is_browser", "u1", SEATS),
        ("is_robot", "u1", SEATS),  # it reads robots.txt or mostly fails, or the operator knows it
        ("is_flagged", "u1", SEATS),
        # A usual size of each number other than 0, up to 1. Its scale is logarithmic from there, however small that is.
        ("units", "f8", MAX_NUMBERS),
        ("is_fractional", "u1", MAX_NUMBERS),
    ],
    align=True,
)
NORM = np.dtype(
    [
        ("centres", "f8", FEATURES),  # a median; for a habit, the mean
        ("deviations", "f8", FEATURES),  # 0 while unknown, and for habits
        ("surprisals", "f8", (HIGHS, GRADES + 1)),  # minus the log of the share of people with so much of a habit
        ("unreferred", "f8"),  # the mean of the panel's
        ("page_assets", "f8"),  # the median
        ("of_browsers", "?"),  # whether the people are those who load assets
    ],
    align=True,
)


@kernel
def admit(panel: Record, is_flagged: bool) -> int:
    """A newcomer's ticket, or 0."""
    if panel.seated >= _FREE_SEATS:
        if panel.age < panel.next_seat[int(is_flagged)]:
            return 0
        pause = panel.age / panel.seated / _SURGE if panel.seated < SEATS else _TURNOVER / SEATS
        panel.next_seat[int(is_flagged)] = panel.age + pause * (_FLAGGED_SHARE if is_flagged else 1)
    panel.seated += 1
    for feature in range(FEATURES):
        panel.values[(panel.seated - 1) % SEATS, feature] = math.nan
    return int(panel.seated)


@kernel
def update(
    panel: Record, ticket: int, values: Rows, week: Record, is_browser: bool, is_robot: bool, is_flagged: bool
) -> None:
    if ticket <= max(panel.seated - SEATS, 0):
        return
    seat = (ticket - 1) % SEATS
    panel.is_browser[seat], panel.is_robot[seat], panel.is_flagged[seat] = is_browser, is_robot, is_flagged
    panel.unreferred[seat] = min(week.unreferred / max(week.own, 1), 1.0)
    panel.page_assets[seat] = week.page_assets / max(week.own, 1)
    panel.updates += 1
    for feature in range(FEATURES):
        is_habit = feature < HIGHS and feature % PER_WINDOW >= COSTS
        if is_habit or not values[feature] <= panel.values[seat, feature]:
            panel.values[seat, feature] = values[feature]


@kernel
def hurry(panel: Record) -> None:
    """Make a fit due."""
    panel.updates = _LONGEST_FIT


@kernel
def is_due(panel: Record) -> bool:
    has_grown = panel.seated - panel.fitted_seats > min(panel.fitted_seats, SEATS) // 32
    return bool(has_grown or panel.updates >= min(64 + 8 * panel.seated, _LONGEST_FIT))


def fit(panel: Record, norm: Record) -> None:
    panel["updates"], panel["fitted_seats"] = 0, panel["seated"]
    count = min(int(panel["seated"]), SEATS)
    has_enough = (~np.isnan(panel["values"][:count, HIGHS:])).sum(axis=0) >= FEWEST_SEATED
    for slot in np.flatnonzero(has_enough[:MAX_NUMBERS] & (norm["deviations"][HIGHS:LOWS] == 0)):
        _settle_unit(panel, count, int(slot))
    values = panel["values"][:count].astype(np.float64)
    is_browser, is_robot, is_flagged = (panel[part][:count] > 0 for part in ("is_browser", "is_robot", "is_flagged"))
    is_candidate = ~np.isnan(values[:, 0]) & ~is_robot
    is_candidate &= ~is_flagged | (np.arange(1, count + 1) % _FLAGGED_SHARE == 0)
    is_browser &= is_candidate
    norm["of_browsers"] = is_browser.sum() >= max(_FEWEST_PEOPLE, _FEWEST_BROWSERS * is_candidate.sum())
    if norm["of_browsers"]:
        norm["unreferred"] = panel["unreferred"][:count][is_browser].mean()
        norm["page_assets"] = np.sort(panel["page_assets"][:count][is_browser])[is_browser.sum() // 2]
    people = values[is_browser if norm["of_browsers"] else is_candidate, :HIGHS]
    _fit_behaviour(people.reshape(-1, WINDOWS, PER_WINDOW), norm)
    for feature in HIGHS + np.flatnonzero(has_enough):
        has_it = ~np.isnan(values[:, feature])
        column = values[has_it, feature]
        reached = min(NormalDist().inv_cdf(1 - 2 / len(column)), _NUMBER_DEVIATIONS)  # by the second highest
        centre, deviation = _centre_and_deviation(column, _NUMBER_TAIL, reached)
        if not (deviation and centre) and _NUMBER_TAIL * len(column) < 2 and is_flagged[has_it][column.argmax()]:
            deviation = (column.max() - centre) / reached  # where most of so few have none, one is the whole tail
        # A twentieth of the number, and half a unit of a count or of what most have none of.
        unit = 1e-6 if centre and panel["is_fractional"][(feature - HIGHS) % MAX_NUMBERS] else 0.5 / math.cosh(centre)
        norm["centres"][feature] = centre
        widest = max(float(deviation), abs(math.tanh(centre)) / 20, unit)
        norm["deviations"][feature] = widest * _doubt(len(column) / _NUMBERS_DOUBT)


def borne_out(panel: Record, norm: Record, most_deviations: float) -> dict[int, float]:
    """For each feature that most have none of, the highest value that is usual and like those of several others."""
    found = {}
    for feature in HIGHS + np.flatnonzero((norm["centres"][HIGHS:] == 0) & (norm["deviations"][HIGHS:] > 0)):
        column = panel["values"][: panel["seated"], feature]
        if len(some := np.sort(column[column > 0])) > _FEWEST_PEOPLE:
            alike = float(some[-1 - _FEWEST_PEOPLE]) + math.log(_ALIKE)
            found[int(feature)] = min(alike, most_deviations * float(norm["deviations"][feature]))
    return found


def _settle_unit(panel: Record, count: int, slot: int) -> None:
    """Before a number is first judged. Until then its unit was its first value, which may be a large one."""
    both = [HIGHS + slot, LOWS + slot]
    numbers = np.sinh(panel["values"][:count, both].astype(np.float64)) * panel["units"][slot]
    if len(sizes := np.abs(numbers[np.abs(numbers) > 0])):
        panel["units"][slot] = min(np.median(sizes), panel["units"][slot])
        panel["values"][:count, both] = np.arcsinh(numbers / panel["units"][slot])


def _fit_behaviour(people: Rows, norm: Record) -> None:
    centres, deviations = (norm[part][:HIGHS].reshape(WINDOWS, PER_WINDOW) for part in ("centres", "deviations"))
    surprisals = norm["surprisals"].reshape(WINDOWS, PER_WINDOW, GRADES + 1)
    if len(people) < _FEWEST_PEOPLE:  # then all that is known is that people seldom write or fail
        centres[:] = deviations[:] = surprisals[:] = 0
        seldom = [Feature.WRITES, Feature.FAILURES]
        deviations[:, seldom] = _LEAST_DEVIATIONS[:, seldom] * _doubt(_FEWEST_PEOPLE)
        return
    centres[:, :COSTS], found = _centre_and_deviation(people[:, :, :COSTS], _COST_TAIL, _COST_DEVIATIONS)
    deviations[:, :COSTS] = np.maximum(found, _LEAST_DEVIATIONS) * _doubt(len(people))
    centres[:, COSTS:] = people[:, :, COSTS:].mean(axis=0)
    grades = np.linspace(0, 1, GRADES + 1)
    as_much = (people[:, :, COSTS:, None] >= grades - 0.5 / GRADES).sum(axis=0)
    surprisals[:, COSTS:] = -np.log(np.maximum((as_much + 1) / (len(people) + 1), _LEAST_SHARES[:, None] ** grades))


def _centre_and_deviation(sample: Rows, tail: float, deviations: float) -> tuple[Rows, Rows]:
    """Of the Gaussian through the median and an upper quantile. The highest never counts: it may be the one judged."""
    ordered = np.sort(sample, axis=0)
    centre, upper = ordered[(len(sample) - 1) // 2], ordered[-max(2, round(tail * len(sample)))]
    return centre, (upper - centre) / deviations


def _doubt(count: float) -> float:
    """How much wider a deviation is taken to be, for coming from so few."""
    return math.sqrt(1 + 5 / count)
