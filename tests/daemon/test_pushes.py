"""A real daemon without a broker, and real senders."""

import http.client
import json
import resource
import socket
import subprocess
import time
from contextlib import ExitStack, closing

import httpx
import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk import metrics
from opentelemetry.sdk.metrics.export import AggregationTemporality, PeriodicExportingMetricReader
from opentelemetry.sdk.metrics.view import ExponentialBucketHistogramAggregation, View
from opentelemetry.sdk.resources import Resource

from sentinel.ingest.mqtt.publisher import Publisher
from sentinel.ingest.mqtt.settings import BrokerSettings
from tests.support import remote_write
from tests.support.daemon import Daemon
from tests.support.programs import find_program, free_port, wait_for


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pushes")
    with Daemon(folder, "--no-broker", "--state", folder / "state") as daemon:
        yield daemon


def series_of(daemon, entity):
    return {each["series"]: each["value"] for each in json.loads(daemon.get(f"/api/entity?entity={entity}"))["series"]}


def test_without_a_broker_all_is_well_and_nothing_is_watched(daemon):
    status = json.loads(daemon.get("/api/status"))
    assert (status["troubles"], status["series"], daemon.metric("sentinel_mqtt_connected")) == ([], 0, None)


def test_prometheus_loses_no_sample_and_repeats_none_across_a_kill(daemon, tmp_path):
    node, port = f"127.0.0.1:{free_port()}", free_port()
    (tmp_path / "prometheus.yml").write_text(f"""
global: {{scrape_interval: 500ms}}
scrape_configs:
  - {{job_name: node, static_configs: [{{targets: ["{node}"], labels: {{team: infra}}}}]}}
remote_write:
  - url: {daemon.url}/api/v1/write
    queue_config: {{min_shards: 4, max_samples_per_send: 7, batch_send_deadline: 300ms, max_backoff: 200ms}}
""")
    exporter = ["prometheus-node-exporter", f"--web.listen-address={node}", "--collector.disable-defaults"]
    exporter += ["--collector.loadavg", "--collector.stat", "--web.disable-exporter-metrics"]
    server = ["prometheus", f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/tsdb"]
    server += [f"--web.listen-address=127.0.0.1:{port}"]

    def scraped(name):
        answer = httpx.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": f"count_over_time({name}[1h])"})
        return int(answer.json()["data"]["result"][0]["value"][1])

    def points():
        return daemon.metric("sentinel_points_total")

    with ExitStack() as stack:
        programs = [
            stack.enter_context(subprocess.Popen([find_program(name), *flags, "--log.level=error"]))
            for name, *flags in (exporter, server)
        ]
        for program in programs:
            stack.callback(program.kill)
        wait_for(lambda: points() > 30)
        daemon.__exit__()
        before = scraped("node_load1")
        daemon.start()
        wait_for(lambda: scraped("node_load1") > before + 3)
        programs[0].kill()
        names = series_of(daemon, node)
        assert {"up", "node_load1", "node_context_switches_total"} <= set(names)
        wait_for(lambda: scraped("up") > scraped("node_load1") + 2)
        wait_for(lambda: points() == len(names) * scraped("node_load1"), timeout=20)
    assert json.loads(daemon.get(f"/api/entity?entity={node}"))["labels"] == {"job": "node", "team": "infra"}
    assert set(json.loads(daemon.get("/api/status"))["rejected"]) <= {"duplicate", "late"}


@pytest.mark.parametrize("temporality", [AggregationTemporality.CUMULATIVE, AggregationTemporality.DELTA])
def test_the_sdk_is_read_alike_in_both_temporalities(daemon, temporality):
    preferred = dict.fromkeys((metrics.Counter, metrics.Histogram), temporality)
    exporter = OTLPMetricExporter(
        f"{daemon.url}/v1/metrics", compression=Compression.Gzip, preferred_temporality=preferred
    )
    provider = metrics.MeterProvider(
        [PeriodicExportingMetricReader(exporter, float("inf"))],
        Resource.create({"service.name": "shop", "host.name": temporality.name}),
        views=[View(instrument_name="size", aggregation=ExponentialBucketHistogramAggregation())],
        shutdown_on_exit=False,
    )
    meter, flushed = provider.get_meter("test"), []
    hits, heat = meter.create_counter("hits"), meter.create_gauge("heat")
    histograms = meter.create_histogram("wait"), meter.create_histogram("size")
    for value in (3, 60):
        hits.add(100, {"code": 200})
        heat.set(value)
        for histogram in histograms * 100:
            histogram.record(value)
        time.sleep(0.3)
        flushed.append(time.time())
        provider.force_flush()
    exporter.shutdown()
    found = wait_for(lambda: (each := series_of(daemon, f"shop/{temporality.name}"))["heat"] == 60 and each)
    rates = dict.fromkeys(("hits{code=200}", "wait_count", "size_count"), 100 / (flushed[1] - flushed[0]))
    assert {name: found.pop(name) for name in rates} == pytest.approx(rates, rel=0.2)
    expected = {"heat": 60, "wait:mean": 60, "wait:p95": 73.75, "size:mean": 60, "size:p95": 60}
    assert found == pytest.approx(expected, rel=0.03)


def test_the_connection_outlasts_an_answer_without_a_body(daemon):
    with closing(http.client.HTTPConnection("127.0.0.1", daemon.port)) as connection:
        connection.request("POST", "/api/v1/write", remote_write.encode([]), remote_write.headers())
        answer = connection.getresponse()
        assert (answer.status, answer.will_close) == (204, False)


def test_only_these_routes_take_a_large_body(daemon):
    body, kind = b'{"a": "' + b"x" * (2 << 20) + b'"}', {"Content-Type": "application/json"}
    assert httpx.post(f"{daemon.url}/v1/metrics", content=body, headers=kind).status_code == 200
    for path, size in (("/v1/metrics", 17 << 20), ("/api/forget", 2 << 20)):
        with socket.create_connection(("127.0.0.1", daemon.port)) as connection:
            connection.sendall(f"POST {path} HTTP/1.1\r\nContent-Length: {size}\r\n\r\n".encode())
            assert b" 413 " in connection.recv(100)


def test_a_full_disk_asks_for_a_retry_and_the_retry_is_kept(daemon):
    body = remote_write.encode([(remote_write.series("load", "db1"), (time.time(), 7.0))])

    def send():
        return httpx.post(f"{daemon.url}/api/v1/write", content=body, headers=remote_write.headers())

    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    answer = send()
    assert (answer.status_code, answer.headers["Retry-After"]) == (503, "2") and "cannot write" in answer.text
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    wait_for(lambda: send().status_code == 204)
    daemon.__exit__()
    daemon.start()
    assert wait_for(lambda: series_of(daemon, "db1")) == {"load": 7.0}


def test_the_embedded_broker_can_run_without_the_watch_on_this_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("SENTINEL_MQTT_EMBEDDED_LISTEN", address := f"127.0.0.1:{free_port()}")
    with Daemon(tmp_path, "--no-self-watch", "--state", tmp_path / "state") as daemon:
        with Publisher(BrokerSettings(embedded_listen=address)) as publisher:
            publisher.send("metrics/web1", b'{"cpu": 1}')
        time.sleep(1.5)
        assert [each["entity"] for each in json.loads(daemon.get("/api/entities"))["entities"]] == ["web1"]
