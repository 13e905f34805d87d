"""Keeps a lasting fault from flooding the log."""

import time


class Throttle:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._next = seconds, 0.0

    def allows(self) -> bool:
        """True at first, and then once in each interval."""
        if (now := time.monotonic()) < self._next:
            return False
        self._next = now + self._seconds
        return True

    def reset(self) -> None:
        self._next = 0.0
