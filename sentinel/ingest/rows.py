"""Gathers readings into the rows of a batch."""

import struct
from collections.abc import Callable
from itertools import compress
from math import isfinite
from typing import Any

import msgspec
import numpy as np

from sentinel.ingest import rules
from sentinel.ingest.formats import json_object, limits
from sentinel.ingest.formats.numbers import to_number
from sentinel.ingest.formats.reading import Readings
from sentinel.ingest.layouts import Layouts
from sentinel.ingest.rejections import RejectedError
from sentinel.ingest.survey import Survey
from sentinel.ingest.times import Clock, live_times
from sentinel.ingest.topics import Route
from sentinel.samples import NO_TIME, Batch, Shape

_own_payload = msgspec.json.Decoder(dict[str, float] | list[dict[str, float]])


class Rows:
    """The rows of one batch. Values are packed, and times put into seconds, once for all of them."""

    def __init__(
        self, layouts: Layouts, clock: Clock, on_skip: Callable[[str, str, int], None], survey: Survey | None
    ) -> None:
        self._layouts = layouts
        self._known = layouts.cache.entries
        self._clock = clock
        self._on_skip = on_skip  # takes the topic, a detail and a count
        self._survey = survey
        self._shapes: list[Shape] = []
        self._times: list[float] = []
        self._values: list[float] = []

    def add_own(self, topic: str, route: Route, payload: bytes) -> bool:
        """The short path, for objects of nothing but numbers. False if the payload is anything else."""
        if self._survey or payload[0] not in b"{[":
            return False
        try:
            body = _own_payload.decode(payload)
        except ValueError:
            return False
        objects = (body,) if isinstance(body, dict) else body
        if not 0 < len(objects) <= limits.MAX_READINGS:
            return False
        first_row, first_value = len(self._times), len(self._values)
        for fields in objects:
            time = fields.pop("time", NO_TIME)
            layout = self._known.get((topic, json_object.FORMAT, None, tuple(fields)))
            if layout is None or layout.columns.too_long:
                del self._shapes[first_row:], self._times[first_row:], self._values[first_value:]
                return False
            shape, kept = layout.shape, layout.columns.kept
            if shape.names:
                self._shapes.append(shape)
                self._times.append(time)
                self._values += fields.values() if kept is None else compress(fields.values(), kept)
        return True

    def add(self, topic: str, route: Route, readings: Readings) -> None:
        """Add the good readings; then raise the first RejectedError among the others."""
        failure = None
        empty = True
        cache = self._layouts.cache
        named_before = cache.bytes_written
        for reading in readings:
            if isinstance(reading, RejectedError):
                failure = failure or reading
                continue
            kind, head, fields, time = reading
            try:
                if route.rule and route.rule.time:
                    time = self._time_by_rule(route.rule.time, topic, route, fields)
                empty = empty and not fields
                if not (fields := self._numbers(topic, fields)):
                    continue
                keys = tuple(fields)
                layout = self._known.get((topic, kind, head, keys)) or self._layouts.add(topic, route, kind, head, keys)
            except RejectedError as error:
                failure = failure or error
                continue
            shape, columns = layout.shape, layout.columns
            if shape.names:
                self._shapes.append(shape)
                self._times.append(time)
                self._values += fields.values() if columns.kept is None else compress(fields.values(), columns.kept)
            if columns.too_long:
                failure = failure or limits.name_too_long()
            if self._survey:
                self._survey.understood(topic, kind, layout)
            if cache.bytes_written - named_before > limits.MAX_MESSAGE_NAME_BYTES:
                raise RejectedError("too_many_fields", "more new names than one message may bring")
        if failure or empty:
            raise failure or RejectedError("no_values", "the message holds no values")

    def _numbers(self, topic: str, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields that are finite numbers, or spell one. The rest are counted."""
        try:
            if isfinite(sum(fields.values(), 0.0)):
                return fields
        except (TypeError, OverflowError):
            pass
        limits.check_count(len(fields), limits.MAX_READING_FIELDS, "fields in a reading")
        numbers = {key: number for key, value in fields.items() if isfinite(number := to_number(value))}
        if len(numbers) < len(fields):
            skipped = [key[:40] for key in fields if key not in numbers]
            self._on_skip(topic, "not a number: " + ", ".join(skipped[:8]), len(skipped))
        return numbers

    def _time_by_rule(self, template: str, topic: str, route: Route, fields: dict[str, Any]) -> float:
        if template == "arrival":
            return NO_TIME
        written = fields.pop(route.time_field, None) if route.time_field else rules.fill(template, topic.split("/"), {})
        time = self._clock.read(written)
        if time is None:
            raise RejectedError("rule_mismatch", f"the topic's rule takes the time from {template}, which holds none")
        return time

    def batch(self) -> Batch:
        batch = Batch(self._clock.arrived)
        last = None
        for shape in self._shapes:
            if shape is last:
                batch.rows[-1] += 1
            else:
                batch.shapes.append(last := shape)
                batch.rows.append(1)
        batch.times += live_times(np.array(self._times, np.float64)).tobytes()
        batch.values += struct.Struct(f"{len(self._values)}d").pack(*self._values)
        return batch
