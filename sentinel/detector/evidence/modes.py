"""An entity's operating modes: online k-means whose points arrive a few coordinates at a time.

Each series holds its own coordinate of every centre, and its term of the distance to each. The entity holds the
sums. A state that stays far from every centre founds a new one, which is on probation until it has recurred.
"""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record
from sentinel.common.units import MINUTE
from sentinel.detector.evidence import gaussian, kmeans

COUNT = 6
_LARGEST_TERM = 9.0  # one wild series is as far as any other
_FAR = 5.0  # deviations above the usual distance
_STAY = 5.0  # rounds that make a visit, and not a passage
_AWAY = 30 * MINUTE  # between two visits that count as two
_VISITS_OF_A_REGULAR = 4
_SHARE_OF_A_REGULAR = 0.1
_ALARMS_OF_A_HABIT = 5
_SHARE_OF_A_HABIT = 0.01
_SHARE_OF_A_LARGE = 0.05
_MOST_ROAMING = 0.02
_FADE = 1 - 1 / 336  # per block: two weeks
_CENTRE_MEMORY = 300.0  # rounds
_DISTANCE_MEMORY = 1000.0

COORDINATES = np.dtype([("centres", "f8", COUNT), ("terms", "f4", COUNT), ("scale", "f4")], align=True)
MODES = np.dtype(
    [
        ("distances", "f8", COUNT),  # squared, in reaches of each series' value
        ("seen_at", "f8", COUNT),
        ("sizes", "f4", COUNT),  # in rounds: one value of each series
        ("visits", "u2", COUNT),
        ("alarms", "u2", COUNT),  # visits in a row that the regressors did not foresee
        ("usual_distance", "f8"),
        ("distance_variance", "f8"),
        ("total", "f4"),
        ("roaming", "f4"),  # rounds spent far from every centre
        ("stay", "f4"),  # rounds in the current mode
        ("astray", "f4"),  # rounds far from every centre
        ("current", "i4"),
        ("regular", "i4"),  # the nearest mode that is not on probation
        ("alarmed", "?"),  # during this visit
        ("counted", "?"),
        ("settled", "?"),
    ],
    align=True,
)


@kernel
def join(coordinates: Record, value: float) -> None:
    for mode in range(COUNT):
        coordinates.centres[mode] = value


@kernel
def move(modes: Record, coordinates: Record, value: float) -> None:
    """Replace one series' terms in the distances."""
    for mode in range(COUNT):
        term = np.float32(min(((value - coordinates.centres[mode]) * coordinates.scale) ** 2, _LARGEST_TERM))
        modes.distances[mode] += float(term) - coordinates.terms[mode]
        coordinates.terms[mode] = term


@kernel
def locate(modes: Record, time: float, rounds: float) -> None:
    """Find the mode of a point that renewed this share of the entity's series."""
    current = kmeans.nearest(modes.distances, modes.sizes)
    if current != modes.current:
        _leave(modes)
        modes.current = current
    modes.stay += rounds
    modes.astray = modes.astray + rounds if modes.distances[current] > _far(modes) else 0
    if modes.stay >= _STAY and modes.astray == 0:
        if abs(time - modes.seen_at[current]) > _AWAY:
            modes.visits[current] = min(modes.visits[current] + 1, 1000)
            modes.counted = True
        modes.seen_at[current] = time
    modes.regular, least = current, math.inf
    for mode in range(COUNT):
        if _is_regular(modes, mode) and modes.distances[mode] < least:
            modes.regular, least = mode, modes.distances[mode]


@kernel
def _leave(modes: Record) -> None:
    if modes.counted:
        modes.alarms[modes.current] = min(modes.alarms[modes.current] + 1, 1000) if modes.alarmed else 0
    modes.stay, modes.alarmed, modes.counted = 0, False, False


@kernel
def _far(modes: Record) -> float:
    return float(modes.usual_distance + _FAR * math.sqrt(modes.distance_variance)) + 0.01


@kernel
def _is_regular(modes: Record, mode: int) -> bool:
    return bool(modes.visits[mode] >= _VISITS_OF_A_REGULAR or modes.sizes[mode] > _SHARE_OF_A_REGULAR * modes.total)


@kernel
def is_at_home(modes: Record) -> bool:
    """Near the centre of a regular mode."""
    return bool(modes.astray == 0 and modes.regular == modes.current)


@kernel
def is_out_of_place(modes: Record) -> bool:
    """In a new mode, though the entity keeps to a few regular ones. Of one that roams, this would say nothing."""
    return bool(modes.settled and modes.regular != modes.current)


@kernel
def is_habit(modes: Record) -> bool:
    """In a mode that comes often and follows no clock, such as a batch job that runs when there is work."""
    often = modes.sizes[modes.current] > _SHARE_OF_A_HABIT * modes.total
    return bool(modes.astray == 0 and modes.alarms[modes.current] >= _ALARMS_OF_A_HABIT and often)


@kernel
def learn(modes: Record, rounds: float) -> bool:
    """Count the point. True if it founds a mode, whose centre the caller then sets with `found`."""
    if modes.astray >= _STAY:
        weakest = (modes.current + 1) % COUNT
        for mode in range(COUNT):
            if mode != modes.current and modes.sizes[mode] < modes.sizes[weakest]:
                weakest = mode
        modes.counted = False
        _leave(modes)
        modes.total += _STAY - modes.sizes[weakest]
        modes.current, modes.astray, modes.stay, modes.sizes[weakest] = weakest, 0, _STAY, _STAY
        modes.visits[weakest] = modes.alarms[weakest] = modes.distances[weakest] = modes.seen_at[weakest] = 0
        return True
    modes.sizes[modes.current] += rounds
    modes.total += rounds
    modes.roaming += rounds * (modes.astray > 0)
    modes.usual_distance, modes.distance_variance = gaussian.learn(
        modes.usual_distance,
        modes.distance_variance,
        min(modes.distances[modes.current], _far(modes)),
        rounds / max(min(modes.total / 4, _DISTANCE_MEMORY), rounds, 1.0),
    )
    return False


@kernel
def accept(modes: Record) -> None:
    """The current mode has held for so long that it is the new normal."""
    modes.visits[modes.current] = max(modes.visits[modes.current], _VISITS_OF_A_REGULAR)


@kernel
def found(modes: Record, coordinates: Record, value: float) -> None:
    coordinates.centres[modes.current], coordinates.terms[modes.current] = value, 0


@kernel
def pull(modes: Record, coordinates: Record, value: float) -> None:
    if modes.astray == 0:
        rate = 1 / min(max(modes.sizes[modes.current], 1), _CENTRE_MEMORY)
        kmeans.pull(coordinates.centres, modes.current, value, rate)


@kernel
def end_block(modes: Record) -> None:
    modes.total = 0
    for mode in range(COUNT):
        modes.sizes[mode] *= _FADE
        modes.total += modes.sizes[mode]
    modes.roaming *= _FADE
    large = 0
    for mode in range(COUNT):
        large += modes.sizes[mode] > _SHARE_OF_A_LARGE * modes.total
    modes.settled = large >= 2 and modes.roaming < _MOST_ROAMING * modes.total
