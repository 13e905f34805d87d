"""One connection of the subscriber: paho's client, with messages read and acknowledged in bulk.

This is the only code that touches paho's private members.
"""

import select

from paho.mqtt.client import PUBACK, Client
from paho.mqtt.enums import MQTTErrorCode

from sentinel.ingest.mqtt.packets import LARGEST_PACKET, MalformedError, Packets

_READ_BYTES = 1 << 16


class BulkClient(Client):
    packets: Packets
    unanswered_pings = 0
    acknowledged_since_ping: bool | None = None  # None: it has acknowledged nothing
    _for_paho = b""
    _has_ended = False

    def wait(self, timeout: float) -> bool:
        """True if there may be something to read."""
        connection = self.socket()
        if connection is None:
            return False
        if hasattr(connection, "pending") and connection.pending():  # TLS has read ahead
            return True
        return bool(select.select([connection], [connection] if self.want_write() else [], [], timeout)[0])

    def receive(self) -> None:
        """Read once. Messages gather in `packets`; the rest causes paho's callbacks."""
        try:
            # paho's WebSocket copies all of a frame for each piece that is asked of it.
            data = super()._sock_recv(LARGEST_PACKET if self.transport == "websockets" else _READ_BYTES)
            self.packets.feed(data)
        except BlockingIOError:
            return
        except (OSError, MalformedError):
            data = b""
        # Under load, the answer to a ping waits behind the messages. They are as good a sign of life.
        self._ping_t = 0.0
        self._has_ended = not data
        others, self.packets.others = self.packets.others, []
        for self._for_paho in others if data else [b""]:
            self.loop_read()

    def acknowledge(self) -> None:
        if waiting := self.packets.acknowledgements:
            self._packet_queue(PUBACK, waiting.tobytes(), 0, 1)
            del waiting[:]
            self.acknowledged_since_ping = True

    @property
    def is_settled(self) -> bool:
        """Whether the broker has answered a ping behind the acknowledgement of every message."""
        return self.acknowledged_since_ping is False and not (self.unanswered_pings or self.packets.acknowledgements)

    def ping(self) -> None:
        self._send_pingreq()

    def _send_pingreq(self) -> MQTTErrorCode:
        self.unanswered_pings += 1
        if self.acknowledged_since_ping:
            self.acknowledged_since_ping = False
        return super()._send_pingreq()

    def _handle_pingresp(self) -> MQTTErrorCode:
        self.unanswered_pings = max(0, self.unanswered_pings - 1)
        return super()._handle_pingresp()

    def _sock_recv(self, bufsize: int) -> bytes:
        if not (self._for_paho or self._has_ended):  # paho reads on while it has messages in flight
            raise BlockingIOError
        data, self._for_paho = self._for_paho[:bufsize], self._for_paho[bufsize:]
        return data
