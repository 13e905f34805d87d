"""The short path must give what the general one gives, which a survey forces."""

import random
import re

import pytest

from sentinel.ingest.decode.decoder import Decoder
from sentinel.ingest.decode.survey import Survey
from sentinel.ingest.mqtt.message import Message
from sentinel.runtime.entries import EntryReader, EntryWriter
from tests.support.payloads import ARRIVED, CASES, case_messages, new_decoder, unpack

USUAL = [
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
ODD = ["-0", "0", "01", "1.", ".5", "+1", "1e999", "1e-7", "2E+5", "1e", "--1", "1e10", "null", "true", "1.0", "12"]
ODD += ["9007199254740993", "1790000001", "1790000001000"]


def some_number(chance):
    kind = chance.random()
    if kind < 0.15:
        return chance.choice(ODD)
    if kind < 0.4:
        return repr(chance.gauss(0, 1) * 10.0 ** chance.randint(-25, 25))
    return f"{chance.gauss(0, 1) * 10 ** chance.randint(0, 17):.{chance.choice([0, 0, 1, 3, 9, 24])}f}"


def varied(message, chance):
    share = chance.choice([0.1, 0.5, 1])
    payload = re.sub(
        rb"(?<![\w.\"-])-?\d+(\.\d+)?",
        lambda number: some_number(chance).encode() if chance.random() < share else number[0],
        message.payload,
    )
    if payload and chance.random() < 0.2:
        at = chance.randrange(len(payload) + 1)
        payload = payload[:at] + chance.choice([b"", *(bytes([byte]) for byte in b' \n",[]{}\\')]) + payload[at + 1 :]
    return Message(message.topic, payload, retained=chance.random() < 0.02)


def assert_same(batches):
    (short, counts), (general, expected) = new_decoder(), new_decoder()
    for batch in batches:
        assert unpack(short.decode(batch, ARRIVED)) == unpack(general.decode(batch, ARRIVED, Survey()))
        assert counts == expected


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
        assert_same([messages, *([varied(one, chance) for one in messages] for _ in range(5))])


def test_a_time_in_words_is_read_each_time():
    decoder, _ = new_decoder()
    ahead = [Message("metrics/a", b'{"time":"2026-09-21T16:00:00","x":1}')]
    assert [unpack(decoder.decode(ahead, ARRIVED + later))[0].time for later in (0, 86_400)] == [None, 1_790_006_400]


def test_the_journal_gives_back_batches_of_both_paths_and_spells_each_shape_once():
    chance, (decoder, _), writer, reader = random.Random(0), new_decoder(), EntryWriter(), EntryReader()
    general = Message("zigbee2mqtt/lamp", b'{"state":"ON","power":5}')
    sizes = []
    for messages in (*[[general, *USUAL]] * 2, *(chance.choices([general, *USUAL], k=6) for _ in range(50))):
        batch = decoder.decode(messages, ARRIVED)
        record = writer.encode(batch)
        assert unpack(reader.decode(record)) == unpack(batch)
        sizes.append(len(record) - len(batch.times) - len(batch.values))
    assert max(sizes[1:]) < 120 < sizes[0]
