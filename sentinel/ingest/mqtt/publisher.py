"""Sends messages to a broker at QoS 1, in order, and knows when they have all arrived."""

import logging
import threading
from types import TracebackType
from typing import Any, Self

from paho.mqtt.client import Client, WebsocketConnectionError
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from sentinel.common.errors import UserError
from sentinel.ingest.mqtt.connection import check_address, describe, explain_failure, explain_no_answer, make_client
from sentinel.ingest.mqtt.settings import BrokerSettings

log = logging.getLogger(__name__)

_IN_FLIGHT = 20  # what Mosquitto allows a client by default
_PATIENCE = 30.0  # seconds without an acknowledgement
_HEADER_BYTES = 10
_LOGIN_PATIENCE = 10.0
_MQTT5_PATIENCE = 3.0  # a broker that lacks MQTT 5 may say so, hang up, or wait for ever
_HUNG_UP = "; it hung up, as it also does on a message over its size limit, or on a topic that it forbids"


class Publisher:
    """A context manager: it connects on entry, and on a clean exit waits for every acknowledgement."""

    def __init__(self, settings: BrokerSettings, patience: float | None = _PATIENCE) -> None:
        self._settings, self._patience = settings, patience
        self._changed = threading.Condition()
        self._unacknowledged = 0
        self._terms: Properties | None = None  # the broker's limits, under MQTT 5
        self.unheard = 0  # messages that the broker took, but had no subscriber for
        self._login: ReasonCode | None = None
        self._hung_up = False
        self._refusal: ReasonCode | None = None  # only MQTT 5 tells of one
        self._is_open = False
        self._problem: str | None = None

    def __enter__(self) -> Self:
        check_address(self._settings)
        settings = self._settings
        tries_mqtt5 = settings.version == "auto" and settings.broker is not None  # the embedded one lacks it
        login = self._log_in(True, _MQTT5_PATIENCE) if tries_mqtt5 else None
        if login is None or login == "Unsupported protocol version":
            login = self._log_in(settings.version == "5", _LOGIN_PATIENCE)
        if login is None:
            raise UserError(explain_no_answer(settings))
        if login.is_failure:
            raise UserError(f"the broker at {describe(settings)} refused the login: {login}")
        self._is_open = True
        return self

    def __exit__(self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None) -> None:
        try:
            if kind is None:
                self.flush()
        finally:
            self._stop()

    def send(self, topic: str, payload: bytes) -> None:
        """Blocks while too many messages await their acknowledgement."""
        self._check_terms(len(topic.encode()) + len(payload) + _HEADER_BYTES)
        with self._changed:
            self._wait_until_at_most(min(getattr(self._terms, "ReceiveMaximum", _IN_FLIGHT), _IN_FLIGHT) - 1)
            self._unacknowledged += 1
        self._client.publish(topic, payload, qos=1)

    def flush(self) -> None:
        with self._changed:
            self._wait_until_at_most(0)

    def deliver(self, topic: str, payload: bytes) -> bool:
        """Send one message and wait. False if the broker says that it had no subscriber, and so threw it away."""
        self.flush()
        before = self.unheard
        self.send(topic, payload)
        self.flush()
        return self.unheard == before

    def _log_in(self, mqtt5: bool, patience: float) -> ReasonCode | None:
        """The broker's answer, if it gives one. The connection stays only if that is a welcome."""
        self._login, self._hung_up = None, False
        client = self._client = make_client(Client, self._settings, mqtt5)
        client.reconnect_delay_set(max_delay=4)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_publish = self._on_publish
        try:
            client.connect(*self._settings.address, keepalive=self._settings.keep_alive_seconds)
        except (OSError, WebsocketConnectionError) as error:
            raise UserError(explain_failure(self._settings, error)) from None
        client.loop_start()
        with self._changed:
            self._changed.wait_for(lambda: self._login is not None or self._hung_up, patience)
            login = self._login
        if login is None or login.is_failure:
            self._stop()
        return login

    def _check_terms(self, size: int) -> None:
        """The broker would hang up on such a message each time that it is sent again."""
        if getattr(self._terms, "MaximumQoS", 1) < 1:
            raise UserError(f"the broker at {describe(self._settings)} allows only QoS 0, and Sentinel sends at QoS 1")
        if size > (largest := getattr(self._terms, "MaximumPacketSize", size)):
            raise UserError(
                f"the broker at {describe(self._settings)} takes messages of up to {largest:,} bytes, "
                f"and one has {size:,}; raise its max_packet_size"
            )

    def _wait_until_at_most(self, count: int) -> None:
        if not self._changed.wait_for(lambda: self._unacknowledged <= count, self._patience):
            cause = _HUNG_UP * self._hung_up
            raise UserError(f"the broker at {describe(self._settings)} has stopped acknowledging messages{cause}")
        if self._refusal is not None:
            raise UserError(f"the broker at {describe(self._settings)} refused a message: {self._refusal}")

    def _report(self, problem: str | None) -> None:
        """A publisher that waits for ever must say what for."""
        if self._is_open and self._patience is None and self._settings.broker and problem != self._problem:
            self._problem = problem
            if problem:
                log.warning("the broker at %s %s; trying again", describe(self._settings), problem)
            else:
                log.info("publishing to %s again", describe(self._settings))

    def _stop(self) -> None:
        self._is_open = False
        self._client.disconnect()
        self._client.loop_stop()

    def _on_connect(self, _: Client, __: Any, ___: Any, reason: ReasonCode, terms: Properties | None) -> None:
        self._report(f"refused the login: {reason}" if reason.is_failure else None)
        with self._changed:
            self._login, self._terms = reason, terms
            self._changed.notify_all()

    def _on_disconnect(self, *_: Any) -> None:
        self._report(self._problem or "has hung up")
        with self._changed:
            self._hung_up = True
            self._changed.notify_all()

    def _on_publish(self, _: Client, __: Any, ___: int, reason: ReasonCode, ____: Any) -> None:
        with self._changed:
            if reason.is_failure:
                self._refusal = reason
            self.unheard += reason == "No matching subscribers"
            self._unacknowledged -= 1
            self._changed.notify_all()
