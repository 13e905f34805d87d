"""Settings of the MQTT connection."""

import re
from typing import Annotated, Literal
from urllib.parse import SplitResult, urlsplit

from msgspec import Meta

from sentinel.common.address import is_loopback, reachable_at, split_address
from sentinel.common.settings_section import Text
from sentinel.ingest.mqtt.login import Login

_PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}


class BrokerSettings(Login, frozen=True):
    enabled: bool = True  # False: samples come by HTTP alone
    self_watch: bool = True  # with the embedded broker
    broker: str | None = None  # None: start an embedded broker, and watch this machine through it
    topics: Annotated[tuple[str, ...], Meta(min_length=1)] = ("#",)
    embedded_listen: str = "127.0.0.1:1883"
    version: Literal["auto", "5", "3.1.1"] = "auto"
    client_id: Text | None = None  # None: made up once, and kept in the state folder
    session_expiry_seconds: Annotated[int, Meta(gt=0, lt=2**32)] = 3 * 24 * 3600  # outlasts a long weekend
    keep_alive_seconds: Annotated[int, Meta(gt=0, lt=2**16)] = 20  # a frozen broker is noticed within twice this
    watch_drops: bool = True  # subscribe to the broker's count of dropped messages

    def __post_init__(self) -> None:
        if self.broker and not self.enabled:
            raise ValueError("a broker is named, and yet --no-broker or mqtt.enabled turns MQTT off")
        for topic in self.topics:
            _check_filter(topic)
        host, _ = self.address
        if self.broker is None and not self.password and not is_loopback(self._embedded_address[0]):
            raise ValueError(f"an embedded broker on {self.embedded_listen} needs a username and a password")
        self.check_login(self.uses_tls, f"mqtts://{host}")

    @property
    def address(self) -> tuple[str, int]:
        if self.broker is None:
            host, port = self._embedded_address
            return reachable_at(host), port
        url = self._url
        return url.hostname or "", url.port or _PORTS[url.scheme]

    @property
    def uses_tls(self) -> bool:
        return self.broker is not None and self._url.scheme in ("mqtts", "wss")

    @property
    def websocket_path(self) -> str | None:
        if self.broker is None or not self._url.scheme.startswith("ws"):
            return None
        return (self._url.path or "/mqtt") + (self._url.query and f"?{self._url.query}")

    @property
    def _embedded_address(self) -> tuple[str, int]:
        return split_address(self.embedded_listen, "embedded_listen")

    @property
    def _url(self) -> SplitResult:
        """No error quotes the URL, which may hold a password."""
        if "@" in (self.broker or ""):
            raise ValueError("the broker's URL shows in process lists, so its login goes in username and password_file")
        try:
            url = urlsplit(self.broker or "")
            if url.scheme in _PORTS and url.hostname and url.port != 0:
                return url
        except ValueError:
            pass
        raise ValueError("the broker must be a URL such as mqtt://localhost:1883, or begin mqtts://, ws:// or wss://")


def _check_filter(topic: str) -> None:
    if topic.startswith(("$share/", "$queue/")):
        raise ValueError(
            f"{topic!r} is a shared subscription, which deals each series out among several daemons so that none "
            "can learn it; give each daemon topics of its own"
        )
    if not topic or not topic.isprintable() or len(topic.encode()) > 65_535:
        raise ValueError(f"{topic[:80]!r} is not a topic filter: it must be 1 to 65,535 bytes of printable text")
    *levels, last = topic.split("/")
    if "#" in levels or any(len(level) > 1 and re.search("[+#]", level) for level in (*levels, last)):
        raise ValueError(f"{topic!r} is not a topic filter: + must fill a level, and # must be the whole last level")
