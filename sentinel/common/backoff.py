"""Exponential backoff between attempts."""

import time


class Backoff:
    """Each delay is twice the one before, up to a limit. All are in seconds."""

    def __init__(self, first: float, longest: float) -> None:
        self._first, self._longest, self._delay = first, longest, first
        self._retry_at = 0.0

    def next_delay(self) -> float:
        """Starts the next wait, and returns its length."""
        delay, self._delay = self._delay, min(2 * self._delay, self._longest)
        self._retry_at = time.monotonic() + delay
        return delay

    @property
    def remaining(self) -> float:
        """Of the current wait."""
        return max(0.0, self._retry_at - time.monotonic())

    def reset(self) -> None:
        """The next delay is the first again. A wait that has begun still runs out."""
        self._delay = self._first
