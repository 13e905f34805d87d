"""Sends messages to a broker at QoS 1, in order, and knows when they have all arrived."""

import threading
from types import TracebackType
from typing import Any, Self

from paho.mqtt.client import Client, WebsocketConnectionError
from paho.mqtt.reasoncodes import ReasonCode

from sentinel.errors import UserError
from sentinel.ingest.broker_settings import BrokerSettings
from sentinel.ingest.connection import check_address, describe, explain_failure, explain_no_answer, make_client

_IN_FLIGHT = 20  # what Mosquitto allows a client by default
_PATIENCE = 30.0  # seconds without an acknowledgement


class Publisher:
    """A context manager: it connects on entry, and on a clean exit waits for every acknowledgement."""

    def __init__(self, settings: BrokerSettings, patience: float | None = _PATIENCE) -> None:
        self._settings, self._patience = settings, patience
        self._changed = threading.Condition()
        self._unacknowledged = 0
        self._login: ReasonCode | None = None
        self._hung_up = False
        self._refusal: ReasonCode | None = None  # only MQTT 5 tells of one
        self._client = make_client(Client, settings, mqtt5=settings.version == "5")
        self._client.reconnect_delay_set(max_delay=4)
        self._client.on_connect = self._on_connect
        self._client.on_publish = self._on_publish
        self._client.on_disconnect = self._on_disconnect

    def __enter__(self) -> Self:
        check_address(self._settings)
        try:
            self._client.connect(*self._settings.address, keepalive=self._settings.keep_alive_seconds)
        except (OSError, WebsocketConnectionError) as error:
            raise UserError(explain_failure(self._settings, error)) from None
        self._client.loop_start()
        with self._changed:
            self._changed.wait_for(lambda: self._login is not None or self._hung_up, 10)
        if self._login is None:
            self._stop()
            raise UserError(explain_no_answer(self._settings))
        if self._login.is_failure:
            self._stop()
            raise UserError(f"the broker at {describe(self._settings)} refused the login: {self._login}")
        return self

    def __exit__(self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None) -> None:
        try:
            if kind is None:
                self.flush()
        finally:
            self._stop()

    def send(self, topic: str, payload: bytes) -> None:
        """Blocks while too many messages await their acknowledgement."""
        with self._changed:
            self._wait_until_at_most(_IN_FLIGHT - 1)
            self._unacknowledged += 1
        self._client.publish(topic, payload, qos=1)

    def flush(self) -> None:
        with self._changed:
            self._wait_until_at_most(0)

    def _wait_until_at_most(self, count: int) -> None:
        if not self._changed.wait_for(lambda: self._unacknowledged <= count, self._patience):
            raise UserError(f"the broker at {describe(self._settings)} has stopped acknowledging messages")
        if self._refusal is not None:
            raise UserError(f"the broker at {describe(self._settings)} refused a message: {self._refusal}")

    def _stop(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def _on_connect(self, _: Client, __: Any, ___: Any, reason: ReasonCode, ____: Any) -> None:
        with self._changed:
            self._login = reason
            self._changed.notify_all()

    def _on_disconnect(self, *_: Any) -> None:
        with self._changed:
            self._hung_up = True
            self._changed.notify_all()

    def _on_publish(self, _: Client, __: Any, ___: int, reason: ReasonCode, ____: Any) -> None:
        with self._changed:
            if reason.is_failure:
                self._refusal = reason
            self._unacknowledged -= 1
            self._changed.notify_all()
