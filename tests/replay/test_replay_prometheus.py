import itertools
import json
import subprocess
import threading
import time
import urllib.request
from contextlib import contextmanager
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from typer.testing import CliRunner
from werkzeug import Request, Response
from werkzeug.serving import make_server

from sentinel.cli import build_app
from sentinel.common.errors import UserError
from sentinel.detector import counter
from sentinel.engine.engine import Engine
from sentinel.engine.settings import DetectionSettings
from sentinel.ingest.assembly.histograms import Histograms
from sentinel.ingest.http.prometheus_history import PrometheusHistory
from sentinel.ingest.mqtt.message import Message
from sentinel.replay.period import parse_moment
from tests.support.histories import START, STEP, spiky_rows, write_table
from tests.support.payloads import new_decoder
from tests.support.programs import find_program, free_port, wait_for
from tests.support.stream import opened

ROWS = spiky_rows()
END = ROWS[-1][0]
UTC = ZoneInfo("UTC")


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """Holds a week of history, and refuses a query that loads more than 13,000 samples."""
    folder, port = tmp_path_factory.mktemp("prometheus"), free_port()
    series = {'cpu{instance="web",job="a"}': 1, 'memory{instance="web",job="a"}': 2}
    series |= {'sent_total{instance="db",job="a"}': 0, 'sent_total{instance="db",job="b"}': 0}
    samples = [f"{name} {row[at]!r} {row[0]}\n" for name, at in series.items() for row in ROWS]
    (folder / "history").write_text("".join(samples) + "# EOF\n")
    (folder / "prometheus.yml").write_text("{}")
    backfill = "tsdb create-blocks-from openmetrics --max-block-duration=2000h history data"
    subprocess.run([find_program("promtool"), *backfill.split()], cwd=folder, check=True, capture_output=True)
    flags = f"--config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address=127.0.0.1:{port}"
    flags += " --storage.tsdb.retention.time=100y --query.max-samples=13000"
    with subprocess.Popen(
        [find_program("prometheus"), *flags.split()], cwd=folder, stderr=subprocess.DEVNULL
    ) as server:
        try:
            wait_for(lambda: urllib.request.urlopen(f"http://127.0.0.1:{port}/-/ready").read())
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def batches(url, *queries, step=STEP, start=START, end=END):
    return [indexed.batch for indexed in PrometheusHistory(url, queries, start, end, step).batches(UTC, 0.0)]


def test_a_server_gives_the_alerts_and_scores_of_the_same_history_in_a_file(tmp_path, prometheus):
    file = write_table(tmp_path / "web.csv", ["time", "cpu", "memory"], ROWS)
    server = f"--prometheus {prometheus} --query cpu --query memory --since 2026-01-01 --until {END} --step 5m"
    from_file, from_server = (
        CliRunner().invoke(build_app(), ["replay", *arguments, "--scores", str(tmp_path / "out")]).stdout
        for arguments in ([str(file)], server.split())
    )
    assert from_server == from_file != ""
    assert (tmp_path / "out/prometheus.csv").read_text() == (tmp_path / "out/web.csv").read_text()


def test_a_server_warms_a_state_folder(tmp_path, prometheus):
    server = f"--prometheus {prometheus} --query cpu --since 2026-01-01 --until {END} --step 5m --state {tmp_path}"
    assert CliRunner().invoke(build_app(), ["replay", *server.split()]).exit_code == 0
    with opened(tmp_path) as (pipeline, _), pipeline.reading() as engine:
        assert engine.registry.series["samples"][engine.registry.find("web", "cpu")] >= len(ROWS)


@pytest.mark.parametrize("query", ["cpu", '{__name__=~"cpu|memory"}'])
def test_pages_keep_within_the_limits_on_steps_and_on_samples(prometheus, query):
    times = np.concatenate([np.frombuffer(batch.times) for batch in batches(prometheus, query, step=20)])
    assert times.tolist() == list(range(START, END + 1, 20))


def test_series_are_named_apart_and_counters_marked(prometheus):
    batch = batches(prometheus, "sent_total", "sent_total{job='a'} / 2", end=START + STEP)[0]
    engine, shape = Engine(DetectionSettings()), batch.shapes[0]
    engine.feed(batch)
    names = [name for name, _ in engine.series_of(shape)]
    assert (shape.entity, names) == ("db", ["sent_total{job=a}", "sent_total{job=b}", "sent_total{job='a'} / 2"])
    assert shape.counters == set(shape.names[:2])


@contextmanager
def serving(answer):
    server = make_server("127.0.0.1", 0, Request.application(answer))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()


def test_a_busy_server_is_asked_again_and_its_warnings_are_told_once(prometheus, capsys, monkeypatch):
    refusals = [(503, None), (502, None), (429, "7"), (500, "Thu, 01 Jan 2015 00:00:00 GMT")]

    def flaky(request):
        if "query_range" in request.path and refusals:
            status, wait = refusals.pop(0)
            return Response(status=status, headers={"Retry-After": wait} if wait else {})
        answer = json.load(urllib.request.urlopen(prometheus + request.full_path))
        return Response(json.dumps(answer | {"warnings": ["one store is down"]}))

    waits = []
    monkeypatch.setattr("time.sleep", waits.append)
    with serving(flaky) as url:
        assert batches(url, "cpu") == batches(prometheus, "cpu")
        assert (waits, capsys.readouterr().err.count("one store is down")) == ([1, 2, 7, 0], 1)
        refusals += [(503, "0")] * 6
        with pytest.raises(UserError, match=r"with 503 .*, 6 times"):
            batches(url, "cpu")


