"""The JSON in which Prometheus answers a range query, as batches."""

import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from sentinel.common.errors import UserError
from sentinel.common.samples import Shape
from sentinel.common.series_names import tag_suffix
from sentinel.common.text import printable
from sentinel.ingest.formats.names import series_name, valid_name, without_entity
from sentinel.ingest.formats.prometheus_names import declared_type, identify_series, is_creation_time
from sentinel.ingest.tables.column_names import entity_column
from sentinel.ingest.tables.indexed_batch import IndexedBatch
from sentinel.ingest.tables.pivot import NO_ROW, Pivot

_ANSWER = re.compile(
    r'\s*\{.*?"(resultType"\s*:|errorType"\s*:|result"\s*:\s*\[\s*\{\s*"(metric|values|histograms)")', re.DOTALL
)
_MOST_WARNINGS = 20
_Pairs = list[tuple[float, float]]  # times and values


class _NativeHistogram(msgspec.Struct):
    count: str = "0"
    sum: str = "0"
    buckets: list[tuple[int, str, str, str]] = []  # which of its bounds are open, the two bounds, and the count


class RangeSeries(msgspec.Struct):
    metric: dict[str, str] = {}
    values: msgspec.Raw = msgspec.Raw(b"[]")  # decoded one series at a time
    histograms: list[tuple[float, _NativeHistogram]] = []

    @property
    def size(self) -> int:
        """About the bytes that it took in the answer."""
        return len(self.values) + sum(50 * (1 + len(one.buckets)) for _, one in self.histograms)


class _Data(msgspec.Struct, rename="camel"):
    result_type: str = "matrix"
    result: msgspec.Raw = msgspec.Raw(b"[]")


class _Answer(msgspec.Struct):
    data: _Data | None = None
    error: str | None = None
    warnings: list[str] = []
    is_partial: bool = msgspec.field(default=False, name="isPartial")  # VictoriaMetrics's way to say so


class RangeAnswer(NamedTuple):
    series: list[RangeSeries]
    warnings: list[str]


def holds_range_json(head: str) -> bool:
    return _ANSWER.match(head, 0, 500) is not None


def decode_answer(document: bytes | str, label: str) -> RangeAnswer:
    try:
        answer = msgspec.json.decode(document, type=_Answer)
        if answer.error or answer.data is None:
            raise UserError(f"{label}: Prometheus answered with an error: {answer.error or 'no data'!r:.300}")
        if answer.data.result_type != "matrix":
            raise UserError(f"{label} answers an instant query; history comes from /api/v1/query_range")
        series = msgspec.json.decode(answer.data.result, type=list[RangeSeries])
        return RangeAnswer(series, answer.warnings + ["the answer is partial"] * answer.is_partial)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UserError(f"{label} is not a Prometheus range answer: {error}") from None


