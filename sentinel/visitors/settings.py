"""Settings of the reading and judging of website visitors."""

import hashlib
from ipaddress import ip_network
from typing import Annotated, Self

from msgspec import Meta
from msgspec.structs import replace

from sentinel.common.log_format import parse_format
from sentinel.common.settings_section import Section

Seconds = Annotated[float, Meta(gt=0, le=1e10)]

_SHORTEST_KEY = 16  # there are few addresses, so whoever guesses the key can undo every hash
_DIGEST = "a key whose digest is "


class VisitorSettings(Section, frozen=True):
    epsilon: Annotated[float, Meta(gt=0, lt=1)] = 1e-4
    log_format: str | None = None  # tried before the known ones
    proxies: tuple[str, ...] = ()  # networks whose X-Forwarded-For is believed
    allow_networks: tuple[str, ...] = ()
    allow_agents: tuple[Annotated[str, Meta(min_length=1)], ...] = ()  # parts of user agents, in any case
    hash_key: str | None = None
    hash_key_file: str | None = None
    keep_evidence: bool | None = None  # suspicious visitors' paths and agents; by default, unless there is a hash key
    forget_after_seconds: Seconds = 7 * 24 * 3600
    max_visitors: Annotated[int, Meta(gt=0, lt=2**31)] = 1_000_000  # of all sites together
    max_sites: Annotated[int, Meta(gt=0, le=10_000)] = 100
    block_list: bool = False
    block_seconds: Seconds = 3600

    def __post_init__(self) -> None:
        for network in self.proxies + self.allow_networks:
            ip_network(network, strict=False)
        if self.log_format:
            parse_format(self.log_format)
        if self.hash_key is not None and len(self.hash_key) < _SHORTEST_KEY:
            raise ValueError(f"hash_key must have at least {_SHORTEST_KEY} characters")
        if self.hash_key_file and not self.hash_key:
            raise ValueError("no key was read from hash_key_file")
        if self.hash_key and self.block_list:
            raise ValueError("block_list needs the addresses that hash_key hides; choose one")

    @property
    def keeps_evidence(self) -> bool:
        return not self.hash_key if self.keep_evidence is None else self.keep_evidence

    def without_key(self) -> Self:
        """For what is kept on disk beside the hashes. It tells one key from another, and is no use for hashing."""
        if not self.hash_key or self.hash_key.startswith(_DIGEST):
            return self
        digest = hashlib.sha256(_DIGEST.encode() + self.hash_key.encode(errors="replace")).hexdigest()
        return replace(self, hash_key=_DIGEST + digest[:8], hash_key_file=None)
