"""The short path must give what the general one gives, which a survey forces."""

import itertools
import random
import re
import time

import pytest

from sentinel.config import Settings
from sentinel.engine.commands import Forget
from sentinel.ingest.decode import layouts, templates
from sentinel.ingest.decode.decoder import Decoder
from sentinel.ingest.decode.rejections import Rejections
from sentinel.ingest.decode.survey import Survey
from sentinel.ingest.decode.topic_rules import TopicRule
from sentinel.ingest.mqtt.message import Message
from sentinel.ingest.settings import IngestSettings
from sentinel.runtime.entries import EntryReader, EntryWriter
from tests.support.payloads import ARRIVED, CASES, case_messages, case_settings, new_decoder, unpack
from tests.support.stream import learned, opened, points

OF_NUMBERS = [
    Message("metrics/a", b'{"time":1790000000,"x":1.5,"y":2}'),
    Message("metrics/a", b'[{"time":1790000000,"x":1.5,"y":2}, {"y": 3}]\n'),
    Message("metrics/b", b'{\n  "boot": 5,\n  "port": 80,\n  "load": [1, 2.5]\n}'),
    Message("metrics/c", rb'{"\u00b0C": 21.5, "a\": 1,": 2, "b\\": 3}'),
    Message("home/kitchen/temperature", b"21.5"),
    Message("sensors/shed", b'{"temperature": 21.5, "ts": 1790000000123}'),
    Message("tele/plug/SENSOR", b'{"ENERGY":{"Power":5,"Total":1.25},"Speed":3}'),
    Message("telegraf/web1/cpu", b"cpu,host=web1,cpu=cpu0 idle=97.5,ticks=12i 1790000000000000000\n"),
    Message("telegraf/web1/cpu", b"cpu,host=web1,cpu=cpu1 idle=97.5,ticks=12i 1790000000000000000\n"),
    Message("telegraf/web2/mem", b'{"fields":{"used":5},"name":"mem","tags":{"host":"web2"},"timestamp":1790000000}'),
    Message("collectd/web3/load/load", b"1790000000.250:0.8:0.6:0.5\0"),
    Message("graphite/web4", b"web4.app.x 1.5 1790000000\nweb4.app.y 2 1790000000\n"),
    Message("prometheus/web5", b'# TYPE x gauge\r\nx{zone="a 1"} 1.5\r\ngo_threads 7\r\ny_total 2\r\n'),
]
USUAL = [
    *OF_NUMBERS,
    Message("prometheus/web6", b'# HELP x Turned on in 5 minutes\nx{zone="a"} 1.5\n'),
    Message("stat/plug/POWER", b"ON"),
    Message("metrics/d", b'[{"name": "rpm", "value": "1450"}, {"name": "flow", "value": true, "note": "new"}]'),
    Message("telegraf/web1/system", b'system,host=web1,core=0 x=1.5,up=true,since="1 day, 2:03" 1790000000000000000'),
    Message("telegraf/web1/system", b'system,host=web1,core=1 x=1.5,up=true,since="1 day, 2:03" 1790000000000000000'),
    Message("telegraf/web2/mem", b'{"fields":{"used":5},"name":"swap","tags":{"host":"web2"},"timestamp":1790000000}'),
    Message(
        "zigbee2mqtt/door",
        b'{"contact":true,"state":"ON","last_seen":"2026-09-21T14:13:20.5Z","update":{"state":"idle"},"action":null}',
    ),
    Message("tele/plug/STATE", b'{"Time":"2026-09-21T16:13:20","Uptime":"0T01:02:03","Heap":25,"POWER":"OFF"}'),
    Message(
        "v3/farm@ttn/devices/well/up",
        b'{"end_device_ids":{"device_id":"well"},"correlation_ids":["as:up:01H8"],"uplink_message":{"f_cnt":7,'
        b'"frm_payload":"AQIDBA==","decoded_payload":{"level":2.5},"rx_metadata":[{"gateway_ids":{"gateway_id":"roof",'
        b'"eui":"B827EBFFFE61"},"time":"2026-09-21T14:13:20.123456789Z","rssi":-80}]}}',
    ),
    Message("plant/gateway", b'{"pump_id": 2000000000, "rpm": 1450}'),
]
ODD = [
    "-0",
    "-0.0",
    "0",
    "01",
    "1.",
    ".5",
    "+1",
    "1e999",
    "1e-7",
    "2E+5",
    "1e",
    "--1",
    "1e10",
    "null",
    "true",
    "1.0",
    "12",
]
ODD += ["9007199254740993", "1790000001", "1790000001000", "2000000000", "2000000001", "9" * 40, "9" * 400]
SWITCHES = ["true", "false", "true", "false", "ON", "off", "True", "FALSE", "t", "null", "online", "NaN"]
TEXTS = [*SWITCHES, "", " 1", "1 ", "1_0", "inf", "-", "1.2.3", "pump", "temperature", "a b=1,c", "}", "# 1", "°C", "٣"]
TEXTS += [r"\u0031", r"a\"b", "\t", "\udcff", "2000000001_count", "2026-09-21", "20260921", "2026-02-30T00:00:00Z"]
TEXTS += ["2026-09-21T14:13:20Z", "2026-09-21T16:13:21.25+02:00", "2026-09-21T15:00:00", "2026-09-21 14:00:00 UTC"]
KEYS = ["x", "y", "x", "value", "v", "name", "type", "n", "bn", "metric", "tag", "unit", "time", "ts", "Time", "t"]
KEYS += ["id", "device", "device_id", "pump_id", "serial", "model", "channel", "room", "from", "to", "gateway_ids"]
KEYS += ["fields", "tags", "metrics", "sensors", "data", "boot", "port", "index", "host", "timestamp"]
TOPICS = ["metrics/a", "zigbee2mqtt/a", "tele/a/SENSOR", "plant/gateway", "devices/a/up", "hall/pump7", "ruled/a"]
VALUE = re.compile(
    rb'(?P<key>"[^"]*"\s*:)|(?P<text>"[^"]*")|(?P<number>(?<![\w."-])-?\d+(\.\d+)?)|\b(true|false|ON|OFF)\b'
)
RULED = Settings(ingest=IngestSettings(rules=(TopicRule(topic="ruled/+", entity="{2}/{id}"),)))


