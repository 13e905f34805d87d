"""A partition's keys: one for each period of time, made from the one before it by a hash.

So a key opens all later requests and no earlier ones, and replacing the stored key by a later one erases the past.
"""

import hashlib
import secrets

import msgspec

PERIOD = 5  # seconds


class Key(msgspec.Struct, array_like=True, frozen=True):
    start: int  # of its period
    secret: bytes

    @classmethod
    def random(cls, time: float) -> "Key":
        return cls(start_of(time), secrets.token_bytes(32))

    def at(self, time: float) -> "Key":
        """Itself, for an earlier time."""
        secret = self.secret
        for _ in range(self.start, start_of(time), PERIOD):
            secret = hashlib.sha256(secret).digest()
        return Key(max(self.start, start_of(time)), secret)


class Ratchet:
    """Remembers the last key that it made, since the next is usually near."""

    def __init__(self, oldest: Key) -> None:
        self._oldest = self._last = oldest

    def at(self, time: float) -> Key:
        self._last = (self._last if self._last.start <= time else self._oldest).at(time)
        return self._last

    def drop_before(self, time: float) -> None:
        self._oldest = self.at(time)


def start_of(time: float) -> int:
    return int(time // PERIOD) * PERIOD
