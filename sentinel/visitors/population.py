"""A site's population: one Gaussian for each feature, in which each visitor has one vote.

A visitor's vote is taken back before it is judged, and cast anew afterwards. So it is judged against everyone else,
and a million requests teach no more than five.
"""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record, Rows
from sentinel.common.units import WEEK
from sentinel.detector.evidence import gaussian
from sentinel.visitors import tails
from sentinel.visitors.features import FEATURES, FIRST_NUMBER, Feature

FEWEST_VOTES = 10  # before anyone is judged
_FREE_VOTES = 100  # up to here, votes neither fade nor are rationed
_MEMORY = WEEK
_SURGE = 2  # votes are admitted at up to this multiple of their usual rate, however many addresses a flood has
_SAVED_SHARE = 0.05  # of the population's weight, that unused admissions may add up to
_CLIP_DEVIATIONS = 4  # deviations
_CLIP_DEVIATIONS_OF_NUMBERS = 2  # less will do where `tails` keeps the Gaussian from narrowing

# For each feature: the least deviation, since people differ however alike a site's visitors have been so far; and the
# deviations that cost nothing. A keen reader is high on all the amounts at once, which must not add up to a flag.
_SPREADS = {
    Feature.RATE: (0.55, 2.0),
    Feature.BURST: (0.55, 2.0),
    Feature.PATHS: (0.55, 2.0),
    Feature.REPEATS: (0.55, 2.0),
    Feature.BYTES: (2.0, 2.0),  # one download may be a thousand pages
    Feature.STAY: (1.0, 2.0),
    Feature.VISITS: (0.7, 0.0),
    Feature.REGULARITY: (0.15, 2.0),
    Feature.ROBOTS_FILE: (0.4, 0.0),
    Feature.ERRORS: (0.15, 0.0),
    Feature.POSTS: (0.15, 0.0),
    Feature.BARE: (0.2, 0.0),  # a browser may have the assets in its cache
    Feature.UNREFERRED: (0.35, 0.0),  # or be set to send no referrers
    Feature.STRANGENESS: (2.0, 2.0),  # mostly the others over again
}
_LEAST_DEVIATION, _LEEWAY = np.array([_SPREADS[feature] for feature in Feature]).T.copy()

POPULATION = np.dtype(
    [
        ("weight", "f8"),
        ("age", "f8"),
        ("faded", "f8"),  # minus the log of what is left of the first vote
        ("admissions", "f8"),
        ("weights", "f8", FEATURES),
        ("means", "f8", FEATURES),
        ("variances", "f8", FEATURES),
        ("fractional", "u1", FEATURES),  # an application's number has been other than whole
        *tails.FIELDS,
    ],
    align=True,
)
VOTE = np.dtype([("faded", "f8"), ("weight", "f4"), ("values", "f4", FEATURES)], align=True)


@kernel
def pass_time(population: Record, elapsed: float) -> None:
    if population.weight <= 0:
        return
    population.age = min(population.age + elapsed, _MEMORY)
    earned = _SURGE * population.weight * elapsed / population.age
    population.admissions = min(population.admissions + earned, _SAVED_SHARE * population.weight)
    if population.weight > _FREE_VOTES:
        fading = min(elapsed / _MEMORY, math.log(population.weight / _FREE_VOTES))
        kept = math.exp(-fading)
        population.faded += fading
        population.weight *= kept
        for feature in range(FEATURES):
            population.weights[feature] *= kept


@kernel
def withdraw(population: Record, vote: Record) -> float:
    """Take a vote back, and return what it still weighed."""
    weight: float = vote.weight * math.exp(vote.faded - population.faded)
    if weight > 0:
        _count(population, vote, -weight)
    vote.weight = 0
    return weight


@kernel
def cast(population: Record, vote: Record, values: Rows, old_weight: float, score: float) -> None:
    """`old_weight` is the weight that the visitor had; more comes out of the site's admissions.

    A flagged visitor's vote falls steeply with its score. Were it gone at once, the population would narrow with each
    flag, and flag ever more.
    """
    flagged = score > 1
    weight = score**-3 if flagged else 1.0
    if weight > old_weight and population.weight + old_weight >= _FREE_VOTES:
        weight = min(weight, old_weight + population.admissions)
        population.admissions = max(population.admissions - (weight - old_weight), 0.0)
    vote.weight, vote.faded = weight, population.faded
    for feature in range(FEATURES):
        value = values[feature]
        if flagged and is_known(population, feature) and not math.isnan(value):
            has_tail = feature >= FIRST_NUMBER and population.tail_samples[feature - FIRST_NUMBER] > 0
            reach = (_CLIP_DEVIATIONS_OF_NUMBERS if has_tail else _CLIP_DEVIATIONS) * math.sqrt(
                variance_of(population, feature)
            )
            value = min(max(value, population.means[feature] - reach), population.means[feature] + reach)
        vote.values[feature] = value
    if vote.weight > 0:
        _count(population, vote, vote.weight)


@kernel
def log_density(population: Record, values: Rows, requests: float, terms: Rows) -> float:
    """The product of the features' densities, in logs. `terms` gets each one's part."""
    total = 0.0
    for feature in range(FEATURES):
        value, mean, terms[feature] = values[feature], population.means[feature], 0.0
        if math.isnan(value) or not is_known(population, feature):
            continue
        variance = variance_of(population, feature)
        if Feature.ERRORS.value <= feature <= Feature.UNREFERRED.value:
            variance += 0.25 / requests  # the most by which a share of so few requests varies by chance
        if feature >= FIRST_NUMBER:
            total += 0.5  # what an ordinary value costs, so that many numbers do not add up to a flag
        else:
            mean = min(value, mean + _LEEWAY[feature] * math.sqrt(variance))
        terms[feature] = gaussian.log_density(value, mean, variance)
        total += terms[feature]
    return min(total, 0.0)


@kernel
def is_known(population: Record, feature: int) -> bool:
    return bool(population.weights[feature] > FEWEST_VOTES / 2)


@kernel
def variance_of(population: Record, feature: int) -> float:
    if feature < FIRST_NUMBER:
        least = _LEAST_DEVIATION[feature]
    else:  # the asinh of a number: a twentieth of the number, and half a unit of a count
        mean = population.means[feature]
        least = max(abs(math.tanh(mean)) / 20, 1e-6 if population.fractional[feature] else 0.5 / math.cosh(mean))
        least = max(least, population.tail_deviations[feature - FIRST_NUMBER])
    doubt = 1 + FEWEST_VOTES / max(population.weights[feature], 1.0)
    return float(max(population.variances[feature] * doubt, least * least))


@kernel
def _count(population: Record, vote: Record, weight: float) -> None:
    population.weight += weight
    for feature in range(FEATURES):
        if math.isnan(vote.values[feature]):
            continue
        total = population.weights[feature] + weight
        if total < 1e-6:  # the only vote has gone
            total, mean, variance = 0.0, 0.0, 0.0
        else:
            mean, variance = gaussian.learn(
                population.means[feature], population.variances[feature], vote.values[feature], weight / total
            )
        population.weights[feature], population.means[feature] = total, mean
        population.variances[feature] = max(variance, 0.0)
