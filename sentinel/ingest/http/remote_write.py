"""Reads Prometheus's remote write, 1.0 and 2.0. A series' labels are looked up whole, and taken apart only once."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import compress, pairwise, repeat
from operator import attrgetter, is_not
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sentinel.common.samples import Shape
from sentinel.ingest.decode.cache import BoundedCache
from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.formats import limits
from sentinel.ingest.formats.names import to_text
from sentinel.ingest.formats.prometheus_names import declared_type
from sentinel.ingest.http.namer import CACHE_BYTES, SHAPE_BYTES, Namer, Series
from sentinel.ingest.http.native_histograms import add_native, is_gauge
from sentinel.ingest.http.push import Receipt
from sentinel.ingest.http.remote_write_messages import MESSAGES

_TYPES = {1: "counter", 2: "gauge", 3: "histogram", 4: "gaugehistogram", 5: "summary", 6: "gauge", 7: "gauge"}
_ENDINGS = ("_total", "_count", "_sum", "_bucket", "_gcount", "_gsum")
_MOST_FAMILIES, _MOST_LABELS, _MOST_REFERENCES = 100_000, 256, 4_000_000
_IGNORED = Shape("", ())
_LONGEST_TIMESTAMP = 11  # bytes, with its tag
_SAMPLES, _REFERENCES = attrgetter("samples"), attrgetter("references")

Floats = NDArray[np.float64]
Describe = Callable[[int], Series]  # by its place in the request; may raise RejectedError


class RemoteWriteReader:
    """Its methods raise RejectedError, or protobuf's DecodeError."""

    def __init__(self, namer: Namer) -> None:
        self._namer = namer
        self._shapes = BoundedCache(CACHE_BYTES)  # by a series' key
        self._families: dict[str, str] = {}  # the types that 1.0 tells in requests of their own
        self._untyped: dict[str, list[bytes]] = defaultdict(list)  # by name: the keys that wait for such a request

    def read_1(self, body: bytes, receipt: Receipt) -> None:
        labels_alone = MESSAGES["LabelsAlone"].FromString(body)
        limits.check_count(len(labels_alone.series), limits.MAX_READINGS, "series in a request")
        labels_alone.DiscardUnknownFields()
        keys = MESSAGES["RawSeries"].FromString(labels_alone.SerializeToString()).series[:]
        merged = MESSAGES["Merged"].FromString(body)
        _check_counts(merged.series)
        limits.check_count(len(merged.families), limits.MAX_READINGS, "metadata in a request")
        if not keys and MESSAGES["Request2"].FromString(body).series:
            raise RejectedError("malformed", "the body is remote write 2.0, and its Content-Type says 1.0")
        self._learn_types(merged.families)

        def describe(at: int) -> Series:
            labels = MESSAGES["Series"].FromString(keys[at]).labels
            limits.check_count(len(labels), _MOST_LABELS, "labels")
            series = _series((label.name, label.value) for label in labels)
            return series._replace(declared=_declared(series.name, self._families))

        is_plain = len(merged.series.samples) == len(keys) and not merged.series.histograms
        if is_plain and MESSAGES["EachWithASample"].FromString(body).IsInitialized():
            self._add_samples(keys, describe, merged.series.samples, None, receipt)
        else:
            self._add_all(keys, describe, MESSAGES["PointsAlone"].FromString(body).series[:], merged.series, receipt)

    def read_2(self, body: bytes, receipt: Receipt) -> None:
        request, merged = MESSAGES["EachWithBoth"].FromString(body), MESSAGES["Merged2"].FromString(body).series
        limits.check_count(len(request.series), limits.MAX_READINGS, "series in a request")
        limits.check_count(max(len(request.symbols), len(merged.references)), _MOST_REFERENCES, "labels in a request")
        _check_counts(merged)
        if not request.series and MESSAGES["RawSeries"].FromString(body).series:
            raise RejectedError("malformed", "the body is remote write 1.0, and its Content-Type says 2.0")
        symbols, references = request.symbols[:], np.array(merged.references, np.intp)
        if len(references) and references.max() >= len(symbols):
            raise RejectedError("malformed", "a label refers to a symbol that the request lacks")
        # A symbol's number holds for one request alone. Its hash has 64 bits and a secret seed.
        hashes = np.fromiter(map(hash, symbols), np.int64, len(symbols))[references].tobytes()
        all_series = cache(lambda: MESSAGES["Request2"].FromString(body).series[:])
        ends = _ends_of_references(body)
        is_plain = len(ends) - 1 == len(request.series) == len(merged.samples) and ends[-1] == len(references)
        if not (is_plain := is_plain and not merged.histograms and request.IsInitialized()):
            ends = np.cumsum([0, *map(len, map(_REFERENCES, all_series()))])
        keys = [hashes[start:end] for start, end in pairwise((ends * 8).tolist())]

        def describe(at: int) -> Series:
            limits.check_count(len(all_series()[at].references) // 2, _MOST_LABELS, "labels")
            texts = [symbols[reference] for reference in all_series()[at].references]
            if len(texts) % 2:
                raise RejectedError("malformed", "a label has no value")
            limits.check_name_length(sum(map(len, texts)) // 4)  # before a long symbol is decoded for every use
            series = _series(zip(texts[::2], texts[1::2], strict=True))
            # It has the type of its family, whose name it may bear with an ending or without.
            name, kind = series.name, _TYPES.get(all_series()[at].metadata.type, "unknown")
            return series._replace(
                declared=_declared(name, {name.rpartition("_")[0]: kind}) or _declared(name, {name: kind})
            )

        if is_plain:
            self._add_samples(keys, describe, merged.samples, None, receipt)
        else:
            self._add_all(keys, describe, all_series(), merged, receipt)

    def _add_all(self, keys: list[bytes], describe: Describe, all_series: list[Any], merged: Any, to: Receipt) -> None:
        counts = np.fromiter(map(len, map(_SAMPLES, all_series)), np.intp, len(keys))
        self._add_samples(keys, describe, merged.samples, None if (counts == 1).all() else counts, to)
        for at, series in enumerate(all_series) if merged.histograms else ():
            for histogram in series.histograms:
                try:
                    key = keys[at], not is_gauge(histogram)
                    if (shapes := self._shapes.entries.get(key)) is None:
                        shapes = self._namer.histogram_shapes(describe(at), key[1])
                        self._shapes.put(key, shapes, len(keys[at]) + 3 * SHAPE_BYTES)
                    add_native(histogram, shapes, to.samples)
                    to.histograms += 1
                except RejectedError as error:
                    to.refuse(error)

    def _add_samples(
        self, keys: list[bytes], describe: Describe, merged: Any, counts: NDArray[np.intp] | None, to: Receipt
    ) -> None:
        """`counts` has each series' number of samples, unless all are 1."""
        owners = range(len(keys)) if counts is None else np.repeat(np.arange(len(keys)), counts).tolist()
        shapes: list[Any] = list(
            map(self._shapes.entries.get, keys if counts is None else map(keys.__getitem__, owners))
        )
        times, values = _columns(merged)
        if not all(shapes):
            self._name_the_new(shapes, owners, keys, describe, values, to)
        to.written = len(shapes) - to.refused
        wanted = list(map(is_not, shapes, repeat(_IGNORED)))
        if not all(wanted):
            shapes, times, values = list(compress(shapes, wanted)), times.compress(wanted), values.compress(wanted)
        to.samples.shapes, to.samples.times, to.samples.values = shapes, bytearray(times), bytearray(values)

    def _name_the_new(
        self,
        shapes: list[Any],
        owners: Sequence[int],
        keys: list[bytes],
        describe: Describe,
        values: Floats,
        to: Receipt,
    ) -> None:
        refused = None
        for at in [at for at, shape in enumerate(shapes) if shape is None]:
            shapes[at], owner = _IGNORED, owners[at]
            if owner == refused:
                to.refused += 1
                continue
            try:
                shapes[at] = self._shapes.entries.get(keys[owner]) or self._name(
                    keys[owner], describe(owner), values[at]
                )
            except RejectedError as error:
                to.refuse(error)
                refused = owner

    def _name(self, key: bytes, series: Series, value: float) -> Shape:
        shape = self._namer.shape_of(series, value) or _IGNORED
        self._shapes.put(key, shape, len(key) + SHAPE_BYTES)
        if len(self._shapes.entries) == 1:  # the cache has started afresh
            self._untyped.clear()
        if shape is not _IGNORED and not series.declared:
            self._untyped[series.name].append(key)
        return shape

    def _learn_types(self, families: Sequence[Any]) -> None:
        """The first word holds, for two jobs may disagree, and each change would cost what was learned."""
        for family in families:
            name, kind = to_text(family.name[: limits.MAX_NAME_LENGTH]), _TYPES.get(family.type)
            if kind and name not in self._families and len(self._families) < _MOST_FAMILIES:
                self._families[name] = kind
                for member in (name, *(name.removesuffix("_total") + ending for ending in _ENDINGS)):
                    for key in self._untyped.pop(member, ()):
                        self._shapes.entries.pop(key, None)


def _columns(samples: Any) -> tuple[Floats, Floats]:
    """Their times, in seconds, and their values."""
    each = samples[:]
    columns = MESSAGES["Columns"].FromString(b"".join(each))
    # A value of zero is left out, which shows in a sample's size.
    has_value = np.fromiter(map(len, each), np.intp, len(each)) > _LONGEST_TIMESTAMP
    if len(columns.timestamps) == len(each) and len(columns.values) == np.count_nonzero(has_value):
        values = np.zeros(len(each))
        values[has_value] = np.asarray(columns.values, np.float64)
        return np.asarray(columns.timestamps, np.int64) / 1000, values
    parsed = list(map(MESSAGES["Sample"].FromString, each))
    return np.array([one.timestamp / 1000 for one in parsed]), np.array([one.value for one in parsed])


def _ends_of_references(body: bytes) -> NDArray[np.intp]:
    """0, and how many references there are up to the end of each packed list. A number's last byte is below 128."""
    packed = MESSAGES["MergedReferences"].FromString(body).series.packed[:]
    last_bytes = np.flatnonzero(np.frombuffer(b"".join(packed), np.uint8) < 128)
    return np.searchsorted(last_bytes, np.cumsum([0, *map(len, packed)]))


def _check_counts(merged: Any) -> None:
    limits.check_count(len(merged.samples), limits.MAX_MESSAGE_FIELDS, "samples in a request")
    limits.check_count(len(merged.histograms), limits.MAX_READINGS, "histograms in a request")


def _series(labels: Iterable[tuple[bytes, bytes]]) -> Series:
    pairs = [(to_text(name), to_text(value)) for name, value in labels]
    tags = dict(pairs)
    if len(tags) < len(pairs) or "" in tags:
        raise RejectedError("malformed", f"a label is repeated or has no name: {pairs!r:.200}")
    if not (name := tags.pop("__name__", "")):
        raise RejectedError("malformed", f"a series has no __name__: {pairs!r:.200}")
    return Series(name, tuple(tags.items()))


def _declared(name: str, families: dict[str, str]) -> str:
    """A name alone declares nothing, for it would overrule a type that was told earlier, or to another worker."""
    return declared_type(name, ChainMap(families, {name: "unknown"}))
