import json
import random

import pytest
from paho.mqtt.publish import multiple

from sentinel.config import Settings
from sentinel.engine.commands import Tick
from sentinel.ingest.decode.sparkplug_nodes import SparkplugMessages, SparkplugReader, SparkplugState
from sentinel.ingest.decode.topic_rules import TopicRule
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.mqtt.routing_keys import TopicResolver
from sentinel.ingest.settings import IngestSettings
from sentinel.runtime.pipeline import Pipeline
from tests.support.daemon import Daemon
from tests.support.payloads import unpack
from tests.support.programs import wait_for
from tests.support.sparkplug import BIRTHS, PAYLOADS, T, message
from tests.support.stream import opened

NODE, PUMP, FAN = "plant/edge", "plant/edge/pump", "plant/edge/fan"


def read(*messages, after=BIRTHS):
    """Each series, value and time since the first birth; and the refusals."""
    reader = SparkplugReader(SparkplugState())
    for each in (after, messages):
        reader.take_refusals()
        steps = reader.read(SparkplugMessages(T, [(one.topic, one.payload) for one in each]))
    samples = [(one.series, one.value, one.time - T) for batch, _ in steps for one in unpack(batch)]
    return samples, [refusal[1:3] for refusal in reader.take_refusals()]


def test_a_birth_gives_every_number_as_of_its_own_time():
    samples, refused = read(*BIRTHS[:2], after=())
    assert {time for *_, time in samples} == {0}
    assert {name: value for name, value, _ in samples} == {
        "load": 0.5,
        "flow": 7.25,
        "Motor/heat": -5,
        "tilt": -128,
        "offset": -70_000,
        "balance": -(1 << 40),
        "strokes": 4e9,
        "running": 1,
        "phases/0": -1,
        "phases/1": 2,
        "doors/0": 1,
        "doors/1": 0,
        "doors/2": 1,
    }
    assert refused == [("skipped_value", "not a number: recipe, level")]


def test_data_takes_its_names_and_signs_from_the_latest_birth():
    assert read(message("data")) == ([("flow", 8.5, 9), ("Motor/heat", -6, 9)], [])
    again = [*BIRTHS, message("device birth with swapped aliases")]
    assert read(message("later data"), after=again) == ([("Motor/heat", -7, 70)], [])


def test_a_null_is_no_zero_and_history_keeps_its_times():
    assert read(message("null")) == ([], [("skipped_value", "not a number: flow")])
    assert read(message("history")) == ([("flow", 1, 1), ("flow", 2, 2), ("flow", 3, 3)], [])


def test_templates_and_data_sets_give_their_numbers():
    birth = message("structured birth")
    assert read(birth)[0] == [("motor/rpm", 900, 0), ("tanks/east/level", 3, 0), ("tanks/west/level", -1, 0)]
    samples, _ = read(message("structured data"), after=[birth])
    assert samples == [("motor/rpm", -900, 1), ("tanks/west/level", -1, 1), ("tanks/east/level", 3, 1)]


def test_an_unknown_alias_is_refused_with_its_cause_and_costs_only_itself():
    samples, [(reason, detail)] = read(message("unknown alias"))
    assert (samples, reason) == ([("flow", 9, 20)], "unknown_alias")
    assert "alias 99 is not in the latest birth" in detail
    for before in ((), [*BIRTHS, message("node birth 2")]):
        samples, [(_, detail)] = read(message("data"), after=before)
        assert not samples
        assert "none has been heard" in detail
    assert read(message("named data"), after=()) == ([("flow", 4, 20)], [])


@pytest.mark.parametrize(("topic", "payload"), [("NDATA/edge", b'{"a": 1}'), ("DDATA/edge", b""), ("X/edge", b"")])
def test_what_is_not_sparkplug_is_refused(topic, payload):
    samples, [(reason, _)] = read(Message(f"spBv1.0/plant/{topic}", payload))
    assert (samples, reason) == ([], "malformed")


