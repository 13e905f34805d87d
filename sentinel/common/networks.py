"""Addresses as 4 or 16 bytes, and sets of networks. Parsing with `ipaddress` would cost more than a whole log line."""

import socket
from collections.abc import Iterable
from ipaddress import ip_network

_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"


def packed_address(text: str) -> bytes:
    """Empty if the text is no address."""
    try:
        if ":" not in text:
            return socket.inet_pton(socket.AF_INET, text)
        return socket.inet_pton(socket.AF_INET6, text.partition("%")[0]).removeprefix(_IPV4_IN_IPV6)
    except (OSError, ValueError):
        return b""


class Networks:
    def __init__(self, networks: Iterable[str]) -> None:
        self._prefixes: dict[tuple[int, int], set[int]] = {}  # by an address's bytes, and the bits that are the host's
        for network in (ip_network(text, strict=False) for text in networks):
            host_bits = network.max_prefixlen - network.prefixlen
            prefixes = self._prefixes.setdefault((network.max_prefixlen // 8, host_bits), set())
            prefixes.add(int(network.network_address) >> host_bits)

    def __contains__(self, address: bytes) -> bool:
        for (size, host_bits), prefixes in self._prefixes.items():
            if size == len(address) and int.from_bytes(address) >> host_bits in prefixes:
                return True
        return False
