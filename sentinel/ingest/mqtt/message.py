"""An MQTT message, free of any client library."""

import msgspec

UNNUMBERED = b"\0\0"  # in place of a packet identifier that the broker would not use again for a redelivery


class Message(msgspec.Struct, gc=False):
    topic: str
    payload: bytes
    retained: bool = False  # delivered from the broker's store on subscribing, not just published
    packet_id: bytes = b""  # two bytes at QoS 1
    redelivered: bool = False  # the DUP flag: the broker has tried to send it before
