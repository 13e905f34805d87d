"""Encrypts requests for a partition's log. Nothing can be cut out of a log, so they are erased by losing their keys.

Requests are sealed with the partition's key of their time, which the broker keeps until checkpoints cover them. Inside
that, paths and user agents have keys that are only ever in the workers' memory, and not for long: an inlet cannot know
who is suspicious, and all that may be left of them is the evidence that the partition's owner has taken.
"""

import secrets
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from msgspec.structs import replace

from sentinel.cluster.ratchet import Key, Ratchet
from sentinel.common.requests import Requests

Keys = dict[int, bytes]  # of paths and user agents, by when each was made, in nanoseconds

_IN_USE, _KEPT = 60 * 10**9, 600 * 10**9


class Sealed(msgspec.Struct, array_like=True, tag="sealed"):
    key: int  # the time that names it
    nonce: bytes
    ciphertext: bytes

    @classmethod
    def of(cls, key: int, secret: bytes, content: object) -> "Sealed":
        nonce = secrets.token_bytes(12)
        return cls(key, nonce, ChaCha20Poly1305(secret).encrypt(nonce, msgspec.msgpack.encode(content), None))

    def open(self, secret: bytes | None) -> bytes | None:
        """None without the right key."""
        with suppress(InvalidTag):
            return secret and ChaCha20Poly1305(secret).decrypt(self.nonce, self.ciphertext, None)
        return None


class Keyring:
    def __init__(self) -> None:
        self.ask_others: Callable[[], Iterable[Keys]] = tuple  # each worker's `keys`, as they come
        self.ask_broker: Callable[[int, float], Key]  # for a partition's stored key, or a first one for that time
        self._ratchets: dict[int, tuple[int, Ratchet]] = {}  # by partition, with when each was fetched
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

    def seal(self, requests: Requests, partition: int, taken: float) -> Sealed:
        """`taken` is when the broker took them, by which a partition knows that it has had all of a key's requests."""
        now, texts = time.time_ns(), None
        self._ratchets = {number: held for number, held in self._ratchets.items() if abs(now - held[0]) < _IN_USE}
        if partition not in self._ratchets:
            self._ratchets[partition] = now, Ratchet(self.ask_broker(partition, taken))
        if requests.paths:
            keys = self.keys()
            if self._own not in keys or abs(now - self._own) > _IN_USE:
                self._own, keys = now, self.keys({now: secrets.token_bytes(32)})
            texts = Sealed.of(self._own, keys[self._own], (requests.paths, requests.agents))
        key = self._ratchets[partition][1].at(taken)
        return Sealed.of(key.start, key.secret, (replace(requests, paths=[], agents=[]), texts))

    def unseal(self, sealed: Sealed, ratchet: Ratchet) -> Requests | None:
        """Without their own key the texts are blank, and the evidence still gets its timeline and statuses."""
        if not (content := sealed.open(ratchet.at(sealed.key).secret)):
            return None
        requests: Requests
        requests, texts = msgspec.msgpack.decode(content, type=tuple[Requests, Sealed | None])
        if texts and (content := texts.open(self._find(texts.key))):
            requests.paths, requests.agents = msgspec.msgpack.decode(content, type=tuple[list[bytes], list[str]])
        elif texts:
            requests.paths, requests.agents = [b""] * len(requests), [""] * len(requests.crawlers)
        return requests

    def _find(self, made: int) -> bytes | None:
        now = time.time_ns()
        is_elsewhere = made not in self.keys() and made > max(self._gone_before, now - _KEPT)
        if is_elsewhere and not any(made in self.keys(theirs) for theirs in self.ask_others()):
            self._gone_before = max(now, made)
        return self.keys().get(made)
