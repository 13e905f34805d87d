"""Leaves out the series that the daemon ignores, so that history gets the verdicts it would get live."""

from functools import cache

import numpy as np

from sentinel.common.samples import Batch
from sentinel.ingest.decode.layouts import SeriesPatterns
from sentinel.ingest.settings import IngestSettings

_patterns = cache(SeriesPatterns)  # compiling them costs as much as replaying a short file


class SeriesFilter:
    def __init__(self, settings: IngestSettings) -> None:
        self._patterns = _patterns(settings.ignore_series + settings.also_ignore_series)
        self._masks: dict[tuple[str, ...], list[bool]] = {}
        self.ignored: set[str] = set()

    def blank(self, batch: Batch) -> None:
        """Make their values missing."""
        for names in {shape.names for shape in set(batch.shapes)} - self._masks.keys():
            self._masks[names] = [name in self._patterns for name in names]
            self.ignored.update(name for name, ignored in zip(names, self._masks[names], strict=True) if ignored)
        if self.ignored:
            masks = {shape: bytes(self._masks[shape.names]) for shape in set(batch.shapes)}
            mask = b"".join(masks[shape] * rows for shape, rows in zip(batch.shapes, batch.rows, strict=True))
            np.frombuffer(batch.values)[np.frombuffer(mask, bool)] = np.nan
