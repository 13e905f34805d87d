"""Receives MQTT messages in batches, on the caller's own thread.

There is no queue: while the caller works, messages wait in the socket and then in the broker.
"""

import logging
import threading
import time
from typing import Any

import msgspec
from paho.mqtt.client import Client, ConnectFlags, WebsocketConnectionError, topic_matches_sub
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from sentinel.common.backoff import Backoff
from sentinel.ingest.mqtt.backlog import Backlog
from sentinel.ingest.mqtt.bulk_client import BulkClient
from sentinel.ingest.mqtt.connection import check_address, describe, explain_failure, explain_no_answer, make_client
from sentinel.ingest.mqtt.losses import DROPS_TOPIC, Losses
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.mqtt.packets import LARGEST_PACKET, Packets
from sentinel.ingest.mqtt.settings import BrokerSettings

log = logging.getLogger(__name__)

_LINGER = 0.005  # seconds spent waiting for more once a message has come, since a batch has a fixed cost
_LONGEST_READ = 0.02  # seconds
_LARGEST_BATCH = 2000  # messages; a fraction of the 100 ms in which an alert must show
_LARGEST_BATCH_BYTES = 1 << 19  # decoding takes several times as much, which the process would keep
_IN_FLIGHT = 4000  # what MQTT 5 lets a client ask for, where Mosquitto would otherwise allow 20
_FIRST_RETRY, _LAST_RETRY = 0.25, 4.0
_MQTT5_PATIENCE = 3.0  # seconds; a broker that lacks MQTT 5 may say so, hang up, or wait for ever
_STEADY = 10.0  # seconds: longer than a rival with the same client id takes to come back
_SHORT_LIVES_OF_A_RIVALRY = 3
_AWAY = 2.0  # seconds between two polls, after which messages have waited
_LONGEST_ABSENCE = 600.0  # seconds for which the connection is kept for a caller that does not poll
_RENEWAL = 10.0  # seconds between asking again for refused topics and for the broker's drops


class Session(msgspec.Struct, frozen=True, tag="session", array_like=True):
    """A session that the broker keeps while Sentinel is away."""

    client_id: str
    topics: tuple[str, ...]  # all that it may ever have subscribed to


