"""Many messages in one buffer, so that none needs a Python object until somebody asks for it."""

from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from sentinel.ingest.mqtt.message import Message

DUP, QOS, RETAIN = 0b1000, 0b110, 1
# A PUBLISH packet's first byte, and where its parts lie in the buffer. A packet identifier follows the topic.
SPAN = np.dtype([(name, "i8") for name in ("flags", "topic", "topic_end", "payload", "end")])


class Messages(Sequence[Message]):
    def __init__(self, data: bytes, spans: NDArray[Any], objects: Sequence[Message] = ()) -> None:
        self.data, self.spans, self._objects = data, spans, objects

    @classmethod
    def of(cls, messages: Sequence[Message]) -> "Messages":
        if isinstance(messages, Messages):
            return messages
        parts = [b""] * (2 * len(messages))
        parts[::2] = [message.topic.encode(errors="surrogatepass") for message in messages]
        parts[1::2] = [message.payload for message in messages]
        ends, spans = np.fromiter(map(len, parts), np.int64, len(parts)).cumsum(), np.zeros(len(messages), SPAN)
        spans["topic"][1:], spans["end"] = ends[1:-1:2], ends[1::2]
        spans["topic_end"] = spans["payload"] = ends[::2]
        spans["flags"] = [message.retained for message in messages]
        return cls(b"".join(parts), spans, messages)

    def __len__(self) -> int:
        return len(self.spans)

    def __iter__(self) -> Iterator[Message]:
        return iter(self[:])

    @overload
    def __getitem__(self, place: int) -> Message: ...

    @overload
    def __getitem__(self, place: slice) -> list[Message]: ...

    def __getitem__(self, place: int | slice) -> Message | list[Message]:
        return self.at(np.arange(len(self))[place]) if isinstance(place, slice) else self.at(np.array([place]))[0]

    def at(self, places: NDArray[np.intp]) -> list[Message]:
        if self._objects:
            return list(map(self._objects.__getitem__, places.tolist()))
        data = self.data
        return [
            Message(
                data[topic:topic_end].decode("utf-8", "backslashreplace"),
                data[payload:end],
                flags & RETAIN == RETAIN,
                data[topic_end : topic_end + 2] if flags & QOS else b"",
                flags & DUP == DUP,
            )
            for flags, topic, topic_end, payload, end in self.spans.take(places).tolist()
        ]

    def of_the_broker(self) -> list[Message]:
        """Those whose topic begins with `$`."""
        starts = self.spans["topic"]
        firsts = np.frombuffer(self.data, np.uint8).take(starts, mode="clip")
        return self.at(np.flatnonzero((firsts == ord("$")) & (starts < self.spans["topic_end"])))
