"""Counts what could not be used, and logs it without flooding."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable

from sentinel.common.text import printable
from sentinel.common.throttle import Throttle

log = logging.getLogger(__name__)

# Routine on a healthy broker: counted, but not worth a line in the log.
ROUTINE_REASONS = ("ignored", "retained", "skipped_value")
_LOG_INTERVAL = 60.0  # seconds between two lines about one reason


class RejectedError(Exception):
    """A message that yields no samples. `reason` comes from a fixed set, for it labels a metric."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Rejections:
    def __init__(self, reasons: tuple[str, ...] = ()) -> None:
        self.counts = Counter(dict.fromkeys(reasons, 0))  # born at 0, so that increase() sees the first one
        self._log_throttles = defaultdict[str, Throttle](lambda: Throttle(_LOG_INTERVAL))
        self.listener: Callable[[str, str, str, int, bytes], None] | None = None  # as `Survey.refused`

    def count(self, reason: str, topic: str, detail: str, count: int = 1, payload: bytes = b"") -> None:
        """For what is routine, and not worth a line in the log."""
        self.counts[reason] += count
        if self.listener:
            self.listener(topic, reason, detail, count, payload)

    def record(self, reason: str, topic: str, detail: str, count: int = 1, payload: bytes = b"") -> None:
        self.count(reason, topic, detail, count, payload)
        self._log(reason, topic, detail)

    def record_limit(self, reason: str, owner: str, detail: str, count: int) -> None:
        """For what was understood and then found no room, when its topic is no longer known."""
        self.counts[reason] += count
        self._log(reason, owner, detail)

    def _log(self, reason: str, source: str, detail: str) -> None:
        if self._log_throttles[reason].allows():
            cause = printable(detail[:300])
            log.warning("rejected (%s, %d so far) from %.200r: %s", reason, self.counts[reason], source, cause)
