"""Settings of the notifications: where they go, and from which severity on."""

import hashlib
import socket
import ssl
from typing import Annotated, ClassVar
from urllib.parse import urlsplit

from msgspec import Meta

from sentinel.common.address import split_address
from sentinel.common.secret import Secret
from sentinel.common.settings_section import Section, Text
from sentinel.common.tls import client_context
from sentinel.engine.alerts.alert import Severity

_UNREAD = "sentinel/"  # no daemon takes input from under this


class Destination(Section, frozen=True):
    kind: ClassVar[str]

    name: Annotated[str, Meta(pattern=r"^[\w.-]{1,64}\Z")] | None = None  # None: its kind, numbered from the second
    min_severity: Severity = "warning"

    @property
    def fingerprint(self) -> str:
        """It is stored, and so is too short to tell a guess at a secret URL from the many others that fit."""
        return f"{self.kind}:{hashlib.sha256(self._address().encode()).hexdigest()[:6]}"

    def _address(self) -> str:
        raise NotImplementedError


class HttpDestination(Destination, frozen=True):
    url: Secret | None = None  # many services put their key in it
    url_file: Text | None = None
    token: Secret | None = None  # sent as a bearer token
    token_file: Text | None = None
    ca_file: Text | None = None  # None: the system's authorities
    timeout_seconds: Annotated[float, Meta(gt=0, le=600)] = 10

    def __post_init__(self) -> None:
        if self.url is None:
            raise ValueError("it needs a url or a url_file")
        _check_url(self.url.reveal(), "url")
        if self.token and not _is_one_word(self.token.reveal(), ascii_only=True):
            raise ValueError("the token must be ASCII, without spaces")
        if self.token and "@" in urlsplit(self.url.reveal()).netloc:
            raise ValueError("the url has a login and a token is set too; keep one of them")
        if self.ca_file:
            self.tls_context()

    def _address(self) -> str:
        assert self.url
        url = urlsplit(self.url.reveal())
        return url._replace(netloc=url.netloc.rpartition("@")[2], path=url.path.rstrip("/")).geturl()

    def tls_context(self) -> ssl.SSLContext:
        try:
            return client_context(self.ca_file)
        except ssl.SSLError:
            raise ValueError(f"cannot use ca_file {self.ca_file}: it must be PEM") from None
        except OSError as error:
            raise ValueError(f"cannot read ca_file {self.ca_file}: {error.strerror}") from None


class AlertmanagerSettings(HttpDestination, frozen=True):
    kind = "alertmanager"

    resend_seconds: Annotated[float, Meta(ge=0.1, le=3600)] = 60


class WebhookSettings(HttpDestination, frozen=True):
    kind = "webhook"

    min_severity: Severity = "critical"  # unlike the others, it may well ring a phone for whatever it is sent


class TopicSettings(Destination, frozen=True):
    kind = "mqtt"

    topic: Text = "sentinel/alerts"

    def __post_init__(self) -> None:
        if not self.topic.startswith(_UNREAD):
            raise ValueError(f"the topic must begin with {_UNREAD}, or a daemon would read the alerts as metrics")
        if not self.topic.isprintable() or set(self.topic) & set("+#"):
            raise ValueError("the topic must be printable text, without + or #")

    def _address(self) -> str:
        return self.topic


class NotifySettings(Section, frozen=True):
    base_url: Text | None = None  # at which people reach the page; None: where the daemon listens
    alertmanager: tuple[AlertmanagerSettings, ...] = ()
    webhook: tuple[WebhookSettings, ...] = ()
    mqtt: tuple[TopicSettings, ...] = ()

    def __post_init__(self) -> None:
        if self.base_url:
            _check_url(self.base_url, "base_url")
            if set(self.base_url) & set("?#") or "@" in urlsplit(self.base_url).netloc:
                raise ValueError("base_url is in every notification, so it may hold no login, query or fragment")
        if len(self.destinations) < len(self.alertmanager + self.webhook + self.mqtt):
            raise ValueError("two destinations have the same name")

    @property
    def destinations(self) -> dict[str, Destination]:
        return {
            destination.name or destination.kind + (f"-{number}" if number > 1 else ""): destination
            for group in (self.alertmanager, self.webhook, self.mqtt)
            for number, destination in enumerate(group, 1)
        }

    def page_url(self, listen: str) -> str:
        host, port = split_address(listen, "listen")
        host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        return (self.base_url or f"http://{host}:{port}").rstrip("/")


def _check_url(text: str, setting: str) -> None:
    """No error quotes it."""
    try:
        url = urlsplit(text)
        sound = url.scheme in ("http", "https") and url.hostname and url.hostname.encode("idna") and url.port != 0
    except ValueError:
        sound = False
    if not sound or not _is_one_word(text):
        raise ValueError(f"{setting} must be a URL without spaces that begins http:// or https://")


def _is_one_word(text: str, ascii_only: bool = False) -> bool:
    return text.isprintable() and " " not in text and (text.isascii() or not ascii_only)
