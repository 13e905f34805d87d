"""The first line of each message of a followed log, and the daemon's answer to it.

A broker's acknowledgement does not say that Sentinel has the lines, and equal lines cannot be told from a repeat.
So a message has an id, by which it counts once, and which the daemon publishes once the lines are safe.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

CONFIRMATIONS = "sentinel/confirmed/"

_STAMP = re.compile(rb"# sentinel ([0-9a-f]{16})(?: ([0-9a-f]{8}/[0-9a-f]{8}))?\n")


class Stamp(NamedTuple):
    id: str
    sender: str = ""  # the last two levels of the topic for the confirmation; empty if none is wanted

    def line(self) -> bytes:
        return f"# sentinel {self.id} {self.sender}".rstrip().encode() + b"\n"


def split_stamp(payload: bytes) -> tuple[Stamp | None, bytes]:
    if found := _STAMP.match(payload):
        return Stamp(found[1].decode(), (found[2] or b"").decode()), payload[found.end() :]
    return None, payload


def confirmations_of(stamps: Iterable[Stamp]) -> list[tuple[str, bytes]]:
    """A topic and a payload for each sender that wants one."""
    ids: dict[str, dict[str, None]] = defaultdict(dict)
    for stamp in stamps:
        ids[stamp.sender][stamp.id] = None
    return [(CONFIRMATIONS + sender, " ".join(own).encode()) for sender, own in ids.items() if sender]
