"""Receives MQTT messages in batches, on the caller's own thread.

There is no queue: while the caller works, messages wait in the socket and then in the broker.
"""

import logging
import select
import time
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.reasoncodes import ReasonCode

from sentinel.ingest.broker_settings import BrokerSettings
from sentinel.ingest.connection import check_address, describe, make_client
from sentinel.ingest.message import Message

log = logging.getLogger(__name__)

_LINGER = 0.005  # seconds spent waiting for more once a message has come, since a batch has a fixed cost
_LONGEST_BATCH = 0.02  # seconds of reading
_FIRST_RETRY, _LAST_RETRY = 0.25, 4.0


class Subscriber:
    def __init__(self, settings: BrokerSettings) -> None:
        check_address(settings)
        self._settings = settings
        self._inbox: list[Message] = []
        self._retry_at, self._retry_delay = 0.0, _FIRST_RETRY
        self.problem: str | None = "not connected yet"  # None while subscribed
        self._client = make_client(settings)
        self._client.on_connect = self._on_connect
        self._client.on_subscribe = self._on_subscribe
        self._client.on_message = self._on_message
        self._client.on_disconnect = self._on_disconnect

    def poll(self, timeout: float) -> list[Message]:
        """Wait up to `timeout` seconds for messages. Connects, and connects again, as needed."""
        client = self._client
        if client.socket() is None and not self._connect(timeout):
            return []
        if client.has_unread or self._wait(timeout):
            deadline = time.monotonic() + _LONGEST_BATCH
            if self._read(deadline) and self._inbox:
                time.sleep(_LINGER)
                self._read(deadline)
        if client.want_write():
            client.loop_write()
        client.loop_misc()
        messages, self._inbox = self._inbox, []
        return messages

    def close(self) -> None:
        self._client.on_disconnect = None
        self._client.disconnect()

    def _wait(self, timeout: float) -> bool:
        connection = self._client.socket()
        return connection is not None and bool(select.select([connection], [], [], timeout)[0])

    def _read(self, deadline: float) -> bool:
        """Read until the deadline. True if the socket ran dry first."""
        client = self._client
        while client.socket() is not None and time.monotonic() < deadline:
            if not (client.has_unread or self._wait(0)):
                return True
            for _ in range(16):
                client.loop_read()
                if not client.has_unread:
                    break
        return False

    def _connect(self, timeout: float) -> bool:
        time.sleep(max(0, min(timeout, self._retry_at - time.monotonic())))
        if time.monotonic() < self._retry_at:
            return False
        self._retry_at = time.monotonic() + self._retry_delay
        self._retry_delay = min(2 * self._retry_delay, _LAST_RETRY)
        try:
            self._client.reconnect()
        except OSError as error:
            self._report(f"cannot reach the broker at {describe(self._settings)}: {error.strerror or error}")
            return False
        return True

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("%s; trying again", problem)
        self.problem = problem

    def _on_connect(self, client: Client, _: Any, __: Any, reason: ReasonCode, ___: Any) -> None:
        if reason.is_failure:
            self._report(f"the broker refused the login: {reason}")
        else:
            client.subscribe([(topic, 1) for topic in self._settings.topics])

    def _on_subscribe(self, _: Client, __: Any, ___: int, reasons: list[ReasonCode], ____: Any) -> None:
        refused = [topic for topic, reason in zip(self._settings.topics, reasons, strict=False) if reason.is_failure]
        if refused:
            self._report(f"the broker refused the subscription to {', '.join(refused)}")
        else:
            self.problem, self._retry_delay = None, _FIRST_RETRY
            log.info("subscribed to %s at %s", ", ".join(self._settings.topics), describe(self._settings))

    def _on_message(self, _: Client, __: Any, message: MQTTMessage) -> None:
        try:
            topic = message.topic
        except UnicodeDecodeError as error:
            topic = error.object.decode(errors="backslashreplace")
        self._inbox.append(Message(topic, bytes(message.payload), message.retain))

    def _on_disconnect(self, _: Client, __: Any, ___: Any, reason: ReasonCode, ____: Any) -> None:
        if self.problem is None:
            self._report(f"lost the broker at {describe(self._settings)}: {reason}")