def test_damaged_payloads_never_stop_the_rest_or_spoil_the_state(tmp_path):
    rng, damaged = random.Random(1), []
    for name in rng.choices(list(PAYLOADS), k=1500):
        payload = bytearray(PAYLOADS[name])
        for _ in range(rng.randint(1, 3)):
            payload[rng.randrange(len(payload))] = rng.randrange(256)
        damaged.append(Message(message(name).topic, bytes(payload)))
    with opened(tmp_path) as (pipeline, _):
        pipeline.take([*damaged, message("device birth", "other")], T)
        pipeline.checkpoint()
    with opened(tmp_path) as (pipeline, _):
        pipeline.take([message("data", "other")], T + 10)
        assert reading(pipeline, "plant/edge/other", "flow") == 8.5


def reading(pipeline, entity, series):
    with pipeline.reading() as engine:
        return engine.registry.series["reading"][engine.registry.members[engine.registry.entity_rows[entity]][series]]


def silent(pipeline, *messages, seconds=1):
    pipeline.take(list(messages), T + 30)
    pipeline.submit(Tick(T + 30 + seconds, seconds))
    with pipeline.reading() as engine:
        return {alert.entity: alert.severity for alert in engine.alerts.active() if alert.kind == "silence"}


def test_a_death_is_silence_at_once_until_the_next_birth():
    pipeline = Pipeline(Settings())
    assert silent(pipeline, *BIRTHS, message("device death")) == {PUMP: "warning"}
    assert silent(pipeline, seconds=301) == {PUMP: "critical"}
    assert silent(pipeline, message("device birth with swapped aliases")) == {}
    assert silent(pipeline, message("node death 1")).keys() == {NODE, PUMP, FAN}
    assert silent(pipeline, message("node birth 2"), message("device birth with swapped aliases", "fan")).keys() == {
        PUMP
    }


def test_the_death_of_an_earlier_session_means_nothing():
    pipeline = Pipeline(Settings())
    assert silent(pipeline, message("node birth 2"), message("device birth"), message("node death 1")) == {}
    assert silent(pipeline, message("node death 2")).keys() == {NODE, PUMP}


def test_rules_apply_and_commands_are_not_learned():
    rule = TopicRule(topic="spBv1.0/+/+/+/+", entity="{5}", keep=("serial number",))
    pipeline = Pipeline(Settings(ingest=IngestSettings(rules=(rule,))))
    pipeline.take([*BIRTHS, Message("spBv1.0/plant/DCMD/edge/pump", PAYLOADS["data"])], T)
    assert (reading(pipeline, "pump", "flow"), reading(pipeline, "pump", "Serial Number")) == (7.25, 123456)
    assert silent(pipeline, message("device death")).keys() == {"pump"}


def test_its_topics_get_their_dots_back_from_rabbitmq():
    for topic in ("spBv1.0/a.b/NDATA/edge.example.com", "spBv1.0/a/DBIRTH/edge/pump.1", "spBv1.0/STATE/scada"):
        assert TopicResolver(IngestSettings(), ("spBv1.0/#",)).candidates(topic.replace("/", ".")).bare == topic


def test_the_daemon_keeps_aliases_across_a_kill(mosquitto, tmp_path):
    def publish(*messages):
        multiple([(each.topic, each.payload, 1) for each in messages], "127.0.0.1", mosquitto.port)

    with Daemon(tmp_path, "--broker", mosquitto.url, "--state", tmp_path / "state") as daemon:
        publish(*BIRTHS, message("unknown alias", "fan"))
        wait_for(lambda: daemon.metric("sentinel_rejected_total", reason="unknown_alias") == 1)
        assert "alias 99 is not in the latest birth" in daemon.log
        daemon.process.kill()
        daemon.process.wait()
        daemon.start()
        publish(message("data"), message("node death 1"))
        wait_for(lambda: daemon.metric("sentinel_alert_active", kind="silence") == 3)
        series = json.loads(daemon.get(f"/api/entity?entity={PUMP}"))["series"]
        assert {each["series"]: each["value"] for each in series}["Motor/heat"] == -6
