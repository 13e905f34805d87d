"""Turns an entity's flagged points into episodes, without flapping."""

from enum import IntEnum

from sentinel.models.kernel import Record, kernel
from sentinel.models.units import HOUR, MINUTE

QUIET, WARNING, CRITICAL = range(3)

_RELEASE = 0.8  # an open episode goes on while the score is above this
_CALM_POINTS = 12
_LONGEST_HOLD = HOUR
_SUSTAINED = 10 * MINUTE
_NEW_PEAK = 1.25  # the blame is taken again when the score has grown by this factor


class Change(IntEnum):
    NONE = 0
    OPENED = 1
    WORSENED = 2
    CLOSED = 3


@kernel
def advance(entity: Record, values: int) -> Change:
    """Take the score of a point that renewed this many of the entity's series."""
    if entity.severity == QUIET:
        if entity.score <= 1:
            return Change.NONE
        entity.severity, entity.peak, entity.calm_points = WARNING, entity.score, 0
        entity.opened = entity.last_flagged = entity.time
        return Change.OPENED
    if entity.score > _RELEASE:
        entity.last_flagged, entity.calm_points = entity.time, 0
        if entity.severity == WARNING and entity.time - entity.opened >= _SUSTAINED:
            entity.severity, entity.peak = CRITICAL, max(entity.peak, entity.score)
            return Change.WORSENED
        if entity.score > _NEW_PEAK * entity.peak:
            entity.peak = entity.score
            return Change.WORSENED
        return Change.NONE
    entity.calm_points += values
    rounds = entity.calm_points / entity.series
    if rounds >= _CALM_POINTS or (rounds >= 2 and entity.time - entity.last_flagged >= _LONGEST_HOLD):
        entity.severity = QUIET
        entity.confirmed = False
        return Change.CLOSED
    return Change.NONE
