"""Decodes payloads, and unpacks batches for comparison."""

import math
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote_to_bytes

import numpy as np

from sentinel.config import Settings, load_settings
from sentinel.ingest.decode.decoder import Decoder
from sentinel.ingest.decode.rejections import Rejections
from sentinel.ingest.mqtt.message import Message

ARRIVED = 1_790_000_030.0
CASES = sorted(path.parent for path in (Path(__file__).parents[1] / "testdata/payloads").glob("*/messages.txt"))


class Sample(NamedTuple):
    entity: str
    series: str
    value: float
    time: float | None = None
    is_counter: bool = False
    is_gauge: bool = False


def case_messages(folder):
    blocks = re.split(r"^> ", (folder / "messages.txt").read_text("utf-8"), flags=re.MULTILINE)[1:]
    parts = (block.removesuffix("\n").partition("\n") for block in blocks)
    return [Message(topic, unquote_to_bytes(payload)) for topic, _, payload in parts]


def case_settings(folder):
    file = folder / "sentinel.toml"
    return load_settings(file if file.exists() else None)


def unpack(batch):
    values = iter(np.frombuffer(batch.values).tolist())
    shapes = [shape for shape, rows in zip(batch.shapes, batch.rows, strict=True) for _ in range(rows)]
    samples = [
        Sample(
            shape.entity,
            name,
            next(values),
            None if math.isnan(time) else time,
            name in shape.counters,
            name in shape.gauges,
        )
        for shape, time in zip(shapes, np.frombuffer(batch.times).tolist(), strict=True)
        for name in shape.names
    ]
    assert next(values, None) is None
    return samples


def new_decoder(settings=None):
    settings, rejections = settings or Settings(), Rejections()
    return Decoder(settings.ingest, settings.zone, rejections), rejections.counts


def decode(*messages, settings=None):
    """The samples, and the counts of what was refused. Later passes take shorter paths, and must give the same."""
    decoder, counts = new_decoder(settings)
    samples, refused = unpack(decoder.decode(messages, ARRIVED)), dict(counts)
    for _ in range(2):
        counts.clear()
        assert (unpack(decoder.decode(messages, ARRIVED)), counts) == (samples, refused)
    return samples, refused
