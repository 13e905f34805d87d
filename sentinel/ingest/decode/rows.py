"""Gathers readings into the rows of a batch."""

from collections.abc import Callable
from enum import IntEnum
from itertools import compress
from math import isfinite
from operator import is_not
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sentinel.common.samples import NO_TIME, Batch, Picked, Shape
from sentinel.ingest.decode import topic_rules
from sentinel.ingest.decode.layouts import Layouts
from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.decode.survey import Survey
from sentinel.ingest.decode.topics import Route
from sentinel.ingest.formats import limits
from sentinel.ingest.formats.identifiers import clocks_among
from sentinel.ingest.formats.numbers import to_number
from sentinel.ingest.formats.reading import Readings
from sentinel.ingest.formats.times import Clock, live_times

Row = tuple[Shape, float, bytes]  # with an epoch number in any unit, and packed doubles


class Target(IntEnum):
    """Where a message's slot goes, if not into a column of its row."""

    TIME = -1
    NOWHERE = -2
    NAME = -3


class RowArrays(NamedTuple):
    """An entry for each row, but for `values`."""

    origins: NDArray[np.intp]  # the place of its message
    shapes: Picked
    widths: NDArray[np.intp]
    times: NDArray[np.float64]  # epoch numbers in any unit
    values: NDArray[np.float64]  # row after row

    def merged(self, other: "RowArrays") -> "RowArrays":
        """The rows of both, in the order of their messages. The other's picks, if any, are of the same table."""
        if not (self.shapes and other.shapes):
            return self if self.shapes else other
        origins, widths = np.append(self.origins, other.origins), np.append(self.widths, other.widths)
        times, values = np.append(self.times, other.times), np.append(self.values, other.values)
        order = np.argsort(origins, kind="stable")
        moves = widths.cumsum()[order] - widths[order].cumsum()
        values = values[np.arange(len(values)) + moves.repeat(widths[order])]
        picks = np.append(self.shapes.picks, other.shapes.picks)[order]
        shapes = Picked(map((self.shapes + other.shapes).__getitem__, order.tolist()), self.shapes.table, picks)
        return RowArrays(origins[order], shapes, widths[order], times[order], values)

    def batch(self, arrived: float) -> Batch:
        if not self.shapes:
            return Batch(arrived)
        shapes, rows = self.shapes, [1] * len(self.shapes)
        may_repeat = (shapes.picks[1:] == shapes.picks[:-1]).any()
        if may_repeat and not all(begins := [True, *map(is_not, shapes, shapes[1:])]):
            starts = np.flatnonzero(begins)
            shapes = Picked(compress(shapes, begins), shapes.table, shapes.picks[starts])
            rows = np.diff(starts, append=len(begins)).tolist()
        values = self.values + 0.0  # some parsers keep the sign of -0, and some do not
        return Batch(arrived, shapes, rows, bytearray(live_times(self.times)), bytearray(values))


class Rows:
    """The rows that the general path reads for one batch."""

    def __init__(
        self, layouts: Layouts, clock: Clock, on_skip: Callable[[str, str, int], None], survey: Survey | None
    ) -> None:
        self._layouts = layouts
        self._known = layouts.cache.entries
        self._clock = clock
        self.on_skip = on_skip  # takes the topic, a detail and a count
        self._survey = survey
        self.packed: list[Row] = []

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
                if layout.columns.doubtful and (clocks := clocks_among(fields, layout.columns.doubtful)):
                    known = self._known.get((topic, kind, head, keys, *clocks))
                    layout = known or self._layouts.add(topic, route, kind, head, keys, clocks)
            except RejectedError as error:
                failure = failure or error
                continue
            columns = layout.columns
            if columns.names:
                self.packed.append((layout.shape, time, columns.pack(*fields.values())))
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
        if skipped := drop_non_numbers(fields):
            self.on_skip(topic, *skipped)
        return fields

    def _time_by_rule(self, template: str, topic: str, route: Route, fields: dict[str, Any]) -> float:
        if template == "arrival":
            return NO_TIME
        written = (
            fields.pop(route.time_field, None) if route.time_field else topic_rules.fill(template, topic.split("/"), {})
        )
        time = self._clock.read(written)
        if time is None:
            raise RejectedError("rule_mismatch", f"the topic's rule takes the time from {template}, which holds none")
        return time

    def batch(self) -> Batch:
        return self.arrays(np.arange(len(self.packed))).batch(self._clock.arrived)

    def arrays(self, origins: NDArray[np.intp]) -> RowArrays:
        shapes, times, packed = zip(*self.packed, strict=True) if self.packed else ((), (), ())
        widths = np.fromiter(map(len, packed), np.intp, len(packed)) // 8
        return RowArrays(
            origins, Picked.of(list(shapes)), widths, np.array(times, np.float64), np.frombuffer(b"".join(packed))
        )


def drop_non_numbers(fields: dict[str, Any]) -> tuple[str, int] | None:
    """Turns the values into floats. Returns a detail and a count of those that are none. Raises RejectedError."""
    limits.check_count(len(fields), limits.MAX_READING_FIELDS, "fields in a reading")
    skipped = []
    for key, value in fields.items():
        if type(value) is not float:
            fields[key] = value = to_number(value)
        if not isfinite(value):
            skipped.append(key)
    for key in skipped:
        del fields[key]
    return ("not a number: " + ", ".join(skipped[:8])[:200], len(skipped)) if skipped else None
