"""Says how long acknowledgements may wait, so that many messages share one sync of the disk.

A broker stops sending once its window of unacknowledged messages is full, and does not say how large that is.
It is at least as large as the most that were ever owed. Only below that are acknowledgements held back for long.
"""

import math

_LONGEST_HOLD = 0.5  # seconds
_ENOUGH_MESSAGES, _ENOUGH_BYTES = 2000, 256 << 10  # to fill many pages; and a window may be one of bytes
_PROBE = 0.05  # seconds of silence that are risked to see whether the window is larger
_PROBE_INTERVAL = 60.0  # seconds after a probe that brought nothing


class Window:
    """Of one connection. Times are by a steady clock."""

    def __init__(self) -> None:
        self.size = self._owed = self._bytes = 0
        self._first = self._latest = self._next_probe = -math.inf

    def note(self, owed: int, now: float, new_bytes: int = 0) -> None:
        """Call it whenever the number of messages that await an acknowledgement may have changed."""
        if owed > self._owed:
            self._first, self._latest = self._first if self._owed else now, now
        elif owed < self._owed == self.size and now >= max(self._latest + _PROBE, self._next_probe):
            self._next_probe = now + _PROBE_INTERVAL
        self._owed, self.size = owed, max(self.size, owed)
        self._bytes = self._bytes + new_bytes if owed else 0

    def patience(self, now: float) -> float:
        """Seconds; 0 if they are due."""
        if not 0 < self._owed < _ENOUGH_MESSAGES or self._bytes >= _ENOUGH_BYTES:
            return 0.0
        due = self._first + _LONGEST_HOLD
        if self._owed >= self.size:
            due = min(due, self._latest + _PROBE * (now >= self._next_probe))
        return max(0.0, due - now)
