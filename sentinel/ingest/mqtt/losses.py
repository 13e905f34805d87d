"""What is known of messages that may never reach Sentinel."""

import logging
import math
import time

from sentinel.common.throttle import Throttle
from sentinel.ingest.mqtt.message import Message

log = logging.getLogger(__name__)

DROPS_TOPIC = "$SYS/broker/publish/messages/dropped"
_LOG_INTERVAL = 60.0
_REPORT_LAG = 60.0  # seconds after which the count shows a drop; ten by default


class Losses:
    """A broker counts its drops for all its clients. It drops Sentinel's only while they queue up."""

    def __init__(self, last_count: int = 0) -> None:
        self.at_qos0 = 0
        self.dropped = math.nan  # by the broker's own count, since it started
        self.last_count: int | None = last_count  # the same, or that of the last run; None if it says nothing of now
        self.suspected = 0  # the drops that came while Sentinel was away or behind
        self.drop_time = 0.0  # when the latest of those were noticed
        self._behind_at, self._read_at = -math.inf, time.monotonic()
        self._log_throttle = Throttle(_LOG_INTERVAL)

    def note_new_session(self) -> None:
        """The broker has had no queue for Sentinel, so what it has dropped so far was not from one."""
        self.last_count = None

    def note_queue(self) -> None:
        """Messages have come that were waiting in the broker."""
        self._behind_at = time.monotonic()

    def count_qos0(self, count: int) -> None:
        if count and not self.at_qos0:
            log.info("some messages come at QoS 0, and are lost while Sentinel is away; publish at QoS 1 to keep them")
        self.at_qos0 += count

    def read_drops(self, message: Message) -> None:
        if not (message.payload.isdigit() and len(message.payload) < 20):
            return
        count, before = int(message.payload), self.last_count
        was_behind = self._behind_at > self._read_at - _REPORT_LAG
        self.dropped, self.last_count, self._read_at = count, count, time.monotonic()
        if before is None or count in (0, before) or not was_behind:
            return
        self.suspected += count - before if count > before else count  # a broker that restarts counts from zero
        self.drop_time = time.time()
        if self._log_throttle.allows():
            log.warning(
                "the broker has dropped %d messages while Sentinel was away or behind, and they may be Sentinel's; "
                "see its max_queued_messages",
                self.suspected,
            )
