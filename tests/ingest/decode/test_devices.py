"""What the payload cases cannot show: the engine's part, `inspect`, and properties."""

import json
import random
import uuid

import pytest

from sentinel.config import Settings
from sentinel.ingest.decode.inspection import describe_survey
from sentinel.ingest.decode.survey import Survey
from sentinel.ingest.mqtt.message import Message
from sentinel.runtime.pipeline import Pipeline
from tests.support.payloads import ARRIVED, decode, new_decoder
from tests.support.stream import points


def message(topic, body):
    return Message(topic, json.dumps(body).encode())


@pytest.mark.parametrize("age", [0, 20, 3e7])
@pytest.mark.parametrize("is_one_batch", [True, False])
@pytest.mark.parametrize(("topic", "key"), [("zigbee2mqtt/bulb", "last_seen"), ("hall/bulb", "ts")])
def test_a_clock_that_stands_still_loses_no_value(topic, key, is_one_batch, age):
    pipeline, levels = Pipeline(Settings()), (40, 0, 0, 250)
    messages = [message(topic, {"brightness": level, "volts": 3, key: ARRIVED - age}) for level in levels]
    for at, batch in enumerate([messages] if is_one_batch else [[each] for each in messages]):
        pipeline.take(batch, ARRIVED + at)
    with pipeline.reading() as engine:
        assert engine.registry.series["reading"][:2].tolist() == [250, 3]
    pipeline.take([message(topic, {"brightness": 9, "volts": 3, key: ARRIVED - age + 1})], ARRIVED + 5)
    assert points(pipeline) == 10


def test_a_message_that_comes_twice_is_still_learned_once():
    pipeline = Pipeline(Settings())
    pipeline.take([message("hall/bulb", {"brightness": 40, "ts": ARRIVED})] * 2, ARRIVED)
    assert points(pipeline) == 1


def test_inspect_says_what_is_left_out_and_why():
    body = {"devAddr": "01234567", "fCnt": 3, "t": 20, "uptime": 5, "lastBoot": ARRIVED, **dict.fromkeys("abcdefgh", 1)}
    survey = Survey()
    new_decoder()[0].decode([message("lab/rig", body)], ARRIVED, survey)
    lines = [line.strip() for line in describe_survey(survey)]
    assert [line for line in lines if line.startswith("ignored")] == [
        "ignored devAddr  (address)",
        "ignored fCnt  (sequence number)",
        "ignored uptime  (in ignore_series)",
        "ignored lastBoot  (clock)",
    ]
    assert "keep_series" in lines[-1]


@pytest.mark.parametrize("key", ["id", "ID", "deviceID", "device-id", "serial_number", "MAC", "devEUI", "pump_id"])
def test_devices_keep_their_own_series_in_any_order_and_wrapping(key):
    rng, owners = random.Random(key), {}
    for _ in range(30):
        items = [{key: number, "flow": number} for number in rng.sample(range(1, 9), rng.randint(2, 5))]
        items = [dict(rng.sample(list(item.items()), 2)) for item in items]
        bodies = rng.choice([items, [items], [{"sensors": items}]])
        for sample in decode(*(message("gateway/data", body) for body in bodies))[0]:
            owners.setdefault((sample.entity, sample.series), set()).add(sample.value)
    assert sorted(map(sorted, owners.values())) == [[number] for number in range(1, 9)]


def test_values_of_different_topics_never_share_a_series():
    rng = random.Random(1)
    words = ["status", "devices", "a", "b", "7", "ch1", "temp", "aabbccddee01", "data", "switch:0", "info", "wifi"]
    topics = {"/".join(rng.choices(words, k=rng.randint(2, 5))) for _ in range(1500)}
    samples, _ = decode(*(Message(topic, b"1") for topic in topics))
    assert len({(sample.entity, sample.series) for sample in samples}) == len(topics)


def entities_of(topic, ids, key="id", step=30):
    """For each message, as the daemon reads them: one at a time, and each looked at again for the survey."""
    decoder, entities = new_decoder()[0], []
    for at, id in enumerate(ids):
        messages = [message(topic, {key: id, "t": 1})]
        entities.append(decoder.decode(messages, ARRIVED + step * at).shapes[0].entity)
        decoder.look_again([message(topic, {key: ids[0], "t": 1})], ARRIVED, Survey())
    return entities


COUNT = list(range(1, 100))
ONE_OFFS = [str(uuid.UUID(int=random.Random(seed).getrandbits(128))) for seed in COUNT]


@pytest.mark.parametrize("topic", ["meters", "lab/out", "plant/pump1"])
@pytest.mark.parametrize(
    "ids",
    [COUNT, [n * 7 + 10**8 for n in COUNT], COUNT + COUNT[:30] + COUNT, COUNT[:50] + COUNT[48:], ONE_OFFS],
    ids=["count", "database key", "restarts", "sent again", "random"],
)
def test_an_id_that_numbers_messages_soon_makes_no_entities(topic, ids):
    assert set(entities_of(topic, ids)[20:]) == {topic}


@pytest.mark.parametrize("topic", ["meters", "lab/out"])
@pytest.mark.parametrize(
    ("key", "ids"), [("id", [7, 12]), ("id", [1, 2, 3]), ("id", ONE_OFFS[:5]), ("Name", ["a", "b"]), ("ep_id", [9, 4])]
)
def test_ids_that_come_back_soon_tell_devices_apart(topic, key, ids):
    entities = entities_of(topic, ids * 6, key)
    assert len(set(entities[-len(ids) :])) == len(set(entities[-2 * len(ids) :])) == len(ids)


@pytest.mark.parametrize(("step", "from_round"), [(0, 0), (2, 0), (30, 2)])
def test_a_fleet_that_is_polled_in_order_is_no_count_of_messages(step, from_round):
    entities = entities_of("meters", COUNT * 4, step=step)
    assert entities[from_round * len(COUNT) :] == [f"meters/{id}" for id in COUNT] * (4 - from_round)


def test_the_serial_numbers_of_parts_under_test_soon_make_no_entities():
    assert set(entities_of("qa/bench", [f"A{id}" for id in COUNT], "dut_serial")[20:]) == {"qa/bench"}


def test_a_word_for_a_point_names_no_series_beside_other_measurements():
    samples, _ = decode(message("car/trip", {"destination": "Bern", "value": 220, "speed": 80}))
    assert [sample.series for sample in samples] == ["value", "speed"]


def test_random_ids_that_meet_by_chance_are_no_devices():
    dice = random.Random(1)
    assert set(entities_of("lab/out", [dice.randrange(10_000) for _ in range(2000)])) == {"lab/out"}


@pytest.mark.parametrize("size", [1, 100])
def test_the_series_that_mixed_devices_goes_and_the_gateway_s_own_stay(size):
    pipeline = Pipeline(Settings())
    messages = [message(topic, {"id": id, "t": 1}) for id in [1, 2, 3] * 9 for topic in ("lab/out", "lab/rig/data")]
    messages.insert(0, message("lab/rig/status", {"rssi": -50}))
    for at in range(0, len(messages), size):
        pipeline.take(messages[at : at + size], ARRIVED + at)
    with pipeline.reading() as engine:
        series = {entity: list(engine.registry.members[row]) for entity, row in engine.registry.entity_rows.items()}
    assert series == {"lab/rig": ["rssi"]} | {f"lab/{at}/{id}": ["t"] for at in ("out", "rig") for id in (1, 2, 3)}
