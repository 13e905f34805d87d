"""Publishes confirmations on the subscriber's own connection, since a broker may allow a user only one."""

import logging
import time
from collections.abc import Sequence
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.reasoncodes import ReasonCode

from sentinel.common.throttle import Throttle
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.mqtt.stamps import CONFIRMATIONS, Stamp, confirmations_of

log = logging.getLogger(__name__)

_PAUSE = 600.0  # seconds


class Confirmer:
    """One that is lost is not sent again, since its publisher asks again."""

    def __init__(self) -> None:
        self.owed: list[Stamp] = []
        self._has_sent = False
        self._is_unanswered = False  # whether this connection has sent some, and the broker has taken none
        self._is_answered = False
        self._is_suspect = False  # whether the last one ended so
        self._paused_until = 0.0
        self._log_throttle = Throttle(_PAUSE)

    def send(self, client: Client) -> None:
        stamps, self.owed = self.owed, []
        for topic, payload in confirmations_of(stamps) if time.monotonic() >= self._paused_until else ():
            self._has_sent, self._is_unanswered = True, not self._is_answered
            client.publish(topic, payload, qos=1)

    def without_echoes(self, messages: Sequence[Message]) -> Sequence[Message]:
        return [each for each in messages if not each.topic.startswith(CONFIRMATIONS)] if self._has_sent else messages

    def note_answer(self, _: Client, __: Any, ___: int, reason: ReasonCode, ____: Any) -> None:
        self._is_answered, self._is_unanswered, self._is_suspect = True, False, False
        if reason.is_failure:
            self._tell_of_refusal()

    def note_hang_up(self) -> None:
        """Some brokers refuse a topic so, which must not keep the metrics out. Once may be chance."""
        if self._is_unanswered and self._is_suspect:
            self._paused_until = time.monotonic() + _PAUSE
            self._tell_of_refusal()
        self._is_suspect |= self._is_unanswered
        self._is_answered = self._is_unanswered = False

    def _tell_of_refusal(self) -> None:
        if self._log_throttle.allows():
            log.warning("`publish --follow` waits until the broker lets this daemon publish to %s#", CONFIRMATIONS)
