"""The protocol: what is read, and what is answered."""

import math
import random

import cramjam
import pytest

from sentinel.common.samples import STALE
from sentinel.common.secret import Secret
from sentinel.config import Settings
from sentinel.detector import counter
from sentinel.ingest.decode.topic_rules import TopicRule
from sentinel.ingest.http.remote_write_messages import MESSAGES
from sentinel.ingest.settings import IngestSettings
from tests.support.pushing import START, Receiver
from tests.support.remote_write import compress, encode, headers, series

both_versions = pytest.mark.parametrize("version", [1, 2])


def written(answer):
    kinds = ("Samples", "Histograms", "Exemplars")
    return answer.status_code, *(int(answer.headers[f"X-Prometheus-Remote-Write-{kind}-Written"]) for kind in kinds)


@both_versions
def test_series_get_their_names_labels_and_rates(version):
    receiver = Receiver()
    answer = receiver.write(
        [
            (series("node_load1", team="infra"), (START - 10, 2.0), (START, 0.0)),
            (series("nothing", team="infra"),),
            (series("sent_total", team="infra", path="/é,x", empty=""), (START - 10, 100.0), (START, 150.0)),
            (series("node_time_seconds"), (START, START)),
            (series("jobs_created"), (START, START)),
            (series("sentinel_anomaly_score", entity="db1"), (START, 1.0)),
            (series("ALERTS", alertname="Down", alertstate="firing"), (START, 1.0)),
        ],
        version,
    )
    assert written(answer) == (204, 8, 0, 0)
    assert receiver.series() == {"node_load1": 0.0, 'sent_total{path="/é,x"}': 5.0}
    assert receiver.engine.registry.labels_of("web1:9100") == {"job": "node", "team": "infra"}


def test_a_sample_at_time_zero_does_not_shift_the_others():
    receiver = Receiver()
    body = MESSAGES["Request"]()
    for name, sample in {"a": {"value": 1.0}, "b": {"timestamp": 5}, "c": {"value": 3.0, "timestamp": 5}}.items():
        body.series.add(labels=[{"name": b"__name__", "value": name.encode()}], samples=[sample])
    receiver.client.post("/api/v1/write", data=compress(body.SerializeToString()), headers=headers())
    receiver.wait(20)  # for the series that is behind
    assert receiver.series("prometheus") == {"a": 1.0, "b": 0.0, "c": 3.0}


def test_symbols_are_numbered_anew_in_each_request():
    receiver, numbers = Receiver(), list(range(300))
    for seed in range(3):
        random.Random(seed).shuffle(numbers)
        receiver.write([(series("load", n=str(n)), (receiver.now, float(n * seed))) for n in numbers], 2)
        receiver.wait(1)
    assert receiver.series() == {f"load{{n={n}}}": 2 * n for n in numbers}


@both_versions
def test_a_series_without_a_sample_does_not_take_its_neighbours(version):
    receiver = Receiver()
    receiver.write(
        [(series("a"),), (series("b"), (START - 1, 1.0), (START, 2.0)), (series("c"), (START, 3.0))], version
    )
    assert receiver.series() == {"b": 2.0, "c": 3.0}


@both_versions
def test_declared_types_are_used_and_outlast_a_decoder_that_has_not_heard_them(version):
    receiver, types = Receiver(), {"hits": "counter", "mem_total": "gauge"}

    def scrape(number, types=None):
        receiver.write(
            [(series(name), (receiver.now, 10.0 * number)) for name in ("hits", "mem_total")], version, types
        )
        receiver.wait(10)

    if version == 1:
        assert receiver.write([], types=types).status_code == 204
    scrape(1, types if version == 2 else None)
    assert receiver.series(field="kind") == {"hits": counter.COUNTER, "mem_total": counter.GAUGE}
    receiver.dispatcher.configure(Settings())
    scrape(2)
    assert receiver.series() == {"hits": 1.0, "mem_total": 20.0}


def test_types_that_come_after_the_samples_are_used():
    receiver = Receiver()
    for number in range(3):
        receiver.write([(series(name), (receiver.now, 10.0 * number)) for name in ("hits", "mem_total")])
        receiver.write([], types={"hits": "counter", "mem_total": "gauge"})
        receiver.wait(10)
    assert receiver.series() == {"hits": 1.0, "mem_total": 20.0}


@both_versions
def test_a_bad_series_costs_only_itself(version):
    receiver = Receiver()
    bad = [({"instance": "web1:9100"}, (START, 1.0)), (series("long", text="x" * 3000), (START, 1.0))]
    answer = receiver.write([*bad, (series("good"), (START, 1.0))], version)
    assert written(answer) == (400, 1, 0, 0) and "__name__" in answer.text
    assert receiver.series() == {"good": 1.0}
    (topic,) = receiver.client.get("/api/inputs").json["topics"]
    assert (topic["topic"], topic["refusals"]["malformed"]["count"]) == ("/api/v1/write", 2)
    assert "good" in topic["entities"]["web1:9100"]