class RangeReader:
    """Reads the answers of one history, oldest first. A row is what they say of one entity at one time."""

    def __init__(self, label: str, entity: str, entity_label: str | None, families: Mapping[str, str] = {}) -> None:
        """`families` has the type of each metric, as far as the server knows it."""
        self._label, self._entity, self._entity_label, self._families = label, entity, entity_label, families
        self._warned: set[str] = set()
        self.rows = 0

    def warn(self, warning: str) -> None:
        """Tell the user once, though every page may say the same."""
        if warning not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(warning)
            print(f"warning from {self._label}: {printable(warning[:300])}", file=sys.stderr)

    def batches(self, answers: Iterable[tuple[str, RangeAnswer]], arrived: float) -> Iterator[IndexedBatch]:
        """Each answer comes with a name for the series that its query left without one, as rate() does."""
        with Pivot() as pivot:
            for name, answer in answers:
                for warning in answer.warnings:
                    self.warn(warning)
                for series in answer.series:
                    for shape, pairs in self._parts(series, name):
                        times, values = np.array(pairs).reshape(-1, 2).T
                        if not np.isfinite(times).all():
                            raise UserError(f"{self._label}: a broken time in {series.metric!r:.200}")
                        ids = np.full(len(times), pivot.series(shape)[0])
                        pivot.add(np.full(len(times), NO_ROW), times, ids, values)
            for indexed in pivot.batches(arrived):
                places = np.arange(sum(indexed.batch.rows))
                yield indexed._replace(rows=self.rows + places, places=places, has_identifiers=True)
                self.rows += len(places)

    def _pairs(self, series: RangeSeries) -> _Pairs:
        try:
            return msgspec.json.decode(series.values, type=_Pairs, strict=False)
        except msgspec.DecodeError:
            try:  # Prometheus writes +Inf, which msgspec does not read
                return [(float(time), float(value or "nan")) for time, value in msgspec.json.decode(series.values)]
            except (ValueError, TypeError, OverflowError) as error:
                raise UserError(f"{self._label}: a broken sample in {series.metric!r:.200}: {error}") from None

    def _parts(self, series: RangeSeries, unnamed: str) -> Iterator[tuple[Shape, _Pairs]]:
        labels = dict(series.metric)
        name = labels.pop("__name__", None)
        if name is None:
            yield self._shape(unnamed, labels, "", is_stored=False), self._pairs(series)
        elif not is_creation_time(name, self._families):
            is_bucket = name.endswith("_bucket") and "le" in labels
            declared = declared_type(name, self._families) or "counter" * is_bucket
            yield self._shape(name, labels, declared, is_stored=True), self._pairs(series)
        try:
            parts = list(_as_classic(series.histograms))
        except ValueError as error:
            raise UserError(f"{self._label}: a broken histogram in {series.metric!r:.200}: {error}") from None
        declared = "counter" if name and self._families.get(name) != "gaugehistogram" else "gauge"
        for ending, bound, pairs in parts:
            yield self._shape((name or unnamed) + ending, labels | bound, declared, is_stored=bool(name)), pairs

    def _shape(self, name: str, labels: dict[str, str], declared: str, is_stored: bool) -> Shape:
        """What a target gave has the entity that it has live. The result of a query may be about anything."""
        subject = identify_series(name, tuple(labels.items()), declared)
        is_scraped = "instance" in labels or (is_stored and "job" in labels)
        owner = self._entity_label or (None if is_scraped else entity_column(list(labels)) or "")
        entity = subject.entity if owner is None else labels.get(owner, self._entity)
        tags = tuple(tag for tag in without_entity(subject.tags, entity) if tag[0] != owner)
        names = (series_name("", name, tag_suffix(tags)),)
        counters, gauges = (frozenset(names if declared == kind else ()) for kind in ("counter", "gauge"))
        return Shape(valid_name(entity), names, counters, gauges)


def _as_classic(histograms: list[tuple[float, _NativeHistogram]]) -> Iterator[tuple[str, dict[str, str], _Pairs]]:
    """The ending, the label and the samples of each series that a classic histogram with the same buckets has."""
    if not histograms:
        return
    yield "_count", {}, [(time, float(one.count)) for time, one in histograms]
    yield "_sum", {}, [(time, float(one.sum)) for time, one in histograms]
    edges = {edge for _, one in histograms for bucket in one.buckets for edge in bucket[1:3]}
    bounds = sorted({math.inf, *map(float, edges)})
    places, counts = {bound: at for at, bound in enumerate(bounds)}, np.zeros((len(histograms), len(bounds)))
    for row, (_, one) in enumerate(histograms):
        for _, _, high, count in one.buckets:
            counts[row, places[float(high)]] += float(count)
    times = [time for time, _ in histograms]
    for bound, column in zip(bounds, counts.cumsum(axis=1).T.tolist(), strict=True):
        yield "_bucket", {"le": repr(bound)}, list(zip(times, column, strict=True))
