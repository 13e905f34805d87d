"""Compiled code must read what protobuf's own parser reads."""

import random

import numpy as np
import pytest

from sentinel.ingest.decode.rejections import RejectedError
from sentinel.ingest.formats import limits
from sentinel.ingest.formats.protobuf import message_classes
from sentinel.ingest.http.remote_write_messages import MESSAGES
from sentinel.ingest.http.remote_write_wire import LONGEST_LABELS, read_wire

SHALLOW = message_classes(
    {
        "Sample": "1 double value, 2 int64 timestamp",
        "Series": "1 bytes[] labels, 2 Sample[] samples, 4 bytes[] histograms",
        "Request": "1 Series[] series, 3 bytes[] families",
    }
)["Request"]


def some_request(chance):
    request = MESSAGES["Request"]()
    for _ in range(chance.randint(0, 4)):
        series = request.series.add()
        for _ in range(chance.randint(0, 2)):
            series.labels.add(name=chance.choice([b"", b"a"]), value=b"\0" * chance.choice([0, 1, 2, 200]))
        for _ in range(chance.choice([0, 1, 1, 3])):
            fields = {"value": chance.gauss(0, 1e9), "timestamp": chance.choice([-1, 1, 1_790_000_000_123, 2**63 - 1])}
            series.samples.add(**{key: value for key, value in fields.items() if chance.random() < 0.8})
        if chance.random() < 0.2:
            series.histograms.add(sum=1.5)
    if chance.random() < 0.2:
        request.families.add(name=b"a", type=1)
    return request.SerializeToString()


def damaged(body, chance):
    at, noise = chance.randint(0, len(body)), bytes(chance.choices([0, 1, 2, 5, 8, 9, 10, 13, 16, 18, 128, 255], k=2))
    return chance.choice([body[:at], body[:at] + noise[:1] + body[at + 1 :], body[:at] + noise * 6 + body[at:]])


def check(body, keys):
    """Returns whether it was read. `keys` has the labels of each key so far."""
    try:
        wire = read_wire(body)
    except RejectedError:
        return False
    request = SHALLOW.FromString(body)
    samples = [sample for series in request.series for sample in series.samples]
    assert wire.series["samples"].tolist() == [len(series.samples) for series in request.series]
    assert wire.times.tolist() == [float(sample.timestamp) / 1000 for sample in samples]
    np.testing.assert_array_equal(wire.values, [sample.value for sample in samples])
    assert (wire.families, wire.histograms) == (len(request.families), sum(len(s.histograms) for s in request.series))
    for key, series in zip(wire.series["key"].tolist(), request.series, strict=True):
        assert keys.setdefault(key, series.labels[:]) == series.labels[:]
    return True


def test_sound_requests_are_read_alike_and_equal_labels_have_one_key():
    chance, keys = random.Random(0), {}
    assert all(check(some_request(chance), keys) for _ in range(500))
    assert len(keys) == len(set(map(tuple, keys.values())))


def test_a_damaged_request_is_read_alike_or_refused():
    chance, keys = random.Random(0), {}
    assert {check(damaged(some_request(chance), chance), keys) for _ in range(3000)} == {True, False}


def test_fields_of_a_later_version_are_passed_over():
    unknown = b"\x48\x96\x01" + b"\x51" + bytes(8) + b"\x5a\x01x" + b"\x65" + bytes(4)
    sample = unknown + b"\x10\x07"
    series = unknown + b"\x12%c%s" % (len(sample), sample)
    assert check(unknown + b"\x0a%c%s" % (len(series), series), {})


def test_labels_that_are_too_long_have_no_key():
    request = MESSAGES["Request"]()
    for size in (LONGEST_LABELS - 6, LONGEST_LABELS - 5):  # with two tags and two lengths
        request.series.add().labels.add(value=b"x" * size)
    assert [key > 0 for key in read_wire(request.SerializeToString()).series["key"].tolist()] == [True, False]


@pytest.mark.parametrize(("body", "what"), [(b"\x0a\x00" * 4, "series"), (b"\x0a\x08" + b"\x12\x00" * 4, "samples")])
def test_it_stops_where_its_room_ends(body, what, monkeypatch):
    monkeypatch.setattr(limits, "MAX_READINGS", 3)
    monkeypatch.setattr(limits, "MAX_MESSAGE_FIELDS", 3)
    with pytest.raises(RejectedError, match=f"over 3 {what}"):
        read_wire(body)
