"""Tells the messages that waited in the broker from those that come live."""

import time

from paho.mqtt.client import MQTTv311

from sentinel.ingest.mqtt.bulk_client import BulkClient

SMALLEST_WINDOW = 10  # unacknowledged messages that any broker allows
_PATIENCE = 0.5  # seconds for which a broker may fall behind the pace of a queue
_WAIT_A_MESSAGE = 50e-6  # seconds. Live traffic at this pace passes for a queue


class Backlog:
    """MQTT does not mark the end of a queue, so it is found in rounds: acknowledge, ping, and await the answer.

    While a queue lasts, the broker fills its window of unacknowledged messages in every round. Where the answer comes
    behind the messages, the first round that brings fewer has emptied the queue.

    RabbitMQ, and NATS, which speaks only MQTT 3.1.1, answer at once and fill the window from another thread. Their
    queue is told by its pace: what comes earns them time, waiting for more spends it, and live traffic runs it out.
    """

    def __init__(self, client: BulkClient, is_rabbitmq: bool) -> None:
        self._client, self._window, self._is_rabbitmq = client, SMALLEST_WINDOW, is_rabbitmq
        self._is_paced = is_rabbitmq or client.protocol == MQTTv311
        self._credit = _PATIENCE if self._is_paced else 0.0
        client.ping()

    def wait(self, timeout: float) -> bool:
        """For more of this round. True if there may be something to read."""
        client, started = self._client, time.monotonic()
        if client.unanswered_pings:
            return client.wait(timeout)
        is_readable = client.wait(0 if self._is_filled else max(0, min(timeout, self._credit)))
        self._credit -= time.monotonic() - started
        return is_readable

    def count_qos0(self, count: int) -> None:
        """RabbitMQ queues these too, and hands them over outside the window."""
        if self._is_rabbitmq:
            self._earn(count * _WAIT_A_MESSAGE)

    def is_over(self) -> bool:
        """Ask once the messages so far may be acknowledged."""
        client = self._client
        if client.unanswered_pings:
            return False
        if not self._is_filled:
            return not self._is_paced or self._credit <= 0
        self._window = len(client.packets.acknowledgements)
        self._earn(self._window * _WAIT_A_MESSAGE)
        client.acknowledge()
        client.ping()
        return False

    @property
    def _is_filled(self) -> bool:
        return len(self._client.packets.acknowledgements) >= self._window

    def _earn(self, seconds: float) -> None:
        if self._is_paced and seconds:
            self._credit = min(self._credit, _PATIENCE) + seconds
