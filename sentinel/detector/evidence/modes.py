"""An entity's operating modes, such as idle and busy: online k-means that finds its own k.

Each series holds its coordinate of every centre, and the entity holds the rest. A state that stays further from every
centre than noise explains founds a mode. A mode whose points crowd its border with a neighbour is half of one cloud:
it joins that neighbour, which from then on reaches as far as both did.
"""

import math

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import NOBODY, Record, Rows
from sentinel.detector.evidence import gaussian, kmeans, relation

COUNT = 6
_LEAST_DISTANCE = 0.05  # squared widths, for a new mode: a quarter of one series' range
_STAY = 4  # checks, so that a passage between two modes is none itself
_MEMORY = 100.0  # checks, for a centre and its margin
_CHECKS_TO_MERGE = 24
_FADE = 1 - 1 / 4000  # a check: sizes and radii last about two weeks

COORDINATES = np.dtype([("centres", "f8", COUNT), ("relation", relation.RELATION)], align=True)
MODES = np.dtype(
    [
        ("distances", "f4", COUNT),  # squared, in widths of each series' range
        ("sizes", "f4", COUNT),  # in samples; 0 for a mode that is not in use
        ("radii", "f4", COUNT),  # squared
        ("margin", "f4", COUNT),  # the mean of how much further its neighbour's centre is than its own
        ("margin_variance", "f4", COUNT),
        ("checks", "u1", COUNT),
        ("margin_checks", "u1", COUNT),
        ("astray", "u1"),  # checks in a row that were far from every centre
        ("noise", "f4"),  # the distance that noise alone gives, and its variance
        ("noise_variance", "f4"),
        ("current", "i4"),
        ("normal", "i4"),  # the nearest of those that hold a fair share of the time
    ],
    align=True,
)


def established(modes: Rows, share: float) -> Rows:
    """Which modes of each entity are worth showing: the current one, and those that hold a fair share of the time."""
    sizes = modes["sizes"]
    shown: Rows = (sizes > share * sizes.sum(axis=1, keepdims=True)) | (np.arange(COUNT) == modes["current"][:, None])
    return shown & (sizes > 0)


@kernel
def clear_distances(modes: Record) -> None:
    modes.noise = modes.noise_variance = 0
    for mode in range(COUNT):
        modes.distances[mode] = 0


@kernel
def add_distances(modes: Record, coordinates: Record, value: float, deviation: float, width: float) -> None:
    """Add one series, whose noise has this deviation. One wild series is as far as any other."""
    for mode in range(COUNT):
        if modes.sizes[mode] > 0:
            modes.distances[mode] += min(((value - coordinates.centres[mode]) / width) ** 2, 1.0)
    noise = min((deviation / width) ** 2, 1.0)
    modes.noise += noise
    modes.noise_variance += 2 * noise * noise


@kernel
def locate(modes: Record, p: Record) -> None:
    modes.current, total = kmeans.nearest(modes.distances, modes.sizes), 0.0
    for mode in range(COUNT):
        total += modes.sizes[mode]
    # A state half way between two is held to one of them throughout.
    least = 0.8 * modes.distances[modes.normal] if modes.sizes[modes.normal] > p.mode_share * total else math.inf
    for mode in range(COUNT):
        if modes.sizes[mode] > p.mode_share * total and modes.distances[mode] < least:
            modes.normal, least = mode, modes.distances[mode]


@kernel
def is_near(modes: Record, coordinates: Record, value: float, near: float, p: Record) -> bool:
    """Whether the entity has several normal modes, and a series is at its coordinate of one of them."""
    total, normal, found = 0.0, 0, False
    for mode in range(COUNT):
        total += modes.sizes[mode]
    for mode in range(COUNT):
        if modes.sizes[mode] > p.mode_share * total:
            normal, found = normal + 1, found or abs(value - coordinates.centres[mode]) <= near
    return bool(found and normal > 1)


@kernel
def learn(modes: Record, samples: float, may_merge: bool, p: Record) -> tuple[float, int, float]:
    """Count the point that was located. Returns what each series then does with `move`."""
    mode, neighbour, smallest = modes.current, NOBODY, (modes.current + 1) % COUNT
    for other in range(COUNT):
        modes.sizes[other] *= _FADE if modes.sizes[other] > 1e-3 else 0
        if other != mode and modes.sizes[other] < modes.sizes[smallest]:
            smallest = other
        is_nearer = neighbour == NOBODY or modes.distances[other] < modes.distances[neighbour]
        if other != mode and modes.sizes[other] > 0 and is_nearer:
            neighbour = other
    reach = max(p.mode_deviations * math.sqrt(modes.noise_variance), modes.radii[mode], _LEAST_DISTANCE)
    is_astray = modes.distances[mode] > 1.5 * modes.noise + reach and modes.checks[mode] > _STAY
    modes.astray = modes.astray + 1 if is_astray else 0
    if modes.astray >= _STAY:
        modes.current, modes.astray, modes.sizes[smallest], modes.checks[smallest] = smallest, 0, samples, 1
        modes.radii[smallest] = 0
        _forget_margins(modes)
        return 1.0, NOBODY, 0.0
    modes.sizes[mode] += samples
    modes.radii[mode] *= _FADE if modes.radii[mode] > 1e-3 else 0
    modes.checks[mode] = min(modes.checks[mode] + 1, _MEMORY)
    if is_astray or neighbour == NOBODY or not may_merge or _is_apart(modes, mode, neighbour, p):
        return 0.0 if is_astray else 1 / modes.checks[mode], NOBODY, 0.0
    share = modes.sizes[mode] / (modes.sizes[mode] + modes.sizes[neighbour])
    # The mean margin is the squared distance between the two centres.
    radius = math.sqrt(max(modes.radii[mode], modes.radii[neighbour], _LEAST_DISTANCE))
    modes.radii[neighbour] = (radius + math.sqrt(max(modes.margin[mode], 0.0)) / 2) ** 2
    modes.sizes[neighbour] += modes.sizes[mode]
    modes.current, modes.sizes[mode] = neighbour, 0
    _forget_margins(modes)
    return 0.0, mode, share


@kernel
def _forget_margins(modes: Record) -> None:
    """The neighbours have changed."""
    for mode in range(COUNT):
        modes.margin_checks[mode] = 0


@kernel
def _is_apart(modes: Record, mode: int, neighbour: int, p: Record) -> bool:
    checks = min(modes.margin_checks[mode] + 1, _MEMORY)
    modes.margin_checks[mode] = checks
    margin = modes.distances[neighbour] - modes.distances[mode]
    mean, variance = gaussian.learn(modes.margin[mode], modes.margin_variance[mode], margin, 1 / checks)
    modes.margin[mode], modes.margin_variance[mode] = mean, variance
    return bool(checks < _CHECKS_TO_MERGE or mean * mean >= p.mode_separation**2 * variance)


@kernel
def move(modes: Record, coordinates: Record, value: float, pull: float, merged: int, share: float) -> None:
    """Move one coordinate of the current centre toward the value, or toward the centre of a mode that joined it."""
    if merged == NOBODY:
        kmeans.pull(coordinates.centres, modes.current, value, pull)
    else:
        kmeans.pull(coordinates.centres, modes.current, coordinates.centres[merged], share)
