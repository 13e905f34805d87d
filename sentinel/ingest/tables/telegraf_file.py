"""What Telegraf writes to a file, line protocol or its JSON, as batches. Series are named as they are over MQTT."""

import math
import re
from collections.abc import Callable, Hashable, Iterator
from zoneinfo import ZoneInfo

import numpy as np

from sentinel.common.errors import UserError
from sentinel.ingest.decode.layouts import Layouts
from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.decode.topic_rules import TopicRule
from sentinel.ingest.decode.topics import Route, Router
from sentinel.ingest.formats import json_object, line_protocol
from sentinel.ingest.formats.limits import name_too_long
from sentinel.ingest.formats.numbers import to_number
from sentinel.ingest.formats.reading import Format, Keys, Reading, Readings
from sentinel.ingest.formats.times import Clock, epoch_seconds
from sentinel.ingest.settings import IngestSettings
from sentinel.ingest.tables.indexed_batch import IndexedBatch
from sentinel.ingest.tables.pivot import NO_ROW, Pivot
from sentinel.ingest.tables.source import Source

_TELEGRAF_JSON = re.compile(r'\s*\{(?=[^\n]*"fields": ?\{)(?=[^\n]*"name": ?")(?=[^\n]*"timestamp":)')


def holds_readings(head: str) -> bool:
    if _TELEGRAF_JSON.match(head):
        return True
    first_lines = "\n".join(head.split("\n", 50)[:50])
    lines = line_protocol.split_lines(first_lines.encode())[:5] if "=" in first_lines else []
    return 2 * sum(map(_is_line_protocol, lines)) >= max(1, len(lines))


def _is_line_protocol(line: bytes) -> bool:
    try:
        return any(map(math.isfinite, line_protocol.parse_line(line)[1].values()))
    except RejectedError:
        return False


class TelegrafFile:
    def __init__(self, source: Source, zone: ZoneInfo, entity: str, entity_tag: str | None) -> None:
        """`entity` owns the lines that name no host."""
        self._source = source
        self._topic = f"metrics/{entity}"
        self._clock = Clock(zone, math.inf)
        self._is_json = bool(_TELEGRAF_JSON.match(source.head))
        if entity_tag and not re.fullmatch(r"[^\d{}-][^{}]*", entity_tag):
            raise UserError(f"{source.label} has tags, not columns; give --entity-column the name of one")
        rule = TopicRule("#", entity=f"{{{entity_tag}}}") if entity_tag else None
        settings = IngestSettings(ignore_topics=(), ignore_series=(), rules=(rule,) if rule else ())
        self._layouts, self._route = Layouts(settings), Router(settings).route(self._topic)
        self._series: dict[tuple[Hashable, Keys], list[int]] = {}

    def batches(self, arrived: float) -> Iterator[IndexedBatch]:
        count = 0
        with Pivot() as pivot:
            for first_line, text in self._source.blocks():
                times: list[float] = []
                widths, series, values = [], [], []
                for time, ids, numbers in self._rows(text.encode(), first_line, pivot):
                    times.append(time)
                    widths.append(len(ids))
                    series += ids
                    values += numbers
                if times:
                    rows = np.full(len(values), NO_ROW)
                    rows[np.cumsum(widths) - widths] = np.arange(count, count := count + len(times))
                    seconds = epoch_seconds(np.array(times, np.float64)).repeat(widths)
                    pivot.add(rows, seconds, np.array(series), np.array(values))
            yield from pivot.batches(arrived)

    def _rows(self, data: bytes, first_line: int, pivot: Pivot) -> Iterator[tuple[float, list[int], list[float]]]:
        read: Callable[[bytes, Route, Clock], Readings] = json_object.read if self._is_json else line_protocol.read
        for number, line in _numbered_lines(data, first_line):
            try:
                yield from [self._row(reading, pivot) for reading in read(line, self._route, self._clock)]
            except RejectedError as error:
                self._source.fault(number, str(error))
                yield math.nan, [0], [math.nan]

    def _row(self, reading: Reading | RejectedError, pivot: Pivot) -> tuple[float, list[int], list[float]]:
        if isinstance(reading, RejectedError):
            raise reading
        kind, head, fields, time = reading
        if not math.isfinite(time) or not fields:
            raise RejectedError("malformed", "the line has no time" if fields else "the line has no fields")
        key = head, tuple(fields)
        if key not in self._series:
            self._series[key] = self._new_series(kind, *key, pivot)
        return time, self._series[key], list(map(to_number, fields.values()) if self._is_json else fields.values())

    def _new_series(self, kind: Format, head: Hashable, keys: Keys, pivot: Pivot) -> list[int]:
        shape = self._layouts.add(self._topic, self._route, kind, head, keys).shape
        if len(shape.names) < len(keys):
            raise name_too_long()
        return pivot.series(shape)


def _numbered_lines(data: bytes, number: int) -> Iterator[tuple[int, bytes]]:
    start = end = 0
    for line in line_protocol.split_lines(data):
        found = data.find(line, end)
        number += data.count(b"\n", start, found)
        start, end = found, found + len(line)
        if not line.startswith(b"```"):
            yield number, line
