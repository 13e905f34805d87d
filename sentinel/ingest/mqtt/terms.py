"""What a broker says of itself when it accepts a login under MQTT 5."""

import secrets
import time
from contextlib import suppress
from typing import Any, NamedTuple, Self

from paho.mqtt.client import Client, ConnectFlags, WebsocketConnectionError
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from sentinel.ingest.mqtt.connection import make_client
from sentinel.ingest.mqtt.settings import BrokerSettings

# MQTT has no field for a broker's name, so RabbitMQ is known by what it states, and by what it leaves unsaid.
_OF_RABBITMQ = {"MaximumQoS": 1, "SharedSubscriptionAvailable": 0, "ReceiveMaximum": None, "RetainAvailable": None}


class Terms(NamedTuple):
    is_rabbitmq: bool = False
    session_expiry: int | None = None  # seconds; None: as was asked

    @classmethod
    def of(cls, stated: Properties | None) -> Self:
        is_rabbitmq = all(getattr(stated, name, None) == value for name, value in _OF_RABBITMQ.items())
        return cls(is_rabbitmq, getattr(stated, "SessionExpiryInterval", None))


def expiring_after(seconds: int, packet: int = PacketTypes.CONNECT) -> Any:
    """The properties of a packet that sets the session's expiry."""
    properties: Any = Properties(packet)  # type: ignore[no-untyped-call]
    properties.SessionExpiryInterval = seconds
    return properties


def ask_terms(settings: BrokerSettings, patience: float) -> Terms | None:
    """By a login of its own, for a connection under MQTT 3.1.1, which is told none. None if that one fails."""
    answers: list[tuple[ConnectFlags, ReasonCode, Properties | None]] = []
    client = make_client(Client, settings, True, client_id=f"sentinel{secrets.token_hex(7)}")
    client.on_connect = lambda _, __, flags, reason, stated: answers.append((flags, reason, stated))
    # A broker may name sessions after their user. So this login clears none, and ends only one that it began.
    wish = expiring_after(settings.session_expiry_seconds)
    with suppress(OSError, ValueError, WebsocketConnectionError):
        client.connect(*settings.address, clean_start=False, properties=wish)
        deadline = time.monotonic() + patience
        while not answers and client.socket() and (remaining := deadline - time.monotonic()) > 0:
            client.loop(remaining)
        is_own = answers and not answers[0][0].session_present
        client.disconnect(properties=expiring_after(0, PacketTypes.DISCONNECT) if is_own else None)
    return next((Terms.of(stated) for _, reason, stated in answers if not reason.is_failure), None)
