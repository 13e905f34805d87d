"""How unlike the site's people a visitor is, as minus the log of a density.

In each window, that is the surprisal of its worst cost plus those of its habits. Costs rise together, so they are not
added up. The visitor's surprisal is that of its worst window, or of its most unusual number.
"""

import math

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.common.requests import Mark
from sentinel.visitors.features import COSTS, FEATURES, FEWEST_REQUESTS, HIGHS, PER_WINDOW, Feature, runs_pages
from sentinel.visitors.panel import GRADES

_PEOPLE_AN_AGENT = 20  # an office keeps its browsers alike
_MOST_AGENTS, _MOST_PEOPLE = 10, 100
_LIKE_PEOPLE = 1.5  # the surprisal of habits, below which an address may stand for several people


@kernel
def of_window(norm: Record, values: Rows, window: int, tally: Record, people: int, terms: Rows) -> float:
    """`terms` gets each feature's own surprisal."""
    first, habits, worst = window * PER_WINDOW, 0.0, 0.0
    if math.isnan(values[first]):
        return 0.0
    weight = min(max(tally.own - 1.0, 0.0) / (FEWEST_REQUESTS - 1), 1.0)  # one request makes no habit
    for feature in range(first + COSTS, first + PER_WINDOW):
        terms[feature] = weight * _of_habit(norm.surprisals[feature], values[feature])
        habits += terms[feature]
    log_people = 0.0
    if habits - terms[first + Feature.RETURNS.value] < _LIKE_PEOPLE:
        log_people = _log_people(norm, first, tally, people)
    for feature in range(first, first + COSTS):
        terms[feature] = _of_excess(norm, feature, values[feature] - log_people)
        worst = max(worst, terms[feature])
    return habits + worst


@kernel
def of_numbers(norm: Record, values: Rows, terms: Rows) -> float:
    worst = 0.0
    for feature in range(HIGHS, FEATURES):
        terms[feature] = _of_excess(norm, feature, values[feature])
        worst = max(worst, terms[feature])
    return worst


@kernel
def most_people(norm: Record, week: Record, agents: int, marks: int) -> int:
    """How many may share an address: one for each user agent, or as many as have arrived.

    About half of all arrivals have no referrer. A browser that is driven by a script has one always or never.
    """
    if runs_pages(norm, week):
        return 1
    people = min(agents, _MOST_AGENTS)
    if week.page_assets > 0 and week.unreferred < 0.9 * week.own:
        has_referrers = marks & (Mark.REFERRED.value | Mark.UNREFERRED.value) != 0
        arrivals = 2 * int(week.unreferred) if has_referrers else _MOST_PEOPLE
        people = max(people, min(arrivals, people * _PEOPLE_AN_AGENT, _MOST_PEOPLE))
    return people


@kernel
def _log_people(norm: Record, first: int, tally: Record, most: int) -> float:
    """As many as its reading of pages would keep busy."""
    reads = max(1.0 + min(tally.own, tally.requests - tally.assets) - tally.own_writes - tally.own_failures, 1.0)
    return max(min(math.log(reads) - float(norm.centres[first]), math.log(max(most, 1))), 0.0)


@kernel
def _of_habit(surprisals: Rows, value: float) -> float:
    grade = min(int(value * GRADES), GRADES - 1)
    return float(surprisals[grade] + (value * GRADES - grade) * (surprisals[grade + 1] - surprisals[grade]))


@kernel
def _of_excess(norm: Record, feature: int, value: float) -> float:
    excess, deviation = value - norm.centres[feature], norm.deviations[feature]
    return float((excess / deviation) ** 2 / 2) if deviation > 0 and excess > 0 else 0.0
