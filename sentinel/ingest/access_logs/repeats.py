"""Tells a message that the broker delivers again from a new one with the same text.

A receipt is a digest of a message's text, and then the packet identifier under which it came.
"""

import hashlib
from collections import defaultdict

from sentinel.common.requests import DIGEST_BYTES
from sentinel.ingest.mqtt.message import UNNUMBERED, Message

_TEXT_BYTES = DIGEST_BYTES - len(UNNUMBERED)


def receipt_for(message: Message, key: str) -> bytes:
    """Empty at QoS 0, where nothing comes again. Without the key, a short message could be guessed from it."""
    if not message.packet_id:
        return b""
    digest = hashlib.sha256((key + message.topic).encode(errors="replace") + message.payload).digest()
    return digest[:_TEXT_BYTES] + message.packet_id


class Repeats:
    """What may come again in one backlog. MQTT has a broker send it under its first packet identifier.

    RabbitMQ counts from 1 again instead. Then only its DUP flag and the text are left to go by.
    """

    def __init__(self, receipts: bytes = b"") -> None:
        self._ids: dict[bytes, list[bytes]] = defaultdict(list)  # by text
        for at in range(0, len(receipts), DIGEST_BYTES):
            self._ids[receipts[at : at + _TEXT_BYTES]].append(receipts[at + _TEXT_BYTES : at + DIGEST_BYTES])

    def claim(self, message: Message, receipt: bytes) -> bool:
        """Whether it was learned already. Each receipt answers for one message."""
        ids = self._ids.get(receipt[:_TEXT_BYTES], [])
        if message.packet_id == UNNUMBERED:
            return message.redelivered and bool(ids and ids.pop())
        if is_known := message.packet_id in ids:
            ids.remove(message.packet_id)
        return is_known
