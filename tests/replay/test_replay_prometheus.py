import subprocess
import threading
import urllib.request
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from typer.testing import CliRunner
from werkzeug import Request, Response
from werkzeug.serving import make_server

from sentinel.cli import build_app
from sentinel.common.errors import UserError
from sentinel.ingest.http.prometheus_history import PrometheusHistory
from sentinel.replay.period import parse_moment
from tests.support.histories import START, STEP, spiky_rows, write_table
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
    shape = batches(prometheus, "sent_total", "sent_total{job='a'} / 2", end=START + STEP)[0].shapes[0]
    assert (shape.entity, shape.names) == ("db", ("sent_total", "sent_total{job=b}", "sent_total{job='a'} / 2"))
    assert shape.counters == set(shape.names[:2])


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
