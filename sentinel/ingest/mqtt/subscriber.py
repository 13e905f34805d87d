"""Receives MQTT messages in batches, on the caller's own thread.

There is no queue: while the caller works, messages wait in the socket and then in the broker.
"""

import logging
import threading
import time
from collections.abc import Sequence
from typing import Any

import msgspec
from paho.mqtt.client import Client, ConnectFlags, WebsocketConnectionError, topic_matches_sub
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from sentinel.common.backoff import Backoff
from sentinel.ingest.mqtt.backlog import SMALLEST_WINDOW, Backlog
from sentinel.ingest.mqtt.bulk_client import BulkClient
from sentinel.ingest.mqtt.confirmer import Confirmer
from sentinel.ingest.mqtt.connection import check_address, describe, explain_failure, explain_no_answer, make_client
from sentinel.ingest.mqtt.losses import DROPS_TOPIC, Losses
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.mqtt.messages import Messages
from sentinel.ingest.mqtt.packets import LARGEST_PACKET, Packets
from sentinel.ingest.mqtt.settings import BrokerSettings
from sentinel.ingest.mqtt.stamps import Stamp
from sentinel.ingest.mqtt.subscriptions import Subscriptions
from sentinel.ingest.mqtt.terms import Terms, ask_terms, expiring_after
from sentinel.ingest.mqtt.window import Window
from sentinel.ingest.settings import IngestSettings

log = logging.getLogger(__name__)

_LINGER = 0.005  # seconds spent waiting for more once a message has come, since a batch has a fixed cost
_MOST_LINGERS, _AMPLE_BATCH = 10, 200  # it lingers again while that brings more, up to so many messages
_LONGEST_READ = 0.02  # seconds
_LARGEST_BATCH = 2000  # messages; a fraction of the 100 ms in which an alert must show
_LARGEST_BATCH_BYTES = 1 << 19  # decoding takes several times as much, which the process would keep
_IN_FLIGHT = 4000  # what MQTT 5 lets a client ask for, where Mosquitto would otherwise allow 20
_FIRST_RETRY, _LAST_RETRY = 0.25, 4.0
_MQTT5_PATIENCE = 3.0  # seconds; a broker that lacks MQTT 5 may say so, hang up, or wait for ever
_TERMS_PATIENCE = 1.0  # seconds, beyond ten times as long as the first login took
_STEADY = 10.0  # seconds: longer than a rival with the same client id takes to come back
_SHORT_LIVES_OF_A_RIVALRY = 3
_AWAY = 2.0  # seconds between two polls, after which messages have waited
_LONGEST_ABSENCE = 600.0  # seconds for which the connection is kept for a caller that does not poll
_RENEWAL = 10.0  # seconds between asking again for refused topics and for the broker's drops


class Session(msgspec.Struct, frozen=True, tag="session", array_like=True):
    """A session that the broker keeps while Sentinel is away."""

    client_id: str
    topics: tuple[str, ...]  # all that it may ever have subscribed to
    drops: int = 0  # the broker's count of them, as last read


