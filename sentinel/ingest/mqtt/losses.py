"""What is known of messages that may never reach Sentinel."""

import logging
import time

from sentinel.common.throttle import Throttle
from sentinel.ingest.mqtt.message import Message

log = logging.getLogger(__name__)

DROPS_TOPIC = "$SYS/broker/publish/messages/dropped"
_LOG_INTERVAL = 60.0


class Losses:
    def __init__(self) -> None:
        self.at_qos0 = 0
        self.dropped = float("nan")  # by the broker's own count, for all its clients, since it started
        self.drop_time = 0.0  # when that count was last seen to have risen
        self._log_throttle = Throttle(_LOG_INTERVAL)

    def count_qos0(self, count: int) -> None:
        if count and not self.at_qos0:
            log.info("some messages come at QoS 0, and are lost while Sentinel is away; publish at QoS 1 to keep them")
        self.at_qos0 += count

    def read_drops(self, message: Message) -> None:
        if not (message.payload.isdigit() and len(message.payload) < 20):
            return
        before, self.dropped = self.dropped, int(message.payload)
        if self.dropped in (0, before):
            return
        self.drop_time = time.time()
        if self._log_throttle.allows():
            log.warning(
                "the broker has dropped %d messages since it started, for Sentinel or another client that was "
                "away or too slow; see its max_queued_messages",
                self.dropped,
            )