SCRAPE = """# TYPE sent counter
sent {n}
# TYPE pool_total gauge
pool_total 5
# TYPE wait histogram
wait_bucket{{le="1"}} {n}
wait_bucket{{le="+Inf"}} {n}
wait_sum {n}
wait_count {n}
go_goroutines 8
last_backup_timestamp_seconds 1790000000
process_id 77
"""


def test_a_scraped_target_has_the_same_series_by_replay_by_federation_and_directly(tmp_path):
    ticks, port = itertools.count(), free_port()
    with serving(lambda _: Response(SCRAPE.format(n=next(ticks)))) as target:
        job = {"job_name": "app", "static_configs": [{"targets": [target[7:]], "labels": {"hall": "2"}}]}
        job["relabel_configs"] = [{"target_label": "instance", "replacement": "web7"}]
        every = {"scrape_interval": "200ms", "external_labels": {"origin": "north"}}
        (tmp_path / "prometheus.yml").write_text(json.dumps({"global": every, "scrape_configs": [job]}))
        flags = f"--config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address=127.0.0.1:{port}"
        command = [find_program("prometheus"), *flags.split()]
        with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as server:
            try:
                url, direct = f"http://127.0.0.1:{port}", urllib.request.urlopen(target).read()
                enough = f"{url}/api/v1/query?query=sent>4"
                wait_for(lambda: json.load(urllib.request.urlopen(enough))["data"]["result"])
                federated = urllib.request.urlopen(f"{url}/federate?match[]=%7Bjob=%22app%22%7D").read()
                arguments = f'--prometheus {url} --query {{job="app"}} --since 9s --step 0.2s --state {tmp_path}/state'
                assert CliRunner().invoke(build_app(), ["replay", *arguments.split()]).exit_code == 0
            finally:
                server.kill()
    with opened(tmp_path / "state") as (pipeline, _), pipeline.reading() as engine:
        registry, histograms, (decoder, _) = engine.registry, Histograms(), new_decoder()
        names = {"up", "sent", "pool_total", "wait_count", "wait:mean", "wait:p95"}
        kinds = [registry.series["kind"][registry.find("web7", name)] for name in ("sent", "pool_total")]
        assert (set(registry.members[0]), kinds) == (names, [counter.COUNTER, counter.GAUGE])
        for message in (Message("federate", federated), Message("prometheus/web7", direct)):
            engine.feed(histograms.reduce(decoder.decode([message], time.time())))
        assert (list(engine.entity_names), set(registry.members[0])) == (["web7"], names)
        assert registry.labels_of("web7") == {"job": "app", "hall": "2", "origin": "north"}


def test_a_native_histogram_in_a_saved_answer_is_reduced(tmp_path):
    def at(count):
        buckets = [[0, "1", "2", str(count)], [0, "4", "8", str(count)]]
        return [START + count, {"count": str(2 * count), "sum": str(7 * count), "buckets": buckets}]

    series = {"metric": {"__name__": "wait", "instance": "web"}, "histograms": [at(10), at(20)]}
    (tmp_path / "saved.json").write_text(json.dumps({"data": {"resultType": "matrix", "result": [series]}}))
    CliRunner().invoke(build_app(), ["replay", str(tmp_path / "saved.json"), "--state", str(tmp_path / "state")])
    with opened(tmp_path / "state") as (pipeline, _), pipeline.reading() as engine:
        readings = {name: engine.registry.series["reading"][slot] for name, slot in engine.registry.members[0].items()}
    assert readings == {"wait_count": 40, "wait:mean": 3.5, "wait:p95": 7.6}


def test_the_password_comes_from_the_environment_and_never_from_the_command_line(prometheus):
    @Request.application
    def gate(request):
        if not request.authorization or request.authorization.parameters != {"username": "me", "password": "p%40:ss"}:
            return Response(status=401)
        return Response(urllib.request.urlopen(prometheus + request.full_path).read())

    def replay(login, **variables):
        server = f"--prometheus http://{login}@127.0.0.1:{proxy.port} --query cpu --since 2026-01-01 --until {END}"
        return CliRunner(env=variables).invoke(build_app(), ["replay", *server.split(), "--step", "5m"])

    proxy = make_server("127.0.0.1", 0, gate)
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    assert replay("me", SENTINEL_PROMETHEUS_PASSWORD="p%40:ss").exit_code == 0
    assert "401" in replay("me").stderr
    assert "set SENTINEL_PROMETHEUS_PASSWORD" in str(replay("me:secret").exception)
    proxy.shutdown()


def test_failures_are_explained_without_the_password(prometheus):
    for url, query, message in [
        (prometheus, "cpu{", "parse error"),
        (prometheus, "absent_metric", "has no samples for absent_metric"),
        (prometheus, "sum(sum_over_time(cpu[30d:1s]))", "too large"),
        (f"{prometheus}/wrong", "cpu", "404"),
        (f"http://127.0.0.1:{free_port()}", "cpu", "cannot reach"),
        ("localhost:9090", "cpu", "takes a URL"),
    ]:
        with pytest.raises(UserError, match=message) as error:
            list(
                PrometheusHistory(url.replace("//", "//me@"), (query,), START, END, STEP, None, "secret").batches(
                    UTC, 0
                )
            )
        assert "secret" not in str(error.value)


@pytest.mark.parametrize("text", ["1d12h", "2026-01-05T01:00", "2026-01-05T00:00:00Z", str(START)])
def test_a_period_can_be_typed_in_several_ways(text):
    assert parse_moment(text, "--since", START + 36 * 3600, ZoneInfo("Europe/Paris")) == START
