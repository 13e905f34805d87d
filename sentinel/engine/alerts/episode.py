"""Turns an entity's flagged points into episodes, without flapping."""

import math
from enum import IntEnum

from sentinel.common.kernel import kernel
from sentinel.common.records import Record

QUIET, WARNING, CRITICAL = range(3)

_NEW_PEAK = 1.25  # the blame is taken again when the score has grown by this factor
BLAMED = 5  # series named for a row or an alert


class Change(IntEnum):
    NONE = 0
    OPENED = 1
    WORSENED = 2
    CLOSED = 3
    GOES_ON = 4
    EASED = 5  # none of its series asks to page any more


@kernel
def advance(entity: Record, values: int, p: Record) -> Change:
    """Take the score of a point that renewed this many of the entity's series."""
    seconds = entity.time - entity.last_flagged
    if entity.score > 1 and (entity.severity == QUIET or entity.calm_points >= entity.series):
        entity.flares = entity.flares * math.exp(-max(seconds, 0) / (2 * p.longest_calm)) + 1
    if entity.severity == QUIET:
        if entity.score <= 1:
            return Change.NONE
        entity.severity, entity.peak, entity.calm_points, entity.last_urgent = WARNING, entity.score, 0, 0
        # Alerts that open together are known to be one incident before the first of them pages.
        entity.last_flagged, entity.page_after = entity.time, entity.time + p.flagged_seconds * 2 / 3
        entity.episode_in_history, entity.most_urgent = entity.in_history, 0
        return Change.OPENED
    if entity.episode_in_history and not entity.in_history:  # what still goes on opens anew, and is heard of
        entity.severity = QUIET
        return Change.CLOSED
    if entity.severity == CRITICAL and entity.urgent_series == 0:
        entity.severity = WARNING
        return Change.EASED
    # A page ends soon after its cause, whatever lesser trouble is left.
    entity.last_urgent = entity.time if entity.urgent_series > 0 else entity.last_urgent
    is_over = entity.last_urgent != 0 and entity.time - entity.last_urgent > max(p.longest_calm, 6 * entity.cadence)
    if entity.score > p.release and not is_over:
        entity.last_flagged, entity.calm_points = entity.time, 0
        has_spread = min(entity.urgent_series, BLAMED) > entity.most_urgent
        entity.most_urgent = max(entity.most_urgent, min(entity.urgent_series, BLAMED))
        is_urgent = entity.urgent_series > 0 and entity.score > 1  # what is already back wakes nobody
        if entity.severity == WARNING and is_urgent and entity.time >= entity.page_after:
            entity.severity, entity.peak = CRITICAL, max(entity.peak, entity.score)
            return Change.WORSENED
        if entity.score > _NEW_PEAK * entity.peak:
            entity.peak = entity.score
            return Change.WORSENED
        return Change.GOES_ON if has_spread else Change.NONE
    entity.calm_points += values
    # Where samples are seconds apart, the calm must also last as long as it takes to page.
    is_calm = entity.calm_points >= p.calm_samples * entity.flares * entity.series and seconds >= p.flagged_seconds
    if is_calm or entity.calm_points >= 60 * entity.flares * entity.series or seconds >= p.longest_calm:
        entity.severity = QUIET
        return Change.CLOSED
    return Change.NONE
