"""How far from the mean an application's numbers commonly lie.

Posts and purchases are zero for most people and large for some, which no Gaussian fits: it would flag them all. So
samples of visitors are taken, and what one in 25 of them reaches, sample after sample, is not unusual.
"""

from sentinel.common.kernel import kernel
from sentinel.common.records import Record
from sentinel.common.requests import MAX_NUMBERS
from sentinel.common.units import HOUR

_SAMPLE, _RANK = 100, 4
_DEVIATIONS = 2.0  # that rank's distance in a Gaussian
_SAMPLES_KEPT = 5  # their median counts
_MOST_FLAGGED = 30  # in a sample; more are a flood, not a tail

FIELDS = [
    ("tail_deviations", "f8", MAX_NUMBERS),
    ("tail_history", "f4", (MAX_NUMBERS, _SAMPLES_KEPT)),
    ("tail_samples", "i8", MAX_NUMBERS),
    ("tail_resumes", "f8", MAX_NUMBERS),  # the time of the next sample
    ("tail_seen", "i4", MAX_NUMBERS),
    ("tail_flagged", "i4", MAX_NUMBERS),
    ("tail_distances", "f4", (MAX_NUMBERS, _RANK)),  # the largest in this sample
    ("tail_rows", "i8", (MAX_NUMBERS, _RANK)),  # and whose they are
]


@kernel
def sample(population: Record, slot: int, row: int, distance: float, is_flagged: bool, time: float) -> None:
    if 0 < population.tail_resumes[slot] - time <= HOUR:
        return
    distances, rows = population.tail_distances[slot], population.tail_rows[slot]
    place = 0
    for other in range(_RANK):
        if rows[other] == row and distances[other] > 0:
            place = other  # one visitor takes one place
            break
        if distances[other] < distances[place]:
            place = other
    if distance > distances[place]:
        distances[place], rows[place] = distance, row
    population.tail_seen[slot] += 1
    population.tail_flagged[slot] += is_flagged
    if population.tail_seen[slot] == _SAMPLE:
        least = distances[0]
        for other in range(_RANK):
            least, distances[other] = min(least, distances[other]), 0
        if population.tail_flagged[slot] <= _MOST_FLAGGED:
            _remember(population, slot, least / _DEVIATIONS)
        population.tail_seen[slot] = population.tail_flagged[slot] = 0
        population.tail_resumes[slot] = time + min(population.age / 10, HOUR)


@kernel
def _remember(population: Record, slot: int, deviation: float) -> None:
    history = population.tail_history[slot]
    history[population.tail_samples[slot] % _SAMPLES_KEPT] = deviation
    population.tail_samples[slot] += 1
    count = min(population.tail_samples[slot], _SAMPLES_KEPT)
    median = 0.0
    for one in range(count):
        at_least = 0
        for other in range(count):
            at_least += history[other] >= history[one]
        if 2 * at_least > count:
            median = max(median, history[one])
    population.tail_deviations[slot] = median
