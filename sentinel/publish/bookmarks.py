"""Finds the bookmark of a log on its way to a broker, however the broker is spelt.

A bookmark is named after the first spelling. The broker's other names and addresses are links to it.
"""

import fcntl
import hashlib
import os
import shlex
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from sentinel.common.address import reachable_at
from sentinel.common.errors import UserError
from sentinel.ingest.mqtt.connection import check_address
from sentinel.ingest.mqtt.settings import BrokerSettings

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_STANDARD_PORTS = (1883, 8883)  # of one broker, without and with TLS


@contextmanager
def claim_bookmark(state: Path, settings: BrokerSettings, topic: str, log: Path) -> Iterator[Path]:
    """Its file may not exist yet. A second publisher on it is refused, since each line would count twice."""
    bookmark = _file_for(state, settings, f"{topic} {_whole(log)}", ".json")
    with bookmark.with_suffix(".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another publisher is sending {log} to {topic} on this broker") from None
        yield bookmark


def claim_site(state: Path, settings: BrokerSettings, site: str, log: Path) -> None:
    """A site that is named after a file belongs to the first such file, since many are called access.log."""
    with _file_for(state, settings, site, ".site").open("a+b") as claim:
        fcntl.flock(claim, fcntl.LOCK_EX)
        claim.seek(0)
        if not (first := os.fsdecode(claim.read())):
            claim.write(os.fsencode(_whole(log)))
    if first not in ("", str(_whole(log))):
        raise UserError(
            f"{first} is already sent as the site {site!r}; give {log} a name of its own with --site, "
            f"or pass --site {shlex.quote(site)} if both are one site"
        )


def _whole(log: Path) -> Path:
    return log.parent.resolve() / log.name


def _file_for(state: Path, settings: BrokerSettings, subject: str, suffix: str) -> Path:
    folder, routes = state / "bookmarks", (f"{broker} {subject}" for broker in _spellings(settings))
    names = [folder / (hashlib.sha256(os.fsencode(route)).hexdigest()[:16] + suffix) for route in routes]
    file = next(filter(os.path.lexists, names), names[0]).resolve()
    state.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(exist_ok=True)
    for name in names:
        if name.name != file.name:
            with suppress(FileExistsError):
                name.symlink_to(file.name)
    return file


def _spellings(settings: BrokerSettings) -> list[str]:
    """HOST:PORT, the given one first."""
    check_address(settings)
    host, port = settings.address
    addresses = [reachable_at(str(found[4][0])) for found in socket.getaddrinfo(host, port)]
    own = {each.address for interface in psutil.net_if_addrs().values() for each in interface}
    is_here = host == socket.gethostname() or not own.isdisjoint(addresses)
    hosts = (host, *addresses, *(_THIS_MACHINE if is_here else ()))
    ports = (port, *(_STANDARD_PORTS if port in _STANDARD_PORTS else ()))
    return list(dict.fromkeys(f"{host}:{port}" for port in ports for host in hosts))
