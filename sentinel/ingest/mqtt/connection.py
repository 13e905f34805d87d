"""What the subscriber and the publisher share: a paho client, set up for the configured broker."""

import socket
from typing import Any, TypeVar

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion

from sentinel.common.connect_errors import explain_connect_error
from sentinel.common.errors import UserError
from sentinel.ingest.mqtt.settings import BrokerSettings

C = TypeVar("C", bound=Client)


def make_client(kind: type[C], settings: BrokerSettings, mqtt5: bool, **options: Any) -> C:
    """Ready to connect. The options are those of paho's client."""
    path = settings.websocket_path
    client = kind(
        CallbackAPIVersion.VERSION2,
        protocol=MQTTv5 if mqtt5 else MQTTv311,
        transport="websockets" if path else "tcp",
        **options,
    )
    if path:
        client.ws_set_options(path)
    if settings.uses_tls:
        client.tls_set_context(settings.tls_context())
    if settings.username:
        client.username_pw_set(settings.username, settings.password.reveal() if settings.password else None)
    return client


def check_address(settings: BrokerSettings) -> None:
    """A broker that is down may come back, but a name that does not resolve is a mistake."""
    try:
        socket.getaddrinfo(*settings.address)
    except (OSError, UnicodeError):
        raise UserError(f"the broker's host {settings.address[0]!r} does not resolve to an address") from None


def describe(settings: BrokerSettings) -> str:
    return "{}:{}".format(*settings.address)


def explain_failure(settings: BrokerSettings, error: Exception) -> str:
    return explain_connect_error(f"the broker at {describe(settings)}", error, "mqtt")


def explain_no_answer(settings: BrokerSettings) -> str:
    wish = "a client certificate" if settings.uses_tls else "TLS (mqtts://) or WebSockets (ws://)"
    return f"the broker at {describe(settings)} did not answer the login; it may be frozen, or want {wish}"
