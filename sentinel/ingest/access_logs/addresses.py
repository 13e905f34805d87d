"""Who sent a request: one spelling for each address, proxies, the allow-list and hashing."""

import hashlib
import re
import socket

from sentinel.common.networks import Networks, packed_address
from sentinel.common.requests import Mark
from sentinel.ingest.formats.names import valid_name
from sentinel.visitors.settings import VisitorSettings

MAX_ID_CHARS = 128
_MAX_HOPS = 32
_WITH_PORT = re.compile(r"\[(.*)\](?::\d+)?|([\d.]+):\d+")
_HOST_NAME = re.compile(r"[A-Za-z0-9][\w.:-]*", re.ASCII)

NOBODY = ("", 0)


class Identities:
    """Each method gives a visitor's name and marks, or NOBODY."""

    def __init__(self, settings: VisitorSettings) -> None:
        self._proxies = Networks(settings.proxies)
        self._allowed = Networks(settings.allow_networks)
        self._key = settings.hash_key and hashlib.sha256(settings.hash_key.encode(errors="replace")).digest()

    def of_peer(self, peer: str, forwarded: str) -> tuple[str, int]:
        if "," in peer:  # X-Forwarded-For, logged in the peer's place
            forwarded, _, peer = peer.rpartition(",")
            peer = peer.strip()
        address = _address_in(peer)
        if not address:
            return self.of_id(peer) if _HOST_NAME.fullmatch(peer) else NOBODY
        # From the right, for a client can put anything on the left.
        hops = forwarded.rsplit(",", _MAX_HOPS) if forwarded else []
        while hops and address in self._proxies and (hop := _address_in(hops.pop().strip())):
            address = hop
        marks = Mark.PROXY if address in self._proxies else Mark.ALLOWED if address in self._allowed else 0
        return self._hashed(socket.inet_ntop(socket.AF_INET if len(address) == 4 else socket.AF_INET6, address)), marks

    def of_id(self, name: str) -> tuple[str, int]:
        return (self._hashed(valid_name(name)), Mark.NAMED) if 0 < len(name) <= MAX_ID_CHARS else NOBODY

    def _hashed(self, name: str) -> str:
        # The letter keeps a spreadsheet from taking 1234e567 for a number.
        return "v" + hashlib.blake2s(name.encode(), key=self._key, digest_size=8).hexdigest() if self._key else name


def _address_in(text: str) -> bytes:
    if address := packed_address(text):
        return address
    match = _WITH_PORT.fullmatch(text)
    return packed_address(match[1] or match[2] or "") if match else b""
