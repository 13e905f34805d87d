"""Reads OpenTelemetry's metrics, as protobuf or JSON."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from google.protobuf import json_format
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.metrics.v1 import metrics_pb2
from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric, ResourceMetrics

from sentinel.common.samples import STALE, Delta, Histogram, Samples, Shape
from sentinel.ingest.assembly import buckets
from sentinel.ingest.decode.cache import BoundedCache
from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.formats import limits
from sentinel.ingest.http.namer import CACHE_BYTES, SHAPE_BYTES, Namer, Series
from sentinel.ingest.http.otlp_resources import identify_resource, tags_of
from sentinel.ingest.http.push import Receipt

_DELTA, _NO_VALUE = metrics_pb2.AGGREGATION_TEMPORALITY_DELTA, metrics_pb2.DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK
_ONE_COLLECTION = 0.5  # seconds, within which an SDK reads all its instruments
_MOST_JSON_OBJECTS = 250_000  # each takes some microseconds

_Point = tuple[Metric, str, Any]  # its metric, the kind of that, and itself


def parse_json(body: bytes) -> ExportMetricsServiceRequest:
    """Raises RejectedError."""
    limits.check_count(body.count(b"{") + body.count(b"["), _MOST_JSON_OBJECTS, "objects in a request")
    limits.check_count(body.count(b","), limits.MAX_MESSAGE_FIELDS, "fields in a request")
    try:
        tree = msgspec.json.decode(body, type=dict)
        return json_format.ParseDict(tree, ExportMetricsServiceRequest(), ignore_unknown_fields=True)
    except (ValueError, OverflowError, RecursionError, json_format.Error) as error:
        raise RejectedError("malformed", f"the body is not OTLP's JSON: {error!s:.300}") from None


class OtlpReader:
    def __init__(self, namer: Namer) -> None:
        self._namer, self._shapes = namer, BoundedCache(CACHE_BYTES)

    def read(self, request: ExportMetricsServiceRequest, receipt: Receipt) -> None:
        """Raises RejectedError."""
        for resource, points in _points_by_resource(request):
            try:
                entity, labels = identify_resource(tags_of(resource.resource.attributes))
            except RejectedError as error:
                receipt.refuse(error, len(points))
                continue
            times = _collection_times({point.time_unix_nano for _, _, point in points}, receipt.samples.arrived)
            seen = set()
            for metric, kind, point in points:
                try:
                    if not metric.name:
                        raise RejectedError("malformed", "a metric has no name")
                    series = Series(metric.name, tags_of(point.attributes), "gauge", entity, labels, metric.unit[:8])
                    time = times[point.time_unix_nano]
                    if (series, time) in seen:  # it is sampled faster than that
                        time = point.time_unix_nano / 1e9 or time
                    seen.add((series, time))
                    self._add(series, kind, getattr(metric, kind), point, time, receipt.samples)
                    receipt.written += 1
                except RejectedError as error:
                    receipt.refuse(RejectedError(error.reason, f"{metric.name:.100}: {error}"))

    def _add(self, series: Series, kind: str, data: Any, point: Any, time: float, into: Samples) -> None:
        is_delta = kind not in ("gauge", "summary") and data.aggregation_temporality == _DELTA
        has_ended = bool(point.flags & _NO_VALUE)
        if kind in ("gauge", "sum"):
            counts = kind == "sum" and data.is_monotonic and not is_delta
            if not (has_ended or point.WhichOneof("value")):
                raise RejectedError("no_values", "a point has no value")
            values: tuple[float, ...] = (float(point.as_int or point.as_double),)
            shapes = (self._shape(series._replace(declared="counter") if counts else series, values[0]),)
        elif kind == "summary":
            shapes, values = self._summary(series, point)
        else:
            shapes = self._histogram_shapes(series, not is_delta)
            if not has_ended:
                total, (bounds, counted) = point.sum if point.HasField("sum") else math.nan, _buckets(kind, point)
                if not is_delta:
                    into.histograms += [Histogram(shapes, time, total, bounds, counted)] if any(shapes) else []
                    return
                values = (counted[-1], *buckets.summarise(bounds, counted, total))
        if has_ended:
            into.add_each(shapes, time, (STALE,) * len(shapes))
        elif is_delta:
            start = point.start_time_unix_nano or point.time_unix_nano
            if shapes[0]:
                into.deltas.append(Delta(shapes[0], time, max(point.time_unix_nano - start, 0) / 1e9, values[0]))
            into.add_each(shapes[1:], time, values[1:])
        else:
            into.add_each(shapes, time, values)

    def _summary(self, series: Series, point: Any) -> tuple[Any, tuple[float, ...]]:
        """As Prometheus spells one."""
        limits.check_count(len(point.quantile_values), limits.MAX_BUCKETS, "quantiles")
        parts = {
            series._replace(name=f"{series.name}_count", declared="counter"): float(point.count),
            series._replace(name=f"{series.name}_sum", declared="counter"): point.sum,
        }
        for each in point.quantile_values:
            parts[series._replace(tags=(*series.tags, ("quantile", f"{each.quantile:.15g}")))] = each.value
        return tuple(map(self._shape, parts)), tuple(parts.values())

    def _shape(self, series: Series, value: float = 0.0) -> Shape | None:
        if series not in self._shapes.entries:
            self._shapes.put(series, self._namer.shape_of(series, value), _size_of(series))
        shape: Shape | None = self._shapes.entries[series]
        return shape

    def _histogram_shapes(self, series: Series, is_cumulative: bool) -> Any:
        if (key := (series, is_cumulative)) not in self._shapes.entries:
            self._shapes.put(key, self._namer.histogram_shapes(series, is_cumulative), 2 * _size_of(series))
        return self._shapes.entries[key]


def _size_of(series: Series) -> int:
    return 2 * SHAPE_BYTES + sum(SHAPE_BYTES + len(key) + len(value) for key, value in series.tags)


def _points_by_resource(request: ExportMetricsServiceRequest) -> list[tuple[ResourceMetrics, list[_Point]]]:
    """Raises RejectedError. Each list is counted before it is walked, since an empty item takes only two bytes."""
    counts = Counter[str]()

    def counted(what: str, items: Sequence[Any]) -> Sequence[Any]:
        counts[what] += len(items)
        limits.check_count(counts[what], limits.MAX_READINGS, f"{what} in a request")
        return items

    def points_of(resource: ResourceMetrics) -> Iterator[_Point]:
        for scope in counted("scopes", resource.scope_metrics):
            for metric in counted("metrics", scope.metrics):
                if kind := metric.WhichOneof("data"):
                    yield from ((metric, kind, each) for each in counted("points", getattr(metric, kind).data_points))

    resources = counted("resources", request.resource_metrics)
    return [(resource, points) for resource in resources if (points := list(points_of(resource)))]


def _collection_times(nanoseconds: set[int], arrived: float) -> dict[int, float]:
    """Some SDKs date each instrument by itself. Those of one collection get the time of its first, to make one row."""
    times, first = {0: arrived}, -math.inf
    for stamp in sorted(nanoseconds - {0}):
        first = times[stamp] = first if stamp / 1e9 - first < _ONE_COLLECTION else stamp / 1e9
    return times


def _buckets(kind: str, point: Any) -> tuple[buckets.Numbers, buckets.Numbers]:
    try:
        if kind == "histogram":
            limits.check_count(max(len(point.bucket_counts), len(point.explicit_bounds)), limits.MAX_BUCKETS, "buckets")
            return buckets.explicit(point.explicit_bounds[:], point.bucket_counts[:] or [point.count])
        negative, positive = (_by_index(side) for side in (point.negative, point.positive))
        return buckets.exponential(point.scale, negative, point.zero_threshold, point.zero_count, positive)
    except ValueError as error:
        raise RejectedError("malformed", str(error)) from None


def _by_index(side: Any) -> dict[int, float]:
    """OpenTelemetry numbers a bucket by its lower bound, and Prometheus by its upper."""
    limits.check_count(len(side.bucket_counts), limits.MAX_BUCKETS, "buckets")
    return dict(enumerate(side.bucket_counts, side.offset + 1))
