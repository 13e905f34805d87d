"""Decodes an inlet's spans, and routes their samples and requests to the partitions of their entities."""

import hashlib
from collections import defaultdict
from functools import lru_cache
from itertools import groupby

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from sentinel.cluster.keyring import Keyring, Sealed
from sentinel.cluster.rabbitmq.envelopes import Envelopes
from sentinel.cluster.routing import records
from sentinel.cluster.routing.spans import Span
from sentinel.common.annotations import Annotate
from sentinel.common.requests import Requests
from sentinel.common.samples import Batch, Renamings
from sentinel.config import Settings
from sentinel.ingest.decode.dispatch import Decoded, Dispatcher
from sentinel.ingest.decode.sparkplug_nodes import SparkplugMessages, node_of
from sentinel.ingest.mqtt.stamps import Stamp

_ARRIVAL_STEP = 0.1  # seconds: how finely a sample without a time of its own is dated

Integers = NDArray[np.intp]


@lru_cache(maxsize=1 << 18)
def partition_of(entity: str, partitions: int) -> int:
    """Part of the format: a change would part every entity from its models."""
    return int.from_bytes(hashlib.blake2b(entity.encode(), digest_size=8).digest()) % partitions


class Partitioner:
    def __init__(self, settings: Settings) -> None:
        self.dispatcher, self.keyring = Dispatcher(settings), Keyring()
        self.stamps: list[Stamp] = []  # of what was routed last
        self._envelopes, self._partitions = Envelopes(settings), settings.cluster.partitions

    def configure(self, settings: Settings) -> None:
        self.dispatcher.configure(settings)
        self._envelopes = Envelopes(settings)

    def route(
        self, inlet: int, writer: int, spans: list[Span], visitors_until: float | None = None
    ) -> list[list[bytes]]:
        """The messages for each partition."""
        routed: list[list[bytes]] = [[] for _ in range(self._partitions)]
        self.stamps = []
        for span in spans:
            shares, end = self._shares(span), span.end
            for partition, messages in enumerate(routed):
                body = records.pack(shares[partition])
                starts = range(0, len(body) or 1, records.FRAGMENT_BYTES)
                head = inlet, end.offset, end.time, span.missing, writer
                needs_key = any(isinstance(entry, Sealed) for entry in shares[partition])
                for fragment, start in enumerate(starts):
                    piece = body[start : start + records.FRAGMENT_BYTES]
                    share = records.DataRecord(*head, fragment, len(starts), piece, visitors_until, needs_key)
                    messages.append(records.encode(share))
        return routed

    def _shares(self, span: Span) -> dict[int, list[records.Routed]]:
        shares: dict[int, list[records.Routed]] = defaultdict(list)
        for entry in self._decode(span):
            if isinstance(entry, Requests):
                partition = partition_of(entry.site, self._partitions)
                shares[partition].append(self.keyring.seal(entry, partition, span.end.time))
            elif isinstance(entry, Annotate):
                for partition in range(self._partitions):
                    shares[partition].append(entry)
            elif isinstance(entry, Renamings):
                for each in entry.each:
                    old, new = (partition_of(name, self._partitions) for name in (each.entity, each.to))
                    # No learning moves between partitions.
                    kept = each if old == new else replace(each, series=dict.fromkeys(each.series, ""))
                    shares[old].append(Renamings(entry.now, [kept]))
            elif isinstance(entry, SparkplugMessages):
                # A node's devices stay with it, for they share its births and its death.
                for node, messages in groupby(entry.messages, lambda message: node_of(message[0])):
                    shares[partition_of(node, self._partitions)].append(replace(entry, messages=list(messages)))
            else:
                for partition, batch in _split(entry, self._partitions).items():
                    shares[partition].append(batch)
        return shares

    def _decode(self, span: Span) -> list[Decoded]:
        entries: list[Decoded] = []
        dated: Batch | None = None  # the last batch, if all its rows have times of their own
        for _, together in groupby(span.chunks, lambda chunk: chunk.time // _ARRIVAL_STEP):
            chunks = list(together)
            messages = self._envelopes.open(chunks)
            for entry in self.dispatcher.decode(messages, chunks[-1].time) if messages else ():
                if not isinstance(entry, Batch) or not np.isfinite(np.frombuffer(entry.times)).all():
                    entries.append(entry)
                    dated = dated if isinstance(entry, Requests) else None
                elif dated is None:
                    entries.append(dated := entry)
                else:
                    _extend(dated, entry)
            self.stamps += self.dispatcher.stamps if messages else []
        return entries


def _extend(batch: Batch, more: Batch) -> None:
    batch.arrived = more.arrived
    batch.shapes += more.shapes
    batch.rows += more.rows
    batch.times += more.times
    batch.values += more.values


def _split(batch: Batch, partitions: int) -> dict[int, Batch]:
    owners = np.array([partition_of(shape.entity, partitions) for shape in batch.shapes], np.uint16)
    rows = np.array(batch.rows)
    sizes = rows * [len(shape.names) for shape in batch.shapes]
    order = np.argsort(owners, kind="stable")
    shapes = list(map(batch.shapes.__getitem__, order.tolist()))
    times, time_ends = _gather(batch.times, rows, order)
    values, value_ends = _gather(batch.values, sizes, order)
    parts, start = {}, 0
    for partition, end in enumerate(np.bincount(owners).cumsum().tolist()):
        if end > start:
            parts[partition] = Batch(
                batch.arrived,
                shapes[start:end],
                rows[order[start:end]].tolist(),
                bytearray(times[time_ends[start] : time_ends[end]]),
                bytearray(values[value_ends[start] : value_ends[end]]),
            )
        start = end
    return parts


def _gather(doubles: bytearray, sizes: Integers, order: Integers) -> tuple[memoryview, Integers]:
    """Puts runs of these sizes in another order. Also returns 0, and where each then ends."""
    starts, moved = sizes.cumsum() - sizes, sizes[order]
    ends = np.concatenate(([0], moved.cumsum()))
    sources = np.repeat(starts[order] - ends[:-1], moved) + np.arange(ends[-1])
    return np.frombuffer(doubles)[sources].data, ends