class Subscriber:
    """Without a `session` it is an anonymous listener, whatever `settings.client_id` says, and disturbs nobody."""

    def __init__(
        self,
        settings: BrokerSettings,
        session: Session | None = None,
        max_bytes: int = LARGEST_PACKET,
        losses: Losses | None = None,
    ) -> None:
        check_address(settings)
        self.problem: str | None = "not connected yet"  # None while subscribed
        self.catching_up = False  # whether the latest poll's messages had waited in the broker
        self.resumed = False  # whether that poll took up a session, so that messages may come again
        self._settings, self._session, self._max_bytes, self._losses = settings, session, max_bytes, losses
        # Only a session gains from MQTT 5, and more brokers speak 3.1.1.
        self._prefers_mqtt5 = settings.version == "5" or (settings.version == "auto" and session is not None)
        self._mqtt5 = self._prefers_mqtt5
        self._client: BulkClient | None = None
        self._backlog: Backlog | None = None
        self._accepted_at: float | None = None  # when the broker took the present login
        self._answered = False  # whether it said anything to it
        self._asked: dict[int | None, tuple[str, ...]] = {}  # topics, by the id of their request
        self._refused: tuple[str, ...] = ()
        self._backoff, self._short_lives = Backoff(_FIRST_RETRY, _LAST_RETRY), 0
        self._polled = self._renewed = self._connected_at = time.monotonic()
        self._client_lock, self._closed = threading.RLock(), threading.Event()
        threading.Thread(target=self._keep_alive, name="keep-alive", daemon=True).start()

    def poll(self, timeout: float) -> list[Message]:
        """Wait up to `timeout` seconds for messages. Connects, and connects again, as needed.

        It first acknowledges the messages of the previous call, so have those safe before calling again.
        """
        with self._client_lock:
            return self._poll(timeout)

    def _poll(self, timeout: float) -> list[Message]:
        self.resumed = False
        client = self._client if self._client and self._client.socket() else self._connect(timeout)
        if client is None:
            return []
        self._acknowledge(client)
        known = len(client.packets.acknowledgements)
        is_readable = client.wait(timeout)
        self._notice_absence(client, timeout)
        if is_readable and self._read(client) and client.packets.messages and not self._is_held_up(client):
            time.sleep(_LINGER)
            self._read(client)
        messages = client.packets.take_messages()
        self.catching_up = self.catching_up or self._backlog is not None
        self._maintain(client)
        return self._without_broker_topics(messages, len(client.packets.acknowledgements) - known)

    @property
    def owes_acknowledgements(self) -> bool:
        return bool(self._client and self._client.packets.acknowledgements)

    @property
    def _is_trying_mqtt5(self) -> bool:
        return self._mqtt5 and not self._answered and self._settings.version == "auto"

    def close(self, acknowledge: bool = False) -> None:
        self._closed.set()
        with self._client_lock:
            if self._client:
                self._client.on_disconnect = None
                if acknowledge:
                    self._client.acknowledge()
                self._client.disconnect()

    def _keep_alive(self) -> None:
        """Pings while the caller is busy, as when kernels compile, or the broker would hang up and drop QoS 0."""
        period = self._settings.keep_alive_seconds / 3
        while not self._closed.wait(period):
            with self._client_lock:
                is_away = period < time.monotonic() - self._polled < _LONGEST_ABSENCE
                if is_away and self._client and self._accepted_at and not self._closed.is_set():
                    self._client.ping()

    def _acknowledge(self, client: BulkClient) -> None:
        if self._backlog and self._backlog.is_over():
            self._backlog = None
        if not self._backlog:
            client.acknowledge()
        self.catching_up = self._backlog is not None

    def _notice_absence(self, client: BulkClient, timeout: float) -> None:
        """Messages wait, too, while the process is suspended or starved."""
        before, self._polled = self._polled, time.monotonic()
        if self._accepted_at and not self._backlog and self._polled - before > timeout + _AWAY:
            self._backlog = Backlog(client)

    def _is_held_up(self, client: BulkClient) -> bool:
        """Whether the broker may be waiting for acknowledgements, so that lingering would bring nothing."""
        return self._backlog is not None or len(client.packets.acknowledgements) >= (_IN_FLIGHT if self._mqtt5 else 20)

    def _read(self, client: BulkClient) -> bool:
        """Read a batch. True if the socket ran dry first."""
        deadline = time.monotonic() + _LONGEST_READ
        while not _is_full(client.packets) and time.monotonic() < deadline:
            if not client.wait(0):
                return True
            client.receive()
        return False

    def _without_broker_topics(self, messages: list[Message], at_qos1: int) -> list[Message]:
        """Takes out the broker's own topics, unless a filter names them. Against MQTT, NATS 2.9 gives them to `#`."""
        # The first test is the quicker one.
        own = [message for message in messages if "$" in message.topic and message.topic[0] == "$"]
        if self._losses:
            self._losses.count_qos0(max(0, len(messages) - len(own) - at_qos1))
            for message in own:
                if message.topic == DROPS_TOPIC:
                    self._losses.read_drops(message)
        if not own:
            return messages
        filters = [topic for topic in self._settings.topics if topic[0] == "$"]
        unasked = {each.topic for each in own if not any(topic_matches_sub(topic, each.topic) for topic in filters)}
        return [message for message in messages if message.topic not in unasked]

    def _maintain(self, client: BulkClient) -> None:
        if client.want_write():
            client.loop_write()
        client.loop_misc()
        now = time.monotonic()
        if self._is_trying_mqtt5 and now - self._connected_at > _MQTT5_PATIENCE:
            client.disconnect()
        if self._accepted_at and now - self._renewed >= _RENEWAL:
            self._short_lives = 0
            self._subscribe(client, self._refused)
            self._update_problem()

    def _connect(self, timeout: float) -> BulkClient | None:
        time.sleep(max(0, min(timeout, self._backoff.remaining)))
        if self._backoff.remaining:
            return None
        self._backoff.next_delay()
        self._client, self._answered, self._asked, self._refused = None, False, {}, ()
        try:
            self._client, self._connected_at = self._open_connection(), time.monotonic()
        except (OSError, ValueError, WebsocketConnectionError) as error:
            self._short_lives = 0  # the broker itself was gone
            self._report(explain_failure(self._settings, error))
        return self._client

    def _open_connection(self) -> BulkClient:
        settings, session = self._settings, self._session
        options: dict[str, Any] = {"client_id": session.client_id if session else "", "reconnect_on_failure": False}
        terms: dict[str, Any] = {}
        if self._mqtt5:
            properties: Any = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.ReceiveMaximum = _IN_FLIGHT
            properties.SessionExpiryInterval = settings.session_expiry_seconds if session else 0
            if settings.websocket_path:  # paho holds a whole WebSocket frame, so the broker must hold back giants
                properties.MaximumPacketSize = min(2 * self._max_bytes + (1 << 20), LARGEST_PACKET - 5)
            terms = {"clean_start": not session, "properties": properties}
        else:
            options["clean_session"] = not session
        client = make_client(BulkClient, settings, self._mqtt5, **options)
        client.packets = Packets(self._mqtt5, self._max_bytes)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_disconnect = self._on_disconnect
        client.connect(*settings.address, keepalive=settings.keep_alive_seconds, **terms)
        return client

    def _subscribe(self, client: Client, topics: tuple[str, ...]) -> None:
        self._renewed = time.monotonic()
        if topics:
            self._asked[client.subscribe([(topic, 1) for topic in topics])[1]] = topics
        # The report of drops is dropped with the rest, but subscribing again fetches the retained one.
        if self._losses and self._settings.watch_drops:
            client.subscribe(DROPS_TOPIC, 0)

    def _update_problem(self) -> None:
        if self._refused:
            self._report(f"the broker refused the subscription to {', '.join(self._refused)}")
        elif self.problem and not self._asked and self._short_lives < _SHORT_LIVES_OF_A_RIVALRY:
            self.problem = None
            self._backoff.reset()
            topics, version = ", ".join(self._settings.topics), "5" if self._mqtt5 else "3.1.1"
            log.info("subscribed to %s at %s (MQTT %s)", topics, describe(self._settings), version)

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("%s; trying again", problem)
        self.problem = problem

    def _on_connect(self, client: Any, _: Any, flags: ConnectFlags, reason: ReasonCode, __: Any) -> None:
        self._answered = not (reason == "Unsupported protocol version" and self._settings.version == "auto")
        if reason.is_failure:
            if self._answered:
                self._report(f"the broker at {describe(self._settings)} refused the login: {reason}")
            return
        self._accepted_at = time.monotonic()
        if self._session and (stale := [old for old in self._session.topics if old not in self._settings.topics]):
            client.unsubscribe(stale)
        self._subscribe(client, self._settings.topics)
        if flags.session_present:
            self._backlog, self.catching_up, self.resumed = Backlog(client), True, True
        elif self._session:
            log.info("the broker had no session %r, so it kept nothing for Sentinel", self._session.client_id)

    def _on_subscribe(self, _: Client, __: Any, request: int, reasons: list[ReasonCode], ___: Any) -> None:
        if topics := self._asked.pop(request, ()):
            self._refused = tuple(topic for topic, reason in zip(topics, reasons, strict=False) if reason.is_failure)
            self._update_problem()

    def _on_disconnect(self, _: Client, __: Any, ___: Any, reason: ReasonCode, ____: Any) -> None:
        accepted_at, self._accepted_at, self._backlog = self._accepted_at, None, None
        if accepted_at is not None:
            self._mqtt5 = self._prefers_mqtt5
            self._short_lives = self._short_lives + 1 if time.monotonic() - accepted_at < _STEADY else 0
            self._report(self._explain_loss(reason))
        elif not self._answered:
            was_a_try = self._is_trying_mqtt5
            if self._settings.version == "auto":
                self._mqtt5 = self._prefers_mqtt5 and not self._mqtt5
            if not was_a_try:
                self._report(explain_no_answer(self._settings))

    def _explain_loss(self, reason: ReasonCode) -> str:
        where = describe(self._settings)
        if self._session and self._short_lives >= _SHORT_LIVES_OF_A_RIVALRY:
            return (
                f"the broker at {where} keeps ending the connection, as it does when another client uses the id "
                f"{self._session.client_id!r}; give each daemon its own mqtt.client_id"
            )
        return f"lost the broker at {where}" + ("" if reason == "Unspecified error" else f": {reason}")


def _is_full(packets: Packets) -> bool:
    """A message that is larger than a batch is still read to its end."""
    count = len(packets.messages)
    return count >= _LARGEST_BATCH or (count > 0 and packets.bytes_fed >= _LARGEST_BATCH_BYTES)
