"""Settings of the MQTT connection."""

from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

from sentinel.section import Section


class BrokerSettings(Section, frozen=True):
    broker: str | None = None  # None: start an embedded broker, and watch this machine through it
    topics: Annotated[tuple[str, ...], Meta(min_length=1)] = ("#",)
    embedded_listen: str = "127.0.0.1:1883"

    def __post_init__(self) -> None:
        if self.broker is not None:
            _ = self.address

    @property
    def address(self) -> tuple[str, int]:
        url = urlsplit(self.broker or f"mqtt://{self.embedded_listen}")
        if url.scheme != "mqtt" or not url.hostname:
            raise ValueError("the broker must be a URL such as mqtt://localhost:1883")
        return url.hostname, url.port or 1883
