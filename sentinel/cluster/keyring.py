"""Keeps visitors' paths and user agents unreadable in a partition's log, out of which nothing can be cut.

An inlet cannot know who is suspicious, so it seals them all. Its keys are only ever in the workers' memory, and not
for long. After that, all that is left is the evidence that the partition's owner has taken.
"""

import hashlib
import secrets
import threading
import time
from collections.abc import Callable, Iterable

import msgspec
import numpy as np
from msgspec.structs import replace

from sentinel.common.requests import Requests

Keys = dict[int, bytes]  # by when each was made, in nanoseconds

_IN_USE, _KEPT = 60 * 10**9, 600 * 10**9


class _Sealed(msgspec.Struct, array_like=True):
    made: int  # of its key
    nonce: bytes
    texts: bytes


class Keyring:
    def __init__(self) -> None:
        self.ask_others: Callable[[], Iterable[Keys]] = tuple  # each worker's `keys`, as they come
        self._keys: Keys = {}
        self._own = 0
        self._gone_before = 0  # no worker has an older key that is not here
        self._lock = threading.Lock()

    def keys(self, more: Keys | None = None) -> Keys:
        """Take in `more`, and drop those that are too old. For any thread."""
        with self._lock:
            oldest = time.time_ns() - _KEPT
            self._keys = {made: key for made, key in (self._keys | (more or {})).items() if made > oldest}
            return self._keys

    def seal(self, requests: Requests) -> Requests:
        if not requests.paths:
            return requests
        keys, now, nonce = self.keys(), time.time_ns(), secrets.token_bytes(16)
        if self._own not in keys or abs(now - self._own) > _IN_USE:
            self._own, keys = now, self.keys({now: secrets.token_bytes(32)})
        texts = _cipher(keys[self._own], nonce, msgspec.msgpack.encode((requests.paths, requests.agents)))
        return replace(requests, paths=[], agents=[], sealed=msgspec.msgpack.encode(_Sealed(self._own, nonce, texts)))

    def unseal(self, requests: Requests) -> Requests:
        """Without the key the texts are blank, and the evidence still gets its timeline and statuses."""
        if not requests.sealed:
            return requests
        sealed = msgspec.msgpack.decode(requests.sealed, type=_Sealed)
        paths, agents = [b""] * len(requests), [""] * len(requests.crawlers)
        if key := self._find(sealed.made):
            texts = _cipher(key, sealed.nonce, sealed.texts)
            paths, agents = msgspec.msgpack.decode(texts, type=tuple[list[bytes], list[str]])
        return replace(requests, paths=paths, agents=agents, sealed=b"")

    def _find(self, made: int) -> bytes | None:
        now = time.time_ns()
        is_elsewhere = made not in self.keys() and made > max(self._gone_before, now - _KEPT)
        if is_elsewhere and not any(made in self.keys(theirs) for theirs in self.ask_others()):
            self._gone_before = max(now, made)
        return self.keys().get(made)


def _cipher(key: bytes, nonce: bytes, text: bytes) -> bytes:
    """SHAKE-256 as a stream cipher, which is its own inverse."""
    stream = hashlib.shake_256(key + nonce).digest(len(text))
    return (np.frombuffer(text, np.uint8) ^ np.frombuffer(stream, np.uint8)).tobytes()
