"""Reads Prometheus's remote write, 1.0 and 2.0."""

from functools import cache, partial
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sentinel.common.quantities import declarable
from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.formats import limits
from sentinel.ingest.formats.names import to_text
from sentinel.ingest.formats.prometheus_names import declared_unit
from sentinel.ingest.http.namer import Namer, Series
from sentinel.ingest.http.native_histograms import add_native, is_gauge
from sentinel.ingest.http.push import Receipt
from sentinel.ingest.http.remote_write_messages import MESSAGES
from sentinel.ingest.http.remote_write_series import (
    LONGEST_UNIT,
    TYPES,
    Describe,
    Floats,
    KnownSeries,
    declared,
    series_of,
)

_MOST_LABELS, _MOST_REFERENCES = 256, 4_000_000
_LONGEST_TIMESTAMP = 11  # bytes, with its tag
_SAMPLES, _REFERENCES = attrgetter("samples"), attrgetter("references")


class RemoteWriteReader:
    """Its methods raise RejectedError, or protobuf's DecodeError."""

    def __init__(self, namer: Namer) -> None:
        self._known = KnownSeries(namer)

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
        self._known.learn_types(merged.families)

        def describe(at: int) -> Series:
            limits.check_name_length(len(keys[at]) // 8)  # before millions of labels are parsed
            labels = MESSAGES["Series"].FromString(keys[at]).labels
            limits.check_count(len(labels), _MOST_LABELS, "labels")
            series = series_of((label.name, label.value) for label in labels)
            unit = declared_unit(series.name, self._known.units)
            return series._replace(declared=declared(series.name, self._known.families), unit=unit)

        is_plain = len(merged.series.samples) == len(keys) and not merged.series.histograms
        if is_plain and MESSAGES["EachWithASample"].FromString(body).IsInitialized():
            self._known.add_samples(keys, describe, None, *_columns(merged.series.samples), receipt)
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
            series = series_of(zip(texts[::2], texts[1::2], strict=True))
            # It has the type of its family, whose name it may bear with an ending or without.
            name, metadata = series.name, all_series()[at].metadata
            kind, unit = TYPES.get(metadata.type, "unknown"), b"".join(symbols[metadata.unit : metadata.unit + 1])
            kind = declared(name, {name.rpartition("_")[0]: kind}) or declared(name, {name: kind})
            return series._replace(declared=kind, unit=declarable(to_text(unit[:LONGEST_UNIT])))

        if is_plain:
            self._known.add_samples(keys, describe, None, *_columns(merged.samples), receipt)
        else:
            self._add_all(keys, describe, all_series(), merged, receipt)

    def _add_all(self, keys: list[bytes], describe: Describe, all_series: list[Any], merged: Any, to: Receipt) -> None:
        counts = np.fromiter(map(len, map(_SAMPLES, all_series)), np.intp, len(keys))
        self._known.add_samples(keys, describe, counts, *_columns(merged.samples), to)
        for at, series in enumerate(all_series) if merged.histograms else ():
            for histogram in series.histograms:
                try:
                    shapes = self._known.histogram_shapes(keys[at], partial(describe, at), not is_gauge(histogram))
                    add_native(histogram, shapes, to.samples)
                    to.histograms += 1
                except RejectedError as error:
                    to.refuse(error)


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
