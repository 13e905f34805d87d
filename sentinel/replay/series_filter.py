"""Leaves out the series that the daemon ignores, so that history gets the verdicts it would get live."""

from functools import cache
from itertools import compress

import numpy as np
from msgspec.structs import replace

from sentinel.common.samples import Batch, Shape
from sentinel.ingest.decode.left_out import SeriesPatterns
from sentinel.ingest.formats.identifiers import is_epoch, may_be_clock, role_of
from sentinel.ingest.settings import IngestSettings

_DROPPED, _KEPT, _MISSING = range(3)
_patterns = cache(SeriesPatterns)  # compiling them costs as much as replaying a short file


class SeriesFilter:
    def __init__(self, settings: IngestSettings) -> None:
        self._patterns = _patterns(settings.ignore_series + settings.also_ignore_series)
        self._kept = _patterns(settings.keep_series)
        self._fates: dict[tuple[str, ...], tuple[tuple[str, ...], bytes]] = {}
        self._identifiers: set[str] = set()
        self.ignored: set[str] = set()

    def apply(self, batch: Batch, has_identifiers: bool = False) -> Batch:
        """The same rows without them. A row of nothing else keeps one value, which is missing."""
        if has_identifiers:
            self._find_identifiers(batch)
        plans = {shape: self._plan(shape) for shape in set(batch.shapes)}
        if not self.ignored:
            return batch
        fates = b"".join(plans[shape][1] * rows for shape, rows in zip(batch.shapes, batch.rows, strict=True))
        fate = np.frombuffer(fates, np.uint8)
        values = np.where(fate == _MISSING, np.nan, np.frombuffer(batch.values))[fate != _DROPPED]
        return replace(batch, shapes=[plans[shape][0] for shape in batch.shapes], values=bytearray(values.tobytes()))

    def _find_identifiers(self, batch: Batch) -> None:
        """A clock is told by its first value."""
        values, start = np.frombuffer(batch.values), 0
        for shape, rows in zip(batch.shapes, batch.rows, strict=True):
            if shape.names not in self._fates:
                for name, value in zip(shape.names, values[start : start + len(shape.names)], strict=True):
                    if role_of(name, (name,)) or (
                        name not in shape.counters and may_be_clock(name) and is_epoch(value)
                    ):
                        self._identifiers.add(name)
                self._plan(shape)
            start += rows * len(shape.names)

    def _is_left_out(self, name: str) -> bool:
        return (name in self._identifiers or name in self._patterns) and name not in self._kept

    def _plan(self, shape: Shape) -> tuple[Shape, bytes]:
        """What is left of the shape, and the fate of each value."""
        if shape.names not in self._fates:
            fates = [_DROPPED if self._is_left_out(name) else _KEPT for name in shape.names]
            self.ignored.update(name for name, fate in zip(shape.names, fates, strict=True) if fate == _DROPPED)
            if fates and _KEPT not in fates:
                fates[0] = _MISSING
            self._fates[shape.names] = tuple(compress(shape.names, fates)), bytes(fates)
        names, of_values = self._fates[shape.names]
        return replace(shape, names=names), of_values
