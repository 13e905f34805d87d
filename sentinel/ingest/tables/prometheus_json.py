"""The JSON in which Prometheus answers a range query, as batches."""

import re
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from sentinel.common.errors import UserError
from sentinel.common.samples import Shape
from sentinel.common.series_names import tag_suffix
from sentinel.ingest.formats.names import series_name
from sentinel.ingest.tables.column_names import entity_column
from sentinel.ingest.tables.indexed_batch import IndexedBatch
from sentinel.ingest.tables.pivot import NO_ROW, Pivot

_ANSWER = re.compile(r'\s*\{.*?"(resultType"\s*:|errorType"\s*:|result"\s*:\s*\[\s*\{\s*"(metric|values)")', re.DOTALL)


class RangeSeries(msgspec.Struct):
    metric: dict[str, str] = {}
    values: msgspec.Raw = msgspec.Raw(b"[]")  # decoded one series at a time


class _Data(msgspec.Struct, rename="camel"):
    result_type: str = "matrix"
    result: msgspec.Raw = msgspec.Raw(b"[]")


class _Answer(msgspec.Struct):
    data: _Data | None = None
    error: str | None = None


def holds_range_json(head: str) -> bool:
    return _ANSWER.match(head, 0, 500) is not None


def decode_answer(document: bytes | str, label: str) -> list[RangeSeries]:
    try:
        answer = msgspec.json.decode(document, type=_Answer)
        if answer.error or answer.data is None:
            raise UserError(f"{label}: Prometheus answered with an error: {answer.error or 'no data'!r:.300}")
        if answer.data.result_type != "matrix":
            raise UserError(f"{label} answers an instant query; history comes from /api/v1/query_range")
        return msgspec.json.decode(answer.data.result, type=list[RangeSeries])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UserError(f"{label} is not a Prometheus range answer: {error}") from None


class RangeReader:
    """Reads the answers of one history, oldest first. A row is what they say of one entity at one time."""

    def __init__(self, label: str, entity: str, entity_label: str | None) -> None:
        self._label, self._entity, self._entity_label = label, entity, entity_label
        self._jobs: dict[Shape, str] = {}
        self.rows = 0

    def batches(self, answers: Iterable[tuple[str, list[RangeSeries]]], arrived: float) -> Iterator[IndexedBatch]:
        """Each answer comes with a name for the series that its query left without one, as rate() does."""
        with Pivot() as pivot:
            for name, answer in answers:
                for series in answer:
                    times, values = np.array(self._pairs(series)).reshape(-1, 2).T
                    if not np.isfinite(times).all():
                        raise UserError(f"{self._label}: a broken time in {series.metric!r:.200}")
                    ids = np.full(len(times), pivot.series(self._shape(series.metric, name))[0])
                    pivot.add(np.full(len(times), NO_ROW), times, ids, values)
            for indexed in pivot.batches(arrived):
                places = np.arange(sum(indexed.batch.rows))
                yield indexed._replace(rows=self.rows + places, places=places)
                self.rows += len(places)

    def _pairs(self, series: RangeSeries) -> list[tuple[float, float]]:
        try:
            return msgspec.json.decode(series.values, type=list[tuple[float, float]], strict=False)
        except msgspec.DecodeError:
            try:  # Prometheus writes +Inf, which msgspec does not read
                return [(float(time), float(value or "nan")) for time, value in msgspec.json.decode(series.values)]
            except (ValueError, TypeError, OverflowError) as error:
                raise UserError(f"{self._label}: a broken sample in {series.metric!r:.200}: {error}") from None

    def _shape(self, metric: dict[str, str], name: str) -> Shape:
        labels = dict(metric)
        owner = self._entity_label or ("instance" if "instance" in labels else entity_column(list(labels)))
        entity = labels.pop(owner or "", self._entity)
        # An answer has no types, and gauges too end in _count or _sum.
        own_name = labels.get("__name__", "")
        is_counter = own_name.endswith("_total") or (own_name.endswith("_bucket") and "le" in labels)
        name, job = labels.pop("__name__", name), labels.pop("job", "")

        def shape(tags: dict[str, str]) -> Shape:
            names = (series_name("", name, tag_suffix(tuple(tags.items()))),)
            return Shape(entity, names, frozenset(names if is_counter else ()))

        # The job is Prometheus's own label, which live samples lack. It stays only where two jobs share a name.
        return shape(labels) if self._jobs.setdefault(shape(labels), job) == job else shape(labels | {"job": job})