def some_number(chance):
    kind = chance.random()
    if kind < 0.15:
        return chance.choice(ODD)
    if kind < 0.4:
        return repr(chance.gauss(0, 1) * 10.0 ** chance.randint(-25, 25))
    return f"{chance.gauss(0, 1) * 10 ** chance.randint(0, 17):.{chance.choice([0, 0, 1, 3, 9, 24])}f}"


def some_text(chance):
    return some_number(chance) if chance.random() < 0.2 else chance.choice(TEXTS)


def varied(message, chance):
    share = chance.choice([0.1, 0.1, 0.5, 1])

    def another(found):
        if found["key"] or chance.random() > share:
            return found[0]
        if found["text"]:
            return b'"%s"' % some_text(chance).encode(errors="surrogateescape")
        return (some_number(chance) if found["number"] else chance.choice(SWITCHES)).encode()

    payload = VALUE.sub(another, message.payload)
    if payload and chance.random() < 0.2:
        at = chance.randrange(len(payload) + 1)
        rest = payload[at + 1 :] if chance.random() < 0.8 else b""
        payload = payload[:at] + chance.choice([b"", *(bytes([byte]) for byte in b' \n",:=[]{}\\x')]) + rest
    return Message(message.topic, payload, retained=chance.random() < 0.02)


