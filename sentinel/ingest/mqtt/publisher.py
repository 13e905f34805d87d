"""Sends messages to a broker at QoS 1, in order, and knows when they have all arrived."""

import logging
import math
import threading
import time
from collections.abc import Callable
from types import TracebackType
from typing import Any, Self

from paho.mqtt.client import Client, WebsocketConnectionError
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from sentinel.common.backoff import Backoff
from sentinel.common.errors import UserError
from sentinel.ingest.mqtt.connection import check_address, describe, explain_failure, explain_no_answer, make_client
from sentinel.ingest.mqtt.settings import BrokerSettings

log = logging.getLogger(__name__)

_IN_FLIGHT = 20  # what Mosquitto allows a client by default
_PATIENCE = 30.0  # seconds without an acknowledgement
_HEADER_BYTES = 10
_LOGIN_PATIENCE = 10.0
_MQTT5_PATIENCE = 3.0  # a broker that lacks MQTT 5 may say so, hang up, or wait for ever
_FIRST_RETRY, _LAST_RETRY = 0.1, 2.0
_GLANCE = 0.1  # seconds between looks at whether to give up
_NOT_NOW = "Implementation specific error"  # RabbitMQ's, while a queue is full or changes its leader
_HUNG_UP = "; it hung up, as it also does on a message over its size limit, or on a topic that it forbids"


class GaveUpError(Exception):
    """The publisher was told not to wait any longer."""


class TooLargeError(UserError):
    """The broker works, but will never take this message."""


class Publisher:
    """A context manager: it connects on entry, and on a clean exit waits for every acknowledgement."""

    def __init__(
        self, settings: BrokerSettings, patience: float | None = _PATIENCE, gives_up: Callable[[], bool] = lambda: False
    ) -> None:
        self._settings, self._patience, self._gives_up = settings, patience, gives_up
        self._changed = threading.Condition()
        self._sent: dict[int, tuple[str, bytes]] = {}  # by packet identifier, until the broker has taken them
        self._answers: dict[int, ReasonCode] = {}  # only MQTT 5 tells of a refusal
        self._filter: str | None = None
        self._terms: Properties | None = None  # the broker's limits, under MQTT 5
        self.unheard = 0  # messages that the broker took, but had no subscriber for
        self._login: ReasonCode | None = None
        self._hung_up = False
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
            self._stop(wait=kind is not GaveUpError)

    def send(self, topic: str, payload: bytes) -> None:
        """Blocks while too many messages await their acknowledgement."""
        self._check_terms(len(topic.encode()) + len(payload) + _HEADER_BYTES)
        self._wait_until_at_most(min(getattr(self._terms, "ReceiveMaximum", _IN_FLIGHT), _IN_FLIGHT) - 1)
        self._publish(topic, payload)

    def flush(self) -> None:
        self._wait_until_at_most(0)

    @property
    def awaits_broker(self) -> bool:
        return len(self._sent) > len(self._answers)

    def listen(self, topic_filter: str, hear: Callable[[str, bytes], None]) -> None:
        """`hear` is given each message's topic and payload, on another thread."""
        self._filter = topic_filter
        self._client.on_message = lambda _, __, message: hear(message.topic, bytes(message.payload))
        self._client.subscribe(topic_filter)

    def wait(self, changed: threading.Condition, is_done: Callable[[], bool], seconds: float | None) -> bool:
        """As `Condition.wait_for`, but it raises GaveUpError when that is due."""
        deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        with changed:
            while not changed.wait_for(is_done, min(_GLANCE, deadline - time.monotonic())):
                if self._gives_up():
                    raise GaveUpError
                if time.monotonic() >= deadline:
                    return False
        return True

    def _publish(self, topic: str, payload: bytes) -> None:
        self._sent[self._client.publish(topic, payload, qos=1).mid] = topic, payload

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
            raise TooLargeError(
                f"the broker at {describe(self._settings)} takes messages of up to {largest:,} bytes, "
                f"and one has {size:,}; raise its max_packet_size"
            )

    def _wait_until_at_most(self, count: int) -> None:
        """What the broker cannot take for now is sent again, before anything new."""
        backoff, started = Backoff(_FIRST_RETRY, _LAST_RETRY), time.monotonic()
        while put_off := self._take_answers(count):
            put_off += self._take_answers(0)
            if time.monotonic() - started > (self._patience or math.inf):
                raise self._refusal(_NOT_NOW)
            self._report("cannot take messages for now")
            self.wait(self._changed, lambda: False, backoff.next_delay())
            for message in put_off:
                self._publish(*message)
            count = 0

    def _take_answers(self, count: int) -> list[tuple[str, bytes]]:
        """Waits until at most `count` messages lack one. Returns those that were put off."""
        if not self.wait(self._changed, lambda: len(self._sent) - len(self._answers) <= count, self._patience):
            cause = _HUNG_UP * self._hung_up
            raise UserError(f"the broker at {describe(self._settings)} has stopped acknowledging messages{cause}")
        with self._changed:
            answers, self._answers = self._answers, {}
        answered = [(answers[id], self._sent.pop(id)) for id in list(self._sent) if id in answers]
        for reason, _ in answered:
            if reason.is_failure and reason != _NOT_NOW:
                raise self._refusal(str(reason))
        return [message for reason, message in answered if reason.is_failure]

    def _refusal(self, reason: str) -> UserError:
        return UserError(f"the broker at {describe(self._settings)} refused a message: {reason}")

    def _report(self, problem: str | None) -> None:
        """A publisher that waits for ever must say what for."""
        if self._is_open and self._patience is None and self._settings.broker and problem != self._problem:
            self._problem = problem
            if problem:
                log.warning("the broker at %s %s; trying again", describe(self._settings), problem)
            else:
                log.info("publishing to %s again", describe(self._settings))

    def _stop(self, wait: bool = True) -> None:
        self._is_open = False
        self._client.disconnect()
        if wait:
            self._client.loop_stop()

    def _on_connect(self, client: Client, _: Any, __: Any, reason: ReasonCode, terms: Properties | None) -> None:
        if self._filter and not reason.is_failure:
            client.subscribe(self._filter)
        self._report(f"refused the login: {reason}" if reason.is_failure else None)
        with self._changed:
            self._login, self._terms = reason, terms
            self._changed.notify_all()

    def _on_disconnect(self, *_: Any) -> None:
        self._report(self._problem or "has hung up")
        with self._changed:
            self._hung_up = True
            self._changed.notify_all()

    def _on_publish(self, _: Client, __: Any, id: int, reason: ReasonCode, ___: Any) -> None:
        if not reason.is_failure:
            self._report(None)
        with self._changed:
            self._answers[id] = reason
            self.unheard += reason == "No matching subscribers"
            self._changed.notify_all()
