"""Tells a message that the broker delivers again from a new one with the same text.

A receipt is a digest of a message's text, and then the packet identifier under which it came.
"""

import hashlib
from collections import Counter, defaultdict, deque

from sentinel.common.requests import DIGEST_BYTES
from sentinel.ingest.mqtt.message import UNNUMBERED, Message

_TEXT_BYTES = DIGEST_BYTES - len(UNNUMBERED)
_MOST_RESTORED = 65_535
SETTLED = bytes(DIGEST_BYTES)  # among receipts: the broker had heard that all before it were taken


def receipt_for(message: Message, key: str) -> bytes:
    """Empty at QoS 0. Without the key, a short message could be guessed from it."""
    return _digest(message, key)[:_TEXT_BYTES] + message.packet_id if message.packet_id else b""


def _digest(message: Message, key: str = "") -> bytes:
    return hashlib.sha256((key + message.topic).encode(errors="replace") + message.payload).digest()[:DIGEST_BYTES]


class Repeats:
    """What may come again in one backlog. MQTT has a broker send it under its first packet identifier.

    RabbitMQ counts from 1 again instead. Then only its DUP flag and the text are left to go by,
    and that it sends nothing again that it has settled, unless it crashed.
    """

    def __init__(self, receipts: bytes = b"", broker_was_lost: bool = False) -> None:
        self._ids: dict[bytes, list[bytes]] = defaultdict(list)  # by text
        is_settled = False
        for at in reversed(range(0, len(receipts), DIGEST_BYTES)):
            receipt = receipts[at : at + DIGEST_BYTES]
            is_settled |= receipt == SETTLED and not broker_was_lost
            if not (is_settled and receipt.endswith(UNNUMBERED)):
                self._ids[receipt[:_TEXT_BYTES]].append(receipt[_TEXT_BYTES:])

    def claim(self, message: Message, receipt: bytes) -> bool:
        """Whether it was learned already. Each receipt answers for one message."""
        ids = self._ids.get(receipt[:_TEXT_BYTES], [])
        if message.packet_id == UNNUMBERED:
            return message.redelivered and bool(ids and ids.pop())
        if is_known := message.packet_id in ids:
            ids.remove(message.packet_id)
        return is_known


class Restored:
    """A broker that crashes goes back to its last save, and sends again what was waiting then, even at QoS 0.

    Those have only their text to go by. So it counts only after a lost connection, and only if it had waited before.
    """

    def __init__(self) -> None:
        self._waited: deque[bytes] = deque(maxlen=_MOST_RESTORED)
        self._expected: Counter[bytes] = Counter()

    def expect(self, has_reconnected: bool) -> None:
        self._expected = Counter(self._waited if has_reconnected else ())

    def claim(self, message: Message) -> bool:
        """Whether this message of a backlog was learned already."""
        if is_known := self._expected[digest := _digest(message)] > 0:
            self._expected[digest] -= 1
        else:
            self._waited.append(digest)
        return is_known
