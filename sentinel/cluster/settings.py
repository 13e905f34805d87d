"""Settings of a worker's connection to RabbitMQ, and of what it declares there."""

from typing import Annotated, NamedTuple
from urllib.parse import unquote, urlsplit

from msgspec import Meta

from sentinel.ingest.mqtt.login import Login

_PORTS = {"amqp": (5672, 5552), "amqps": (5671, 5551)}  # RabbitMQ's usual ones for AMQP and for streams


class Node(NamedTuple):
    host: str
    amqp_port: int
    stream_port: int


class ClusterSettings(Login, frozen=True):
    url: str | None = None  # amqp://HOST[:PORT][,HOST[:PORT]...][/VHOST]; None: run as a single daemon
    stream_ports: tuple[Annotated[int, Meta(gt=0, lt=2**16)], ...] = ()  # one for all nodes, or one for each
    name: Annotated[str, Meta(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}\Z")] = "sentinel"  # begins every stream's
    partitions: Annotated[int, Meta(gt=0, le=4096)] = 12  # divides evenly among 1, 2, 3, 4, 6 and 12 workers
    inlets: Annotated[int, Meta(gt=0, le=200)] = 4
    # Of each inlet and each partition.
    retention_seconds: Annotated[int, Meta(ge=60)] = 24 * 3600
    retention_bytes: Annotated[int, Meta(ge=1 << 20)] = 1 << 30

    def __post_init__(self) -> None:
        if self.url is not None:
            self.check_login(self.uses_tls, f"amqps://{self.nodes[0].host}")

    @property
    def uses_tls(self) -> bool:
        return self._parts[0] == "amqps"

    @property
    def logs_in_by_certificate(self) -> bool:
        return bool(self.cert_file and not self.username)

    @property
    def credentials(self) -> tuple[str, str]:
        """Without a username, the login that a new RabbitMQ accepts on loopback."""
        if self.username is None:
            return "guest", "guest"
        return self.username, self.password.reveal() if self.password else ""

    @property
    def virtual_host(self) -> str:
        return unquote(self._parts[2]) or "/"

    @property
    def nodes(self) -> list[Node]:
        scheme, addresses, _ = self._parts
        amqp_port, stream_port = _PORTS[scheme]
        stream_ports = self.stream_ports or (stream_port,)
        if len(stream_ports) not in (1, len(addresses)):
            raise ValueError("stream_ports must hold one port for all nodes, or one for each node of the URL")
        return [
            Node(host, port or amqp_port, stream_ports[at % len(stream_ports)])
            for at, (host, port) in enumerate(addresses)
        ]

    @property
    def _parts(self) -> tuple[str, list[tuple[str, int | None]], str]:
        """No error quotes the URL, which may hold a password."""
        url = self.url or ""
        if "@" in url:
            raise ValueError(
                "the cluster's URL shows in process lists, so its login goes in username and password_file"
            )
        scheme, _, rest = url.partition("://")
        hosts, _, path = rest.partition("/")
        try:
            addresses = [(each.hostname or "", each.port) for each in (urlsplit(f"//{h}") for h in hosts.split(","))]
            if scheme in _PORTS and all(host and port != 0 for host, port in addresses) and not set("?# ") & set(url):
                return scheme, addresses, path
        except ValueError:
            pass
        raise ValueError("the cluster must be a URL such as amqp://node1,node2,node3, or begin amqps:// for TLS")
