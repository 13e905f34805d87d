"""OpenTelemetry's JSON, written out. The real SDK's protobuf is in tests/daemon/test_pushes.py."""

import gzip
import json

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceRequest,
    ExportMetricsServiceResponse,
)

from sentinel.ingest.http.otlp_resources import identify_resource
from tests.support.pushing import START, Receiver

JSON = {"Content-Type": "application/json"}
SHOP = {"service.name": "shop", "host.name": "web1"}
RANDOM_ID = "7c9e6679-7425-40de-944b-e07fc1f90ae7"


def attributes(given):
    return [
        {"key": key, "value": {"intValue" if type(value) is int else "stringValue": str(value)}}
        for key, value in given.items()
    ]


def metric(name, kind, time, temporality=2, monotonic=True, **point):
    times = {"startTimeUnixNano": str(round((time - 10) * 1e9)), "timeUnixNano": str(round(time * 1e9))}
    return {
        "name": name,
        kind: {"aggregationTemporality": temporality, "isMonotonic": monotonic, "dataPoints": [times | point]},
    }


def body(*metrics, resource=SHOP):
    scopes = [{"scope": {"name": "test"}, "metrics": metrics}]
    return json.dumps({"resourceMetrics": [{"resource": {"attributes": attributes(resource)}, "scopeMetrics": scopes}]})


def export(receiver, *metrics, **options):
    answer = receiver.client.post("/v1/metrics", data=body(*metrics, **options), headers=JSON)
    receiver.wait(10)
    assert answer.status_code == 200
    return answer.json


def test_every_kind_of_metric_in_both_temporalities():
    receiver = Receiver()
    for n in (1, 2):
        now, exemplars = receiver.now, [{"traceId": "5b8efff798038103d269b633813fc60c", "asDouble": 1}]
        answer = export(
            receiver,
            metric("heat", "gauge", now, asDouble=20.5, attributes=attributes({"core": 1}), exemplars=exemplars),
            metric("hits", "sum", now + 0.001, asInt=str(50 * n)),
            metric("hits.delta", "sum", now, 1, asInt="50"),
            metric("open", "sum", now, monotonic=False, asInt=-3),
            *(
                metric(name + suffix, kind, now, temporality, count=20 * times, sum=120 * times, **buckets(20 * times))
                for suffix, temporality, times in (("", 2, n), (".delta", 1, 1))
                for name, kind, buckets in (
                    ("wait", "histogram", lambda n: {"explicitBounds": [4, 8], "bucketCounts": [0, n, 0]}),
                    ("size", "exponentialHistogram", lambda n: {"positive": {"offset": 2, "bucketCounts": [n]}}),
                )
            ),
            metric("pause", "summary", now, count=10 * n, sum=30 * n, quantileValues=[{"quantile": 0.5, "value": 3}]),
        )
        assert answer == {}
    expected = {"heat{core=1}": 20.5, "hits": 5, "hits.delta": 5, "open": -3}
    expected |= {"pause_count": 1, "pause_sum": 3, "pause{quantile=0.5}": 3}
    for name in ("wait", "size", "wait.delta", "size.delta"):
        expected |= {f"{name}_count": 2, f"{name}:mean": 6, f"{name}:p95": 7.8}
    assert receiver.series("shop/web1") == pytest.approx(expected)
    assert receiver.entity("shop/web1")["rows"] == 2


def test_a_delta_that_is_left_out_is_zero_and_a_repeat_is_learned_once():
    receiver = Receiver()
    for number in range(12):
        metrics = [metric("heat", "gauge", receiver.now, asInt=1)]
        metrics += [metric("orders", "sum", receiver.now, 1, asInt=50)] * (number not in (3, 8, 9, 10, 11))
        receiver.client.post("/v1/metrics", data=body(*metrics), headers=JSON)
        export(receiver, *metrics)
    assert receiver.series("shop/web1")["orders"] == 0
    assert receiver.series("shop/web1", "samples")["orders"] == 11  # the latest may yet come


@pytest.mark.parametrize(("name", "alerts"), [("up", set()), ("heat", {("shop/web1", "silence", "critical")})])
def test_a_flag_of_no_value_is_a_stale_marker(name, alerts):
    receiver = Receiver()
    for _ in range(10):
        export(receiver, metric(name, "gauge", receiver.now, asInt=1))
    export(receiver, metric(name, "gauge", receiver.now, flags=1))
    receiver.wait(600, 10)
    assert (receiver.series("shop/web1"), receiver.active) == ({name: 1}, alerts)


