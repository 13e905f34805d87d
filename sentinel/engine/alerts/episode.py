"""Turns an entity's flagged points into episodes, without flapping."""

import math
from enum import IntEnum

from sentinel.common.kernel import kernel
from sentinel.common.records import Record
from sentinel.common.units import HOUR, MINUTE
from sentinel.detector.paging import SUSTAINED

QUIET, WARNING, CRITICAL = range(3)

_PAGE = 1.5  # an episode that only grazed epsilon does not page
_RELEASE = 0.9  # an open episode goes on while the score is above this
# It ends after so many calm rounds; more where samples are seconds apart, fewer where they are hours apart.
_CALM_ROUNDS = 7.0
_SHORTEST_HOLD, _MOST_ROUNDS = 5 * MINUTE, 60
_LONGEST_HOLD = HOUR
# Trouble that keeps flaring up is one episode, so each flare lengthens the wait.
_FLARE_MEMORY = 2.0 * HOUR
_BACK_OFF = 2.0
_AFTERSHOCK = 0.9  # of an episode's score
_STRONGEST_SHOCK = 4.0
_SHOCK_MEMORY = 21.0 * HOUR
_NEW_PEAK = 1.25  # the blame is taken again when the score has grown by this factor


class Change(IntEnum):
    NONE = 0
    OPENED = 1
    WORSENED = 2
    CLOSED = 3
    GOES_ON = 4


@kernel
def is_aftershock(entity: Record) -> bool:
    """A weaker echo of the last episode, and not worth a new alert unless it turns out sustained and material."""
    if entity.score <= 1 or entity.severity != QUIET or entity.urgent_series > 0:
        return False
    faded = math.exp(-abs(entity.time - entity.last_flagged) / _SHOCK_MEMORY)
    return bool(entity.score < _AFTERSHOCK * min(entity.peak, _STRONGEST_SHOCK) * faded)


@kernel
def advance(entity: Record, values: int) -> Change:
    """Take the score of a point that renewed this many of the entity's series."""
    if entity.score > 1 and (entity.severity == QUIET or entity.calm_points >= entity.series):
        entity.flares = entity.flares * math.exp(-max(entity.time - entity.last_flagged, 0) / _FLARE_MEMORY) + 1
    if entity.severity == QUIET:
        if entity.score <= 1:
            return Change.NONE
        entity.severity, entity.peak, entity.calm_points = WARNING, entity.score, 0
        entity.last_flagged, entity.page_after = entity.time, entity.time + SUSTAINED
        return Change.OPENED
    if entity.score > _RELEASE:
        entity.last_flagged, entity.calm_points = entity.time, 0
        is_clear = max(entity.peak, entity.score) > _PAGE
        if entity.severity == WARNING and is_clear and entity.urgent_series > 0 and entity.time >= entity.page_after:
            entity.severity, entity.peak = CRITICAL, max(entity.peak, entity.score)
            return Change.WORSENED
        if entity.score > _NEW_PEAK * entity.peak:
            entity.peak = entity.score
            return Change.WORSENED
        return Change.NONE
    entity.calm_points += values
    rounds, seconds = entity.calm_points / entity.series, entity.time - entity.last_flagged
    needed = (_CALM_ROUNDS if seconds >= _SHORTEST_HOLD else _MOST_ROUNDS) * entity.flares**_BACK_OFF
    if rounds >= (1 if seconds >= _LONGEST_HOLD else needed):
        entity.severity = QUIET
        entity.confirmed = False
        return Change.CLOSED
    return Change.NONE