class Subscriber:
    """Without a `session` it is an anonymous listener, whatever `settings.client_id` says, and disturbs nobody."""

    def __init__(
        self,
        settings: BrokerSettings,
        session: Session | None = None,
        max_bytes: int = LARGEST_PACKET,
        losses: Losses | None = None,
        ingest: IngestSettings | None = None,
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
        self._terms: Terms | None = None  # the latest that it stated
        watches_drops = losses is not None and settings.watch_drops
        earlier = session.topics if session else ()
        self._subscriptions = Subscriptions(settings.topics, earlier, ingest or IngestSettings(), watches_drops)
        self._confirmer, self._window = Confirmer(), Window()
        self._backoff, self._short_lives = Backoff(_FIRST_RETRY, _LAST_RETRY), 0
        self._polled = self._renewed = self._connected_at = time.monotonic()
        self._client_lock, self._closed = threading.RLock(), threading.Event()
        threading.Thread(target=self._keep_alive, name="keep-alive", daemon=True).start()

    def poll(self, timeout: float, acknowledge: bool = True) -> Sequence[Message]:
        """Wait up to `timeout` seconds for messages. Connects, and connects again, as needed.

        With `acknowledge`, it first acknowledges the messages of all earlier calls, so have those safe.
        """
        with self._client_lock:
            return self._poll(timeout, acknowledge)

    def _poll(self, timeout: float, acknowledge: bool) -> Sequence[Message]:
        self.resumed = False
        client = self._client if self._client and self._client.socket() else self._connect(timeout)
        if client is None:
            return []
        if acknowledge:
            self._acknowledge(client)
            if self._accepted_at and not self._subscriptions.is_asking:  # or a hang-up would be blamed on a filter
                self._confirmer.send(client)
        self._window.note(known := len(client.packets.acknowledgements), time.monotonic())
        is_readable = (self._backlog or client).wait(timeout)
        self._notice_absence(client, timeout)
        is_behind = is_readable and not self._read(client)
        if not is_behind:
            self._linger(client)
        self._window.note(len(client.packets.acknowledgements), time.monotonic(), client.packets.bytes_fed)
        messages = client.packets.take_messages()
        at_qos1 = len(client.packets.acknowledgements) - known
        if self._losses and (is_behind or (len(messages) >= SMALLEST_WINDOW and self._is_held_up(client))):
            self._losses.note_queue()
        if self._backlog:
            self._backlog.count_qos0(len(messages) - at_qos1)
            self.catching_up = True
        self._maintain(client)
        wanted = self._confirmer.without_echoes(self._without_broker_topics(messages, at_qos1))
        return self._subscriptions.restore(wanted)

    def confirm(self, stamps: list[Stamp]) -> None:
        """The next poll tells their publishers, as it acknowledges them to the broker."""
        self._confirmer.owed += stamps

    def configure(self, ingest: IngestSettings) -> None:
        """Topic rules say where a name has dots."""
        with self._client_lock:
            self._subscriptions.configure(ingest)

    @property
    def owes_acknowledgements(self) -> bool:
        return bool(self._confirmer.owed or (self._client and self._client.packets.acknowledgements))

    @property
    def patience(self) -> float:
        """Seconds for which acknowledgements may yet wait, so that more messages share a sync. 0 if they are due."""
        return 0.0 if self._backlog or self._confirmer.owed else self._window.patience(time.monotonic())

    @property
    def is_settled(self) -> bool:
        """Whether nothing that came so far will come again. Known only for RabbitMQ, whose numbers do not tell."""
        return self._is_rabbitmq and not self._backlog and self._client is not None and self._client.is_settled

    @property
    def _is_rabbitmq(self) -> bool:
        return self._terms is not None and self._terms.is_rabbitmq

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
                    self._confirmer.send(self._client)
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
            if self._is_rabbitmq and client.acknowledged_since_ping and not client.unanswered_pings:
                client.ping()
        self.catching_up = self._backlog is not None

    def _notice_absence(self, client: BulkClient, timeout: float) -> None:
        """Messages wait, too, while the process is suspended or starved."""
        before, self._polled = self._polled, time.monotonic()
        if self._accepted_at and not self._backlog and self._polled - before > timeout + _AWAY:
            self._backlog = Backlog(client, self._is_rabbitmq)

    def _is_held_up(self, client: BulkClient) -> bool:
        """Whether the broker may be waiting for acknowledgements, so that lingering would bring nothing."""
        window = SMALLEST_WINDOW if self._is_rabbitmq else _IN_FLIGHT if self._mqtt5 else 20
        return self._backlog is not None or len(client.packets.acknowledgements) >= max(window, self._window.size)

    def _linger(self, client: BulkClient) -> None:
        had = 0
        for _ in range(_MOST_LINGERS):
            if client.packets.count == had or self._is_held_up(client):
                return
            had = client.packets.count
            time.sleep(_LINGER)
            if not self._read(client) or client.packets.count >= _AMPLE_BATCH:
                return

    def _read(self, client: BulkClient) -> bool:
        """Read a batch, or a backlog's round. True if the socket ran dry first."""
        deadline = time.monotonic() + _LONGEST_READ
        while not _is_full(client.packets) and time.monotonic() < deadline:
            if not (self._backlog.wait(max(0, deadline - time.monotonic())) if self._backlog else client.wait(0)):
                return True
            client.receive()
        return False

    def _without_broker_topics(self, messages: Messages, at_qos1: int) -> Sequence[Message]:
        """Takes out the broker's own topics, unless a filter names them. Against MQTT, NATS 2.9 gives them to `#`."""
        own = messages.of_the_broker()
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
            self._short_lives, self._renewed = 0, now
            self._update_problem()
            self._subscriptions.renew()

    def _connect(self, timeout: float) -> BulkClient | None:
        time.sleep(max(0, min(timeout, self._backoff.remaining)))
        if self._backoff.remaining:
            return None
        self._backoff.next_delay()
        self._client, self._answered, self._window = None, False, Window()
        try:
            self._client, self._connected_at = self._open_connection(), time.monotonic()
        except (OSError, ValueError, WebsocketConnectionError) as error:
            self._short_lives = 0  # the broker itself was gone
            self._report(explain_failure(self._settings, error))
        return self._client

    def _open_connection(self) -> BulkClient:
        settings, session = self._settings, self._session
        options: dict[str, Any] = {"client_id": session.client_id if session else "", "reconnect_on_failure": False}
        wishes: dict[str, Any] = {}
        if self._mqtt5:
            properties = expiring_after(settings.session_expiry_seconds if session else 0)
            properties.ReceiveMaximum = _IN_FLIGHT
            if settings.websocket_path:  # paho holds a whole WebSocket frame, so the broker must hold back giants
                properties.MaximumPacketSize = min(2 * self._max_bytes + (1 << 20), LARGEST_PACKET - 5)
            wishes = {"clean_start": not session, "properties": properties}
        else:
            options["clean_session"] = not session
        client = make_client(BulkClient, settings, self._mqtt5, **options)
        client.packets = Packets(self._mqtt5, self._max_bytes)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_disconnect, client.on_publish = self._on_disconnect, self._confirmer.note_answer
        client.connect(*settings.address, keepalive=settings.keep_alive_seconds, **wishes)
        return client

    def _update_problem(self) -> None:
        if refusal := self._subscriptions.refusal:
            self._report(refusal)
        elif self.problem and self._subscriptions.are_granted and self._short_lives < _SHORT_LIVES_OF_A_RIVALRY:
            self.problem = None
            self._backoff.reset()
            topics, version = ", ".join(self._settings.topics), "5" if self._mqtt5 else "3.1.1"
            log.info("subscribed to %s at %s (MQTT %s)", topics, describe(self._settings), version)

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("%s; trying again", problem)
        self.problem = problem

    def _on_connect(
        self, client: Any, _: Any, flags: ConnectFlags, reason: ReasonCode, stated: Properties | None
    ) -> None:
        self._answered = not (reason == "Unsupported protocol version" and self._settings.version == "auto")
        if reason.is_failure:
            if self._answered:
                self._report(f"the broker at {describe(self._settings)} refused the login: {reason}")
            else:
                self._terms = Terms()  # it lacks MQTT 5, and need not be asked again
            return
        if self._mqtt5:
            self._accept(Terms.of(stated))
        elif self._terms is None and self._settings.broker:
            self._accept(ask_terms(self._settings, _TERMS_PATIENCE + 10 * (time.monotonic() - self._connected_at)))
        self._accepted_at = self._renewed = time.monotonic()
        self._subscriptions.begin(client, self._is_rabbitmq)
        if refusal := self._subscriptions.refusal:
            self._report(refusal)
        if flags.session_present:
            self._backlog, self.catching_up, self.resumed = Backlog(client, self._is_rabbitmq), True, True
            return
        if self._losses:
            self._losses.note_new_session()
        if self._session:
            log.info("the broker had no session %r, so it kept nothing for Sentinel", self._session.client_id)

    def _accept(self, terms: Terms | None) -> None:
        before, self._terms, asked = self._terms, terms, self._settings.session_expiry_seconds
        if (
            self._session
            and terms
            and terms != before
            and terms.session_expiry is not None
            and terms.session_expiry < asked
        ):
            log.warning(
                "the broker keeps messages for a Sentinel that is away for %d s, not the %d s of "
                "mqtt.session_expiry_seconds; raise its %s",
                terms.session_expiry,
                asked,
                "mqtt.max_session_expiry_interval_seconds" if terms.is_rabbitmq else "limit on a session's expiry",
            )

    def _on_subscribe(self, _: Client, __: Any, request: int, reasons: list[ReasonCode], ___: Any) -> None:
        self._subscriptions.note_answer(request, reasons)
        self._update_problem()

    def _on_disconnect(self, _: Client, __: Any, ___: Any, reason: ReasonCode, ____: Any) -> None:
        accepted_at, self._accepted_at, self._backlog = self._accepted_at, None, None
        if accepted_at is not None:
            self._mqtt5 = self._prefers_mqtt5
            # A rival ends a connection on which nothing went wrong.
            is_cut_short = self._subscriptions.is_settled and time.monotonic() - accepted_at < _STEADY
            self._short_lives = self._short_lives + 1 if is_cut_short else 0
            self._subscriptions.note_hang_up()
            self._confirmer.note_hang_up()
            self._report(self._subscriptions.refusal or self._explain_loss(reason))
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
    count = packets.count
    return count >= _LARGEST_BATCH or (count > 0 and packets.bytes_fed >= _LARGEST_BATCH_BYTES)