def test_a_process_that_starts_again_keeps_its_series():
    receiver = Receiver()
    for number in range(12):
        resource = SHOP | {"process.pid": number // 6, "service.instance.id": f"{RANDOM_ID[:-1]}{number // 6}"}
        export(receiver, metric("heat", "gauge", receiver.now, asInt=number), resource=resource)
    receiver.wait(20)
    assert (list(receiver.engine.entity_names), receiver.series("shop/web1")) == (["shop/web1"], {"heat": 11})


def test_bad_points_are_a_partial_success():
    receiver = Receiver()
    answer = export(
        receiver,
        metric("wait", "histogram", START, explicitBounds=[1], bucketCounts=[1, 2, 3]),
        metric("empty", "gauge", START),
        metric("heat", "gauge", START, asInt=1),
    )
    assert answer == {
        "partialSuccess": {
            "rejectedDataPoints": "2",
            "errorMessage": "wait: a histogram's buckets do not fit its bounds",
        }
    }
    assert receiver.series("shop/web1") == {"heat": 1}


def test_an_empty_request_is_a_success_in_its_own_encoding():
    answer = Receiver().client.post("/v1/metrics", data=b"", headers={"Content-Type": "application/x-protobuf"})
    assert (answer.status_code, answer.mimetype) == (200, "application/x-protobuf")
    assert not ExportMetricsServiceResponse.FromString(answer.data).HasField("partial_success")


@pytest.mark.parametrize(
    ("data", "encoding", "status", "cause"),
    [
        (b"[1]", "", 400, "JSON"),
        (b'{"resourceMetrics": 5}', "", 400, "JSON"),
        (b'{"resourceMetrics": [5]}', "", 400, "JSON"),
        (b'{"a":' + b"[" * 100_000, "", 400, "JSON"),
        (b"{}", "gzip", 400, "gzip"),
        (gzip.compress(b"{}")[:-5], "gzip", 400, "gzip"),
        (gzip.compress(b" " * (17 << 20), 1), "gzip", 413, "decompression"),
        (b"{}", "br", 415, "Content-Encoding"),
    ],
    ids=range(8),
)
def test_what_can_never_be_read_is_refused_with_its_cause(data, encoding, status, cause):
    answer = Receiver().client.post("/v1/metrics", data=data, headers=JSON | {"Content-Encoding": encoding})
    assert answer.status_code == status and cause in answer.json["message"]


@pytest.mark.parametrize(
    ("resource", "entity"),
    [
        ({"host.name": "web1"}, "web1"),
        ({"host.name": "web1", "service.name": "unknown_service:python"}, "web1"),
        ({"service.name": "shop", "service.instance.id": "2"}, "shop/2"),
        ({"service.name": "shop", "service.instance.id": RANDOM_ID}, "shop"),
        (SHOP | {"service.instance.id": "web1"}, "shop/web1"),
        (SHOP | {"k8s.pod.name": "shop-0"}, "shop/shop-0"),
        ({"service.name": "node", "service.instance.id": "web1:9100"}, "web1:9100"),
        ({"service.name": "unknown_service"}, "unknown_service"),
    ],
)
def test_a_resource_names_its_entity_and_keeps_its_command_line_to_itself(resource, entity):
    given = resource | {"process.command_line": "shop --password=x"}
    assert identify_resource(tuple(given.items())) == (entity, tuple(sorted(resource.items())))


def test_a_declared_unit_reaches_the_charts():
    receiver = Receiver()
    for n in (1, 2):
        counted = {"count": n, "sum": n, "explicitBounds": [4], "bucketCounts": [n, 0]}
        export(
            receiver,
            metric("memory.usage", "gauge", receiver.now, asInt=5) | {"unit": "By"},
            metric("network.io", "sum", receiver.now, asInt=5 * n) | {"unit": "By"},
            metric("threads", "gauge", receiver.now, asInt=5) | {"unit": "{thread}"},
            metric("wait", "histogram", receiver.now, **counted) | {"unit": "s"},
        )
    charts = receiver.client.get("/api/entity/charts", query_string={"entity": "shop/web1"}).json["charts"]
    units = {"memory.usage": "bytes", "network.io": "bytes/s", "threads": ""}
    units |= {"wait:mean": "seconds", "wait:p95": "seconds", "wait_count": "/s"}
    assert {chart["series"]: chart["unit"] for chart in charts} == units


@pytest.mark.parametrize("depth", range(3))
def test_a_flood_of_empty_resources_scopes_or_metrics_is_refused(depth):
    request = ExportMetricsServiceRequest()
    items = request.resource_metrics
    for field in ("scope_metrics", "metrics")[:depth]:
        items = getattr(items.add(), field)
    for _ in range(100_001):
        items.add()
    body, kind = request.SerializeToString(), "application/x-protobuf"
    assert Receiver().client.post("/v1/metrics", data=body, content_type=kind).status_code == 413


def test_a_number_that_no_double_holds_is_not_worth_a_retry():
    body = {"resourceMetrics": [{"scopeMetrics": [{"metrics": [{"gauge": {"dataPoints": [{"asDouble": 10**400}]}}]}]}]}
    assert Receiver().client.post("/v1/metrics", json=body).status_code == 400
