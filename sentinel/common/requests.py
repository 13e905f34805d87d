"""Requests as they travel from `ingest` through the journal to `visitors`."""

from enum import IntEnum
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

TOPIC_PREFIX = "visitors/"
MAX_NUMBERS = 12  # an application's own features, in one event and on one site
MAX_CRAWLER_CHARS = 24
MAX_PATH_BYTES, MAX_AGENT_CHARS = 120, 200  # as evidence
DIGEST_BYTES = 8
SECTION_SHIFT = 16  # the bits of an ITEM's hash from here up are those of its path without the ids


class Mark(IntEnum):
    """The bits of a request's `marks`."""

    ASSET = 1  # by its path: an image, a style sheet, a script or a font
    POST = 2  # or another method that writes
    REFERRED = 4
    UNREFERRED = 8  # with neither, the log does not record referrers
    EVENT = 16  # an application's event, which has no path
    NAMED = 32  # the visitor is an id or a host name, however much it looks like an address
    ALLOWED = 64
    PROXY = 128  # a configured proxy that named no client
    ROBOTS_FILE = 256
    ICON = 512  # one that browsers ask for of their own accord
    LOGIN = 1024  # by a word in its path: a place where credentials go
    CONTENT = 2048  # likewise: one where people put their work, such as uploads and drafts
    SEARCH_ENGINE = 4096  # by its user agent, which anyone can claim
    ITEM = 8192  # by an id in its path: one particular thing, such as a post or an album
    CREDENTIALS = 16384  # a LOGIN that takes nothing else, whereas a tab also renews its session or token
    TIMER = 32768  # by a word in its path: what a tab asks for by itself, such as a ping or a refresh


REQUEST = np.dtype(
    [
        ("time", "f8"),
        ("visitor", "u4"),  # index into `visitors`
        ("crawler", "u4"),  # index into `crawlers` and `agents`
        ("path", "u4"),  # a hash
        ("bytes", "f4"),
        ("status", "u2"),
        ("marks", "u2"),
        ("agent", "u2"),  # a hash
        ("number_count", "u2"),  # how many of `numbers` are this request's
    ]
)
NUMBER = np.dtype([("name", "u4"), ("value", "f4")])  # the name is an index into `number_names`


class Requests(msgspec.Struct, array_like=True, tag="requests"):
    """One site's requests in arrival order, as packed columns. It holds no referrer or query string."""

    site: str
    arrived: float
    visitors: list[str] = []  # distinct; hashed, if hashing is on
    crawlers: list[str] = []  # "" for a user agent that declares none
    packed: bytes = b""  # a REQUEST each
    number_names: list[str] = []
    packed_numbers: bytes = b""  # a NUMBER each, request after request
    digests: bytes = b""  # a receipt of DIGEST_BYTES for each message of QoS 1 that they came in
    message_id: bytes = b""  # in their place, of DIGEST_BYTES: that of the one stamped message
    # Both are empty unless evidence is kept.
    paths: list[bytes] = []  # one for each request
    agents: list[str] = []  # one for each of `crawlers`

    def __len__(self) -> int:
        return len(self.packed) // REQUEST.itemsize

    @property
    def columns(self) -> NDArray[Any]:
        return np.frombuffer(self.packed, REQUEST)

    @property
    def numbers(self) -> NDArray[Any]:
        return np.frombuffer(self.packed_numbers, NUMBER)

    def with_texts_of(self, places: list[int]) -> "Requests":
        """A copy with the paths and user agents of these requests alone."""
        paths, agents = [b""] * len(self.paths), [""] * len(self.agents)
        for place, agent in zip(places, self.columns["crawler"][places].tolist(), strict=True):
            paths[place], agents[agent] = self.paths[place], self.agents[agent]
        return msgspec.structs.replace(self, paths=paths if places else [], agents=agents if places else [])
