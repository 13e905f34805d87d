"""What the subscriber and the publisher share: a paho client, set up for the configured broker."""

import socket

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from sentinel.errors import UserError
from sentinel.ingest.broker_settings import BrokerSettings

KEEP_ALIVE = 20  # seconds; a frozen broker is noticed within twice this
_READ_AHEAD = 1 << 18


class ReadAheadClient(Client):
    """paho makes three system calls a message, and gives up the interpreter's lock at each. This makes one for many."""

    _unread, _at = b"", 0

    @property
    def has_unread(self) -> bool:
        return self._at < len(self._unread)

    def _sock_recv(self, bufsize: int) -> bytes:
        if self._at >= len(self._unread):
            # A WebSocket's wrapper counts on being asked for no more than is needed.
            wanted = bufsize if self.transport == "websockets" else _READ_AHEAD
            self._unread, self._at = super()._sock_recv(wanted), 0
        start = self._at
        self._at += bufsize
        return self._unread[start : self._at]

    def _sock_close(self) -> None:
        self._unread, self._at = b"", 0
        super()._sock_close()


def make_client(settings: BrokerSettings) -> ReadAheadClient:
    client = ReadAheadClient(CallbackAPIVersion.VERSION2)
    client.connect_async(*settings.address, keepalive=KEEP_ALIVE)
    return client


def check_address(settings: BrokerSettings) -> None:
    """A broker that is down may come back, but a name that does not resolve is a mistake."""
    try:
        socket.getaddrinfo(*settings.address)
    except (OSError, UnicodeError):
        raise UserError(f"the broker's host {settings.address[0]!r} does not resolve to an address") from None


def describe(settings: BrokerSettings) -> str:
    return "{}:{}".format(*settings.address)
