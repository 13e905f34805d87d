"""Leaves out the series that the daemon ignores, so that history gets the verdicts it would get live."""

from functools import cache
from itertools import compress

import numpy as np
from msgspec.structs import replace

from sentinel.common.samples import Batch, Shape
from sentinel.ingest.decode.left_out import SeriesPatterns
from sentinel.ingest.settings import IngestSettings

_DROPPED, _KEPT, _MISSING = range(3)
_patterns = cache(SeriesPatterns)  # compiling them costs as much as replaying a short file


class SeriesFilter:
    def __init__(self, settings: IngestSettings) -> None:
        self._patterns = _patterns(settings.ignore_series + settings.also_ignore_series)
        self._kept = _patterns(settings.keep_series)
        self._fates: dict[tuple[str, ...], tuple[tuple[str, ...], bytes]] = {}
        self.ignored: set[str] = set()

    def apply(self, batch: Batch) -> Batch:
        """The same rows without them. A row of nothing else keeps one value, which is missing."""
        plans = {shape: self._plan(shape) for shape in set(batch.shapes)}
        if not self.ignored:
            return batch
        fates = b"".join(plans[shape][1] * rows for shape, rows in zip(batch.shapes, batch.rows, strict=True))
        fate = np.frombuffer(fates, np.uint8)
        values = np.where(fate == _MISSING, np.nan, np.frombuffer(batch.values))[fate != _DROPPED]
        return replace(batch, shapes=[plans[shape][0] for shape in batch.shapes], values=bytearray(values.tobytes()))

    def _plan(self, shape: Shape) -> tuple[Shape, bytes]:
        """What is left of the shape, and the fate of each value."""
        if shape.names not in self._fates:
            fates = [_DROPPED if name in self._patterns and name not in self._kept else _KEPT for name in shape.names]
            self.ignored.update(name for name, fate in zip(shape.names, fates, strict=True) if fate == _DROPPED)
            if fates and _KEPT not in fates:
                fates[0] = _MISSING
            self._fates[shape.names] = tuple(compress(shape.names, fates)), bytes(fates)
        names, of_values = self._fates[shape.names]
        return replace(shape, names=names), of_values
