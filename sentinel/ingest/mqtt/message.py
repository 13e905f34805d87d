"""An MQTT message, free of any client library."""

import msgspec


class Message(msgspec.Struct, gc=False):
    topic: str
    payload: bytes
    retained: bool = False  # delivered from the broker's store on subscribing, not just published
    packet_id: bytes = b""  # two bytes at QoS 1
    redelivered: bool = False  # the DUP flag: the broker has tried to send it before
