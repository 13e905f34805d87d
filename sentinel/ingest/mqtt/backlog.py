"""Tells the messages that waited in the broker from those that come live."""

import time

from paho.mqtt.client import MQTTv311

from sentinel.ingest.mqtt.bulk_client import BulkClient

_SMALLEST_WINDOW = 10  # unacknowledged messages that any broker allows
# NATS, which speaks only MQTT 3.1.1, answers a ping at once and fills the window from another thread.
_WAIT_AT_FIRST = 0.05  # seconds
_WAIT_A_MESSAGE = 50e-6  # of the window. Live traffic that fills it at this pace passes for a queue


class Backlog:
    """MQTT does not mark the end of a queue, so it is found in rounds: acknowledge, ping, and await the answer.

    While a queue lasts, the broker fills its window of unacknowledged messages in every round. The first round
    that brings fewer has emptied it.
    """

    def __init__(self, client: BulkClient) -> None:
        self._client, self._window = client, _SMALLEST_WINDOW
        self._begin_round(_WAIT_AT_FIRST)

    def is_over(self) -> bool:
        """Ask once the messages so far may be acknowledged."""
        client = self._client
        if client.unanswered_pings:
            return False
        count = len(client.packets.acknowledgements)
        if count >= self._window:
            self._window = count
            client.acknowledge()
            self._begin_round(count * _WAIT_A_MESSAGE)
            return False
        return client.protocol != MQTTv311 or time.monotonic() >= self._filled_by

    def _begin_round(self, wait: float) -> None:
        self._client.ping()
        self._filled_by = time.monotonic() + wait
