"""Reads Sparkplug's messages by the births before them. The births are part of the state, and so are journalled."""

from collections import deque
from collections.abc import Iterable, Iterator
from datetime import UTC
from functools import lru_cache
from itertools import groupby, islice
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import replace

from sentinel.common.samples import NO_TIME, Batch
from sentinel.ingest.decode.layouts import Layouts
from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.decode.rows import Rows
from sentinel.ingest.decode.survey import Survey
from sentinel.ingest.decode.topics import Router
from sentinel.ingest.formats import sparkplug
from sentinel.ingest.formats.limits import MAX_READINGS, check_count
from sentinel.ingest.formats.reading import Reading
from sentinel.ingest.formats.sparkplug import Birth, Metrics, Value
from sentinel.ingest.formats.times import Clock
from sentinel.ingest.settings import IngestSettings

_MOST_DECLARED = 4_000_000  # senders, aliases and types, in all
_MOST_REFUSALS = 100_000  # that nobody has taken, as while a journal is read
_time_of = attrgetter("time")


class SparkplugMessages(msgspec.Struct, array_like=True, tag="sparkplug"):
    arrived: float
    messages: list[tuple[str, bytes]]  # topics and payloads
    catching_up: bool = False


class _Sender(msgspec.Struct):
    birth: Birth = msgspec.field(default_factory=Birth)
    entity: str = ""  # that its latest values went to

    @property
    def size(self) -> int:
        return 1 + len(self.birth.names) + len(self.birth.types)


class _Node(msgspec.Struct):
    session: int | None = None  # the `bdSeq` of its birth
    senders: dict[str, _Sender] = {}  # by device; the node itself has an empty name


class SparkplugState(msgspec.Struct):
    settings: IngestSettings = msgspec.field(default_factory=IngestSettings)
    nodes: dict[str, _Node] = {}  # the one that was heard last is the last


def node_of(topic: str) -> str:
    return "/".join(topic.split("/")[1:4:2])


class SparkplugReader:
    def __init__(self, state: SparkplugState) -> None:
        self.state = state
        self._refusals = deque[tuple[str, str, str, int]](maxlen=_MOST_REFUSALS)
        self._size = sum(sender.size for node in state.nodes.values() for sender in node.senders.values())
        self.configure(state.settings)

    def configure(self, settings: IngestSettings) -> None:
        self.state.settings, self._layouts = settings, Layouts(settings)
        self._routes = lru_cache(maxsize=1 << 16)(Router(settings).route)

    def take_refusals(self) -> list[tuple[str, str, str, int]]:
        """The topic, the reason, a detail and a count of each."""
        refusals = list(self._refusals)
        self._refusals.clear()
        return refusals

    def read(self, messages: SparkplugMessages, survey: Survey | None = None) -> list[tuple[Batch, list[str]]]:
        """In their order: samples, and the entities that died after them. Never raises."""

        def skip(topic: str, detail: str, count: int) -> None:
            self._refusals.append((topic, "skipped_value", detail, count))

        clock = Clock(UTC, messages.arrived)
        steps = [(Rows(self._layouts, clock, skip, survey), list[str]())]
        for topic, payload in messages.messages:
            try:
                kind, node, device = sparkplug.address_of(topic)
                message = sparkplug.parse(payload)
                if kind == "DEATH":
                    steps[-1][1].extend(self._bury(node, device, sparkplug.session_of(message)))
                    continue
                if steps[-1][1]:
                    steps.append((Rows(self._layouts, clock, skip, survey), []))
                self._take(topic, self._sender(node, device, kind, message), kind == "BIRTH", message, steps[-1][0])
            except RejectedError as error:
                self._refusals.append((topic, error.reason, str(error), 1))
        return [(replace(rows.batch(), catching_up=messages.catching_up), dead) for rows, dead in steps]

    def _bury(self, name: str, device: str, session: int | None) -> list[str]:
        node = self.state.nodes.get(name, _Node())
        # The broker may publish an old connection's death after the node has come back on a new one.
        if not device and None not in (session, node.session) and session != node.session:
            return []
        return [sender.entity for each, sender in node.senders.items() if sender.entity and device in ("", each)]

    def _sender(self, name: str, device: str, kind: str, message: Any) -> _Sender:
        nodes = self.state.nodes
        node = nodes[name] = nodes.pop(name, _Node())
        if device not in node.senders:
            node.senders[device] = _Sender()
            self._size += 1
        if kind == "BIRTH":
            if not device:
                node.session = sparkplug.session_of(message)
            # After a node's birth, each of its devices must be born again too.
            for sender in [node.senders[device]] if device else node.senders.values():
                self._size -= sender.size - 1
                sender.birth = Birth()
        while self._size > _MOST_DECLARED and len(nodes) > 1:
            self._size -= sum(sender.size for sender in nodes.pop(next(iter(nodes))).senders.values())
        return node.senders[device]

    def _take(self, topic: str, sender: _Sender, is_birth: bool, message: Any, rows: Rows) -> None:
        metrics, size, count = Metrics(sender.birth, is_birth), sender.size, len(rows.packed)
        try:
            walk = metrics.values(message.metrics, Value("", 0.0, message.timestamp, False))
            values = list(islice(walk, MAX_READINGS + 1))
            check_count(len(values), MAX_READINGS, "values in a message")
            if is_birth:  # a metric's time is that of its last change, but it has that value now
                values = [each if each.is_historical else each._replace(time=message.timestamp) for each in values]
            if values:
                rows.add(topic, self._routes(topic), _readings(values))
        finally:
            self._size += sender.size - size
            if len(rows.packed) > count:
                sender.entity = rows.packed[-1][0].entity
        if aliases := metrics.unknown_aliases:
            cause = "is not in the latest birth" if sender.birth.names else "needs a birth, and none has been heard"
            detail = f"alias {aliases[0]} {cause}; restart the node, or request a rebirth"
            raise RejectedError("unknown_alias", detail)


def _readings(values: Iterable[Value]) -> Iterator[Reading]:
    """One for each time, oldest first."""
    for time, together in groupby(sorted(values, key=_time_of), _time_of):
        yield sparkplug.FORMAT, None, {value.name: value.number for value in together}, time or NO_TIME
