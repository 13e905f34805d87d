"""Writes batches as messages in Sentinel's own payload."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from urllib.parse import quote

import msgspec
import numpy as np

from sentinel.common.errors import UserError
from sentinel.common.samples import Batch
from sentinel.ingest.decode.topics import IGNORED, Router
from sentinel.ingest.formats.limits import MAX_NAME_LENGTH
from sentinel.ingest.formats.times import CLOCKLESS_BEFORE, UNIT_LIMITS
from sentinel.ingest.settings import IngestSettings
from sentinel.ingest.tables.source import OnFault

_MESSAGE_BYTES = 100_000  # few messages for a broker to queue, and each below the limits of hosted ones
_MAX_LEVELS = 7  # some brokers allow no more than eight in a topic

_router = Router(IngestSettings())


@lru_cache(maxsize=1 << 16)
def topic_of(entity: str) -> str:
    """What a topic cannot hold is percent-encoded, in such a way that two entities never share a topic."""
    level = re.sub(r"%(?=[0-9A-F]{2})", "%25", entity)
    level = "".join(
        char if char.isprintable() and char not in "+#" else quote(char, errors="replace") for char in level
    )
    if level.count("/") >= _MAX_LEVELS or _router.route(f"metrics/{level}") is IGNORED:
        level = level.replace("/", "%2F")
    if not 0 < len(level) <= MAX_NAME_LENGTH:
        raise UserError(f"an entity's name must have 1 to {MAX_NAME_LENGTH:,} characters: {entity!r:.60}")
    return f"metrics/{level}"


def messages(batch: Batch, on_fault: OnFault) -> Iterator[tuple[str, bytes, int]]:
    """The topic, the payload and the number of rows of each message. Rows keep their order, and floats their bits."""
    for entity, rows in groupby(_encoded_rows(batch, on_fault), itemgetter(0)):
        pending: list[bytes] = []
        size = 0
        for _, row in rows:
            if pending and size + len(row) > _MESSAGE_BYTES:
                yield topic_of(entity), _payload(pending), len(pending)
                pending, size = [], 0
            pending.append(row)
            size += len(row) + 1
        yield topic_of(entity), _payload(pending), len(pending)


def _payload(rows: list[bytes]) -> bytes:
    return rows[0] if len(rows) == 1 else b"[%s]" % b",".join(rows)


def _encoded_rows(batch: Batch, on_fault: OnFault) -> Iterator[tuple[str, bytes]]:
    times, values = iter(np.frombuffer(batch.times).tolist()), np.frombuffer(batch.values)
    is_whole = bool(np.isfinite(values).all())
    at = 0
    for shape, count in zip(batch.shapes, batch.rows, strict=True):
        for _ in range(count):
            time, row = next(times), values[at : (at := at + len(shape.names))].tolist()
            pairs = zip(shape.names, row, strict=True)
            fields = dict(pairs) if is_whole else {name: value for name, value in pairs if math.isfinite(value)}
            if not CLOCKLESS_BEFORE <= time < UNIT_LIMITS[0]:
                # A listener would take it for the present, and then refuse the rest as late.
                on_fault(f"the time {time:g} of {shape.entity!r:.60} is no date from 1975 on")
            elif fields:
                yield shape.entity, msgspec.json.encode({"time": time, **fields})
