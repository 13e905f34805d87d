"""Remembers the series of remote write by a key made of their labels, so that those are taken apart only once."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sentinel.common.quantities import declarable
from sentinel.common.samples import Shape
from sentinel.ingest.decode.cache import BoundedCache
from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.formats import limits
from sentinel.ingest.formats.names import to_text
from sentinel.ingest.formats.prometheus_names import declared_type
from sentinel.ingest.http.namer import CACHE_BYTES, SHAPE_BYTES, Namer, Series
from sentinel.ingest.http.push import Receipt

TYPES = {1: "counter", 2: "gauge", 3: "histogram", 4: "gaugehistogram", 5: "summary", 6: "gauge", 7: "gauge"}
_ENDINGS = ("_total", "_count", "_sum", "_bucket", "_gcount", "_gsum")
_MOST_FAMILIES, LONGEST_UNIT = 100_000, 32
_IGNORED, _UNKNOWN = -1, -2  # in place of a place in the table

Floats = NDArray[np.float64]
Describe = Callable[[int], Series]  # by its place in the request; may raise RejectedError


class KnownSeries:
    def __init__(self, namer: Namer) -> None:
        self._namer, self._histograms = namer, BoundedCache(CACHE_BYTES)
        self.families: dict[str, str] = {}  # the types that 1.0 tells in requests of their own
        self.units: dict[str, str] = {}  # likewise
        self._start_afresh()

    def add_samples(
        self,
        keys: list[bytes],
        describe: Describe,
        counts: NDArray[np.intp] | None,
        times: Floats,
        values: Floats,
        to: Receipt,
    ) -> None:
        """`counts` has each series' number of samples, unless all are 1."""
        if self._bytes > CACHE_BYTES:
            self._start_afresh()
        places = np.fromiter(map(self._places.get, keys, repeat(_UNKNOWN)), np.intp, len(keys))
        if len(places) and places.min() == _UNKNOWN:
            sizes = np.ones(len(keys), np.intp) if counts is None else counts
            firsts = np.cumsum(sizes) - sizes
            for at in np.flatnonzero((places == _UNKNOWN) & (sizes > 0)).tolist():
                try:
                    places[at] = self._meet(keys[at], describe(at), values[firsts[at]])
                except RejectedError as error:
                    to.refuse(error, int(sizes[at]))
        picks, samples = places if counts is None else places.repeat(counts), to.samples
        to.written = len(picks) - to.refused
        if not (wanted := picks >= 0).all():
            picks, times, values = picks[wanted], times[wanted], values[wanted]
        if len(picks):
            samples.shapes, samples.picks = self._table, bytearray(picks)
            samples.times, samples.values = bytearray(times), bytearray(values)

    def histogram_shapes(
        self, key: bytes, describe: Callable[[], Series], is_cumulative: bool
    ) -> tuple[Shape | None, ...]:
        """Raises RejectedError."""
        shapes: tuple[Shape | None, ...] | None = self._histograms.entries.get((key, is_cumulative))
        if shapes is None:
            shapes = self._namer.histogram_shapes(describe(), is_cumulative)
            self._histograms.put((key, is_cumulative), shapes, len(key) + 3 * SHAPE_BYTES)
        return shapes

    def learn_types(self, families: Sequence[Any]) -> None:
        """The first word holds, for two jobs may disagree, and each change would cost what was learned."""
        for family in families:
            name, kind = to_text(family.name[: limits.MAX_NAME_LENGTH]), TYPES.get(family.type)
            if kind and name not in self.families and len(self.families) < _MOST_FAMILIES:
                self.families[name] = kind
                self._meet_again(name)
            unit = declarable(to_text(family.unit[:LONGEST_UNIT]))
            if unit and name not in self.units and len(self.units) < _MOST_FAMILIES:
                self.units[name] = unit
                self._histograms = BoundedCache(CACHE_BYTES)
                self._meet_again(name)

    def _meet_again(self, family: str) -> None:
        for member in (family, *(family.removesuffix("_total") + ending for ending in _ENDINGS)):
            for key in self._untyped.pop(member, ()):
                self._places.pop(key, None)

    def _meet(self, key: bytes, series: Series, value: float) -> int:
        if key not in self._places:
            shape = self._namer.shape_of(series, value)
            self._places[key] = len(self._table) if shape else _IGNORED
            self._bytes += len(key) + 2 * SHAPE_BYTES
            if shape:
                self._table.append(shape)
                if not series.declared:
                    self._untyped[series.name].append(key)
        return self._places[key]

    def _start_afresh(self) -> None:
        self._table: list[Shape] = []  # it only grows, since samples refer to it
        self._places: dict[bytes, int] = {}
        self._untyped: dict[str, list[bytes]] = defaultdict(list)  # by name: the keys that wait for their type
        self._bytes = 0


def series_of(labels: Iterable[tuple[bytes, bytes]]) -> Series:
    """Raises RejectedError."""
    pairs = [(to_text(name), to_text(value)) for name, value in labels]
    tags = dict(pairs)
    if len(tags) < len(pairs) or "" in tags:
        raise RejectedError("malformed", f"a label is repeated or has no name: {pairs!r:.200}")
    if not (name := tags.pop("__name__", "")):
        raise RejectedError("malformed", f"a series has no __name__: {pairs!r:.200}")
    return Series(name, tuple(tags.items()))


def declared(name: str, families: dict[str, str]) -> str:
    """A name alone declares nothing, for it would overrule a type that was told earlier, or to another worker."""
    return declared_type(name, ChainMap(families, {name: "unknown"}))
