"""Notices a series that has frozen at one value, or that has stopped while its entity goes on."""

import numpy as np

from sentinel.common.kernel import kernel
from sentinel.common.records import Record
from sentinel.common.units import DAY, HOUR, WEEK

_LEAST_SAMPLES = 12

# How long a state has lasted, and the longest that it did before, which fades within weeks.
SPELL = np.dtype([("seconds", "f4"), ("longest", "f4")], align=True)


@kernel
def extend(spell: Record, holds: bool, seconds: float, cadence: float, p: Record) -> bool:
    """True while it has lasted far longer than ever, until it has lasted so long that it is the new normal."""
    if not holds:
        # An alarm must not raise the bar for the next by more than it took to raise it.
        longest = min(spell.seconds, _patience(spell, cadence, p))
        spell.seconds, spell.longest = 0, max(spell.longest * (1 - min(seconds / (4 * WEEK), 0.5)), longest, 1.0)
        return False
    spell.seconds += seconds
    return bool(0 < spell.seconds - _patience(spell, cadence, p) < DAY)


@kernel
def is_unusual(spell: Record, is_never_normal: bool) -> bool:
    """Whether it has never lasted long before, and is not the new normal yet."""
    return bool(spell.longest < HOUR and (is_never_normal or spell.seconds < HOUR + DAY))


@kernel
def _patience(spell: Record, cadence: float, p: Record) -> float:
    return float(max(p.stuck_factor * spell.longest, _LEAST_SAMPLES * cadence, HOUR))