def some_object(chance, depth=0):
    """Of the keys to which readers give a meaning."""

    def value():
        kind = chance.random()
        if kind < 0.12 and depth < 2:
            return some_object(chance, depth + 1)
        if kind < 0.2 and depth < 2:
            return "[" + ",".join([some_object(chance, depth + 1)] * chance.randint(1, 2)) + "]"
        return chance.choice(["1", "7", "2.5", "1790000000", "true", "null", f'"{some_text(chance)}"', '"pump"'])

    return "{" + ",".join(f'"{key}":{value()}' for key in chance.choices(KEYS, k=chance.randint(1, 4))) + "}"


def outcome(decoder, refusals, batch):
    shapes = [shape for shape, rows in zip(batch.shapes, batch.rows, strict=True) for _ in range(rows)]
    told, refusals[:] = sorted(refusals), []
    return unpack(batch), batch.values, shapes, told, decoder.of_visitors, decoder.withdrawals


def assert_same(batches, settings=None):
    settings, sides = settings or Settings(), []
    for _ in range(2):
        rejections, refusals = Rejections(), []
        rejections.listener = lambda *refusal, refusals=refusals: refusals.append(refusal)
        sides.append((Decoder(settings.ingest, settings.zone, rejections), refusals))
    short, general = sides
    for number, batch in enumerate(batches):
        arrived = ARRIVED + 7200 * (number % 3 - 1)  # a time without a zone may then lie ahead, or not
        expected = outcome(*general, general[0].decode(batch, arrived, Survey()))
        assert outcome(*short, short[0].decode(batch, arrived)) == expected


@pytest.fixture
def generally_read(monkeypatch):
    messages, read = [], Decoder._read
    monkeypatch.setattr(Decoder, "_read", lambda *given: messages.extend(given[1]) or read(*given))
    return messages


def test_usual_messages_take_the_general_path_once(generally_read):
    decoder, _ = new_decoder()
    first = unpack(decoder.decode(USUAL, ARRIVED))
    generally_read.clear()
    assert (unpack(decoder.decode(USUAL, ARRIVED)), generally_read) == (first, [])


def test_a_growing_fleet_keeps_its_templates(generally_read):
    decoder, _ = new_decoder()
    fleet = [Message(f"metrics/host-{n}", b'{"x":%d}' % n) for n in range(3000)]
    for at in range(0, len(fleet), 500):
        decoder.decode(fleet[at : at + 500], ARRIVED)
    generally_read.clear()
    samples = unpack(decoder.decode(fleet, ARRIVED))
    assert ([(one.entity, one.value) for one in samples], generally_read) == (
        [(f"host-{n}", n) for n in range(3000)],
        [],
    )


def test_any_numbers_and_any_damage_are_read_alike():
    chance = random.Random(0)
    assert_same([USUAL, *([varied(chance.choice(USUAL), chance) for _ in range(100)] for _ in range(80))])


def test_so_are_the_payloads_of_real_senders():
    chance = random.Random(0)
    for folder in CASES:
        messages = case_messages(folder)
        assert_same([messages, *([varied(one, chance) for one in messages] for _ in range(5))], case_settings(folder))


def random_objects(chance):
    first = []
    for _ in range(20):
        items = [some_object(chance) for _ in range(chance.choice([1, 1, 1, 2]))]
        payload = items[0] if len(items) == 1 else "[" + ",".join(items) + "]"
        first.append(Message(chance.choice(TOPICS), payload.encode(errors="surrogateescape")))
    return [first, *([varied(chance.choice(first), chance) for _ in range(50)] for _ in range(6))]


def test_so_are_objects_whose_values_may_name_or_date_them():
    chance = random.Random(0)
    for _ in range(15):
        assert_same(random_objects(chance), RULED)


def test_and_all_of_them_when_the_caches_are_soon_full(monkeypatch):
    monkeypatch.setattr(templates, "_MOST_BYTES", 60_000)
    monkeypatch.setattr(templates, "_MEANINGS_BYTES", 20_000)
    monkeypatch.setattr(layouts, "_CACHE_BYTES", 20_000)
    chance = random.Random(0)
    assert_same([varied(chance.choice(USUAL), chance) for _ in range(30)] for _ in range(40))


