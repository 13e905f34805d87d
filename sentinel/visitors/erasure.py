"""Says when checkpoints are needed to take forgotten visitors off the disk.

The state folder holds two checkpoints and the journal since the older, so a name is gone after two more.
"""

import math

from sentinel.common.units import HOUR
from sentinel.visitors.tracker import Tracker

_CHECKPOINTS = 2


class Erasure:
    """What an earlier run left on disk is not known, so whoever was ever forgotten is erased once more at the start."""

    def __init__(self) -> None:
        self._erased = self._asked = 0
        self._done_at = 0  # a count of checkpoints
        self._not_before = -math.inf

    @property
    def has_begun(self) -> bool:
        """Whether anybody's erasure was ever owed."""
        return self._erased > 0

    def hurry(self) -> None:
        self._not_before = -math.inf

    def is_owed(self, tracker: Tracker, checkpoints: int, now: float) -> bool:
        """`checkpoints` counts those that are finished, and none may be under way. `now` is by a steady clock."""
        self.begins(tracker, checkpoints, now)
        return self.is_unfinished(checkpoints)

    def begins(self, tracker: Tracker, checkpoints: int, now: float) -> bool:
        """Begin an erasure if one is due, and say so."""
        gone = tracker.forgotten + tracker.refused["site_limit"] + tracker.erasures_asked
        if tracker.erasures_asked != self._asked:
            self._asked = tracker.erasures_asked
            self.hurry()
        if is_due := gone != self._erased and now >= self._not_before:
            self._erased, self._done_at = gone, checkpoints + _CHECKPOINTS
            self._not_before = now + min(tracker.settings.forget_after_seconds / 10, HOUR)
        return is_due

    def is_unfinished(self, checkpoints: int) -> bool:
        return checkpoints < self._done_at