@pytest.mark.parametrize(
    ("body", "changed", "status", "reason"),
    [
        (encode([]), {"Content-Type": "text/plain"}, 415, "unsupported_type"),
        (
            encode([]),
            {"Content-Type": "application/x-protobuf;proto=io.prometheus.write.v3.Request"},
            415,
            "unsupported_type",
        ),
        (encode([]), {"Content-Encoding": "zstd"}, 415, "unsupported_type"),
        (b"\x05plain text", {}, 400, "malformed"),
        (compress(b"\x0a\x7fcut short"), {}, 400, "malformed"),
        (encode([(series("a"), (START, 1.0))]), headers(2), 400, "malformed"),
        (encode([(series("a"), (START, 1.0))], 2), {}, 400, "malformed"),
        (compress(b"\x22\x00\x2a\x04\x0a\x02\x00\x07"), headers(2), 400, "malformed"),
        (b"\xff\xff\xff\xff\x07 claims two gigabytes", {}, 413, "too_large"),
        (compress(b"\x0a\x00" * 1_000_001), {}, 413, "too_many_fields"),
    ],
    ids=range(10),
)
def test_what_can_never_be_read_is_refused_and_counted(body, changed, status, reason):
    receiver = Receiver()
    assert written(receiver.client.post("/api/v1/write", data=body, headers=headers() | changed)) == (status, 0, 0, 0)
    assert receiver.client.get("/api/inputs").json["rejected"] == {reason: 1}


@both_versions
def test_no_damage_to_a_request_is_a_server_error(version):
    receiver, chance = Receiver(), random.Random(version)
    native = {"count_int": 3, "sum": 1.0, "positive_spans": [{"offset": 1, "length": 2}], "positive_deltas": [1, 1]}
    entries = [
        (series("a_bucket", le="+Inf"), (START, 1.0)),
        (series("up"), (START, 1.0)),
        (series("h"), (START, native)),
    ]
    sound = cramjam.snappy.decompress_raw(encode(entries, version, {"up": "gauge"}))
    for _ in range(300):
        body = bytearray(bytes(sound))
        for _ in range(chance.randint(1, 3)):
            body[chance.randrange(len(body))] = chance.randrange(256)
        answer = receiver.client.post("/api/v1/write", data=compress(bytes(body)), headers=headers(version))
        assert answer.status_code in (204, 400)
        receiver.wait(1)


@pytest.mark.parametrize("path", ["/api/v1/write", "/v1/metrics"])
def test_the_token_guards_the_routes(path):
    client, body = Receiver(token=Secret("s3")).client, encode([]) if "write" in path else b""
    given = headers() if "write" in path else {"Content-Type": "application/x-protobuf"}
    assert client.post(path, data=body, headers=given).status_code == 401
    assert client.post(path, data=body, headers=given | {"Authorization": "Bearer s3"}).status_code in (200, 204)
    assert Receiver(listen="0.0.0.0:9464").client.post(path, data=body, headers=given).status_code == 403


def test_only_a_rule_for_the_path_applies():
    rules = (TopicRule("#", entity="{1}"), TopicRule("/api/v1/write", entity="{node}"))
    receiver = Receiver(Settings(ingest=IngestSettings(rules=rules, also_ignore_series=("noise*",))))
    receiver.write([(series(name, node="n7"), (START, 1.0)) for name in ("load", "noise")])
    assert receiver.series("n7") == {"load": 1.0}


@both_versions
@pytest.mark.parametrize(
    ("before", "after", "upper"),
    [
        (
            {"schema": 0, "positive_spans": [{"offset": 1, "length": 1}], "positive_deltas": [100]},
            {
                "schema": 0,
                "positive_spans": [{"offset": 1, "length": 1}, {"offset": 1, "length": 1}],
                "positive_deltas": [100, -80],
            },
            7.8,
        ),
        (
            {"schema": -53, "custom_values": [2, 4, 8], "positive_spans": [{"length": 1}], "positive_counts": [100]},
            {
                "schema": -53,
                "custom_values": [2, 4, 8],
                "positive_spans": [{"length": 3}],
                "positive_counts": [100, 0, 20],
            },
            7.8,
        ),
    ],
)
def test_a_native_histogram_becomes_three_series(version, before, after, upper):
    receiver = Receiver()
    answer = receiver.write(
        [(series("wait"), (START - 10, before | {"sum": 150}), (START, after | {"sum": 270}))], version
    )
    assert written(answer) == (204, 0, 2, 0)
    assert receiver.series() == pytest.approx({"wait_count": 2.0, "wait:mean": 6.0, "wait:p95": upper})
    receiver.write([(series("wait"), (START + 10, {"sum": STALE}))], version)
    receiver.wait(1)
    assert receiver.state.assembler.snapshot()[1]["columns"]["has_ended"].tolist() == [True] * 3


def test_nan_and_infinity_are_missing_values():
    receiver = Receiver()
    receiver.write([(series(name), (START, value)) for name, value in {"a": math.nan, "b": math.inf, "c": 1.0}.items()])
    assert (receiver.series(), receiver.entity()["ended_at"]) == ({"c": 1.0}, 0)