@pytest.mark.parametrize(
    ("topic", "payloads"),
    [
        ("plant/gateway", ['{"pump_id":2000000000,"rpm":1}', '{"pump_id":7,"rpm":2}']),
        ("metrics/a", ['{"bn":1,"x":1}', '{"y":1}', '[{"bn":1,"x":1},{"y":2}]']),
        (
            "metrics/a",
            ['{"a":[{"n":"é","t":1790000001},{"n":"é","t":179000000%s,"x":2}]}'.replace("%s", t) for t in "120"],
        ),
        ("hall/pump7", ['{"type":"other","value":1}', '{"type":"pressure","value":2}']),
    ],
)
def test_a_value_that_decides_on_names_is_not_taken_for_granted(topic, payloads):
    assert_same([Message(topic, payload.encode())] for payload in payloads * 2)


def test_other_text_switches_and_times_keep_to_the_template(generally_read):
    decoder, counts = new_decoder()
    state = b'{"time":"2026-09-21T14:13:%02dZ","uptime":"0T01:02:%02d","on":%s,"relay":"%s","level":"%d"}'
    payloads = [state % (n, n, [b"false", b"true"][n % 2], [b"ON", b"OFF"][n % 2], n) for n in range(20, 40)]
    samples = [unpack(decoder.decode([Message("zigbee2mqtt/a", payload)], ARRIVED)) for payload in payloads]
    assert [[(one.time - 1_790_000_000, one.value) for one in each] for each in samples] == [
        [(n - 20, n % 2), (n - 20, 1 - n % 2), (n - 20, n)] for n in range(20, 40)
    ]
    assert (len(generally_read), counts) == (1, {"skipped_value": 20})


def test_a_time_in_words_is_read_each_time():
    decoder, _ = new_decoder()
    ahead = [Message("metrics/a", b'{"time":"2026-09-21T16:00:00","x":1}')]
    assert [unpack(decoder.decode(ahead, ARRIVED + later))[0].time for later in (0, 86_400)] == [None, 1_790_006_400]


def test_the_journal_gives_back_batches_of_both_paths_and_spells_each_shape_once():
    chance, (decoder, _), writer, reader = random.Random(0), new_decoder(), EntryWriter(), EntryReader()
    general = Message("zigbee2mqtt/lamp", b'{"level":"+1","power":5}')
    sizes = []
    for messages in (*[[general, *OF_NUMBERS]] * 2, *(chance.choices([general, *OF_NUMBERS], k=6) for _ in range(50))):
        batch = decoder.decode(messages, ARRIVED)
        record = writer.encode(batch)
        assert unpack(reader.decode(record)) == unpack(batch)
        sizes.append(len(record) - len(batch.times) - len(batch.values))
    assert max(sizes[1:]) < 120 < sizes[0]


def test_the_engine_learns_the_same_through_forgetting_new_rules_and_crashes(tmp_path, monkeypatch):
    def run(folder):
        chance, minutes = random.Random(0), iter(range(1000))
        for _ in range(3):
            with opened(folder) as (pipeline, _):
                for minute in itertools.islice(minutes, 15):
                    now = ARRIVED + 60 * minute
                    pipeline.take([varied(one, chance) for one in USUAL * 2], now)
                    if minute % 4 == 3:
                        pipeline.submit(Forget(chance.choice(["a", "web1", "door", "plug"]), now))
                    if minute % 15 == 8:
                        rule = TopicRule(topic="telegraf/+/+", entity="{3}")
                        ingest = IngestSettings(rules=(rule,), also_ignore_series=("x",))
                        pipeline.configure(Settings(ingest=ingest))
                state = learned(pipeline), points(pipeline)
        return state

    monkeypatch.setattr(time, "time", lambda: ARRIVED)
    with_templates = run(tmp_path / "with")
    monkeypatch.setattr(templates.Templates, "learn", lambda *_: [])
    assert run(tmp_path / "without") == with_templates
    assert with_templates[1] > 200
