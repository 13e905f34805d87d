"""Counts what could not be used, and logs it without flooding."""

import logging
import time
from collections import Counter

log = logging.getLogger(__name__)

_LOG_INTERVAL = 60.0  # seconds between two lines about one reason


class RejectedError(Exception):
    """A message that yields no samples. `reason` comes from a fixed set, for it labels a metric."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Rejections:
    def __init__(self, reasons: tuple[str, ...] = ()) -> None:
        self.counts = Counter(dict.fromkeys(reasons, 0))  # born at 0, so that increase() sees the first one
        self._next_line: dict[str, float] = {}

    def record(self, reason: str, source: str, detail: str, count: int = 1) -> None:
        self.counts[reason] += count
        now = time.monotonic()
        if now >= self._next_line.get(reason, now):
            self._next_line[reason] = now + _LOG_INTERVAL
            log.warning("rejected (%s, %d so far) from %.200r: %.300s", reason, self.counts[reason], source, detail)
